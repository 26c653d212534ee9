"""What we concluded without the provider's word, and what later shows it wrong."""

import pytest

from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import Source, State
from payments_worker.services.inbound import evidence
from payments_worker.services.operating import operators
from tests.rules.helpers import ask_gate, call_back


@pytest.mark.parametrize("stall_minutes", [6, 12])
def test_not_found_counts_from_the_report_of_an_attempt_that_had_lapsed(with_van_a, stall_minutes):
    world = with_van_a(not_found_is_final=True)
    ask_gate(world, kind="transfer")
    world.run(minutes=stall_minutes)
    world.seed("p:1", kind="transfer", at=world.seconds + 300)

    world.report("p:1", kind="transfer")
    world.run(minutes=4)

    assert world.state("p:1") == "TIMEOUT"
    assert ask_gate(world, kind="transfer") is None
    world.run(minutes=20)
    assert world.state("p:1") == "SUCCESS"


def test_a_report_that_was_only_slow_in_coming_reopens_nothing(world):
    ask_gate(world)
    world.run(minutes=12)

    world.report("p:1", sent_at=world.started_at)

    assert world.events("p:1") == ["checking", "failed"]


@pytest.mark.parametrize(
    ("horizon", "first_recheck", "has_case"),
    [("3h", "error", True), ("30m", "ok", True), ("3h", "ok", False)],
)
def test_a_not_found_past_the_horizon_confirms_no_failure(with_van_a, horizon, first_recheck, has_case):
    world = with_van_a(lookup_horizon=horizon)
    world.script("t", inquiries=("ok",) * 5 + (first_recheck,))
    world.report("t")

    world.run(days=4)

    assert world.cases() == [("t", "recheck_unanswered")] * has_case


def test_a_stale_success_does_not_bury_a_refund_that_an_operator_made_by_hand(world):
    world.seed("t", status="REVERSED")
    world.report("t")
    operators.resolve(world.core, ["t"], State.REVERSED, "oncall", "refunded in the dashboard")

    call_back(world, "t", "SUCCESS")
    world.run(seconds=1)

    assert world.state("t") == "REVERSED"


@pytest.mark.parametrize(
    ("call", "status"), [(Source.INQUIRY, Status.HINT), (Source.REVERSAL, Status.SUCCESS)]
)
def test_a_reply_that_settles_nothing_makes_no_call_due_at_once(world, call, status):
    world.seed("t")
    world.report("t")
    if call is Source.REVERSAL:
        world.api.post("/v1/payments/t/cancel")
        world.record(world.call(world.claim()))
    claimed = world.claim()
    (job,) = claimed[1]
    job.result = Answer(status)

    world.record(claimed)

    assert (job.subject.source, world.claim()[1]) == (call, [])


def test_the_answer_closes_the_focused_case_and_no_other(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t")
    wrong = Answer(Status.SUCCESS, amount_minor=1, currency="EUR")
    evidence.receive(world.core, [Evidence("t", Source.CALLBACK, wrong)])
    world.run(minutes=11)

    call_back(world, "t", "SUCCESS")

    assert world.cases() == [("t", "amount_mismatch")]


@pytest.mark.parametrize(
    ("state", "cases"), [(State.FAILED, [("t", "amount_mismatch")]), (State.SUCCESS, [])]
)
def test_a_mismatch_comes_back_if_its_resolution_says_that_no_money_moved(world, state, cases):
    world.seed("t", amount_minor=4991)
    world.report("t")
    world.run(minutes=1)
    operators.resolve(world.core, ["t"], state, "oncall", "the provider's desk said so")

    world.run(days=4)

    assert world.cases() == cases


@pytest.mark.parametrize(("resolved_after_hours", "cases"), [(0, [("t", "recheck_unanswered")]), (4, [])])
def test_a_not_found_past_the_horizon_confirms_no_resolution(with_van_a, resolved_after_hours, cases):
    """Unless it was forgotten already when the operator spoke: then no recheck was ever to be had."""
    world = with_van_a(lookup_horizon="3h")
    world.report("t", kind="transfer")
    world.run(hours=resolved_after_hours)
    world.script("t", inquiries=("error",))
    operators.resolve(world.core, ["t"], State.FAILED, "oncall", "not on the bank's statement")

    world.run(days=4)

    assert world.cases() == cases
