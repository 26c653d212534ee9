"""Faults that the simulator, the state machine or a close reading found in the rules."""

from datetime import UTC, datetime, timedelta

import pytest
import redis_lock

from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import Source, State
from payments_worker.services import views
from payments_worker.services.forms import AttemptForm
from payments_worker.services.inbound import checkout, evidence
from payments_worker.services.operating import operators
from payments_worker.store import cases

REQUEST = {"card": "tok_4242"}


@pytest.fixture
def with_van_a(make_world):
    return lambda **settings: make_world(providers={"van_a": settings})


def ask_gate(world, **fields):
    form = AttemptForm(amount_minor=4990, currency="EUR", method_fingerprint="m", provider="van_a", **fields)
    return checkout.ask(world.core, [checkout.attempt_of(world.core, "p", form)])[0].transaction


def call_back(world, transaction_id, status, **fields):
    answer = Answer(Status(status), amount_minor=4990, currency="EUR", **fields)
    evidence.receive(world.core, [Evidence(transaction_id, Source.CALLBACK, answer)])


def stored_request(world, payment_id="t", index=0):
    return views.find_payment(world.core, payment_id).transactions[index].sealed_request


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


def test_an_unrecorded_resend_is_an_emergency_even_though_the_original_succeeded(with_van_a):
    world = with_van_a(idempotency_window="24h")
    world.seed("t", at=world.seconds + 100)
    world.report("t", request=REQUEST, timeout_type="connection")
    world.claim()
    world.core.redis.client.flushall()

    world.run(hours=23)
    assert (world.state("t"), world.cases()) == ("SUCCESS", [])
    world.run(hours=2)
    assert world.cases() == [("t", "send_unrecorded")]


def test_an_unrecorded_send_that_can_only_have_arrived_is_no_emergency(with_van_a):
    world = with_van_a(compensate_with=["van_b"])
    world.seed("t", status="FAILED", code="91")
    world.report("t", alternate_requests={"van_b": REQUEST})
    world.record(world.call(world.claim()))
    world.call(world.claim("van_b"))
    world.core.redis.client.flushall()

    world.run(hours=25)

    assert (world.state("t:2"), world.cases()) == ("SUCCESS", [])


def test_a_send_that_leaves_after_the_last_recheck_is_rechecked(with_van_a):
    world = with_van_a(idempotency_window="30d", lookup_horizon="30d")
    world.script("t", sends=("reply_lost",))
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()
    world.core.redis.client.flushall()
    world.run(days=4)

    world.record(world.call(frozen))
    world.run(hours=2)

    assert (world.state("t"), world.cases()) == ("SUCCESS", [("t", "late_success")])


def test_no_resend_leaves_that_could_land_after_its_key_has_expired(with_van_a):
    world = with_van_a(idempotency_window="24h", keys_expire_at_midnight=True, timezone="UTC")
    world.clock.time = datetime(2027, 1, 4, 23, 57, tzinfo=UTC)
    world.van_a.configure({"key_lifetime_seconds": 180})
    world.script("t", sends=("lands_late",), late_seconds=200, lookup_lag_seconds=100)
    world.seed("t")

    world.report("t", request=REQUEST)
    assert stored_request(world) is None
    world.run(minutes=10)

    assert world.van_a.ledger.standing("t") == 1


def test_a_request_is_erased_when_its_key_no_longer_allows_a_resend(with_van_a):
    world = with_van_a(idempotency_window="4m")
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t", request=REQUEST)

    world.run(minutes=2, seconds=1)

    assert stored_request(world) is None


def test_a_cancelled_renewals_request_is_erased_while_it_is_still_unknown(world):
    world.report("t", request=REQUEST, renewal=True)

    world.api.post("/v1/payments/t/cancel")

    assert stored_request(world) is None


def test_turning_resends_off_leaves_renewals_on(with_van_a):
    world = with_van_a(resend_within="0s")
    world.seed("t", status="FAILED", code="51")
    world.report("t", request=REQUEST, renewal=True)

    world.run(days=1, minutes=1)

    assert world.van_a.ledger.standing("t:2") == 1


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


def test_the_reversal_of_a_success_found_long_after_giving_up_gets_its_own_time(with_van_a):
    world = with_van_a(give_up_within="1h")
    world.script("t", inquiries=("error",) * 5)
    world.report("t")
    world.run(minutes=30)
    assert world.state("t") == "FAILED"

    world.seed("t")
    call_back(world, "t", "SUCCESS")
    world.run(seconds=1)

    assert (world.state("t"), world.cases()) == ("REVERSED", [("t", "late_success")])


def test_a_redriven_reversal_that_fails_again_has_a_case_again(world):
    world.script("t", reversals=("error",), repeat_last=True)
    world.seed("t")
    world.report("t")
    world.api.post("/v1/payments/t/cancel")
    world.run(minutes=11)
    (case,) = cases.list_open(world.core.database, most=10)
    cases.close(world.core.database, [case.id], "oncall", "the provider is back", world.clock.time)

    operators.redrive(world.core, ["t"], "oncall", None)
    world.run(minutes=11)

    assert world.cases() == [("t", "reversal_unconfirmed")]


def test_a_refused_giving_up_does_not_commit_us_to_reversing_the_only_success(with_van_a):
    world = with_van_a(give_up_within="1h")
    world.script("a", inquiries=("error",) * 9, reversals=("refused",))
    world.seed("a")
    world.report("a", payment_id="p")
    world.run(minutes=10)
    world.report("b", payment_id="p", provider="van_b")

    for transaction_id, status in (("b", "SUCCESS"), ("a", "SUCCESS"), ("b", "REVERSED")):
        call_back(world, transaction_id, status)
    world.run(minutes=10)

    assert world.van_a.ledger.standing("a") == 1


def test_a_stale_success_does_not_bury_a_refund_that_an_operator_made_by_hand(world):
    world.seed("t", status="REVERSED")
    world.report("t")
    operators.resolve(world.core, ["t"], State.REVERSED, "oncall", "refunded in the dashboard")

    call_back(world, "t", "SUCCESS")
    world.run(seconds=1)

    assert world.state("t") == "REVERSED"


def test_an_unsent_compensation_fails_at_the_very_instant_that_its_time_ends(with_van_a):
    world = with_van_a(compensate_with=["van_b"])
    world.seed("t", status="FAILED", code="91")
    world.report("t", alternate_requests={"van_b": REQUEST})
    world.record(world.call(world.claim()))

    world.clock.time += timedelta(minutes=10)
    world.run(seconds=0)

    assert (world.transaction("t:2").code, world.van_b.ledger.calls()) == ("not_sent", [])


def lose_the_twin_after_a_reversal_has_left(world):
    world.script("b", reversals=("never_received",))
    for transaction_id in ("a", "b"):
        world.seed(transaction_id)
        world.report(transaction_id, payment_id="p")
        world.run(seconds=1)
    call_back(world, "a", "REVERSED")
    world.run(minutes=11)


def test_a_duplicates_reversal_is_not_repeated_once_its_twin_is_refunded(world):
    lose_the_twin_after_a_reversal_has_left(world)

    assert world.van_a.ledger.standing("b") == 1
    assert (world.events("b"), world.cases()) == (["checking", "reversing"], [("b", "reversal_unconfirmed")])


def test_an_operator_can_accept_a_success_whose_reversal_has_stopped(world):
    lose_the_twin_after_a_reversal_has_left(world)

    operators.resolve(world.core, ["b"], State.SUCCESS, "oncall", "the provider never got the reversal")

    assert (world.events("b")[-1], world.payment("p").state) == ("succeeded", "authorised")


def test_an_operator_cannot_accept_a_refused_reversal_of_a_cancelled_payment(world):
    world.script("t", reversals=("refused",))
    world.seed("t")
    world.report("t")
    world.api.post("/v1/payments/t/cancel")
    world.run(seconds=1)

    operators.resolve(world.core, ["t"], State.SUCCESS, "oncall", "keep it")

    assert world.events("t") == ["checking", "reversing"]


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


def test_the_late_end_of_a_send_starts_the_quiet_period_again(with_van_a):
    world = with_van_a(idempotency_window="24h", resend_limit=2)
    world.script("t", sends=("never_received",))
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()
    world.core.redis.client.flushall()
    world.clock.time += timedelta(minutes=2)
    world.record(world.call(world.claim()))

    world.record(world.call(frozen))
    world.run(seconds=29)

    assert len(world.van_a.ledger.calls("t", "send")) == 1


@pytest.mark.parametrize(
    ("kind", "reason"), [("transfer", "reversal_impossible"), ("charge", "reversal_refused")]
)
def test_an_emergency_comes_back_when_the_resolution_that_closed_it_is_overruled(world, kind, reason):
    world.script("t", reversals=("refused",), repeat_last=True)
    world.seed("t", kind=kind)
    world.report("t", kind=kind)
    world.api.post("/v1/payments/t/cancel")
    world.run(seconds=1)
    operators.resolve(world.core, ["t"], State.REVERSED, "oncall", "the bank promised to send it back")
    assert world.cases() == []

    world.run(hours=2)

    assert ("t", reason) in world.cases()


def test_a_reversal_that_stands_in_for_an_inquiry_ends_at_the_horizon(with_van_a):
    world = with_van_a(has_inquiry=False, lookup_horizon="1h")
    world.script("t", reversals=("error",), repeat_last=True)
    world.report("t")
    call_back(world, "t", "SUCCESS")
    world.api.post("/v1/payments/t/cancel")

    world.run(days=1)

    assert world.transaction("t").next_action_at is None
    assert world.cases() == [("t", "reversal_unconfirmed")]


# The rest hold clauses that the simulator meets too seldom to catch their mutations.


def test_the_answer_closes_the_focused_case_and_no_other(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t")
    wrong = Answer(Status.SUCCESS, amount_minor=1, currency="EUR")
    evidence.receive(world.core, [Evidence("t", Source.CALLBACK, wrong)])
    world.run(minutes=11)

    call_back(world, "t", "SUCCESS")

    assert world.cases() == [("t", "amount_mismatch")]


def test_a_send_under_way_holds_off_other_calls_though_its_lock_has_vanished(with_van_a):
    world = with_van_a(idempotency_window="24h")
    world.report("t", request=REQUEST, timeout_type="connection")
    world.claim()
    world.core.redis.client.flushall()

    world.run(seconds=20)

    assert world.van_a.ledger.calls("t") == []


def test_a_lock_taken_just_after_the_claim_stops_the_send(with_van_a, monkeypatch):
    world = with_van_a(idempotency_window="24h")
    world.report("t", request=REQUEST, timeout_type="connection")
    monkeypatch.setattr(world.core.locks, "taken", lambda ids: frozenset())

    with redis_lock.Lock(world.core.redis.client, "txn:t"):
        assert world.claim()[1] == []


def test_a_compensation_never_goes_back_to_a_provider_that_was_tried(make_world):
    providers = {"van_a": {"compensate_with": ["van_b"]}, "van_b": {"compensate_with": ["van_a"]}}
    world = make_world(providers=providers, attempts={"budget": 5})
    world.seed("t", status="FAILED", code="91")
    world.script("t:2", "van_b", decline="91")
    world.report("t", alternate_requests={"van_a": REQUEST, "van_b": REQUEST})

    world.run(minutes=1)

    assert (world.state("t:2"), world.transaction("t:3")) == ("FAILED", None)


def test_a_cancel_stops_a_compensation_that_has_not_left(with_van_a):
    world = with_van_a(compensate_with=["van_b"])
    world.seed("t", status="FAILED", code="91")
    world.report("t", alternate_requests={"van_b": REQUEST})
    world.record(world.call(world.claim()))

    world.api.post("/v1/payments/t/cancel")
    world.run(minutes=1)

    assert (world.transaction("t:2").code, world.van_b.ledger.calls()) == ("not_sent", [])


def test_not_found_counts_from_a_send_that_ended_minutes_after_the_report(with_van_a):
    world = with_van_a(idempotency_window="24h")
    world.script("t", sends=("never_received",))
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()
    world.clock.time += timedelta(minutes=4)
    world.record(world.call(frozen))

    world.run(minutes=6)

    assert world.state("t") == "TIMEOUT"
