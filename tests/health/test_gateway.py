"""A gateway that does not take its events."""

import pytest

from payments_worker.store import redelivery
from tests.health.test_metrics import scrape
from tests.support import config


@pytest.fixture
def watched(make_watched):
    return make_watched(events={"url": "http://gateway", "secret": config.EVENTS_SECRET})


def push(watched):
    """One turn of a worker. Gives how many payments it pushed for."""
    return len(watched.record(watched.call(watched.claim_pushes())))


def close(watched, prefix, count):
    """Each payment then has events waiting."""
    watched.storm(prefix, count)
    while watched.record(watched.call(watched.claim())):
        pass


def test_401_to_every_event_is_told_within_minutes_and_measured(watched):
    watched.world.gateway_status = 401
    watched.storm("t", 2)
    watched.live(200, every=50)

    stalled = watched.api.get("/v1/alerts").json()["alerts"][-1]
    assert (stalled["rule"], stalled["count"]) == ("events_stalled", 2)
    assert "HTTP 401" in stalled["summary"]
    values = {each.name.removeprefix("payments_worker_"): each.value for each in scrape(watched)}
    assert [values[each] for each in ("events_waiting", "events_failing", "oldest_event_seconds")] == [
        2,
        2,
        200,
    ]

    watched.world.gateway_status = 200
    watched.live(300, every=300)
    assert "events_stalled" not in watched.rules()


def test_a_gateway_that_is_down_gets_probes_and_then_a_ramp(watched):
    watched.world.gateway_status = 503
    close(watched, "t", 250)
    assert push(watched) == 200

    probes = []
    for _ in range(12):
        probes += [push(watched), push(watched)]
        watched.skip(minutes=1)
    assert probes == [3, 0] * 12

    watched.world.gateway_status = 200
    assert [push(watched) for _ in range(3)] == [3, 20, 0]
    watched.skip(seconds=1)
    assert push(watched) == 20
    watched.skip(seconds=10)
    watched.live(900, every=900)
    assert redelivery.backlog(watched.core.database).waiting == 0


def test_a_crowd_of_refused_events_does_not_hold_up_a_new_one(watched):
    watched.world.gateway_status = 500
    close(watched, "bad", 60)
    push(watched)
    watched.skip(seconds=30)
    close(watched, "good", 1)

    probes = [job.subject.delivery.payment_id for job in watched.claim_pushes()[1]]

    assert probes[0] == "good0"
    assert len(probes) == 3


def test_a_few_payments_that_keep_being_refused_hold_up_no_others(watched):
    watched.world.gateway_status = 500
    close(watched, "bad", 19)
    source, _ = watched.claim_pushes()
    for _ in range(4):
        watched.skip(minutes=1)
        assert len(watched.record(watched.call((source, source.claim(200).jobs)))) == 19
