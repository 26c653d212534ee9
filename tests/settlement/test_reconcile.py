from datetime import timedelta

import pytest

from payments_worker.domain.model import State
from payments_worker.sandbox.settlement import settlement_csv
from payments_worker.services.operating import operators
from payments_worker.services.settlement import reconcile
from payments_worker.store import cases
from payments_worker.store.database import DatabaseUnavailable
from payments_worker.store.settlement import runs, staging
from tests.settlement.helpers import row


def test_each_kind_of_row_is_judged_once_however_often_it_is_imported(desk):
    world = desk.world
    for name in ("unknown", "amount", "currency"):
        desk.given(name)
    for name, status in (
        ("agrees", "SUCCESS"),
        ("twice", "SUCCESS"),
        ("late", "FAILED"),
        ("back", "REVERSED"),
    ):
        desk.given(name, status)
    desk.given("elsewhere", provider="van_b")
    rows = [
        *map(row, ("unknown", "agrees", "twice", "twice", "late", "back", "stranger", "elsewhere")),
        row("amount", "49.09"),
        row("currency", currency="USD"),
    ]
    before = desk.records()

    rehearsal = desk.reconcile(*rows, options=["--dry-run"])
    assert desk.records() == before
    assert runs.recent_runs(world.core.database) == []

    result = desk.reconcile(*rows)
    assert result == rehearsal
    assert result == {
        "rows": 10,
        "matched": 3,
        "resolved": 2,
        "not_ours": 2,
        "exceptions": [
            ("duplicate", "twice", 5),
            ("settled_but_failed", "late", 6),
            ("settled_but_reversed", "back", 7),
            ("amount_mismatch", "amount", 10),
            ("currency_mismatch", "currency", 11),
        ],
    }
    states = [world.state(each) for each in ("unknown", "late", "back", "amount", "elsewhere")]
    assert states == ["SUCCESS", "SUCCESS", "REVERSED", "TIMEOUT", "TIMEOUT"]
    assert sorted(world.cases()) == [
        ("amount", "amount_mismatch"),
        ("back", "settled_but_reversed"),
        ("currency", "currency_mismatch"),
        ("late", "late_success"),
        ("twice", "duplicate"),
    ]
    (run,) = runs.recent_runs(world.core.database)
    assert runs.run(world.core.database, run.id) == run
    page = runs.exceptions_of_run(world.core.database, run.id, after=1, most=2)
    assert [(each.number, each.transaction_id) for each in page] == [(2, "late"), (3, "back")]

    after = desk.records()
    assert desk.reconcile(*rows)["resolved"] == 0
    undated = [row.rpartition(",")[0] for row in reversed(rows)]
    desk.reconcile(*undated, header="transaction_id,amount,currency,status")
    assert desk.records() == after


def test_returns_count_only_when_nothing_is_left_of_the_charge(desk):
    expected = {
        "partly": ([row("partly"), row("partly", "10.00", "REFUND")], ["succeeded"]),
        "both": ([row("both"), row("both", status="REVERSED")], ["reversed"]),
        "negative": ([row("negative", "-49.90"), row("negative")], ["reversed"]),
        "parts": ([row("parts"), row("parts", "-40.00"), row("parts", "9.90", "Refunded")], ["reversed"]),
        "twice": ([row("twice"), row("twice"), row("twice", status="REVERSED")], ["succeeded"]),
        "retried": ([row("retried", status="DECLINED"), row("retried")], ["succeeded"]),
        "split": ([row("split", "40.00"), row("split", "9.90")], ["succeeded"]),
        "declined": ([row("declined", status="FAILED")], ["failed"]),
        "pending": ([row("pending", status="PENDING")], []),
        "fragment": ([row("fragment", "10.00", "REFUND")], []),
    }
    for name in expected:
        desk.given(name)

    result = desk.reconcile(*(each for rows, _ in expected.values() for each in rows))

    assert {name: desk.told(name) for name in expected} == {
        name: events for name, (_, events) in expected.items()
    }
    assert result["exceptions"] == desk.world.cases() == []


def test_a_refund_of_ours_is_settled_by_its_own_row_in_any_spelling(desk):
    rows = [row("r0"), row("r1", "-49.90"), row("r2", status="REFUNDED"), row("r3", "-49.90", "CANCELLED")]
    for name in ("r0", "r1", "r2", "r3", "undone"):
        desk.given(name, kind="refund")

    result = desk.reconcile(*rows, row("undone", "-49.90"), row("undone"))
    desk.reconcile(row("r0", "-49.90", "REFUND"))

    assert [desk.told(f"r{each}") for each in range(4)] == [["succeeded"]] * 4
    assert desk.told("undone") == ["reversed"]
    assert result["exceptions"] == desk.world.cases() == []


def test_later_files_reveal_a_second_charge_and_close_what_they_explain(desk):
    world = desk.world
    desk.given("twice", "SUCCESS")
    desk.given("back", "REVERSED")
    desk.given("typo")
    desk.given("extra")
    first = [row("twice"), row("back"), row("typo", "94.90"), row("extra", "94.90")]
    desk.reconcile(*first)

    second = desk.reconcile(row("twice"), row("twice", day="2027-01-05"), row("extra", day="2027-01-05"))
    assert second["exceptions"] == [("duplicate", "twice", 3)]
    assert len(world.cases()) == 4

    returns = [row(name, status="REVERSED", day="2027-01-06") for name in ("twice", "back")]
    assert desk.reconcile(*returns, row("typo"))["exceptions"] == []
    # On another day, the right amount is no correction: the customer has paid both.
    assert world.cases() == [("extra", "amount_mismatch")]
    assert [world.state(each) for each in ("twice", "back", "typo")] == ["SUCCESS", "REVERSED", "SUCCESS"]

    desk.reconcile(row("extra", "-94.90", day="2027-01-07"))
    settled = desk.records()
    assert desk.reconcile(*first)["exceptions"] == world.cases() == []
    assert desk.records() == settled


def test_row_ids_tell_a_second_charge_on_the_same_day_from_the_first(desk):
    desk.given("t", "SUCCESS")
    header = "transaction_id,amount,currency,status,date,row_id"

    found = [desk.reconcile(f"{row('t')},{key}", header=header)["exceptions"] for key in ("007", "7", "8")]

    assert found == [[], [], [("duplicate", "t", 2)]]


def test_an_old_file_undoes_nothing_that_an_operator_has_done_since(desk):
    world, database = desk.world, desk.world.core.database
    desk.given("twice", "SUCCESS")
    desk.given("bounced", kind="transfer")
    first = [row("twice"), row("twice"), row("bounced")]
    desk.reconcile(*first)
    bounce = desk.reconcile(row("bounced", status="FAILED", day="2027-01-05"))
    assert bounce["exceptions"] == [("failed_after_success", "bounced", 2)]
    operators.resolve(world.core, ["bounced"], State.FAILED, "oncall", "the bank returned it")
    (case,) = cases.list_open(database, most=9)
    cases.close(database, [case.id], "oncall", "refunded by hand", world.clock.time)
    before = desk.records()

    desk.reconcile(*first)

    assert desk.records() == before
    assert world.state("bounced") == "FAILED"


def test_a_row_replaces_an_operators_word_and_shows_a_hold_captured(desk):
    world = desk.world
    desk.given("held", "SUCCESS", captured=False)
    for name, state in (("guessed", State.SUCCESS), ("refunded", State.REVERSED)):
        desk.given(name)
        operators.resolve(world.core, [name], state, "oncall", "asked by phone")

    result = desk.reconcile(row("held"), row("guessed"), row("refunded"))

    assert world.transaction("held").captured is True
    assert world.transaction("guessed").decided_by == "settlement"
    assert result["exceptions"] == [("settled_but_reversed", "refunded", 4)]
    assert desk.told() == ["succeeded"] * 2 + ["reversed", "captured"]


def test_a_late_success_beside_another_is_reversed_and_the_next_report_agrees(desk):
    world = desk.world
    for name, provider, status in (("first", "van_a", "FAILED"), ("second", "van_b", "SUCCESS")):
        world.seed(name, provider)
        desk.given(name, status, provider=provider, payment_id="p")
    path = desk.directory / "books.csv"

    path.write_text(settlement_csv(world.van_a.ledger))
    assert desk.read(path)["exceptions"] == [("settled_but_failed", "first", 2)]
    world.run(minutes=1)
    path.write_text(settlement_csv(world.van_a.ledger))

    assert desk.read(path)["exceptions"] == []
    assert [each.kind for each in world.van_a.ledger.movements()] == ["charge", "reversal"]
    assert desk.told("first") == ["failed", "reversing", "reversed"]


def test_a_success_is_not_reversed_for_a_twin_that_the_same_file_undoes(desk):
    desk.given("first", "FAILED", payment_id="p")
    desk.given("second", "SUCCESS", payment_id="p")

    desk.reconcile(row("first"), row("second"), row("second", status="REVERSED"))

    assert desk.told("first") == ["failed", "succeeded"]


def test_a_locked_transaction_gets_its_row_once_the_lock_is_free(desk):
    world = desk.world
    desk.given("t")
    hold = world.core.locks.acquire(["t"], 60)

    assert "1 transactions were locked" in desk.invoke(desk.file(row("t"))).stdout
    assert world.state("t") == "TIMEOUT"
    world.core.locks.release(["t"], hold)
    world.run(seconds=2)

    assert desk.told("t") == ["succeeded"]


def test_an_interrupted_import_is_finished_by_running_it_again(desk, monkeypatch):
    names = [f"t{each}" for each in range(5)]
    for name in names:
        desk.given(name)
    path = desk.file(*map(row, names), row("t0"))
    apply, batches = reconcile.apply, []

    def apply_two_batches(*arguments, **options):
        batches.append(arguments)
        if len(batches) == 3:
            raise DatabaseUnavailable("PostgreSQL is not available")
        return apply(*arguments, **options)

    monkeypatch.setattr(staging, "BATCH", 2)
    monkeypatch.setattr(reconcile, "apply", apply_two_batches)
    assert desk.invoke(path).exit_code == 1

    assert desk.read(path)["resolved"] == 1
    assert desk.told() == ["succeeded", "contested"] + ["succeeded"] * 4
    assert desk.world.cases() == [("t0", "duplicate")]
    assert len(desk.records()["history"]) == 10


@pytest.mark.parametrize(("status", "event"), [("SUCCESS", "succeeded"), ("FAILED", "failed")])
def test_scenario_13_every_source_gives_the_same_single_event(desk, status, event):
    world = desk.world
    sources = {
        "inquiry": lambda name: (operators.redrive(world.core, [name], "oncall", "ask"), world.run()),
        "callback": lambda name: desk.call_back(name, status),
        "settlement": lambda name: desk.reconcile(row(name, status=status)),
        "operator": lambda name: operators.resolve(world.core, [name], State(status), "oncall", "by phone"),
    }
    for first, learn in sources.items():
        world.seed(first, status=status)
        world.report(first)
        learn(first)
        assert (world.transaction(first).decided_by, desk.told(first)) == (first, [event])
        for learn_again in sources.values():
            learn_again(first)

    assert desk.told() == [event] * 4
    assert world.cases() == []


def test_scenario_15_without_inquiry_or_keys_only_the_settlement_decides_a_refund(make_desk):
    desk = make_desk(has_inquiry=False, idempotency_window=None)
    world = desk.world
    world.seed("refund-1", kind="refund")
    for name in ("refund-1", "lost"):
        world.report(name, kind="refund", timeout_type="connection", request={"amount": 4990})
    world.run(days=1)
    assert sorted(world.cases()) == [("lost", "focused"), ("refund-1", "focused")]

    path = desk.directory / "books.csv"
    path.write_text(settlement_csv(world.van_a.ledger))
    world.clock.time += timedelta(days=4)
    assert desk.read(path)["resolved"] == 1
    world.run(days=1)

    assert desk.told("refund-1")[-1] == "succeeded"
    assert (world.state("lost"), world.cases()) == ("TIMEOUT", [("lost", "focused")])
    assert len(list(world.van_a.ledger.movements())) == 1
    assert list(world.van_a.ledger.calls()) == []


@pytest.mark.parametrize(("kind", "amount_minor"), [("capture", 3000), ("refund", 4990)])
def test_an_operation_that_is_listed_under_its_own_id_explains_its_charge(desk, kind, amount_minor):
    world, operation = (
        desk.world,
        {"kind": kind, "amount_minor": amount_minor, "original_transaction_id": "t"},
    )
    world.seed("t", captured=kind == "refund")
    world.seed("operation", **operation)
    world.report("t")
    world.report("operation", **operation)
    world.run(days=10)
    path = desk.directory / "books.csv"
    path.write_text(settlement_csv(world.van_a.ledger))

    assert (desk.read(path)["exceptions"], world.cases()) == ([], [])
