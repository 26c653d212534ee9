"""Real processes die and Redis forgets. The sandbox's ledger is the judge."""

import re
import signal
import sys
from collections import Counter
from itertools import cycle
from pathlib import Path

import pytest
import redis

from payments_worker.demo.audit import audit
from payments_worker.launcher.embedded import Redis
from tests.support import config
from tests.support.servers import execute
from tests.support.waiting import wait_for

PATIENCE = 90
SCHEDULE = {"focus_after": "5s"}
# What the provider has, or None if the request never arrived; and how it then behaves.
TROUBLES = [
    ({}, {}),
    ({}, {"callback": "doubled"}),
    ({}, {"inquiries": ["error", "garbage"]}),
    ({}, {"inquiries": ["reply_lost"]}),
    ({}, {"inquiries": ["not_found", "html"]}),
    ({}, {"processing_seconds": 2, "callback": "on_time"}),
    ({}, {"processing_seconds": 3}),
    ({}, {"decline": "51"}),
    ({}, {"decline": "54", "inquiries": ["reset"]}),
    (None, {}),
]


@pytest.fixture
def own_redis(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture
def redis_url(own_redis):
    return own_redis.url


def records(system):
    names = ("transaction_id", "payment_id", "provider", "state", "paid_minor", "returned_minor")
    rows = execute(
        system.database_url, f"SELECT id, {', '.join(names[1:])} FROM payments_worker.transactions"
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


def count_closed(system):
    return sum(each["state"] in ("SUCCESS", "FAILED") for each in records(system))


@pytest.mark.timeout(400)
def test_a_thousand_timeouts_end_right_through_kill_9_and_an_emptied_redis(system, sandbox):
    settings = {"connect_timeout": "1s", "read_timeout": "2s", "not_found_after": "2s"}
    system.configure(providers={"van_a": config.provider(sandbox.url, **settings)}, schedule=SCHEDULE)
    system.start("api", "worker", "worker-2", "beat")
    callbacks = {
        "callback_url": f"{system.url}/v1/callbacks/van_a",
        "callback_secret": config.CALLBACK_SECRET,
    }
    sandbox.configure(latency_seconds=0.05, **callbacks)
    troubles = dict(zip((f"t-{number}" for number in range(1000)), cycle(TROUBLES)))
    # Held open until after the kill, so that it is sure to find calls under way.
    sandbox.script("t-0", inquiries=["reply_lost"], repeat_last=True, callback="missing")
    for name, (arrived, script) in troubles.items():
        if name != "t-0":
            sandbox.script(name, **{"callback": "missing", **script})
        if arrived is not None:
            sandbox.seed(name, 4990, "EUR")

    reply = system.request("POST", "/v1/timeouts/batch", json=[system.fields(name) for name in troubles])
    assert {each["status"] for each in reply.json()["results"]} == {202}
    wait_for(lambda: count_closed(system) >= 400, PATIENCE)
    system.kill("worker")
    system.kill("worker-2")
    with redis.Redis.from_url(system.redis_url) as client:
        client.flushall()
    assert count_closed(system) < 1000
    sandbox.script("t-0")
    system.start("worker", "worker-2")

    wait_for(lambda: count_closed(system) == 1000, PATIENCE)
    assert audit(records(system), {"van_a": sandbox}) == ([], [])
    outcomes = {"transaction.succeeded": "SUCCESS", "transaction.failed": "FAILED"}
    told = [
        (each["data"]["transaction_id"], outcomes[each["type"]])
        for each in system.events()
        if each["type"] in outcomes
    ]
    assert sorted(told) == sorted((each["transaction_id"], each["state"]) for each in records(system))


def test_five_deliveries_of_every_message_make_one_call_for_each_step(system, sandbox):
    provider = config.provider(sandbox.url, idempotency_window="24h")
    system.configure(
        providers={"van_a": provider}, schedule={"inquiry_delays": ["0s", "500ms", "500ms", "1h"]}
    )
    fivefold = [sys.executable, "-P", str(Path(__file__).with_name("fivefold.py"))]
    celery = [*fivefold, "celery", "-A", "payments_worker"]
    system.spawn("api", [*fivefold, "payments_worker", "api"])
    system.spawn("beat", [*celery, "beat"])
    for name in ("worker", "worker-2"):
        system.spawn(name, [*celery, "worker", "-n", name, "--without-mingle", "--without-gossip"])
    wait_for(lambda: all(" ready." in system.log(name) for name in ("worker", "worker-2")), PATIENCE)
    wait_for(lambda: system._answers(f"{system.url}/readyz"), PATIENCE)
    sandbox.configure(latency_seconds=0.1)
    asked, resent = [f"asked-{number}" for number in range(10)], [f"resent-{number}" for number in range(10)]

    for name in asked:
        sandbox.seed(name, 4990, "EUR", script={"inquiries": ["processing", "error"]})
        system.report(name)
    for name in resent:
        system.report(name, timeout_type="connection", idempotency_key=name, request={"card_token": "tok_1"})

    wait_for(lambda: count_closed(system) == 20, PATIENCE)
    assert [len(sandbox.calls(name)) for name in asked] == [3] * 10
    assert [len(sandbox.calls(name, "send")) for name in resent] == [1] * 10
    assert audit(records(system), {"van_a": sandbox}) == ([], [])
    logs = system.log("worker") + system.log("worker-2")
    assert max(Counter(re.findall(r"delivered payments_worker.inquire (\S+)", logs)).values()) == 5


def test_reports_are_accepted_while_redis_is_down_and_resolved_when_it_is_back(system, sandbox, own_redis):
    """The worker holds a countdown task when Redis dies, and so has a message that it cannot put back."""
    system.configure(
        providers={"van_a": config.provider(sandbox.url)}, schedule={"inquiry_delays": ["0s", "5m"]}
    )
    system.start("api", "worker", "beat")
    sandbox.seed("t-1", 4990, "EUR")
    system.report("waiting")
    with redis.Redis.from_url(system.redis_url) as client:
        wait_for(
            lambda: any(b'"eta": "2' in each for each in client.hvals("payments_worker:unacked")), PATIENCE
        )
    own_redis.kill()

    assert system.report("t-1").status_code == 202
    assert system.request("GET", "/readyz").status_code == 200
    wait_for(lambda: re.search("Cannot connect|Unrecoverable", system.log("worker")), PATIENCE)
    assert "Unrecoverable" not in system.log("worker")
    own_redis.start()

    system.wait_for_state("t-1", "SUCCESS", PATIENCE)


def test_sigterm_lets_a_resend_finish_and_hands_inquiries_back(system, sandbox):
    provider = config.provider(sandbox.url, idempotency_window="24h", read_timeout="4m")
    system.configure(providers={"van_a": provider}).start("api", "worker")
    sandbox.script("resent", sends=["slow"], slow_seconds=4)
    sandbox.seed("asked", 4990, "EUR", script={"inquiries": ["reply_lost"]})
    system.report("asked")
    system.report(
        "resent", timeout_type="connection", idempotency_key="resent", request={"card_token": "tok_1"}
    )
    wait_for(lambda: sandbox.calls("resent", "send") and sandbox.calls("asked"), PATIENCE)

    with redis.Redis.from_url(system.redis_url) as client:
        # After a kill, the lock would hold up the next worker for one call deadline, not two.
        assert client.ttl("lock:txn:resent") <= 3 + 240 + 5

    assert system.kill("worker", signal.SIGTERM) == 0

    assert system.transaction("resent")["state"] == "SUCCESS"
    # Left alone, the inquiry's lease would last for four minutes.
    system.start("worker", "beat").wait_for_state("asked", "SUCCESS", PATIENCE)
