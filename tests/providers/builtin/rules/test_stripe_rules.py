import pytest
from msgspec.structs import replace

from payments_worker.domain.model import Kind
from payments_worker.services.settlement.pull import reconcile_day
from tests.providers.builtin.stripe_double import CHARGE, PAYOUT, StripeDouble

ELSEWHERE = {"alternate_requests": {"van_b": {"card": "c"}}}


@pytest.fixture
def stripe():
    return StripeDouble()


@pytest.fixture
def shop(open_shop, stripe):
    return open_shop(stripe)


def pull(shop):
    """Reconciles today, and goes on to tomorrow."""
    today = shop.world.clock.time.date()
    shop.run(days=1)
    reconcile_day(shop.world.core, "double", today, shop.double.settlement(today))
    shop.run(minutes=1)
    shop.double.now = int(shop.world.seconds)


def test_a_partial_capture_is_announced_for_what_was_taken(shop, stripe):
    stripe.hold(CHARGE)
    stripe.capture(CHARGE, 3000)
    shop.report(CHARGE)
    pull(shop)

    assert (shop.books(CHARGE), shop.cases()) == (("SUCCESS", 3000, 0), [])


def test_a_debit_returned_before_we_asked_is_never_announced_as_paid(shop, stripe):
    stripe.approve(CHARGE)
    stripe.take_back(CHARGE)
    shop.report(CHARGE)
    pull(shop)

    assert (shop.books(CHARGE), shop.cases()) == (("REVERSED", 4990, 4990), ["returned"])
    assert "succeeded" not in shop.events(CHARGE.id)


def test_a_disputed_payment_is_no_reason_to_refund_the_other(shop, stripe):
    second = replace(CHARGE, id="p_1:2", idempotency_key="second")
    for each in (CHARGE, second):
        stripe.approve(each)
    stripe.dispute(CHARGE)
    for each in (CHARGE, second):
        shop.report(each, payment_id="p_1")
        shop.run(minutes=1)

    assert "contested" in shop.events(CHARGE.id)
    assert [stripe.paid_minor(each) for each in (CHARGE, second)] == [4990, 4990]


def test_a_later_dispute_and_its_win_are_found_by_the_pull(shop, stripe):
    stripe.approve(CHARGE)
    shop.report(CHARGE)
    pull(shop)
    dispute = stripe.dispute(CHARGE)
    pull(shop)
    assert (shop.state(CHARGE.id), shop.cases()) == ("REVERSED", ["returned"])

    stripe.win(dispute)
    pull(shop)
    assert shop.books(CHARGE) == ("SUCCESS", 4990, 0)


@pytest.mark.parametrize("is_pulled_first", [True, False])
def test_a_refund_that_fails_counts_as_nothing_whenever_its_day_is_pulled(shop, stripe, is_pulled_first):
    stripe.approve(CHARGE)
    shop.report(CHARGE)
    refund = stripe.give_back(CHARGE, 1000)
    if is_pulled_first:
        pull(shop)
        assert shop.books(CHARGE) == ("SUCCESS", 4990, 1000)
    stripe.fail_refund(refund)
    pull(shop)
    assert shop.books(CHARGE) == ("SUCCESS", 4990, 0)

    stripe.give_back(CHARGE, 990)
    pull(shop)
    assert shop.books(CHARGE) == ("SUCCESS", 4990, 990)


def test_a_double_charge_under_one_reference_loses_one_payment(shop, stripe):
    stripe.approve(CHARGE)
    stripe.approve_again(CHARGE)
    shop.report(CHARGE)
    shop.run(hours=1)

    assert shop.books(CHARGE) == ("SUCCESS", 9980, 4990)


def test_a_confirm_in_flight_is_not_compensated_for_an_earlier_decline(shop, stripe):
    intent = stripe.decline(replace(CHARGE, idempotency_key="the first confirm"))
    shop.report(CHARGE, lookup={"payment_intent": intent["id"]}, **ELSEWHERE)
    shop.run(seconds=45)
    stripe.post_confirm(intent, {"payment_method": "pm_card_visa"})
    shop.run(hours=1)

    assert (shop.books(CHARGE), shop.paid_elsewhere()) == (("SUCCESS", 4990, 0), [])


def test_two_confirms_of_one_intent_are_not_two_payments(shop, stripe):
    intent = stripe.approve(CHARGE, **{"metadata[transaction_id]": None})
    for name in ("p_1:1", "p_1:2"):
        shop.report(replace(CHARGE, id=name), payment_id="p_1", lookup={"payment_intent": intent["id"]})
    shop.run(hours=1)

    assert (stripe.standing(intent), shop.cases()) == (4990, ["paid_twice"])


def test_a_declined_confirm_is_renewed(shop, stripe):
    intent = stripe.decline(CHARGE)
    lookup, request = (
        {"payment_intent": intent["id"], "customer": "cus_1"},
        {"payment_method": "pm_card_visa"},
    )
    shop.report(CHARGE, payment_id="p_1", lookup=lookup, request=request, renewal=True)
    shop.run(days=2)

    assert [stripe.standing(each) for each in stripe.objects["payment_intents"]] == [0, 4990]
    assert shop.world.payment("p_1").state == "authorised"


@pytest.mark.parametrize(
    ("kind", "amount_minor", "books"),
    [(Kind.CAPTURE, 3000, ("SUCCESS", 3000, 0)), (Kind.VOID, 4990, ("REVERSED", 4990, 4990))],
)
def test_an_operation_that_never_arrived_is_resent_and_counts_for_its_charge(
    shop, stripe, kind, amount_minor, books
):
    stripe.hold(CHARGE)
    shop.report(CHARGE)
    shop.run(minutes=1)
    shop.report(stripe.operation(CHARGE, kind, "o_1", amount_minor), request={"expand": ["latest_charge"]})
    for _ in range(5):
        pull(shop)

    assert (shop.state("o_1"), shop.books(CHARGE), shop.cases()) == ("SUCCESS", books, [])


def test_a_refund_that_was_made_twice_gets_a_case(shop, stripe):
    stripe.approve(CHARGE)
    refund = stripe.operation(CHARGE, Kind.REFUND, "r_1", 1000)
    stripe.approve(refund)
    stripe.approve_again(refund)
    shop.report(refund)
    shop.run(minutes=1)

    assert shop.cases() == ["duplicate"]


def test_a_reversal_whose_refund_fails_later_is_paid_again_with_a_case(shop, stripe):
    stripe.approve(CHARGE)
    shop.report(CHARGE)
    shop.run(minutes=1)
    shop.world.api.post(f"/v1/payments/{CHARGE.id}/cancel", json={})
    shop.run(minutes=1)
    assert shop.books(CHARGE) == ("REVERSED", 4990, 4990)

    stripe.refund_status = "failed"
    stripe.fail_refund(stripe.objects["refunds"][0])
    shop.deliver()

    assert shop.books(CHARGE) == ("SUCCESS", 4990, 0)
    assert "movement_undone" in shop.cases()


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_payout_that_bounces_is_found_by_its_webhook_or_else_by_the_pull(shop, stripe, is_announced):
    payout = stripe.original(PAYOUT, "payouts")
    payout["status"] = "paid"
    shop.report(PAYOUT)
    pull(shop)
    payout.update(status="failed", failure_code="account_closed")
    stripe.book("payout_failure", payout)
    if is_announced:
        stripe.announce("payout.failed", payout)
        shop.deliver()
    pull(shop)

    expected = ("REVERSED", ["returned"]) if is_announced else ("SUCCESS", ["failed_after_success"])
    assert (shop.state(PAYOUT.id), shop.cases()) == expected
