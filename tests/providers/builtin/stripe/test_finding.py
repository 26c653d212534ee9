from datetime import timedelta

import pytest
from msgspec.structs import replace

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, State
from payments_worker.providers.double import example_transaction
from tests.providers.builtin.stripe_double import CHARGE, StripeDouble, others


def test_the_list_is_read_to_its_end_while_search_lags(stripe):
    stripe.search_lags = True
    stripe.approve(CHARGE)
    others(stripe, 150)

    assert stripe.inquire(CHARGE).status is Status.SUCCESS


def test_a_list_too_long_to_read_is_no_proof_of_absence_until_narrowed():
    stripe = StripeDouble(list_pages_max=1)
    others(stripe, 101, customer="cus_other")
    charge = example_transaction("p_1:1")

    assert stripe.inquire(charge).status is Status.NO_ANSWER
    assert stripe.inquire(replace(charge, lookup={"customer": "cus_1"})).status is Status.NOT_FOUND


def test_the_list_reaches_as_far_as_our_last_resend(stripe):
    stripe.search_lags = True
    stripe.now += 3000
    stripe.approve(CHARGE)
    resent = replace(CHARGE, send_ended_at=CHARGE.sent_at + timedelta(seconds=3000))

    assert stripe.inquire(resent).status is Status.SUCCESS


def test_a_gateway_that_forgot_the_metadata_is_never_told_not_found(stripe):
    stripe.approve(CHARGE, **{"metadata[transaction_id]": None})

    answer = stripe.inquire(CHARGE)

    assert answer.status is Status.NO_ANSWER
    assert "metadata[transaction_id]" in answer.reason


@pytest.mark.parametrize("reference", ['x" OR status:"succeeded', "back\\slash'", "P_1:1"])
def test_search_finds_exactly_the_reference(stripe, reference):
    stripe.approve(CHARGE)
    odd = example_transaction(reference, amount_minor=700)
    stripe.approve(odd)

    assert stripe.inquire(odd).amount_minor == 700


def test_of_two_payments_under_one_reference_only_the_one_named_is_reversed(stripe):
    first, second = stripe.approve(CHARGE), stripe.approve_again(CHARGE)

    answer = stripe.inquire(CHARGE)

    told = [(each.status, each.provider_reference, each.separate) for each in (answer, *answer.others)]
    assert told == [(Status.SUCCESS, first["id"], True), (Status.SUCCESS, second["id"], True)]
    assert stripe.reverse(CHARGE).status is Status.NO_ANSWER
    assert stripe.reverse(replace(CHARGE, provider_reference=second["id"])).status is Status.REVERSED
    assert (stripe.standing(first), stripe.standing(second)) == (4990, 0)


def test_a_declined_intent_does_not_hide_a_paid_one(stripe):
    declined = stripe.decline(CHARGE)
    stripe.approve(replace(CHARGE, idempotency_key="another"))
    known = replace(CHARGE, provider_reference=declined["id"], state=State.SUCCESS)

    stripe.search_lags = True
    assert stripe.reverse(known).status is Status.NO_ANSWER
    stripe.search_lags = False
    assert stripe.reverse(known).status is Status.REVERSED
    assert stripe.paid_minor(CHARGE) == 0


@pytest.mark.parametrize(
    ("code", "advice", "expected"),
    [
        ("insufficient_funds", {}, (DeclineClass.SOFT, None)),
        ("brand_new_code", {}, (DeclineClass.SOFT, None)),
        ("stolen_card", {"advice_code": "confirm_card_data"}, (DeclineClass.HARD, None)),
        ("expired_card", {}, (DeclineClass.CUSTOMER_ACTION, None)),
        ("do_not_honor", {"advice_code": "do_not_try_again"}, (DeclineClass.HARD, None)),
        ("do_not_honor", {"network_advice_code": "25"}, (DeclineClass.SOFT, 86400)),
    ],
)
def test_declines_are_classed(stripe, code, advice, expected):
    stripe.decline(CHARGE, code)["last_payment_error"].update(advice)

    answer = stripe.inquire(CHARGE)

    assert (answer.status, answer.code) == (Status.FAILED, code)
    assert (answer.decline_class, answer.retry_after_seconds) == expected
