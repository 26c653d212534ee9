"""Rules 7 and 8."""

from datetime import UTC, datetime, timedelta

import pytest
import redis_lock

from payments_worker.domain.policy import Mode
from payments_worker.sandbox import request_digest
from payments_worker.services.operating import operators
from payments_worker.store.database import DatabaseUnavailable
from tests.rules.helpers import REQUEST, stored_request
from tests.support.servers import execute


@pytest.fixture
def keyed(make_world):
    return lambda **settings: make_world(providers={"van_a": {"idempotency_window": "24h", **settings}})


def test_a_connection_timeout_is_resent_at_once_with_the_same_key(keyed):
    world = keyed()
    world.report("t", timeout_type="connection", request=REQUEST, idempotency_key="key-1")
    assert "tok_4242" not in stored_request(world)

    world.run(seconds=1)

    (call,) = world.van_a.ledger.calls("t")
    assert (call.kind, call.key, call.request_digest) == ("send", "key-1", request_digest(REQUEST))
    assert (world.state("t"), world.van_a.ledger.standing("t")) == ("SUCCESS", 1)
    assert stored_request(world) is None


def test_a_read_timeout_is_resent_after_the_quiet_period_and_a_fresh_not_found(keyed):
    world = keyed()
    world.report("t", request=REQUEST)
    world.run(minutes=1)

    assert world.calls("t", "send") == [world.calls("t", "inquiry")[1]]
    assert 30 <= world.calls("t", "send")[0] <= 33
    assert world.events("t") == ["checking", "succeeded"]


def test_the_quiet_period_ends_with_an_inquiry_even_where_the_schedule_has_none(keyed):
    world = keyed(resend_after="5s")
    world.report("t", request=REQUEST)
    world.run(seconds=10)

    assert (world.calls("t", "inquiry"), world.calls("t", "send")) == ([0, 5], [5])


def test_an_original_that_lands_in_the_quiet_period_is_not_resent(keyed):
    world = keyed()
    world.seed("t", at=world.seconds + 20)
    world.report("t", request=REQUEST)
    world.run(minutes=10)

    assert (world.state("t"), world.calls("t", "send")) == ("SUCCESS", [])


def test_no_answer_is_no_reason_to_resend(keyed):
    world = keyed()
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t", request=REQUEST)
    world.run(hours=1)

    assert world.calls("t", "send") == []
    assert stored_request(world) is None


def test_without_an_inquiry_the_resend_is_the_inquiry(keyed):
    world = keyed(has_inquiry=False)
    world.seed("t")
    world.report("t", request=REQUEST)
    world.run(hours=1)

    assert (world.calls("t", "inquiry"), world.calls("t", "send")) == ([], [30])
    assert (world.state("t"), world.van_a.ledger.standing("t")) == ("SUCCESS", 1)


def test_a_second_timeout_stays_still_checking(keyed):
    world = keyed()
    world.script("t", sends=("reply_lost",))
    world.report("t", request=REQUEST)
    world.run(seconds=40)
    assert world.events("t") == ["checking"]

    world.run(minutes=2)

    assert (world.state("t"), len(world.calls("t", "send"))) == ("SUCCESS", 1)


def test_not_found_is_timed_from_the_end_of_our_own_send(keyed):
    world = keyed(resend_after="3m")
    world.script("t", sends=("never_received",))
    world.report("t", request=REQUEST)

    world.run(minutes=10)
    assert world.state("t") == "TIMEOUT"
    world.run(minutes=6)
    assert world.state("t") == "FAILED"


@pytest.mark.parametrize(
    ("settings", "age"),
    [
        ({"idempotency_window": None}, 0),
        ({"idempotency_window": "5m"}, 290),
        ({"resend_within": "1m"}, 61),
        ({"resend_limit": 0}, 0),
        ({"mode": "observe"}, 0),
        ({"mode": "paused"}, 0),
    ],
    ids=str,
)
def test_nothing_is_resent_where_it_could_pay_twice_or_is_not_wanted(keyed, settings, age):
    world = keyed(**settings)
    sent_at = world.clock.time - timedelta(seconds=age)
    world.report("t", timeout_type="connection", request=REQUEST, sent_at=sent_at)
    world.run(hours=1)

    assert world.calls("t", "send") == []
    assert stored_request(world) is None


@pytest.mark.parametrize(("at_midnight", "sends"), [(False, 1), (True, 0)])
def test_across_midnight_the_key_is_the_same_unless_the_provider_forgets_it(keyed, at_midnight, sends):
    world = keyed(keys_expire_at_midnight=at_midnight, timezone="Asia/Seoul")
    world.clock.time = datetime(2027, 1, 4, 14, 59, 50, tzinfo=UTC)
    world.report("t", request=REQUEST)
    world.run(minutes=5)

    assert [call.key for call in world.van_a.ledger.calls("t", "send")] == ["t"] * sends


@pytest.mark.parametrize("blocker", ["cancel", "paid", "open"])
def test_a_resend_is_called_off_at_the_last_moment(keyed, blocker):
    world = keyed()
    world.report("p:1", payment_id="p", timeout_type="connection", request=REQUEST)
    if blocker == "cancel":
        world.api.post("/v1/payments/p/cancel")
    else:
        world.tell("p:2", "SUCCESS" if blocker == "paid" else "PROCESSING", "van_b", payment_id="p")

    world.run(hours=1)

    assert world.calls("p:1", "send") == []


def test_nothing_is_sent_while_the_intent_cannot_be_committed(keyed, monkeypatch, postgres_server):
    world = keyed()
    world.report("t", timeout_type="connection", request=REQUEST)
    name = world.core.database.engine.url.database

    def set_read_only(value):
        execute(postgres_server.url, f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        world.core.database.close()

    # The database turns read-only between the claim and the intent.
    acquire = world.core.locks.acquire
    monkeypatch.setattr(world.core.locks, "acquire", lambda *args: (set_read_only("on"), acquire(*args))[1])
    with pytest.raises(DatabaseUnavailable):
        world.claim()
    assert world.van_a.ledger.calls() == []

    monkeypatch.undo()
    set_read_only("off")
    world.run(minutes=1)
    assert (world.state("t"), world.van_a.ledger.standing("t")) == ("SUCCESS", 1)


def test_after_dying_just_after_a_send_we_inquire_first(keyed):
    world = keyed(resend_limit=3)
    world.report("t", timeout_type="connection", request=REQUEST)
    world.call(world.claim())
    world.core.redis.client.flushall()

    world.run(minutes=10)

    assert [call.kind for call in world.van_a.ledger.calls("t")] == ["send", "inquiry"]
    assert world.state("t") == "SUCCESS"


def test_a_transfer_whose_send_has_no_recorded_end_never_closes_and_raises_an_emergency(keyed):
    world = keyed(not_found_is_final=True)
    world.report("t", kind="transfer", timeout_type="connection", request=REQUEST)
    world.claim()
    world.core.redis.client.flushall()

    world.run(hours=25)

    assert world.state("t") == "TIMEOUT"
    assert world.cases() == [("t", "focused"), ("t", "send_unrecorded")]


def test_the_lock_is_held_across_a_send(keyed):
    world = keyed()
    world.report("t", timeout_type="connection", request=REQUEST)
    theirs = redis_lock.Lock(world.core.redis.client, "txn:t", expire=60)

    sending = world.claim()
    assert not theirs.acquire(blocking=False)
    world.record(world.call(sending))
    assert theirs.acquire(blocking=False)


def test_a_live_switch_to_observe_stops_the_very_next_send_and_notes_it(keyed):
    world = keyed()
    world.report("t", timeout_type="connection", request=REQUEST)
    operators.switch_mode(world.core, "van_a", Mode.OBSERVE, "oncall", "watching first")

    world.run(minutes=1)

    assert world.calls("t", "send") == []
    assert ("observed", "would resend") in [
        (each.action, each.reason) for each in world.transaction("t").history
    ]
    assert world.calls("t", "inquiry")


def test_a_paused_provider_gets_no_calls_until_it_is_switched_back(world):
    operators.switch_mode(world.core, "van_a", Mode.PAUSED, "oncall", "maintenance")
    world.seed("t")
    world.report("t")
    world.run(hours=1)
    assert (world.van_a.ledger.calls(), world.cases()) == ([], [("t", "focused")])

    operators.switch_mode(world.core, "van_a", None, "oncall", "done")
    world.run(seconds=1)

    assert world.state("t") == "SUCCESS"
