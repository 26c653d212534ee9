"""redrive, resolve, cases, events and modes."""

import pytest
import redis_lock

from payments_worker.domain.model import State
from payments_worker.services.forms import BadInput
from payments_worker.services.inbound import intake
from payments_worker.services.operating import bulk
from payments_worker.store.search import Filter
from tests.support import config

WHY = ("--reason", "the VAN's desk confirmed it")
PUSHED = {"url": "http://gateway", "secret": config.EVENTS_SECRET, "retry_for": "1m"}


def stuck(world, *ids, minutes=11, **fields):
    for each in ids:
        world.script(each, fields.get("provider", "van_a"), inquiries=("error",), repeat_last=True)
    intake.report_timeouts(world.core, [world.fields(each, **fields) for each in ids])
    world.run(minutes=minutes)


def test_a_redrive_by_filter_asks_once_however_often_it_is_run(cli, world, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 2)
    ids = [f"t{n}" for n in range(5)]
    world.seed("closed")
    world.report("closed")
    stuck(world, *ids)
    for each in ids:
        world.script(each)
        world.seed(each)
    redrive = ("redrive", "--provider", "van_a", "--actor", "kim")

    assert "5 would be re-driven" in cli(*redrive, "--dry-run").stdout
    assert cli.json("actions") == {"actions": []}
    assert cli.json(*redrive)["outcomes"] == {"applied": 5}
    assert cli.json(*redrive)["outcomes"] == {"repeated": 5}
    world.run(seconds=1)

    assert [world.events(each) for each in ids] == [["checking", "focused", "succeeded"]] * 5
    assert "5 transactions (provider=van_a)" in cli("actions", "--actor", "kim").stdout
    assert "No transaction matches" in cli(*redrive).stdout


def test_an_unknown_id_fails_the_command_and_stops_no_other(cli, world):
    stuck(world, "t", minutes=1)
    tally = cli.json("redrive", "--file", "-", stdin="nothing\r\n\r\nt\r\n", status=1)
    assert tally["outcomes"] == {"unknown": 1, "applied": 1}
    assert "there is no transaction nothing" in cli("redrive", "nothing", status=1).stdout


def test_a_fault_in_a_files_last_line_is_found_before_anything_is_done(cli, world, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 1)
    world.report("t")
    assert "line 2" in cli("resolve", "-f", "-", "--as", "failed", *WHY, stdin="t\na\0b", status=1).stderr
    assert world.state("t") == "TIMEOUT"


def test_resolve_takes_the_natural_spellings_and_records_who_and_why(cli, world, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lee")
    spellings = [["--as", "failed"], ["--outcome", "FAILED"], ["--state", "failed"], ["failed"]]
    for n, spelling in enumerate(spellings):
        world.report(f"t{n}")
        cli("resolve", f"t{n}", *spelling, *WHY)
        last = world.transaction(f"t{n}").history[-1]
        assert (last.state, last.actor, last.reason) == ("FAILED", "lee", WHY[1])
    assert cli.json("resolve", "t0", "--as", "failed", *WHY)["outcomes"] == {"repeated": 1}
    assert world.events("t0") == ["checking", "failed"]


def test_a_resolution_that_is_vague_or_unconfirmed_changes_nothing(cli, world):
    world.report("t")
    cli("resolve", "t", "--as", "failed", status=2)
    cli("resolve", "t", "--as", "failed", "--reason", " ", status=1)
    cli("resolve", "t", *WHY, status=2)
    cli("resolve", "--as", "failed", "--yes", *WHY, status=2)
    cli("resolve", "--state", "failed", "--yes", *WHY, status=2)
    cli("resolve", "--merchant", "", "--as", "failed", "--yes", *WHY, status=1)
    cli("resolve", "t", "--provider", "van_a", "--as", "failed", *WHY, status=2)
    cli("resolve", "--provider", "van_a", "--as", "failed", "--dry-run", *WHY)
    asked = cli("resolve", "--provider", "van_a", "--as", "failed", *WHY, stdin="y\n", status=1)
    assert "Resolve 1 transaction as FAILED" in asked.stderr
    with pytest.raises(BadInput, match="empty"):
        bulk.resolve(world.core, Filter(), State.FAILED, "kim", "all of it")
    assert world.state("t") == "TIMEOUT"


def test_a_filter_resolves_only_what_is_open_and_a_success_is_not_failed(cli, world):
    world.seed("paid")
    world.report("paid")
    stuck(world, "t")
    assert cli.json("resolve", "--provider", "van_a", "--as", "failed", "--yes", *WHY)["total"] == 1
    assert cli.json("resolve", "paid", "--as", "failed", *WHY, status=1)["outcomes"] == {"refused": 1}
    assert (world.state("t"), world.state("paid"), world.cases()) == ("FAILED", "SUCCESS", [])


def test_an_answer_that_comes_during_a_bulk_resolution_stands(world, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 1)
    world.seed("a", status="FAILED", code="51")
    world.report("a")
    world.report("b")
    wanted = Filter(provider="van_a")
    tally = bulk.resolve(world.core, wanted, State.SUCCESS, "kim", "why", on_progress=lambda *_: world.run())
    assert tally.outcomes == {"applied": 1, "noted": 1}
    assert (world.state("a"), world.state("b")) == ("FAILED", "SUCCESS")


def test_a_lock_is_waited_for_briefly_and_then_reported(world, monkeypatch):
    monkeypatch.setattr(bulk, "_LOCK_WAITS_SECONDS", (0, 0))
    locks = {each: redis_lock.Lock(world.core.redis.client, f"txn:{each}") for each in ("brief", "held")}
    for each, lock in locks.items():
        world.report(each)
        lock.acquire()
    tally = bulk.resolve(
        world.core, list(locks), State.FAILED, "kim", "why", on_progress=lambda *_: locks["brief"].reset()
    )
    assert (world.state("brief"), world.state("held")) == ("FAILED", "TIMEOUT")
    assert [each[:2] for each in tally.failures] == [("held", "locked")]


def test_cases_read_as_groups_and_close_singly_or_by_group(cli, world):
    stuck(world, "a1", "a2", "a3")
    stuck(world, "b1", provider="van_b")
    assert [line.split()[:3] for line in cli("cases").stdout.splitlines()[1:]] == [
        ["van_a", "focused", "3"],
        ["van_b", "focused", "1"],
    ]
    found = cli.json("cases")["cases"]
    assert found == world.api.get("/v1/cases").json()["cases"]
    assert "b1" in cli("cases", "--provider", "van_b").stdout
    assert cli.json("cases", "--after", cli.json("cases", "-n", 3)["next"])["cases"] == found[3:]

    group = ("cases", "close", "--provider", "van_a", "--case", "focused", *WHY)
    cli(*group, status=1)
    assert cli.json("cases", "close", found[0]["id"], "--dry-run", *WHY)["closed"] == 1
    cli("cases", "close", found[0]["id"], "--actor", "kim", *WHY)
    cli("cases", "close", found[0]["id"], *WHY, status=1)
    assert f"closed by kim: {WHY[1]}" in cli("show", found[0]["transaction_id"]).stdout
    assert cli.json(*group, "--yes")["closed"] == 2
    assert (world.cases(), world.state("a2")) == ([("b1", "focused")], "TIMEOUT")


def test_failed_events_are_listed_and_sent_again_in_order_with_their_ids(make_cli):
    cli = make_cli(events=PUSHED)
    world = cli.world
    world.gateway_status = 503
    for each in ("old", "new"):
        world.seed(each)
        world.report(each)
        world.run(seconds=600 if each == "old" else 10)
    failed = cli.json("events", "failed")
    assert (failed["given_up"], failed["failing"], len(failed["events"])) == (2, 1, 3)
    assert "HTTP 503" in cli("events", "failed").stdout
    assert "never delivered" in cli("show", "old").stdout

    cli("events", "resend")
    world.run()
    assert (cli.json("events", "failed")["given_up"], world.cases()) == (2, [("old", "event_undeliverable")])

    world.gateway_status = 200
    assert cli.json("events", "resend", "--actor", "kim")["payments"] == 2
    world.run()
    feed = world.api.get("/v1/events").json()["events"]
    assert sorted(world.pushed, key=lambda each: each["created_at"]) == feed
    assert (cli.json("events", "failed")["events"], world.cases()) == ([], [])
    assert cli.json("actions")["actions"][0]["actor"] == "kim"

    cli("events", "resend", "new", "nothing", status=1)
    cli("events", "resend", "old")
    world.run()
    assert world.pushed[4:] == feed[:2]


def test_observe_lists_what_it_held_back_and_active_lets_the_reversal_go(make_cli):
    cli = make_cli(providers={"van_a": {"mode": "observe", "idempotency_window": "24h"}})
    world = cli.world
    world.report("unsent", timeout_type="connection", request={"card": "x"})
    for each in ("cancelled", "by-hand"):
        world.seed(each)
        world.report(each)
        world.api.post(f"/v1/payments/{each}/cancel")
    world.run(minutes=1)
    cli("resolve", "by-hand", "--as", "reversed", *WHY)

    observed = {each["transaction_id"]: each["action"] for each in cli.json("observed")["observed"]}
    assert (observed["unsent"], observed["cancelled"]) == ("would resend", "would reverse (cancelled)")
    assert "49.90 EUR" in cli("observed", "--provider", "van_a", "--since", "1h").stdout
    assert "made active" in cli("show", "cancelled").stdout
    assert world.van_a.ledger.status("cancelled") == "SUCCESS"

    assert cli.json("providers", "mode", "van_a", "active", *WHY)["mode"] == "active"
    world.run(seconds=5)
    ledger = [world.van_a.ledger.status(each) for each in ("cancelled", "by-hand", "unsent")]
    assert ledger[:2] == ["REVERSED", "SUCCESS"]
    assert ledger[2] != "SUCCESS"
    assert cli.json("providers", "mode", "van_a", "configured")["mode"] == "observe"
    assert [each["action"] for each in cli.json("actions", "-n", 2)["actions"]] == [
        "mode configured",
        "mode active",
    ]
    cli("providers", "mode", "van_z", "paused", status=1)
