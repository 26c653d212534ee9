"""Rule 17: not-found needs a look-up that works."""

from datetime import timedelta

import pytest

from payments_worker.domain.commands import AskControl
from payments_worker.services.inbound import intake
from payments_worker.services.monitoring import conditions
from payments_worker.services.work import holds
from payments_worker.services.writing.apply import apply

from .helpers import REQUEST, paid

MANY = [f"t{number}" for number in range(60)]


@pytest.fixture
def world(with_van_a):
    return with_van_a(idempotency_window="24h", compensate_with=["van_b"])


def report_many(world, *, arrived, **fields):
    world.tick = timedelta(seconds=10)
    for name in MANY if arrived else ():
        world.seed(name)
    intake.report_timeouts(world.core, [world.fields(name, **fields) for name in MANY])


def states(world):
    rows = world.core.database.run(
        "SELECT state, count(*) FROM payments_worker.transactions WHERE id ~ '^t' GROUP BY 1"
    )
    return dict(map(tuple, rows))


def held(world):
    return [(each.hold, each.count) for each in holds.lasting(world.core)]


def is_alarmed(world):
    return "lookup_blind" in {each.rule for each in conditions.holding(world.core, world.clock.time)}


def test_a_blind_look_up_closes_resends_and_compensates_nothing_and_all_resumes(world):
    paid(world, "earlier")
    world.van_a.configure({"lookup_blind": True})
    report_many(world, arrived=True, request=REQUEST, alternate_requests={"van_b": REQUEST})
    world.run(minutes=30)

    assert states(world) == {"TIMEOUT": 60}
    assert world.van_a.ledger.calls(kind="send") == world.van_b.ledger.calls() == []
    assert (held(world), is_alarmed(world)) == ([("blind", 60)], True)
    assert world.transaction("earlier").contested is False

    world.van_a.configure({"lookup_blind": False})
    world.run(minutes=6)

    assert states(world) == {"SUCCESS": 60}
    assert (held(world), is_alarmed(world), world.cases()) == ([], False, [])


def test_what_never_arrived_under_a_blind_look_up_closes_only_on_fresh_inquiries(world):
    paid(world, "earlier")
    world.van_a.configure({"lookup_blind": True})
    world.report("t")
    world.run(minutes=12)
    world.van_a.configure({"lookup_blind": False})
    asked = len(world.calls("t", "inquiry"))
    world.run(minutes=2)

    assert (world.state("t"), len(world.calls("t", "inquiry"))) == ("FAILED", asked + 2)


def test_requests_that_never_arrived_close_without_a_person_on_one_question(world):
    paid(world, "earlier")
    report_many(world, arrived=False)
    world.run(minutes=8)
    # All of their last inquiries fall due together.
    world.clock.time += world.core.settings.schedule.focus_after / 6
    world.run(seconds=1)

    assert (states(world), world.cases()) == ({"FAILED": 60}, [])
    assert len(world.calls("earlier", "inquiry")) == 2


def test_a_control_that_was_found_earlier_vouches_for_nothing_later(world):
    paid(world, "earlier")
    world.report("lost")
    world.run(minutes=10)
    world.van_a.configure({"lookup_blind": True})
    paid(world, "t")
    world.run(minutes=10)

    assert (world.state("lost"), world.state("t"), held(world)) == ("FAILED", "TIMEOUT", [("blind", 1)])


def test_with_no_control_twenty_are_believed_until_anything_is_found(world):
    report_many(world, arrived=False)
    world.run(minutes=12)
    assert (states(world), held(world)) == ({"FAILED": 20, "TIMEOUT": 40}, [("no_control", 40)])
    assert is_alarmed(world)

    world.seed("declined", status="FAILED")
    world.report("declined")
    world.run(minutes=2)

    assert (states(world), world.cases()) == ({"FAILED": 60}, [])


@pytest.mark.parametrize("hold", ["no_control", "blind"])
def test_an_operator_releases_what_is_held(world, hold):
    if hold == "blind":
        # The provider never had this one.
        world.report("false")
        world.tell("false", "SUCCESS")
    report_many(world, arrived=False)
    world.run(minutes=12)

    assert list(holds.release(world.core, "van_a", "oncall", "the key is right")) == [hold]
    world.run(minutes=2)

    assert (states(world), held(world)) == ({"FAILED": 60}, [])


def test_a_control_is_of_the_same_kind(world):
    paid(world, "transfer", kind="transfer")
    report_many(world, arrived=False)
    world.run(minutes=12)
    assert held(world) == [("no_control", 40)]


def test_a_control_that_is_not_visible_yet_raises_no_alarm(world):
    world.report("t", request=REQUEST)
    world.script("fresh", lookup_lag_seconds=120)
    world.seed("fresh")
    world.report("fresh")
    world.callback("fresh", "SUCCESS")

    world.run(seconds=110)
    assert (world.calls("t", "send"), is_alarmed(world)) == ([], False)

    world.run(minutes=3)
    assert world.van_a.ledger.standing("t") == 1


def test_a_decline_of_our_own_resend_vouches_for_nothing(world):
    """With a test key, the resend went to the test account, whose look-up finds it."""
    world.script("resent", decline="43")
    world.report("resent", request=REQUEST, timeout_type="connection")
    world.script("resent", decline="43", sends=("reply_lost",))
    world.run(seconds=1)
    assert world.state("resent") == "FAILED"

    report_many(world, arrived=False)
    world.run(minutes=12)
    assert held(world) == [("no_control", 40)]


@pytest.mark.parametrize("is_recorded_late", [False, True])
def test_a_not_found_from_just_before_the_look_up_recovers_is_not_believed(world, is_recorded_late):
    paid(world, "earlier")
    world.van_a.configure({"lookup_blind": True})
    world.report("first")
    world.run(minutes=12)
    world.seed("t")
    world.report("t", request=REQUEST)
    world.run(seconds=29)
    world.clock.time += timedelta(seconds=5)
    called = world.call(world.claim())
    if not is_recorded_late:
        world.record(called)

    world.van_a.configure({"lookup_blind": False})
    world.clock.time += timedelta(seconds=1)
    apply(world.core, [AskControl("earlier")])
    world.run(seconds=1)
    if is_recorded_late:
        world.record(called)
    world.run(minutes=10)

    assert (world.state("t"), world.calls("t", "send")) == ("SUCCESS", [])
