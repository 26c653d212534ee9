from payments_worker.store import settlement

DAY = "2027-01-04"


def paid(transaction_id, amount="49.90", status="SUCCESS", day=DAY, currency="EUR"):
    return f"{transaction_id},{amount},{currency},{status},{day}"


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
        *map(paid, ("unknown", "agrees", "twice", "twice", "late", "back", "stranger", "elsewhere")),
        paid("amount", "49.09"),
        paid("currency", currency="USD"),
    ]
    before = desk.records()

    rehearsal = desk.reconcile(*rows, options=["--dry-run"])
    assert desk.records() == before
    assert settlement.recent_runs(world.core.database) == []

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
    (run,) = settlement.recent_runs(world.core.database)
    assert settlement.run(world.core.database, run.id) == run
    page = settlement.exceptions_of_run(world.core.database, run.id, after=1, most=2)
    assert [(each.number, each.transaction_id) for each in page] == [(2, "late"), (3, "back")]

    after = desk.records()
    assert desk.reconcile(*rows)["resolved"] == 0
    undated = [row.rpartition(",")[0] for row in reversed(rows)]
    desk.reconcile(*undated, header="transaction_id,amount,currency,status")
    assert desk.records() == after
