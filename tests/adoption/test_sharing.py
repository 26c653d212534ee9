import runpy
import time
from datetime import UTC, datetime
from pathlib import Path

import redis

from payments_worker.runtime.broker import create_app
from payments_worker.runtime.redis_link import KEY_PREFIX
from payments_worker.settings import Settings
from tests.support import config
from tests.support.pages import snippets
from tests.support.servers import execute
from tests.support.waiting import wait_for

NEIGHBOUR = Path(__file__).with_name("neighbour.py")
TABLES = ("payments", "transactions", "events", "alembic_version")


def pinged(app):
    return [name.partition("@")[0] for reply in app.control.ping(timeout=1) for name in reply]


def test_another_celery_app_shares_our_database_and_redis(system, sandbox, monkeypatch):
    for table in TABLES:
        execute(system.database_url, f"CREATE TABLE {table} AS SELECT 'theirs' AS version_num")
    system.configure(providers={"van_a": config.provider(sandbox.url)})
    system.environment["PYTHONPATH"] = str(NEIGHBOUR.parent)
    system.spawn(
        "neighbour",
        ["celery", "-A", "neighbour", "worker", "-P", "solo", "-n", "neighbour@%h", "--without-mingle"],
    )
    system.start("worker")
    monkeypatch.setenv("REDIS_URL", system.redis_url)
    theirs = runpy.run_path(str(NEIGHBOUR))["app"]
    ours = create_app(Settings(redis_url=system.redis_url), publish_only=True)
    store = redis.Redis.from_url(system.redis_url)

    # Each worker gets its own app's messages, and theirs can report with nothing of ours imported.
    sandbox.seed("p_8841:1", 4990, "EUR")
    (snippet,) = [each for each in snippets("integration.md", "python") if "send_task" in each]
    exec(snippet, {"app": theirs, "sent_at": datetime.now(UTC)})
    for order in range(20):
        theirs.send_task("gateway.send_receipt", [order])
    wait_for(lambda: store.scard("receipts") == 20, timeout=60)
    states = "SELECT state FROM payments_worker.transactions"
    wait_for(lambda: execute(system.database_url, states) == [("SUCCESS",)], timeout=60)

    # Each holds a countdown unacknowledged. Restoring all of theirs leaves ours where it is.
    ours.send_task("payments_worker.redrive", ["p_8841:1"], countdown=300, task_id="our-countdown")
    theirs.send_task("gateway.send_receipt", ["later"], countdown=300)

    def held():
        return [
            tag for tag, each in store.hgetall(f"{KEY_PREFIX}unacked").items() if b"our-countdown" in each
        ]

    our_tags = wait_for(held)
    (their_tag,) = wait_for(
        lambda: [tag for tag, each in store.hgetall("unacked").items() if b"later" in each]
    )
    taken_at = store.zscore("unacked_index", their_tag)
    wait_for(lambda: time.time() > taken_at + 1)
    with theirs.connection() as connection:
        store.delete("unacked_mutex")
        connection.default_channel.qos.restore_visible(interval=1)
    wait_for(lambda: store.zscore("unacked_index", their_tag) != taken_at)
    assert held() == our_tags

    # Control commands reach only the sender's own workers.
    assert (wait_for(lambda: pinged(theirs)), wait_for(lambda: pinged(ours))) == (["neighbour"], ["worker"])
    theirs.control.shutdown()
    system.processes["neighbour"].wait(timeout=60)
    assert (wait_for(lambda: pinged(ours)), held()) == (["worker"], our_tags)

    assert "unregistered task" not in system.log("worker") + system.log("neighbour")
    for table in TABLES:
        assert execute(system.database_url, f"SELECT * FROM public.{table}") == [("theirs",)]
