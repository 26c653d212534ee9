from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass
from payments_worker.providers.double import drive
from tests.providers.builtin.stripe_double import CHARGE, REFUND, StripeDouble, error


def test_a_hold_is_reported_as_not_captured_and_is_cancelled(stripe):
    stripe.approve(CHARGE, capture_method="manual")

    assert stripe.inquire(CHARGE).captured is False
    assert stripe.reverse(CHARGE).status is Status.REVERSED
    assert stripe.inquire(CHARGE).status is Status.REVERSED
    assert (stripe.paid_minor(CHARGE), stripe.objects["refunds"]) == (0, [])


def test_a_hold_captured_under_our_cancel_is_refunded(stripe):
    stripe.hold(CHARGE)

    def capture_first(request):
        if request.url.endswith("/cancel"):
            stripe.capture(CHARGE, 4990)
        return stripe.handle(request)

    assert drive(stripe.adapter.reverse(CHARGE), capture_first).status is Status.REVERSED
    assert stripe.paid_minor(CHARGE) == 0


def test_an_intent_that_someone_cancelled_invites_no_other_attempt(stripe):
    stripe.approve(CHARGE, confirm=None)["status"] = "canceled"

    assert stripe.inquire(CHARGE).decline_class is DeclineClass.CUSTOMER_ACTION


def test_a_pending_refund_is_not_a_reversal_yet(stripe):
    stripe.approve(CHARGE)
    stripe.refund_status = "pending"

    assert [stripe.reverse(CHARGE).status for _ in range(2)] == [Status.PROCESSING] * 2
    assert stripe.inquire(CHARGE).status is Status.SUCCESS
    [refund] = stripe.objects["refunds"]
    refund["status"] = "succeeded"
    assert stripe.inquire(CHARGE).status is Status.REVERSED


def test_a_reversal_waits_for_the_gateways_own_pending_refund(stripe):
    intent = stripe.approve(CHARGE)
    stripe.original(REFUND, "refunds", payment_intent=intent["id"])["status"] = "pending"

    assert stripe.reverse(CHARGE).status is Status.PROCESSING
    assert stripe.paid_minor(CHARGE) == 1000


def test_a_stored_500_does_not_block_the_next_try_at_a_reversal(stripe):
    stripe.approve(CHARGE)
    stripe.faults.append(error(500, type="api_error"))

    tries = [stripe.reverse(replace(CHARGE, reversals_sent=n)).status for n in (1, 2, 3)]

    assert tries == [Status.NO_ANSWER, Status.REVERSED, Status.REVERSED]
    assert len(stripe.objects["refunds"]) == 1


def test_a_disputed_charge_is_not_reversible(stripe):
    stripe.approve(CHARGE)
    stripe.dispute(CHARGE)

    assert stripe.reverse(CHARGE).status is Status.NOT_REVERSIBLE


@pytest.mark.parametrize("version", ["2024-06-20", "2025-03-31.basil"])
def test_the_uncaptured_part_of_a_charge_is_neither_paid_nor_returned(version):
    stripe = StripeDouble(api_version=version)
    stripe.hold(CHARGE)
    stripe.capture(CHARGE, 3000)

    def told():
        answer = stripe.inquire(CHARGE)
        rows = stripe.settlement(datetime.fromtimestamp(stripe.now, UTC).date())
        return answer.status, answer.paid_minor, answer.returned_minor, [row.amount_minor for row in rows]

    assert told() == (Status.SUCCESS, 3000, None, [3000])
    assert stripe.hear(*stripe.callback(CHARGE))[0][1].paid_minor == 3000
    stripe.give_back(CHARGE, 1990)
    assert told() == (Status.SUCCESS, 3000, 1990, [1990, 3000])
    stripe.give_back(CHARGE, 1010)
    assert told() == (Status.REVERSED, 3000, 3000, [1010, 1990, 3000])


@pytest.mark.parametrize(
    "form",
    [
        {"transfer_data[destination]": "acct_1", "application_fee_amount": "490"},
        {"transfer_data[destination]": "acct_1"},
        {"application_fee_amount": "490"},
    ],
)
def test_after_a_reversal_neither_the_platform_nor_its_account_keeps_anything(stripe, form):
    stripe.approve(CHARGE, **form)
    assert stripe.connected_balance + stripe.platform_fees > 0

    assert stripe.reverse(CHARGE).status is Status.REVERSED
    assert (stripe.paid_minor(CHARGE), stripe.connected_balance, stripe.platform_fees) == (0, 0, 0)


def test_a_reversal_between_captures_lets_go_and_refunds(stripe):
    stripe.post_capture(stripe.hold(CHARGE), {"amount_to_capture": 1000, "final_capture": "false"})

    assert stripe.reverse(CHARGE).status is Status.REVERSED
    assert stripe.paid_minor(CHARGE) == 0
