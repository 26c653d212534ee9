"""The real transport, against the Toss double on a local port."""

from datetime import UTC, datetime, timedelta

import pytest

from payments_worker.domain.model import Kind
from payments_worker.domain.policy import Mode
from payments_worker.services.operating import operators
from payments_worker.services.settlement.pull import RETRY_AFTER, pull_due
from payments_worker.store.settlement import runs
from tests.providers.builtin.toss_double import API_KEY, DAY, TossDouble, error
from tests.providers.serving import served


@pytest.fixture
def toss():
    double = TossDouble()
    double.broken_page = None

    def handle(request):
        return error(500, "DOWN") if f"page={double.broken_page}&" in request.url else double.handle(request)

    with served(handle) as double.url:
        yield double


@pytest.fixture
def desk(make_desk, toss):
    desk = make_desk(adapter="toss", api_key=API_KEY, base_url=toss.url, callback_secret=[])
    desk.world.clock.time = datetime(2027, 1, 2, 3, tzinfo=UTC)
    for name in ("order-first", "order-last"):
        desk.given(name, currency="KRW")
    desk.given("order-phantom", "SUCCESS", currency="KRW")
    for name in ("order-first", *(f"other-{each}" for each in range(150)), "order-last"):
        toss.approve(toss.transaction(name))
    desk.world.clock.time += timedelta(days=1, hours=1)
    return desk


def test_each_day_is_pulled_once_with_all_its_pages_and_missed_days_are_caught_up(desk, toss):
    world = desk.world
    toss.send(toss.transaction("refund:1", kind=Kind.REFUND, amount_minor=1000), {"paymentKey": "key0"})
    toss.reverse(toss.transaction("order-first"))

    assert pull_due(world.core) == {"van_a": [DAY]}
    assert (desk.told("order-first"), desk.told("order-last")) == (["reversed"], ["succeeded"])
    calls = len(toss.requests)
    assert pull_due(world.core) == {"van_a": []}
    assert (len(toss.requests), world.cases()) == (calls, [])

    world.clock.time += timedelta(days=3)
    assert pull_due(world.core) == {"van_a": ["2027-01-03", "2027-01-04", "2027-01-05"]}
    assert world.cases() == [("order-phantom", "missing")]

    desk.reconcile(f"order-last,4990,KRW,DONE,{DAY}")
    assert world.cases() == [("order-phantom", "missing")]


def test_a_partial_pull_changes_nothing_and_is_tried_again(desk, toss):
    world, before = desk.world, desk.records()
    toss.broken_page = 2

    assert pull_due(world.core) == {"van_a": []}
    assert desk.records() == before
    (pull,) = runs.unfinished_pulls(world.core.database)
    assert "500" in pull.error

    toss.broken_page = None
    world.clock.time += RETRY_AFTER
    assert pull_due(world.core) == {"van_a": [DAY]}
    assert world.state("order-first") == "SUCCESS"
    assert runs.unfinished_pulls(world.core.database) == []


def test_a_paused_provider_is_not_asked_until_it_is_active_again(desk, toss):
    core = desk.world.core
    operators.switch_mode(core, "van_a", Mode.PAUSED, "oncall", "incident")

    assert (pull_due(core), toss.requests) == ({"van_a": []}, [])

    desk.world.clock.time += timedelta(days=1)
    operators.switch_mode(core, "van_a", None, "oncall", "over")
    assert pull_due(core) == {"van_a": [DAY, "2027-01-03"]}


def test_a_cancel_on_the_next_day_opens_no_case(desk, toss):
    toss.reverse(toss.transaction("order-first"))
    toss.settlements[-1]["soldDate"] = "2027-01-03"
    desk.call_back("order-first", "REVERSED")

    assert pull_due(desk.world.core) == {"van_a": [DAY]}
    assert desk.world.cases() == []


@pytest.mark.parametrize(("outcome", "state"), [("DONE", "REVERSED"), ("ABORTED", "SUCCESS")])
def test_a_cancel_in_progress_is_no_return_until_it_is_done(desk, toss, outcome, state):
    world, toss.cancel_status = desk.world, "IN_PROGRESS"
    toss.reverse(toss.transaction("order-first"))

    pull_due(world.core)
    assert world.state("order-first") == "SUCCESS"

    toss.settlements[-1]["cancel"]["cancelStatus"] = outcome
    world.clock.time += timedelta(days=1)
    assert pull_due(world.core) == {"van_a": [DAY, "2027-01-03"]}
    assert (world.state("order-first"), runs.unfinished_pulls(world.core.database)) == (state, [])


def test_a_reason_that_cannot_be_stored_does_not_hold_up_the_day(desk, toss):
    toss.cancel(toss.payments["other-1"], {"cancelReason": "[ref:\x00]"})

    assert pull_due(desk.world.core) == {"van_a": [DAY]}
