"""After a restore no money moves until a person has looked, and no reader of the feed skips an event."""

import subprocess
import uuid

import pytest

from payments_worker.launcher.embedded import POSTGRESQL
from payments_worker.launcher.programs import find_program
from payments_worker.services.monitoring import watch
from payments_worker.store import alerts
from tests.console.visitors import Visitor, text_of
from tests.rules.helpers import REQUEST, paid
from tests.support import config
from tests.support.servers import execute
from tests.support.world import World

RESENDS = {"providers": {"van_a": {"idempotency_window": "24h"}}}


@pytest.fixture
def cli(make_cli):
    cli = make_cli(**RESENDS)
    paid(cli.world, "before")
    watch.watch(cli.world.core)
    return cli


@pytest.fixture
def back_up(cli, database_url, redis_url, postgres_server, tmp_path):
    """Takes a backup, and gives the function that restores it. The providers and the time go on."""
    original, name, old = database_url.rpartition("/")[2], f"test_{uuid.uuid4().hex}", cli.world
    programs, url = find_program(POSTGRESQL).resolve().parent, postgres_server.url_of(name)

    def take(kind):
        if kind == "dump":
            subprocess.run([programs / "pg_dump", "-Fc", "-f", tmp_path / "dump", database_url], check=True)
            execute(postgres_server.url, f"CREATE DATABASE {name}")
            subprocess.run([programs / "pg_restore", "-d", url, tmp_path / "dump"], check=True)
        else:
            # This copies the files, as a snapshot or a standby does.
            old.core.database.close()
            execute(postgres_server.url, f"CREATE DATABASE {name} TEMPLATE {original}")
        return restore

    def restore():
        new = cli.world = World(url, redis_url, **RESENDS)
        new.clock.time, new.providers, new.van_a = old.clock.time, old.providers, old.van_a
        return new

    yield take
    cli.world.core.close()
    execute(postgres_server.url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def read(world, after):
    return world.api.get("/v1/events", params={"after": after})


def alarms(world):
    world.run(seconds=5)
    watch.watch(world.core)
    return [each.team for each in alerts.firing(world.core.database) if each.rule == "database_restored"]


def reverses(world, name):
    paid(world, name)
    world.api.post(f"/v1/payments/{name}/cancel")
    world.run(seconds=5)
    return not world.van_a.ledger.standing(name)


@pytest.mark.parametrize(("kind", "redis_is_lost"), [("dump", False), ("dump", True), ("files", False)])
def test_a_restore_stops_money_until_a_person_has_looked(cli, back_up, kind, redis_is_lost):
    cli.world.report("unsent", timeout_type="connection", request=REQUEST)
    restore = back_up(kind)
    cli.world.run(seconds=1)
    assert len(cli.world.calls("unsent", "send")) == 1
    if redis_is_lost:
        cli.world.core.redis.client.flushall()

    # No watch has run, so it is the worker that must notice.
    world = restore()
    assert not reverses(world, "cancelled")
    assert (len(world.calls("unsent", "send")), world.state("cancelled")) == (1, "SUCCESS")

    cli("providers", "mode", "van_a", "active")
    assert alarms(world) == ["emergency"]
    assert "payments_worker_database_restored 1.0" in world.api.get("/metrics").text
    for text in (cli("status").stdout, text_of(Visitor(world).signed_in(config.VIEWER).get("/"))):
        assert text.count("payments-worker resume --reason WHY") == 1
    assert world.van_a.ledger.standing("cancelled")

    cli("resume", "--reason", "the gap is imported", "--actor", "kim")
    assert alarms(world) == []
    assert not world.van_a.ledger.standing("cancelled")
    assert cli.json("actions")["actions"][0]["action"] == "resume"


@pytest.mark.parametrize(("kind", "redis_is_lost"), [("dump", True), ("files", False), ("files", True)])
def test_a_reader_skips_no_event_however_late_it_comes_back(cli, back_up, kind, redis_is_lost):
    restore = back_up(kind)
    for number in range(2):
        cli.world.report(f"lost{number}")
    alarms(cli.world)
    cursor = read(cli.world, "").json()["next"]
    if redis_is_lost:
        cli.world.core.redis.client.flushall()

    world = restore()
    assert read(world, cursor).status_code == 409
    for number in range(5):
        world.report(f"new{number}")
    refusal = read(world, cursor)

    assert refusal.status_code == 409
    names = [each["data"]["transaction_id"] for each in read(world, refusal.json()["after"]).json()["events"]]
    # A restore that nothing shows leaves only the start of the feed as a safe place.
    again = ["before"] * 2 if (kind, redis_is_lost) == ("files", True) else []
    assert names == again + [f"new{number}" for number in range(5)]


def test_a_wrong_cursor_is_refused_and_stops_nothing(cli):
    world = cli.world
    cursor = read(world, "").json()["next"]
    assert read(world, cursor).json() == {"events": [], "next": cursor}
    assert len(read(world, "1").json()["events"]) == 1

    for wrong in (3, int(cursor) + 1, int(cursor) + 10**5, "9" * 18):
        assert (read(world, wrong).status_code, read(world, wrong).json()["after"]) == (409, "0")

    assert (alarms(world), reverses(world, "t")) == ([], True)


def test_a_cursor_outlives_its_pruned_event(cli):
    world = cli.world
    cursor = read(world, "").json()["next"]
    world.core.database.run("DELETE FROM payments_worker.events WHERE position = 2")
    world.run(days=7)
    world.report("t")
    assert len(read(world, cursor).json()["events"]) == 1


def test_neither_an_empty_redis_nor_a_new_database_beside_an_old_one_is_a_restore(cli, make_world):
    assert reverses(cli.world, "first")
    cli.world.core.redis.client.flushall()
    assert (alarms(cli.world), reverses(cli.world, "second")) == ([], True)

    cli.world.core.database.run("DROP SCHEMA payments_worker CASCADE")
    new = make_world()

    assert (alarms(new), reverses(new, "third")) == ([], True)
    assert "No restore" in cli("resume", "--reason", "just in case").stdout
