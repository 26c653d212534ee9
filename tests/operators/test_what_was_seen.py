"""Rule 20 on the command line, and the action log."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from payments_worker.cli import options
from payments_worker.domain.model import State
from payments_worker.services.operating import bulk, casework, operators
from payments_worker.store import cases, search
from payments_worker.store.search import Filter
from tests.console.visitors import leave_unknown, let_pass
from tests.rules.helpers import last_event
from tests.support.waiting import wait_for

WHY = ("--reason", "the VAN's desk confirmed it")
IDS = ["t1", "t2"]


@pytest.fixture
def meanwhile(monkeypatch):
    """Call it with what happens while the operator reads the question."""
    return lambda happening: monkeypatch.setattr(options, "confirm", lambda *_, **__: happening())


def test_two_who_confirm_the_same_filter_at_once_resolve_each_transaction_once(world):
    ids = [f"t{number}" for number in range(100)]
    leave_unknown(world, ids)
    both_asked = Barrier(2, timeout=30)

    def resolve(state, actor):
        wanted = Filter(provider="van_a")
        return bulk.resolve(world.core, wanted, state, actor, "why", confirm=lambda _: both_asked.wait())

    with ThreadPoolExecutor() as pool:
        kim, lee = pool.map(resolve, (State.FAILED, State.SUCCESS), ("kim", "lee"))

    assert kim.outcomes + lee.outcomes == {"applied": 100, "conflict": 100}
    assert {each.detail for each in kim.failures} <= {"left alone: lee has resolved it as SUCCESS"}
    assert {each.detail for each in lee.failures} <= {"left alone: kim has resolved it as FAILED"}
    assert len(world.events()) == 200


def test_an_operator_who_is_overtaken_between_two_reads_is_told_who_acted(world, monkeypatch):
    leave_unknown(world, ["t"])
    still_matching = search.still_matching

    def overtaken(*arguments):
        operators.resolve(world.core, ["t"], State.SUCCESS, "lee", "why")
        return still_matching(*arguments)

    monkeypatch.setattr(search, "still_matching", overtaken)
    summary = bulk.resolve(world.core, Filter(provider="van_a"), State.FAILED, "kim", "why")

    assert [each.detail for each in summary.failures] == ["left alone: lee has resolved it as SUCCESS"]


def test_a_success_of_another_amount_during_the_question_is_left_alone(cli, world, meanwhile):
    leave_unknown(world, IDS)
    meanwhile(lambda: world.tell("t1", "SUCCESS", amount_minor=600))

    printed = cli("resolve", "--provider", "van_a", "--as", "failed", *WHY, status=1).stdout

    assert "6.00 EUR paid" in printed
    assert (world.state("t1"), world.state("t2")) == ("TIMEOUT", "FAILED")
    assert world.cases() == [("t1", "amount_mismatch")]


@pytest.mark.parametrize("name", ["list.csv", "list.jsonl"])
def test_an_export_carries_its_versions_and_can_be_run_again(cli, world, tmp_path, name):
    leave_unknown(world, IDS)
    cli("list", "--output", tmp_path / name)
    world.tell("t1", "FAILED")
    resolve = ("resolve", "--file", tmp_path / name, "--as", "success", *WHY)

    assert cli.json(*resolve, status=1)["outcomes"] == {"applied": 1, "conflict": 1}
    assert cli.json(*resolve, status=1)["outcomes"] == {"repeated": 1, "conflict": 1}
    assert (world.state("t1"), world.state("t2")) == ("FAILED", "SUCCESS")


def test_a_version_that_is_no_number_stops_the_whole_file(cli, world, tmp_path):
    leave_unknown(world, IDS)
    (tmp_path / "list.csv").write_text("transaction_id,version\nt1,\nt2,v2\n")
    assert "line 3" in cli("resolve", "-f", tmp_path / "list.csv", "--as", "failed", *WHY, status=1).stderr
    assert world.state("t1") == "TIMEOUT"


def test_a_dry_run_names_the_version_that_guards_the_real_one(cli, world):
    leave_unknown(world, ["t"])
    version, resolve = world.transaction("t").version, ("resolve", "t", "--as", "success", *WHY)
    assert f"--version {version} " in cli(*resolve, "--dry-run").stdout
    world.tell("t", "FAILED")

    assert "it is FAILED" in cli(*resolve, "--version", version, status=1).stdout
    assert f"version {version + 1}," in cli("show", "t").stdout
    cli(*resolve, "--version", version + 1)
    assert world.state("t") == "SUCCESS"


def test_with_no_version_nobody_overrules_a_colleague_or_fails_what_was_paid(cli, world):
    leave_unknown(world, IDS)
    cli("resolve", "t1", "--as", "failed", "--actor", "kim", *WHY)
    world.tell("t2", "SUCCESS", amount_minor=600)

    second = cli("resolve", "t1", "--as", "success", "--actor", "lee", *WHY, status=1).stdout
    assert "kim has resolved it as FAILED" in second
    for targets in (["t2"], ["--provider", "van_a", "--yes"]):
        assert "6.00 EUR was paid" in cli("resolve", *targets, "--as", "failed", *WHY, status=1).stdout
    assert (world.state("t1"), world.state("t2")) == ("FAILED", "TIMEOUT")

    cli("resolve", "t1", "--as", "success", "--actor", "kim", *WHY)
    cli("resolve", "t2", "--as", "failed", "--version", world.transaction("t2").version, *WHY)
    assert (world.state("t1"), world.state("t2")) == ("SUCCESS", "FAILED")


def test_resolve_takes_the_amount_and_shows_what_will_be_told(cli, world):
    leave_unknown(world, IDS, amount_minor=1000)
    world.tell("t1", "SUCCESS", amount_minor=600)
    success = ("--as", "success", *WHY)
    assert "transaction.succeeded (6.00 EUR paid)" in cli("resolve", "t1", *success, "--dry-run").stdout
    cli("resolve", *IDS, *success, "--paid-minor", 700, status=1)
    cli("resolve", "t2", *success, "--paid-minor", 0, status=1)
    cli("resolve", "t2", "--as", "failed", *WHY, "--paid-minor", 700, status=1)

    cli("resolve", "t1", *success)
    cli("resolve", "t2", *success, "--paid-minor", 700)

    assert [last_event(world, each)["paid_minor"] for each in IDS] == [600, 700]


@pytest.mark.parametrize("verb", ["resolve", "redrive"])
def test_a_bulk_action_is_logged_before_it_starts(cli, world, monkeypatch, verb):
    leave_unknown(world, IDS)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(operators, verb, interrupt)
    cli(verb, *IDS, *(("--as", "failed") if verb == "resolve" else ()), *WHY, status=1)

    (action,) = cli.json("actions")["actions"]
    assert (action["subject"], action["reason"]) == ("2 transactions; not finished", WHY[1])


def test_a_case_stays_open_if_its_transaction_changed_during_the_question(cli, world, meanwhile):
    leave_unknown(world, IDS)
    let_pass(world, minutes=11)
    meanwhile(lambda: world.tell("t1", "SUCCESS", amount_minor=600))

    refusal = cli("cases", "close", "--case", "focused", *WHY, status=1)

    assert "t1 has changed since you looked" in refusal.stderr
    assert world.cases() == [("t1", "focused"), ("t1", "amount_mismatch")]


def test_closing_a_case_waits_for_a_write_to_its_transaction(world):
    leave_unknown(world, ["t"])
    let_pass(world, minutes=11)
    core, ids = world.core, [each.id for each in cases.of_payment(world.core.database, "t")]
    seen = casework.versions_of(core, ids)

    with ThreadPoolExecutor() as pool, core.database.transaction() as writer:
        writer.exec_driver_sql("UPDATE payments_worker.transactions SET version = version + 1")
        closing = pool.submit(casework.close, core, ids, "kim", "why", versions=seen)
        wait_for(
            lambda: closing.done() or core.database.value("SELECT count(*) FROM pg_locks WHERE NOT granted")
        )

    assert (closing.result(), world.cases()) == ([], [("t", "focused")])
