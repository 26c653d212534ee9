"""Rules 1 to 5: what we conclude, and when."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

import pytest

from payments_worker.domain.model import Queue, State
from payments_worker.services.operating import operators


def test_a_lost_reply_reported_three_times_is_one_success(world):
    world.seed("t")
    with ThreadPoolExecutor(2) as pool:
        verdicts = [each.verdict for each in pool.map(world.report, ["t", "t"])]
    verdicts.append(world.report("t").verdict)

    world.run(days=1)

    assert sorted(verdicts) == ["accepted", "repeated", "repeated"]
    assert world.events() == ["transaction.checking", "transaction.succeeded"]
    assert world.van_a.ledger.standing("t") == 1
    assert world.calls("t", "inquiry") == [0]


@pytest.mark.parametrize(
    ("code", "decline_class"), [("05", "soft"), ("43", "hard"), ("54", "customer_action"), ("ZZ", "soft")]
)
def test_a_decline_keeps_its_raw_code(world, code, decline_class):
    world.seed("t", status="FAILED", code=code)
    world.report("t")
    world.run(seconds=1)

    found = world.transaction("t")
    assert (found.state, found.code, found.decline_class) == ("FAILED", code, decline_class)


@pytest.mark.parametrize("fault", ["error", "html", "garbage", "reset", "never_received", "other_id"])
def test_no_answer_escalates_and_never_fails(world, fault):
    world.script("t", inquiries=(fault,), repeat_last=True)
    world.report("t")

    world.run(days=8)

    assert world.state("t") == "TIMEOUT"
    assert world.events("t") == ["checking", "focused"]
    assert world.cases() == [("t", "focused")]


def test_the_schedule_is_five_inquiries_and_then_the_focused_ones_until_the_horizon(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t")

    world.run(seconds=599)
    times = world.calls("t", "inquiry")
    assert times[0] == 0
    for (before, after), delay in zip(pairwise(times), [30, 60, 120, 300], strict=True):
        assert delay <= after - before <= delay * 1.1
    assert not world.transaction("t").focused

    world.run(days=9)
    times = [600, *world.calls("t", "inquiry")[5:]]
    for (before, after), delay in zip(pairwise(times), [300, 900, 3600, 21600, 21600], strict=False):
        assert delay <= after - before <= delay * 1.1
    assert 6.7 * 86400 < times[-1] < 7 * 86400
    assert world.state("t") == "TIMEOUT"


def test_focused_work_has_its_own_queue_and_doubled_timeouts_and_its_case_closes_itself(world):
    world.script("t", inquiries=("error",) * 5)
    world.seed("t")
    world.report("t")
    world.run(minutes=11)
    world.clock.time += timedelta(minutes=6)

    assert world.claim(queue=Queue.INQUIRY)[1] == []
    claimed = world.claim(queue=Queue.FOCUSED)
    assert [(job.connect_seconds, job.read_seconds) for job in claimed[1]] == [(6, 40)]
    world.record(world.call(claimed))

    assert world.events("t") == ["checking", "focused", "succeeded"]
    assert world.cases() == []


def test_a_lagging_lookup_is_not_a_failure(make_world):
    world = make_world(providers={"van_a": {"compensate_with": ["van_b"]}})
    world.script("t", inquiries=("not_found", "not_found"))
    world.seed("t")
    world.report("t", alternate_requests={"van_b": {"card": "tok"}})

    world.run(hours=1)

    assert world.events("t") == ["checking", "succeeded"]
    assert world.van_b.ledger.calls() == []


def test_not_found_closes_only_after_its_time_and_is_rechecked(world):
    world.report("t")
    world.run(minutes=8)
    assert world.state("t") == "TIMEOUT"

    world.run(days=5)

    found = world.transaction("t")
    assert (found.state, found.code, found.decline_class) == ("FAILED", "no_record", "soft")
    assert len(world.calls("t", "inquiry")) == 5 + 3
    assert world.cases() == []


@pytest.mark.parametrize(
    "inquiries",
    [("error",) * 4, ("not_found",) * 3 + ("error",), ("processing",)],
    ids=["only one", "not in a row", "acknowledged"],
)
def test_not_found_alone_closes_nothing(world, inquiries):
    world.script("t", inquiries=inquiries)
    world.report("t")
    world.run(minutes=11)

    assert world.events("t") == ["checking", "focused"]


def test_a_report_with_the_providers_reference_is_never_closed_by_not_found(world):
    world.report("t", provider_reference="theirs-1")
    world.run(days=1)

    assert world.state("t") == "TIMEOUT"


def test_a_not_found_that_began_too_early_does_not_count_however_late_it_returns(world):
    world.report("t")
    world.run(minutes=6)
    operators.redrive(world.core, ["t"], "oncall", None)
    stalled = world.call(world.claim())
    world.clock.time += timedelta(minutes=2)

    world.record(stalled)

    assert world.state("t") == "TIMEOUT"


@pytest.mark.parametrize("kind", ["transfer", "refund"])
def test_what_cannot_be_taken_back_closes_only_where_not_found_is_final(make_world, kind):
    world = make_world(providers={"van_b": {"not_found_is_final": True}})
    world.report("a", kind=kind)
    world.report("b", kind=kind, provider="van_b")
    world.run(hours=2)

    assert (world.state("a"), world.state("b")) == ("TIMEOUT", "FAILED")


def test_not_found_past_the_horizon_means_nothing(world):
    world.report("t", sent_at=world.clock.time - timedelta(days=8))
    world.run(hours=1)
    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(hours=1)

    assert len(world.calls("t", "inquiry")) == 6
    assert world.state("t") == "TIMEOUT"
    assert world.cases() == [("t", "focused")]


def test_a_last_recheck_with_no_answer_opens_a_case(world):
    world.script("t", inquiries=("not_found",) * 7 + ("error",))
    world.report("t")
    world.run(days=5)

    assert world.cases() == [("t", "recheck_unanswered")]


def test_processing_after_no_record_reopens(world):
    world.report("t")
    world.run(minutes=10)
    world.seed("t", status="PROCESSING")
    world.run(minutes=70)
    assert world.state("t") == "PROCESSING"

    world.van_a.finish("t", world.seconds)
    world.run(hours=7)

    assert [each for each in world.events("t") if each != "focused"] == [
        "checking",
        "failed",
        "checking",
        "succeeded",
    ]


@pytest.mark.parametrize(
    ("theirs", "reason"),
    [({"amount_minor": 499}, "amount_mismatch"), ({"currency": "USD"}, "currency_mismatch")],
)
def test_a_success_must_match(world, theirs, reason):
    world.seed("t", **theirs)
    world.report("t")
    world.run(minutes=9)

    assert world.state("t") == "TIMEOUT"
    assert world.cases() == [("t", reason)]
    assert world.transaction("t").history[1].status == "SUCCESS"


def test_a_stalled_inquiry_does_not_undo_a_callback(world):
    world.seed("t", status="PROCESSING")
    world.report("t")
    stalled = world.call(world.claim())
    world.callback("t", "SUCCESS")

    world.record(stalled)
    world.run(hours=1)

    assert world.state("t") == "SUCCESS"
    assert world.events("t") == ["checking", "succeeded"]
    assert world.transaction("t").history[-1].status == "PROCESSING"
    assert len(world.calls("t", "inquiry")) == 1


def test_failed_after_success_opens_a_case_and_only_then_may_an_operator_demote(world):
    world.report("t", kind="transfer")
    world.callback("t", "SUCCESS")
    operators.resolve(world.core, ["t"], State.FAILED, "oncall", "a guess")
    assert world.state("t") == "SUCCESS"

    world.callback("t", "FAILED", code="14")
    assert (world.state("t"), world.cases()) == ("SUCCESS", [("t", "failed_after_success")])

    operators.resolve(world.core, ["t"], State.FAILED, "oncall", "the bank returned it")
    assert (world.state("t"), world.cases()) == ("FAILED", [])


def test_the_provider_overrules_an_operator(world):
    world.seed("t", status="FAILED", code="51")
    world.report("t")
    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "the customer says so")

    world.run(hours=2)

    assert world.events("t") == ["checking", "succeeded", "failed"]
    assert world.cases() == [("t", "operator_overruled")]


def test_a_redrive_run_twice_asks_once_and_spends_none_of_the_schedule(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t")
    world.run(seconds=5)

    outcomes = [operators.redrive(world.core, ["t"], "oncall", "ticket 7")[0].outcome for _ in range(2)]
    world.run(seconds=594)

    assert outcomes == ["applied", "repeated"]
    assert len(world.calls("t", "inquiry")) == 6
    assert world.calls("t", "inquiry")[1] == 5
    assert ("oncall", "ticket 7") in [(each.actor, each.reason) for each in world.transaction("t").history]


def test_a_rate_limited_inquiry_is_not_spent_and_quietens_the_provider(world):
    world.script("t", inquiries=("rate_limited",) + ("error",) * 9)
    world.report("t")
    world.run(seconds=0)
    assert 0 < world.core.throttle.quiet_seconds("van_a") <= 1
    world.report("other")
    assert world.claim()[1] == []

    world.core.redis.client.flushall()
    world.run(seconds=599)

    assert world.calls("t", "inquiry")[:2] == [0, 1]
    assert len(world.calls("t", "inquiry")) == 6


def test_a_lost_lease_is_taken_over_and_its_late_answer_spends_nothing(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t")
    frozen = world.call(world.claim())
    assert world.claim()[1] == []

    world.run(seconds=29)
    world.record(frozen)
    world.run(seconds=570)

    assert world.calls("t", "inquiry")[:2] == [0, 26]
    assert len(world.calls("t", "inquiry")) == 1 + 5
