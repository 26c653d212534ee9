"""What the released commit's own code has stored opens whole, and its work is finished."""

import json
import os
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from payments_worker.domain.books.balance import balance_of
from payments_worker.domain.work import work_of
from payments_worker.services.operating import operators
from payments_worker.store import migrations, payments
from payments_worker.store.database import Database
from payments_worker.store.settlement import runs
from tests.support import config
from tests.support.world import World

RELEASED = "5ab8131"
SETTINGS = {
    "providers": {"van_a": {"idempotency_window": "24h"}},
    "events": {"url": "http://gateway", "secret": config.EVENTS_SECRET},
}


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    tree, here = tmp_path_factory.mktemp("released"), Path(__file__).parent
    command = ["git", "archive", RELEASED, "payments_worker", "tests"]
    archive = subprocess.run(command, cwd=here.parents[1], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this copy has no history back to {RELEASED}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tree, check=True)
    (tree / "released.py").write_text((here / "released.py").read_text())

    def run(*arguments):
        command = [sys.executable, "released.py", *map(str, arguments)]
        done = subprocess.run(command, cwd=tree, capture_output=True, text=True, env=os.environ, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_the_released_tables_open_whole_and_their_work_goes_on(released, database_url, redis_url):
    stored = released("store", database_url, redis_url, json.dumps(SETTINGS))
    world = World(database_url, redis_url, **SETTINGS)
    world.clock.time = datetime.fromisoformat(stored["now"])
    with closing(world.core):
        check_it_reads_the_same(world, stored)
        operators.redrive(world.core, ["paid"], "oncall", None)
        assert released("go_on", database_url, redis_url, json.dumps(SETTINGS)) == {
            "new report": 202,
            "its own payment": "SUCCESS",
            "a newer one's payment": 503,
        }
        assert world.payment("paid").cancelled_at is None
        check_its_work_is_finished(world, stored)


def check_it_reads_the_same(world, stored):
    for name, before in stored["transactions"].items():
        after = world.api.get(f"/v1/transactions/{name}").json()
        assert {key: after[key] for key in before} == before
    cases = world.api.get("/v1/cases").json()["cases"]
    # Money that was taken twice has become an emergency.
    assert [
        each | {"emergency": each["emergency"] or each["reason"] == "duplicate"} for each in stored["cases"]
    ] == [{key: each[key] for key in stored["cases"][0]} for each in cases]
    feed = world.api.get("/v1/events", params={"after": stored["cursor"]}).json()["events"]
    assert [{key: each[key] for key in ("id", "type", "sequence")} for each in feed] == stored["events"]
    found = {name: world.transaction(name) for name in ("paid", "listed", "twice", "less", "bounced")}
    assert {name: (each.paid_minor, each.returned_minor, each.contested) for name, each in found.items()} == {
        "paid": (4990, 0, False),
        "listed": (4990, 100, False),
        "twice": (9980, 0, True),
        "less": (600, 0, True),
        "bounced": (4990, 0, True),
    }
    assert [(each.rows, each.exceptions) for each in runs.recent_runs(world.core.database)] == [
        (4, {"duplicate": 1})
    ]


def check_its_work_is_finished(world, stored):
    for name in ("paid", "cancelled", "p:1", "p:2", "reopened", "early", "late", "guessed"):
        world.seed(name)
    world.report("early")
    # The migration has dated its own work by the server's clock.
    world.core.database.run("UPDATE payments_worker.inbox SET retry_at = :now", now=world.clock.time)
    world.run(days=2)

    ledger = world.van_a.ledger
    standing = {name: ledger.standing(name) for name in ("cancelled", "p:1", "p:2", "open", "sub:2")}
    assert standing == {"cancelled": 0, "p:1": 1, "p:2": 0, "open": 1, "sub:2": 1}
    assert [call.key for call in ledger.calls("open", "send")] == ["its key"]
    assert [world.state(name) for name in ("early", "late", "gate:1")] == ["SUCCESS", "SUCCESS", "FAILED"]
    assert world.transaction("refunded").returned_minor == 1000
    assert {("reopened", "late_success"), ("huge", "unreadable")} <= set(world.cases())
    assert {each["id"] for each in stored["events"]} <= {each["id"] for each in world.pushed}


def test_every_row_of_a_released_storm_agrees_with_the_books_that_it_is_given(
    released, database_url, redis_url
):
    released("storm", database_url, redis_url, os.environ.get("UPGRADE_PAYMENTS", 150), 40)
    with closing(Database(database_url)) as database:
        planned = database.run("SELECT transaction_id, due_at, review_at FROM payments_worker.work")
        migrations.migrate(database)
        ids = [name for (name,) in database.run("SELECT id FROM payments_worker.payments")]
        found = [each for payment in payments.load(database, ids).values() for each in payment.transactions]

    work = {each.id: (work.due_at, work.review_at) for each in found if (work := work_of(each))}
    assert work == {name: tuple(times) for name, *times in planned}
    assert {each.state for each in found} >= {"TIMEOUT", "PROCESSING", "SUCCESS", "FAILED", "REVERSED"}
    for each in found:
        balance = balance_of(each)
        is_unknown = each.state in ("PENDING", "TIMEOUT") or each.code in ("no_record", "not_sent")
        assert balance.state == (
            None if is_unknown or (balance.wrong and not balance.times_paid) else each.state
        ), each
        assert (balance.paid_minor, balance.returned_minor) == (each.paid_minor, each.returned_minor), each
        assert balance.is_contested == bool(each.contested), each
