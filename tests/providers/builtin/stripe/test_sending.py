from urllib.parse import parse_qsl

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass
from tests.providers.builtin.stripe_double import CHARGE, PAYOUT, REFUND, error, event, signed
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
    stripe.confirm(stripe.objects["payment_intents"][0], {"payment_method": "pm_card_visa"})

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

    payout.update(status="failed", failure_code="account_closed")
    [(reference, answer)] = stripe.hear(*signed(event("payout.failed", payout)))
    assert (reference, answer.status, answer.decline_class) == (PAYOUT.id, Status.FAILED, DeclineClass.HARD)


def test_every_parameter_that_we_send_is_in_stripes_openapi_file(stripe):
    paths = outside_file("openapi/stripe-2023.json")["paths"]
    stripe.search_lags = True
    held = replace(CHARGE, id="held", idempotency_key="held", lookup={"customer": "cus_1"})
    stripe.approve(held, capture_method="manual", customer="cus_1")
    stripe.send(CHARGE)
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
