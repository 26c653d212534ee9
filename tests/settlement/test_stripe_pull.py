"""What Stripe books on one day and ends on another must open no case, and what never ends must open one."""

from datetime import UTC, datetime, timedelta

import pytest

from payments_worker.domain.model import Kind
from payments_worker.providers.double import example_transaction
from payments_worker.services.settlement.pull import pull_due
from payments_worker.store.settlement import runs
from tests.providers.builtin.stripe_double import API_KEY, StripeDouble
from tests.providers.serving import served

CHARGE = example_transaction("ours")


@pytest.fixture
def stripe():
    return StripeDouble()


@pytest.fixture
def desk(make_desk, stripe):
    with served(stripe.handle) as url:
        desk = make_desk(adapter="stripe", api_key=API_KEY, base_url=url, rate_limit="1000/s")
        desk.world.clock.time = datetime(2027, 1, 4, 13, tzinfo=UTC)
        stripe.now = int(desk.world.seconds)
        yield desk


@pytest.fixture
def wait(desk, stripe):
    """Pulls on each of that many days, and gives every case that was ever opened, closed since or not."""

    def wait(days):
        for _ in range(days):
            desk.world.clock.time += timedelta(days=1)
            stripe.now = int(desk.world.seconds)
            assert pull_due(desk.world.core)["van_a"]
        return [
            reason for (reason,) in desk.world.core.database.run("SELECT reason FROM payments_worker.cases")
        ]

    return wait


def refund(stripe, intent, amount_minor):
    number = len(stripe.objects["refunds"])
    part = example_transaction(f"refund-{number}", kind=Kind.REFUND, amount_minor=amount_minor)
    return stripe.original(part, "refunds", payment_intent=intent["id"])


def start(stripe, kind):
    """The pending object, and the status that it has once it has ended well."""
    if kind == "transfer":
        return stripe.original(CHARGE, "payouts"), "paid"
    if kind == "refund":
        stripe.refund_status = "pending"
        intent = stripe.approve(example_transaction("refunded"))
        return stripe.original(CHARGE, "refunds", payment_intent=intent["id"]), "succeeded"
    intent = stripe.original(CHARGE, "payment_intents", payment_method="pm_debit")
    return stripe.charges[intent["latest_charge"]], "succeeded"


@pytest.mark.parametrize("days_pending", [1, 6])
@pytest.mark.parametrize("kind", ["charge", "transfer", "refund"])
def test_what_was_pending_on_its_day_is_not_missing(desk, stripe, wait, kind, days_pending):
    desk.given("ours", kind=kind)
    pending, status = start(stripe, kind)
    wait(days_pending)
    assert desk.world.state("ours") == "TIMEOUT"

    pending["status"] = status
    desk.call_back("ours", "SUCCESS")

    assert wait(5) == []
    assert runs.unfinished_pulls(desk.world.core.database) == []


def test_a_payout_that_is_paid_days_later_is_resolved_by_the_pull_alone(desk, stripe, wait):
    desk.given("ours", kind="transfer")
    payout, status = start(stripe, "transfer")
    wait(2)
    payout["status"] = status

    assert (wait(1), desk.told("ours")) == ([], ["succeeded"])


def test_a_success_whose_payout_failed_is_missing_however_late_we_heard_of_it(desk, stripe, wait):
    desk.given("ours", kind="transfer")
    payout, _ = start(stripe, "transfer")
    wait(6)
    payout["status"] = "failed"
    desk.call_back("ours", "SUCCESS")

    assert (wait(3), wait(1), wait(1)) == ([], ["missing"], ["missing"])


def test_a_day_is_not_pulled_again_for_others_nor_for_ever(desk, stripe, wait):
    core = desk.world.core
    stripe.original(example_transaction("not-ours"), "payouts")
    wait(1)
    assert runs.unfinished_pulls(core.database) == []

    desk.given("ours", kind="transfer")
    start(stripe, "transfer")
    wait(1)
    assert len(runs.unfinished_pulls(core.database)) == 1
    desk.world.clock.time += timedelta(days=30)
    wait(1)
    assert runs.unfinished_pulls(core.database) == []


def test_a_hold_that_is_captured_days_later_is_not_missing(desk, stripe, wait):
    desk.given("ours", "SUCCESS", captured=False)
    intent = stripe.approve(CHARGE, capture_method="manual")
    wait(3)
    # Early on the day of the first check, whose own books are not pulled until the next.
    desk.world.clock.time += timedelta(hours=12)
    stripe.now = int(desk.world.seconds)
    stripe.book("charge", stripe.charges[intent["latest_charge"]])
    desk.call_back("ours", "SUCCESS", captured=True)
    desk.world.clock.time -= timedelta(hours=12)

    assert wait(6) == []


@pytest.mark.parametrize("days_between", [0, 1, 5])
def test_a_charge_emptied_by_partial_refunds_is_returned(desk, stripe, wait, days_between):
    desk.given("ours", "SUCCESS")
    intent = stripe.approve(CHARGE)
    refund(stripe, intent, 1000)
    wait(days_between)
    refund(stripe, intent, 3990)
    desk.call_back("ours", "REVERSED")

    assert wait(6) == []
    transaction = desk.world.transaction("ours")
    assert (transaction.paid_minor, transaction.returned_minor) == (4990, 4990)


def test_partial_refunds_reverse_a_charge_only_once_all_have_succeeded(desk, stripe, wait):
    desk.given("ours", "SUCCESS")
    intent = stripe.approve(CHARGE)
    first = refund(stripe, intent, 1000)
    first["status"] = "pending"
    refund(stripe, intent, 3990)

    assert (wait(1), desk.world.state("ours")) == ([], "SUCCESS")
    first["status"] = "succeeded"
    assert (wait(1), desk.world.state("ours")) == ([], "REVERSED")


def test_partial_refunds_of_one_charge_do_not_hide_a_second(desk, stripe, wait):
    desk.given("ours", "SUCCESS")
    intent = stripe.approve(CHARGE)
    stripe.approve(example_transaction("ours", idempotency_key="another"))
    refund(stripe, intent, 1000)
    refund(stripe, intent, 3990)

    assert (wait(1), desk.world.state("ours")) == ([], "SUCCESS")


def test_a_reversal_just_after_midnight_opens_no_case(desk, stripe, wait):
    desk.given("ours", "SUCCESS")
    stripe.approve(CHARGE)
    stripe.now += 12 * 3600
    stripe.reverse(CHARGE)
    desk.call_back("ours", "REVERSED")

    assert wait(3) == []
    assert runs.unfinished_pulls(desk.world.core.database) == []


def test_a_reversal_that_stripe_never_booked_gets_its_case_after_the_lag(desk, stripe, wait):
    desk.given("ours", "REVERSED")
    stripe.approve(CHARGE)

    assert (wait(4), wait(1)) == ([], ["settled_but_reversed"])
    assert runs.unfinished_pulls(desk.world.core.database) == []
