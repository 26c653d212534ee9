"""Rule 10, and the lock."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis_lock

from payments_worker.services.work import sweep
from payments_worker.store import inbox
from tests.support import config


@pytest.mark.parametrize("locks_vanish", [False, True])
def test_an_inquiry_and_a_callback_at_the_same_instant_make_one_event(world, monkeypatch, locks_vanish):
    if locks_vanish:
        monkeypatch.setattr(world.core.locks, "_acquire", lambda args: [])
    for number in range(15):
        name = f"t{number}"
        world.seed(name)
        world.report(name)
        answered = world.call(world.claim())
        together(lambda: world.record(answered), lambda: world.callback(name, "SUCCESS"))  # noqa: B023
    world.run(minutes=1)

    assert sorted(world.events()) == ["transaction.checking"] * 15 + ["transaction.succeeded"] * 15


def test_a_callback_before_its_report_is_applied_when_the_report_comes(world):
    assert world.callback("t", "SUCCESS").status_code == 200
    world.run(hours=1)

    world.report("t")

    assert world.events("t") == ["checking", "succeeded"]
    assert world.van_a.ledger.calls() == []


def test_a_callback_at_the_same_instant_as_its_report_is_applied(world):
    names = [f"t{number}" for number in range(20)]
    for name in names:
        together(lambda: world.report(name), lambda: world.callback(name, "SUCCESS"))  # noqa: B023

    assert {world.state(name) for name in names} == {"SUCCESS"}
    assert world.events().count("transaction.succeeded") == 20


def test_an_early_callback_survives_a_crash_just_after_the_report(world, monkeypatch):
    world.callback("t", "SUCCESS")
    world.run(hours=1)
    monkeypatch.setattr("payments_worker.services.inbound.intake.apply_early", lambda *_: None)
    world.report("t")
    assert world.state("t") == "TIMEOUT"

    sweep.sweep(world.core)

    assert world.state("t") == "SUCCESS"


def test_unmatched_callbacks_expire(world):
    world.callback("t", "SUCCESS")
    world.run(days=2)
    sweep.sweep(world.core)
    assert len(inbox.waiting_for(world.core.database, ["t"], [])) == 1

    world.run(days=2)
    sweep.sweep(world.core)

    assert inbox.waiting_for(world.core.database, ["t"], []) == []


def test_a_bad_signature_has_no_effect(world):
    world.report("t")

    assert world.callback("t", "SUCCESS", secret=config.EVENTS_SECRET).status_code == 401
    assert world.api.post("/v1/callbacks/van_a", json={"transaction_id": "t"}).status_code == 401
    assert len(world.transaction("t").history) == 1


def test_a_provider_that_does_not_sign_only_triggers_an_inquiry(make_world):
    world = make_world(providers={"van_a": {"callback_secret": [], "callback": {"signed": False}}})
    world.report("t")
    world.run(seconds=5)

    assert world.callback("t", "SUCCESS").status_code == 200
    world.run(seconds=1)

    assert (world.state("t"), world.calls("t", "inquiry")) == ("TIMEOUT", [0, 5])


def test_one_provider_cannot_speak_for_another(world):
    world.report("t")

    world.callback("t", "SUCCESS", provider="van_b")

    assert world.state("t") == "TIMEOUT"
    assert inbox.waiting_for(world.core.database, ["t"], []) == []


@pytest.mark.parametrize("way", ["callback", "tell"])
def test_a_success_without_an_amount_only_triggers_an_inquiry(world, way):
    world.report("t")
    world.run(seconds=5)

    getattr(world, way)("t", "SUCCESS", amount_minor=None)
    world.run(seconds=1)

    assert world.state("t") == "TIMEOUT"
    assert world.calls("t", "inquiry") == [0, 5]


def test_the_gateways_lock_holds_us_off_and_spends_nothing(world):
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t")
    with redis_lock.Lock(world.core.redis.client, "txn:t", expire=60):
        world.run(seconds=10)
        assert world.calls("t", "inquiry") == []

    world.run(seconds=589)

    assert len(world.calls("t", "inquiry")) == 5


def test_evidence_waits_for_the_lock_and_is_not_lost(world):
    world.seed("asked")
    world.report("asked")
    answered = world.call(world.claim())
    world.report("called")
    redis = world.core.redis.client
    with redis_lock.Lock(redis, "txn:asked", expire=60), redis_lock.Lock(redis, "txn:called", expire=60):
        world.record(answered)
        assert world.callback("called", "SUCCESS").status_code == 200
        world.run(seconds=5)
        assert (world.state("asked"), world.state("called")) == ("TIMEOUT", "TIMEOUT")

    world.run(seconds=1)

    assert (world.state("asked"), world.state("called")) == ("SUCCESS", "SUCCESS")


def test_our_lock_is_the_librarys_and_wakes_whoever_waits_for_it(world):
    hold = world.core.locks.acquire(["t", "결제/1"], 60)
    theirs = redis_lock.Lock(world.core.redis.client, "txn:결제/1", expire=60)
    assert not theirs.acquire(blocking=False)

    threading.Timer(0.1, world.core.locks.release, (["t", "결제/1"], hold)).start()

    assert theirs.acquire(timeout=4)
    world.core.locks.release(["결제/1"], hold)
    assert world.core.locks.held_by_others(["t", "결제/1"]) == {"결제/1"}


def together(*actions):
    barrier = threading.Barrier(len(actions))
    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(lambda action: (barrier.wait(), action()), actions))
