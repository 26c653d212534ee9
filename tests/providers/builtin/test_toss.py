import json
from datetime import date

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import DeclineClass, Kind
from payments_worker.providers.double import drive, example_transaction
from payments_worker.providers.replies import Unanswered
from tests.providers.builtin.toss_double import DAY, TossDouble, error

CHARGE = example_transaction("order-000001", currency="KRW")


@pytest.fixture
def toss():
    return TossDouble()


def test_in_progress_waits_for_our_confirm(toss):
    key = toss.leave_processing(CHARGE)["paymentKey"]
    assert toss.inquire(replace(CHARGE, lookup={"payment_key": key})).awaits_send

    answer = toss.send(CHARGE, {"paymentKey": key})

    assert (answer.status, answer.captured) == (Status.SUCCESS, True)
    assert toss.paid_minor(CHARGE) == 4990


def test_a_wrong_payment_key_does_not_hide_the_order(toss):
    toss.approve(CHARGE)

    assert toss.inquire(replace(CHARGE, lookup={"payment_key": "wrong"})).status is Status.SUCCESS


def test_an_earlier_request_that_took_effect_is_looked_up_not_declined(toss):
    key = toss.approve(CHARGE)["paymentKey"]

    assert toss.send(CHARGE, {"paymentKey": key}).status is Status.SUCCESS
    assert toss.send(CHARGE).status is Status.SUCCESS
    assert toss.paid_minor(CHARGE) == 4990


def test_an_expired_confirm_needs_the_customer(toss):
    payment = toss.leave_processing(CHARGE)
    payment["status"] = "EXPIRED"

    answer = toss.send(CHARGE, {"paymentKey": payment["paymentKey"]})

    assert (answer.status, answer.decline_class) == (Status.FAILED, DeclineClass.CUSTOMER_ACTION)


@pytest.mark.parametrize(
    ("status", "code", "expected", "decline_class"),
    [
        (400, "PROVIDER_ERROR", Status.NO_ANSWER, None),
        (400, "INVALID_REQUEST", Status.NO_ANSWER, None),
        (500, "FAILED_INTERNAL_SYSTEM_PROCESSING", Status.NO_ANSWER, None),
        (409, "IDEMPOTENT_REQUEST_PROCESSING", Status.PROCESSING, None),
        (400, "DUPLICATED_ORDER_ID", Status.PROCESSING, None),
        (403, "REJECT_CARD_PAYMENT", Status.FAILED, DeclineClass.SOFT),
        (400, "INVALID_CARD_LOST_OR_STOLEN", Status.FAILED, DeclineClass.HARD),
        (400, "INVALID_CARD_EXPIRATION", Status.FAILED, DeclineClass.CUSTOMER_ACTION),
    ],
)
def test_only_a_known_decline_fails_a_send(toss, status, code, expected, decline_class):
    toss.faults.append(error(status, code))

    answer = toss.send(CHARGE)

    assert (answer.status, answer.code, answer.decline_class) == (expected, code, decline_class)


def test_a_cancel_that_was_aborted_returned_nothing(toss):
    toss.approve(CHARGE)
    toss.cancel_status = "ABORTED"

    assert toss.reverse(CHARGE).status is Status.NO_ANSWER
    assert toss.inquire(CHARGE).status is Status.SUCCESS


def test_an_aborted_payment_with_an_unfamiliar_code_is_a_soft_decline(toss):
    toss.decline(CHARGE, "BRAND_NEW_CODE")

    answer = toss.inquire(CHARGE)

    assert (answer.status, answer.code, answer.decline_class) == (Status.FAILED, "BRAND_NEW_CODE", "soft")


def test_a_replay_of_another_orders_reply_is_no_success(toss):
    toss.send(CHARGE)

    assert toss.send(replace(CHARGE, id="order-000002")).status is Status.NO_ANSWER


def test_an_id_that_cannot_be_an_order_id_is_never_said_to_be_absent(toss):
    answer = toss.inquire(replace(CHARGE, id="p_8841:1"))

    assert (answer.status, "orderId" in answer.reason) == (Status.NO_ANSWER, True)


def test_foreign_amounts_are_exact_major_units(toss):
    charge = replace(CHARGE, currency="USD", amount_minor=1999)
    key = toss.leave_processing(charge)["paymentKey"]

    assert toss.send(charge, {"paymentKey": key}).amount_minor == 1999
    assert b'"amount":19.99' in toss.requests[-1].body


def test_a_billing_key_is_not_charged_dollars_as_won(toss):
    assert toss.send(replace(CHARGE, currency="USD")).status is Status.NO_ANSWER
    assert toss.requests == []


def test_refusals_and_deposits_are_not_reversible(toss):
    payment = toss.approve(CHARGE)
    toss.faults.append(error(403, "EXCEED_MAX_REFUND_DUE"))
    assert toss.reverse(CHARGE).status is Status.NOT_REVERSIBLE

    payment["virtualAccount"] = {"bankCode": "20"}
    assert "account" in toss.reverse(CHARGE).reason


def test_a_payment_emptied_in_parts_is_reversed_whatever_its_status(toss):
    payment = toss.approve(CHARGE)
    toss.give_back(CHARGE, 990)

    def gateway_cancels_first(request):
        if request.method == "POST":
            toss.give_back(CHARGE, 4000)
        return toss.handle(request)

    assert drive(toss.adapter.reverse(CHARGE), gateway_cancels_first).status is Status.REVERSED
    assert (payment["status"], payment["balanceAmount"]) == ("PARTIAL_CANCELED", 0)
    assert (toss.inquire(CHARGE).status, toss.inquire(CHARGE).returned_minor) == (Status.REVERSED, 4990)


def test_a_billing_key_removed_after_it_paid_fails_nothing(toss):
    toss.approve(CHARGE)
    toss.faults.append(error(400, "ALREADY_REMOVED_BILLING_KEY"))

    assert toss.send(CHARGE).status is Status.SUCCESS


def test_a_confirm_that_came_too_late_fails_although_the_payment_still_waits(toss):
    key = toss.leave_processing(CHARGE)["paymentKey"]
    toss.faults.append(error(404, "NOT_FOUND_PAYMENT_SESSION"))

    assert toss.send(CHARGE, {"paymentKey": key}).decline_class is DeclineClass.CUSTOMER_ACTION


def test_a_deposit_that_is_settled_and_withdrawn_is_a_return(toss):
    toss.issue_account(CHARGE, CHARGE.sent_at)
    toss.deposit(CHARGE)
    toss.book(toss.payments[CHARGE.id], -4990, None)

    assert [row.status for row in toss.settlement(date.fromisoformat(DAY))] == [
        Status.SUCCESS,
        Status.RETURNED,
    ]


def test_nothing_but_the_order_is_taken_from_a_webhook(toss):
    toss.approve(CHARGE)
    deposit = json.dumps({"status": "DONE", "orderId": CHARGE.id}).encode()

    assert toss.hear(*toss.callback(CHARGE)) == toss.hear({}, deposit) == [(CHARGE.id, Answer(Status.HINT))]
    assert toss.hear({}, b'{"eventType": "BILLING_DELETED", "data": {"billingKey": "b"}}') == []


def test_settlement_gives_every_page_and_each_cancel_as_a_part(toss):
    for number in range(150):
        toss.approve(replace(CHARGE, id=f"other-{number}"))
    key = toss.approve(CHARGE)["paymentKey"]
    refund = example_transaction("refund:1", kind=Kind.REFUND, currency="KRW", amount_minor=1000)
    toss.send(refund, {"paymentKey": key})
    toss.reverse(replace(CHARGE, id="other-0"))

    rows = toss.settlement(date.fromisoformat(DAY))

    assert len({row.row_id for row in rows}) == len(rows) == 154
    assert [(row.transaction_id, row.status, row.amount_minor) for row in rows[150:]] == [
        (CHARGE.id, Status.SUCCESS, 4990),
        (refund.id, Status.SUCCESS, 1000),
        (CHARGE.id, Status.REVERSED, 1000),
        ("other-0", Status.REVERSED, 4990),
    ]
    assert [row.is_part for row in rows[152:]] == [True, True]
    assert toss.settlement(date(2027, 1, 3)) == []


@pytest.mark.parametrize(
    "damage", [{"amount": 10.5}, {"amount": -10}, {"currency": "???"}, {"orderId": None}]
)
def test_a_settlement_row_that_cannot_be_read_stops_the_pull(toss, damage):
    toss.approve(CHARGE)
    toss.settlements[0].update(damage)

    with pytest.raises(Unanswered):
        toss.settlement(date.fromisoformat(DAY))
