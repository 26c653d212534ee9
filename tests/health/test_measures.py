from datetime import timedelta

import pytest

from payments_worker.services.inbound import intake
from payments_worker.services.monitoring import overview
from payments_worker.services.monitoring.backlogs import Stake
from payments_worker.store import cases


def van_a(world, **period):
    return overview.overview(world.core, timedelta(**period or {"hours": 1})).providers[0]


def test_an_empty_system_has_an_overview(world):
    found = overview.overview(world.core)

    assert (found.at_stake, found.alerts) == ([], [])
    assert [each.route.share for each in found.providers] == [0.5, 0.5]
    assert not any(each.silent for each in found.heartbeats)
    assert len(overview.series(world.core)) == 25


def test_timeouts_are_counted_once_by_type_segment_and_local_hour(make_world):
    world = make_world(providers={"van_a": {"timezone": "Asia/Seoul"}})
    for _ in range(2):
        world.report("a", timeout_type="connection", segment="pg_van")
        world.report("b", timeout_type="socket")
    world.report("c", provider="van_b")

    found = van_a(world)

    assert found.measures.timeouts_by_type == {"connection": 1, "read": 0, "socket": 1}
    assert found.measures.timeouts_by_segment == {"pg_van": 1, "unknown": 1}
    assert found.route.timeouts_by_hour[18] == 2
    assert overview.series(world.core, timedelta(hours=1))[-1].timeouts_by_type["read"] == 1


def test_outcomes_give_the_phantom_rate_failures_and_recovery_time(world):
    world.seed("paid")
    world.seed("declined", status="FAILED", code="51")
    for name in ("paid", "declined", "lost", "lost-too"):
        world.report(name)
    world.run(minutes=10)

    found = van_a(world).measures

    assert found.phantom_success_rate == 0.25
    assert found.failures_by_cause == {"no_record": 2, "soft_decline": 1}
    waits = [world.transaction(name).closed_at - world.started_at for name in ("lost", "lost-too")]
    assert found.recovery.mean_seconds == pytest.approx(sum(waits, timedelta()).total_seconds() / 4, abs=0.01)
    assert found.recovery.p50_seconds < 1
    assert 420 < found.recovery.p99_seconds <= 600


def test_money_at_stake_and_the_oldest_follow_transactions_in_and_out(world):
    for name, currency in (("first", "EUR"), ("second", "EUR"), ("third", "KRW")):
        world.seed(name, currency=currency, status="PROCESSING")
        world.report(name, currency=currency, expected_by=world.clock.time.isoformat())
        world.run(minutes=4)

    backlog = van_a(world).backlog
    assert backlog.at_stake == [Stake("EUR", 2, 9980), Stake("KRW", 1, 4990)]
    assert (backlog.open, backlog.focused, backlog.cases) == (3, 1, {"focused": 1})
    assert backlog.oldest_open_at == backlog.oldest_focused_at == world.started_at

    world.van_a.finish("first", world.seconds)
    world.run(minutes=6)

    backlog = van_a(world).backlog
    assert (backlog.open, backlog.focused, backlog.cases) == (2, 2, {"focused": 2})
    assert backlog.oldest_open_at == world.started_at + timedelta(minutes=4)

    ids = [each.id for each in cases.list_open(world.core.database, most=10)]
    cases.close(world.core.database, ids, "oncall", "Seen.", world.clock.time)
    assert van_a(world).backlog.cases == {}


def test_a_late_inquiry_shows_as_overdue_and_then_as_lateness(world):
    world.seed("a")
    world.report("a")
    world.clock.time += timedelta(seconds=42)
    assert van_a(world).backlog.overdue_seconds == 42

    world.run(seconds=0)

    assert van_a(world).measures.lateness.mean_seconds == 42


def test_lost_answers_suggest_waits_that_cover_them(world):
    for index in range(20):
        world.seed(f"t{index}", at=world.seconds + 70)
        world.report(f"t{index}")
    world.run(minutes=3)

    lost = van_a(world).route.lost_answers

    assert lost.count == 20
    assert 70 < lost.suggested_resend_after_seconds <= 120 < lost.suggested_not_found_after_seconds


def test_a_polled_transaction_that_moves_to_its_payment_is_counted_once(world):
    intake.report_timeouts(
        world.core, [world.fields("t")], prepare=lambda report: setattr(report, "polled", True)
    )
    world.report("t", payment_id="p")

    found = van_a(world)

    assert world.transaction("t").payment_id == "p"
    assert (found.backlog.open, found.measures.timeouts) == (1, 1)
