"""Rule 11."""

import pytest

from tests.support import config


@pytest.fixture
def world(make_world):
    return make_world(events={"url": "http://gateway/hooks", "secret": config.EVENTS_SECRET})


def test_events_are_pushed_in_order_with_the_ids_of_the_feed(world):
    world.seed("p:1")
    world.report("p:1", payment_id="p", metadata={"cart": 7})
    world.run(seconds=1)

    assert [(each["sequence"], each["type"]) for each in world.pushed] == [
        (1, "transaction.checking"),
        (2, "payment.blocked"),
        (3, "transaction.succeeded"),
        (4, "payment.authorised"),
    ]
    assert world.pushed == world.api.get("/v1/events").json()["events"]
    assert len({each["id"] for each in world.pushed}) == 4
    assert world.pushed[2]["data"]["metadata"] == {"cart": 7}


def test_a_later_event_waits_for_an_earlier_one(world):
    world.gateway_status = 500
    world.seed("t")
    world.report("t")
    world.run(hours=2)
    assert world.pushed == []

    world.gateway_status = 204
    world.run(minutes=15)

    assert [each["type"] for each in world.pushed] == ["transaction.checking", "transaction.succeeded"]


def test_an_event_written_during_a_push_is_pushed_too(world):
    world.report("t")
    pushing = world.call(world.claim_pushes())
    world.callback("t", "SUCCESS")

    world.record(pushing)
    world.run(seconds=0)

    assert [each["type"] for each in world.pushed] == ["transaction.checking", "transaction.succeeded"]


def test_a_push_whose_worker_died_is_repeated_with_the_same_id(world):
    world.report("t")
    world.call(world.claim_pushes())

    world.run(seconds=20)

    assert len(world.pushed) == 2
    assert world.pushed[0] == world.pushed[1]


def test_after_three_days_an_undelivered_event_opens_a_case(world):
    world.gateway_status = 302
    world.seed("t")
    world.report("t")

    world.run(days=2, hours=23)
    assert world.cases() == []
    world.run(hours=2)

    assert world.cases() == [("t", "event_undeliverable")]
    assert world.events("t") == ["checking", "succeeded"]
