from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from payments_worker.domain.monitoring.health import recurring_hours
from payments_worker.domain.monitoring.measures import Count, Measure
from payments_worker.services.checking.timeout_chain import check_chains
from payments_worker.store import measures
from tests.support import config

CHAIN = {"client": "60s", "gateway": "50s", "van": "40s", "bank": "30s"}
SEOUL_PEAK = {
    "timezone": "Asia/Seoul",
    "timeouts": {"peaks": [{"start": "09:00", "end": "10:00", "factor": 4}]},
}


def post_calls(watched, calls, provider="van_a"):
    assert watched.api.post("/v1/call-counts", json={"provider": provider, "calls": calls}).status_code == 202


def attempt(watched, payment_id, **fields):
    body = {"amount_minor": 4990, "currency": "EUR", "method_fingerprint": payment_id, **fields}
    return watched.api.post(f"/v1/payments/{payment_id}/attempts", json=body).json()


def test_traffic_leaves_a_degraded_provider_and_comes_back_gradually(watched):
    post_calls(watched, 50)
    watched.storm("t", 30)
    watched.live(5)

    assert 0 < watched.route()["share"] < 0.05
    assert ("provider_degraded", "van_a", "ops") in watched.alerts()
    assert [attempt(watched, f"p{index}")["provider"] for index in range(10)].count("van_b") >= 9

    watched.skip(seconds=110)
    shares = []
    for _ in range(4):
        watched.skip(seconds=30)
        shares.append(watched.route()["share"])
    assert shares == sorted(set(shares))
    assert shares[-1] == 0.5
    assert "provider_degraded" not in watched.rules()


def test_a_provider_is_judged_against_its_own_baseline(watched):
    yesterday = watched.clock.time - timedelta(days=1)
    for provider, timeouts in (("van_a", 1000), ("van_b", 10)):
        usual = [
            Count(provider, Measure.TIMEOUTS, "read", timeouts),
            Count(provider, Measure.GATEWAY_CALLS, "", 10_000),
        ]
        measures.add(watched.core.database, usual, yesterday)
        post_calls(watched, 250, provider)
        watched.storm(provider, 30, provider=provider)
    watched.tick()

    assert watched.route("van_a")["health"] == 1
    assert watched.route("van_b")["finding"] == "12.0% of the gateway's calls timed out (usually 0.1%)"


def test_without_call_counts_our_own_inquiries_tell(watched):
    for index in range(20):
        watched.script(f"t{index}", inquiries=("error",))
    watched.storm("t", 50)
    watched.live(5)

    assert watched.route()["finding"] == "40.0% of our inquiries got no answer (no baseline yet)"


@pytest.mark.parametrize("body", [{"provider": "nobody", "calls": 1}, {"provider": "van_a", "calls": -1}])
def test_a_bad_call_count_is_refused(watched, body):
    assert watched.api.post("/v1/call-counts", json=body).status_code == 422


def test_only_the_gateway_posts_call_counts(watched):
    body, viewer = {"provider": "van_a", "calls": 1}, config.bearer(config.VIEWER)
    assert watched.api.post("/v1/call-counts", json=body, headers=viewer).status_code == 403


def test_an_hour_recurs_when_it_stands_out_on_three_days():
    start = datetime(2027, 1, 3, 15, tzinfo=UTC)
    hourly = {start + timedelta(hours=hour): 20 for hour in range(4 * 24)}
    hourly |= {start + timedelta(days=day, hours=9): 90 for day in range(3)}
    hourly[start + timedelta(hours=15)] = 5000

    assert recurring_hours(hourly, ZoneInfo("Asia/Seoul")) == [9]


def test_a_peak_lengthens_our_calls_and_the_advice_in_the_providers_zone(make_watched):
    watched = make_watched(providers={"van_a": SEOUL_PEAK})
    assert watched.route()["timeouts"]["read_seconds"] == 20

    watched.clock.time = datetime(2027, 1, 5, 0, 30, tzinfo=UTC)
    watched.report("t")

    assert attempt(watched, "p", provider="van_a")["timeouts"]["read_seconds"] == 80
    assert watched.claim()[1][0].read_seconds == 80


def test_timeouts_grow_with_amount_and_batch_within_the_lease(make_watched):
    growth = {"amount_step_minor": 1_000_000, "per_amount_step": "5s", "per_batch_item": "100ms"}
    watched = make_watched(providers={"van_a": {"timeouts": growth}})
    watched.report("small", metadata={"batch_count": "many"})
    watched.report("large", amount_minor=2_500_000)
    watched.report("batch", metadata={"batch_count": 10**15})

    jobs = watched.claim()[1]

    waits = {job.subject.transaction_id: job.read_seconds for job in jobs}
    assert waits == {"small": 20, "large": 30, "batch": 80}
    assert jobs[0].subject.lease - watched.clock.time > timedelta(seconds=83)
    assert attempt(watched, "p", provider="van_a", amount_minor=10**6)["timeouts"]["read_seconds"] == 25


def test_slow_answers_lengthen_the_timeout_until_they_pass(watched):
    watched.storm("t", 100)
    claimed = watched.call(watched.claim())
    for job in claimed[1]:
        job.duration_ms = 18_000
    watched.record(claimed)
    watched.tick()
    assert watched.route()["timeouts"]["read_seconds"] == pytest.approx(30, abs=0.5)

    watched.skip(minutes=32)
    assert watched.route()["timeouts"]["read_seconds"] == 20


def test_adapted_timeouts_stay_inside_the_chain(make_watched):
    van_a = config.merged(SEOUL_PEAK, {"timeouts": {"per_batch_item": "1s"}})
    watched = make_watched(providers={"van_a": van_a}, timeout_chain=CHAIN)
    assert watched.route()["timeouts"] == {"connect_seconds": 3, "read_seconds": 41, "read_seconds_max": 47}

    watched.clock.time = datetime(2027, 1, 5, 0, 30, tzinfo=UTC)
    assert watched.route()["timeouts"] == {"connect_seconds": 3, "read_seconds": 47, "read_seconds_max": 47}


def test_check_names_an_inversion(make_world):
    world = make_world(timeout_chain=CHAIN, providers={"van_b": {"timeout_chain": {"van": "55s"}}})

    sound, inverted = check_chains(world.core)

    assert (sound.level, inverted.level, inverted.name) == ("ok", "failed", "timeout_chain.van_b")
    assert "gateway (50 s) must be longer than van (55 s)" in inverted.detail


@pytest.mark.parametrize(
    ("failing", "verdict", "health"), [(0, "unknown", 1), (1, "failing", 1), (3, "degraded", 0.5)]
)
def test_a_quiet_provider_is_healthy_only_once_it_has_answered(watched, failing, verdict, health):
    for index in range(failing):
        watched.script(f"t{index}", inquiries=("error", "error"))
    watched.storm("t", failing)
    watched.live(5)
    assert (watched.route()["verdict"], watched.route()["health"]) == (verdict, health)

    watched.storm("well", 1)
    watched.live(240, every=120)
    assert (watched.route()["verdict"], watched.route()["health"]) == ("healthy", 1)
