from urllib.parse import parse_qsl

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, Kind, State
from tests.providers.builtin.stripe_double import CHARGE, PAYOUT, REFUND, error
from tests.providers.builtin.support import outside_file, parts


def test_a_resend_equals_the_gateways_original(stripe):
    nested = {"payment_method_types[0]": "card", "metadata[order]": "a&b=c"}
    stripe.approve(CHARGE, currency="EUR", **nested)
    request = stripe.stored_request(CHARGE) | {
        "currency": "EUR",
        "customer": None,
        "payment_method_types": ["card"],
        "metadata": {"order": "a&b=c", "transaction_id": CHARGE.id},
    }

    assert stripe.send(CHARGE, request).status is Status.SUCCESS
    assert stripe.paid_minor(CHARGE) == 4990


def test_a_new_attempt_gets_its_own_reference_and_amount(stripe):
    request = stripe.stored_request(CHARGE) | {
        "amount": 1,
        "currency": "usd",
        "metadata": {"transaction_id": "old"},
    }

    assert stripe.send(CHARGE, request).currency == "EUR"
    assert stripe.paid_minor(CHARGE) == 4990


def test_a_key_that_stripe_has_seen_with_other_parameters_is_in_use(stripe):
    stripe.approve(CHARGE, description="the gateway left this out of its report")

    assert stripe.send(CHARGE).status is Status.PROCESSING


def test_a_stored_500_stays_open_until_stripe_finishes_the_work(stripe):
    stripe.faults.append(error(500, type="api_error"))

    assert stripe.send(CHARGE).status is Status.NO_ANSWER
    assert stripe.send(CHARGE).status is Status.PROCESSING
    stripe.approve(replace(CHARGE, idempotency_key="stripe's own repair"))
    assert stripe.send(CHARGE).status is Status.SUCCESS


def test_a_replayed_decline_is_not_believed_over_the_intent(stripe):
    request = {"payment_method": "pm_declined_do_not_honor", "confirm": True}
    assert stripe.send(CHARGE, request).status is Status.FAILED
    stripe.post_confirm(stripe.objects["payment_intents"][0], {"payment_method": "pm_card_visa"})

    assert stripe.send(CHARGE, request).status is Status.SUCCESS


def test_a_confirm_that_never_arrived_is_sent_again_but_not_for_another_amount(stripe):
    intent = stripe.approve(replace(CHARGE, idempotency_key="create"), confirm=None)
    confirm = replace(CHARGE, lookup={"payment_intent": intent["id"]})
    request = {"payment_method": "pm_card_visa"}

    assert stripe.inquire(confirm).awaits_send
    assert stripe.send(replace(confirm, amount_minor=1), request).status is Status.NO_ANSWER
    assert stripe.paid_minor(CHARGE) == 0
    assert stripe.send(confirm, request).status is Status.SUCCESS
    assert stripe.paid_minor(CHARGE) == 4990


@pytest.mark.parametrize(("currency", "theirs"), [("ISK", 50000), ("UGX", 50000), ("MGA", 5), ("JPY", 500)])
def test_amounts_are_converted_both_ways(stripe, currency, theirs):
    charge = replace(CHARGE, currency=currency, amount_minor=500)

    assert stripe.send(charge).amount_minor == 500
    assert stripe.objects["payment_intents"][0]["amount"] == theirs


def test_an_amount_that_stripe_cannot_express_is_not_rounded(stripe):
    assert stripe.send(replace(CHARGE, currency="MGA", amount_minor=550)).status is Status.NO_ANSWER
    assert stripe.requests == []


def test_a_partial_refund_is_sent_once_found_and_leaves_the_charge_standing(stripe):
    request = {"payment_intent": stripe.approve(CHARGE)["id"]}
    assert stripe.inquire(REFUND).status is Status.NOT_FOUND

    assert [stripe.send(REFUND, request).status for _ in range(2)] == [Status.SUCCESS] * 2

    assert stripe.inquire(REFUND).amount_minor == 1000
    assert stripe.paid_minor(CHARGE) == 3990
    assert (stripe.inquire(CHARGE).status, stripe.inquire(CHARGE).captured) == (Status.SUCCESS, True)


def test_a_payout_succeeds_only_once_paid_and_can_still_fail(stripe):
    assert stripe.send(PAYOUT, {}).status is Status.PROCESSING
    [payout] = stripe.objects["payouts"]
    payout["status"] = "paid"
    assert stripe.inquire(PAYOUT).status is Status.SUCCESS
    payout["reversed_by"] = "po_2"
    assert stripe.inquire(PAYOUT).status is Status.REVERSED

    payout.update(status="failed", failure_code="account_closed")
    assert stripe.inquire(PAYOUT).decline_class is DeclineClass.HARD
    assert stripe.inquire(replace(PAYOUT, state=State.SUCCESS)).status is Status.RETURNED


def test_a_debit_and_a_payout_say_how_long_they_may_take(stripe):
    stripe.original(CHARGE, "payment_intents", payment_method="pm_debit")
    stripe.original(PAYOUT, "payouts")

    assert [stripe.inquire(each).expected_within_seconds / 86400 for each in (CHARGE, PAYOUT)] == [21, 4]


@pytest.fixture
def confirm(stripe):
    """A second confirm of a PaymentIntent whose first was declined a moment ago."""
    intent = stripe.decline(replace(CHARGE, idempotency_key="the first confirm"), "stolen_card")
    return replace(CHARGE, lookup={"payment_intent": intent["id"]})


def test_an_earlier_confirms_decline_is_not_this_ones(stripe, confirm):
    assert stripe.inquire(confirm).status is Status.NOT_FOUND

    assert stripe.send(confirm, {"payment_method": "pm_declined_do_not_honor"}).code == "do_not_honor"
    assert (stripe.inquire(confirm).status, stripe.inquire(confirm).code) == (Status.FAILED, "do_not_honor")


def test_a_confirm_that_fails_later_is_known_by_its_first_event(stripe, confirm):
    assert stripe.send(confirm, {"payment_method": "pm_debit"}).status is Status.PROCESSING
    [intent] = stripe.intents(CHARGE)
    intent["last_payment_error"] = {"code": "account_closed"}
    stripe.move(intent, "requires_payment_method", "payment_failed")

    assert stripe.inquire(confirm).decline_class is DeclineClass.HARD


def test_the_renewal_of_a_confirm_makes_and_confirms_its_own_intent(stripe):
    renewal = replace(CHARGE, renewal=True, attempt=2, lookup={"customer": "cus_1"})

    assert stripe.send(renewal, {"payment_method": "pm_card_visa"}).status is Status.SUCCESS
    assert stripe.intents(CHARGE)[0]["customer"] == "cus_1"


@pytest.mark.parametrize("names_intent", [True, False])
@pytest.mark.parametrize(("done", "lost"), [(Kind.CAPTURE, Kind.VOID), (Kind.VOID, Kind.CAPTURE)])
def test_a_capture_and_a_void_each_rule_out_the_other(stripe, done, lost, names_intent):
    stripe.hold(CHARGE)
    first, second = (stripe.operation(CHARGE, kind, kind.value, 4990) for kind in (done, lost))
    if not names_intent:
        first, second = replace(first, lookup=None), replace(second, lookup=None)
    assert stripe.inquire(first).status is Status.NOT_FOUND

    assert [stripe.send(first).status, stripe.inquire(first).status] == [Status.SUCCESS] * 2
    assert [stripe.send(second).status, stripe.inquire(second).status] == [Status.FAILED] * 2
    assert stripe.paid_minor(CHARGE) == (4990 if done is Kind.CAPTURE else 0)


def test_a_capture_is_not_taken_for_an_earlier_one_of_the_same_amount(stripe):
    intent, more = stripe.hold(CHARGE), {"final_capture": "false"}
    first, second = (stripe.operation(CHARGE, Kind.CAPTURE, name, 1000) for name in ("c_1", "c_2"))
    stripe.approve(first, **more)

    assert stripe.inquire(second).awaits_send
    assert [stripe.send(each, more).amount_minor for each in (first, second)] == [1000, 1000]
    assert intent["amount_received"] == 2000


def test_a_capture_whose_intent_is_not_indexed_yet_is_not_said_to_be_absent(stripe):
    stripe.hold(CHARGE)
    stripe.search_lags = True
    capture = replace(stripe.operation(CHARGE, Kind.CAPTURE, "c_1", 4990), lookup=None)

    assert "lookup.payment_intent" in stripe.inquire(capture).reason


def test_a_void_of_a_part_is_not_sent(stripe):
    stripe.hold(CHARGE)

    assert stripe.send(stripe.operation(CHARGE, Kind.VOID, "v_1", 990)).status is Status.NO_ANSWER
    assert stripe.paid_minor(CHARGE) == 4990


def test_every_parameter_that_we_send_is_in_stripes_openapi_file(stripe):
    paths = outside_file("openapi/stripe-2023.json")["paths"]
    stripe.search_lags = True
    connect = {"transfer_data": {"destination": "acct_1"}, "application_fee_amount": 490}
    declined = stripe.decline(replace(CHARGE, id="declined", idempotency_key="declined"))
    confirm = replace(CHARGE, id="declined", lookup={"payment_intent": declined["id"]})
    held = replace(CHARGE, id="held", idempotency_key="held", lookup={"customer": "cus_1"})
    stripe.approve(held, capture_method="manual", customer="cus_1")
    stripe.inquire(confirm)
    stripe.send(CHARGE, stripe.stored_request(CHARGE) | connect)
    stripe.send(REFUND, {"payment_intent": stripe.objects["payment_intents"][-1]["id"]})
    stripe.send(PAYOUT, {})
    assert [stripe.reverse(each).status for each in (held, CHARGE)] == [Status.REVERSED] * 2
    assert [stripe.inquire(each).status for each in (REFUND, PAYOUT)] == [Status.SUCCESS, Status.PROCESSING]
    stripe.settlement(CHARGE.sent_at.date())

    for request in stripe.requests:
        path, query = parts(request)
        operation = paths["/" + "/".join("{intent}" if each.startswith("pi_") else each for each in path)]
        operation = operation[request.method.lower()]
        known = {each["name"] for each in operation.get("parameters", ())}
        known |= set(
            operation["requestBody"]["content"]["application/x-www-form-urlencoded"]["schema"]["properties"]
        )
        sent = query | dict(parse_qsl((request.body or b"").decode()))
        assert {name.partition("[")[0] for name in sent} <= known, request.url
