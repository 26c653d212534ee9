"""Sends whose worker died, or froze and went on."""

from datetime import UTC, datetime, timedelta

import pytest
import redis_lock

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import TimeoutType
from payments_worker.services.operating import casework
from payments_worker.services.work import sweep
from tests.rules.helpers import REQUEST, stored_request
from tests.support import config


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
    monkeypatch.setattr(world.core.locks, "held_by_others", lambda ids: frozenset())

    with redis_lock.Lock(world.core.redis.client, "txn:t"):
        assert world.claim()[1] == []


def test_not_found_counts_from_a_send_that_ended_minutes_after_the_report(with_van_a):
    world = with_van_a(idempotency_window="24h")
    world.script("t", sends=("never_received",))
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()
    world.clock.time += timedelta(minutes=4)
    world.record(world.call(frozen))

    world.run(minutes=6)

    assert world.state("t") == "TIMEOUT"


@pytest.mark.parametrize(("frozen_minutes", "cases"), [(1, []), (12, [("t", "send_unrecorded")])])
def test_a_resend_that_ends_after_its_key_has_expired_is_an_emergency(with_van_a, frozen_minutes, cases):
    world = with_van_a(idempotency_window="10m")
    world.van_a.configure({"key_lifetime_seconds": 600})
    world.seed("t")
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()

    # No sweep runs in between, as when the whole machine was suspended.
    world.clock.time += timedelta(minutes=frozen_minutes)
    world.record(world.call(frozen))

    assert (world.van_a.ledger.standing("t"), world.cases()) == (1 + len(cases), cases)


def test_a_resend_that_its_woken_worker_held_back_is_no_emergency(with_van_a):
    world = with_van_a(idempotency_window="10m")
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()
    world.clock.time += timedelta(minutes=6)
    frozen[1][0].result = Answer(Status.NO_ANSWER, timeout_type=TimeoutType.CONNECTION)

    world.record(frozen)

    assert world.cases() == []


def test_an_unrecorded_resend_is_an_emergency_as_soon_as_its_key_expires(with_van_a):
    world = with_van_a(idempotency_window="5m")
    world.seed("t")
    world.report("t", request=REQUEST, timeout_type="connection")
    world.claim()
    world.core.redis.client.flushall()

    world.run(minutes=5)

    assert world.cases() == [("t", "send_unrecorded")]


def test_the_sweep_wakes_a_worker_for_the_second_in_which_each_dead_workers_lease_ends(make_world):
    world = make_world(events={"url": "http://gateway", "secret": config.EVENTS_SECRET})
    for name in ("a", "b"):
        world.report(name)
        world.claim()
        world.clock.time += timedelta(seconds=2)
    world.clock.time += timedelta(seconds=8)
    world.claim_pushes()
    world.clock.time += timedelta(seconds=12)
    world.core.waker.wakeups.clear()

    sweep.sweep(world.core)

    woken = {(each.queue, each.second - world.started_at.timestamp()) for each in world.core.waker.wakeups}
    assert woken == {("payments.inquiry", 26), ("payments.inquiry", 28), ("payments.events", 28)}


def test_a_frozen_worker_that_sends_after_its_case_was_closed_opens_it_again(with_van_a):
    world = with_van_a(idempotency_window="10m")
    world.van_a.configure({"key_lifetime_seconds": 600})
    world.seed("t")
    world.report("t", request=REQUEST, timeout_type="connection")
    frozen = world.claim()
    world.core.redis.client.flushall()
    world.run(minutes=11)
    assert casework.close_group(world.core, None, "send_unrecorded", "oncall", "paid once")[0]

    world.record(world.call(frozen))

    assert (world.van_a.ledger.standing("t"), world.cases()) == (
        2,
        [("t", "send_unrecorded"), ("t", "duplicate")],
    )
