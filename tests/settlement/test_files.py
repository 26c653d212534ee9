import csv
import json
import re
import tomllib
import unicodedata
from decimal import Decimal
from pathlib import Path

import pytest
from python_calamine import CalamineWorkbook

from payments_worker.files.export import write_xlsx
from payments_worker.store.settlement import runs
from tests.settlement.helpers import row
from tests.support.pages import ROOT, snippets

SAMPLES = Path(__file__).with_name("samples")


def given_samples(desk):
    for name in ("order-1", "order-5", "order-6", "order-7"):
        desk.given(name)
    desk.given("000042", amount_minor=123450)
    desk.given("주문-3", amount_minor=1500000, currency="KRW")
    desk.given("order-4", amount_minor=12500, currency="KWD")
    desk.given("refund-1", amount_minor=1000, kind="refund", original_transaction_id="000042")


def test_a_file_as_finance_saves_it_gives_the_clean_files_result(desk):
    given_samples(desk)
    with (SAMPLES / "march.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    workbook, european = desk.directory / "march.xlsx", desk.directory / "march.csv"
    write_xlsx(workbook, list(rows[0]), [each | {"amount": Decimal(each["amount"])} for each in rows])
    text = re.sub(r"2026-03-(\d\d)", r"\1/03/2026", (SAMPLES / "march.csv").read_text("utf-8"))
    text = text.translate(str.maketrans(",.", ";,")).replace("1234,", "1.234,").replace("SUCCESS", "Settled")
    text = unicodedata.normalize("NFD", text)
    european.write_text(text.replace("transaction_id", "Transaction ID") + "\nTotal;9,99;;;\n", "utf-16")

    results = [desk.read(path, "--dry-run") for path in (SAMPLES / "march.csv", workbook, european)]

    exceptions = [("amount_mismatch", "order-6", 8), ("duplicate", "order-7", 10)]
    assert results == [{"rows": 11, "matched": 7, "resolved": 6, "not_ours": 2, "exceptions": exceptions}] * 3


def test_a_fault_in_the_last_row_changes_nothing_and_says_what_to_do(desk):
    desk.given("t")
    before = desk.records()
    faults = {
        row("x", '"1,234"', currency="KWD"): "decimal_separator",
        row("x", day="01/02/2027"): "date_order",
        row("x", "lots"): "is not an amount",
        row("x", "9" * 18): "too large",
        row("x", currency="EURO"): "is not a currency",
        row("t", status="ON HOLD"): "statuses",
        row("t", status=""): "statuses",
        row("1.23E+15"): "spreadsheet",
    }
    for last, advice in faults.items():
        result = desk.invoke(desk.file(row("t"), last), "--json")
        assert (result.exit_code, result.stdout) == (1, "")
        assert "line 3" in result.stderr
        assert advice in result.stderr

    assert "no row has a transaction_id" in desk.invoke(desk.file(row(""))).stderr
    assert desk.invoke(desk.directory / "absent.csv").exit_code == 1
    assert desk.invoke(desk.file(row("t")), provider="nobody").exit_code == 1
    assert desk.records() == before
    assert runs.recent_runs(desk.world.core.database) == []
    settled = desk.reconcile(
        row("t", day="01/02/2027"), row("x", status="?"), options=["--date-order", "mdy"]
    )
    assert (settled["resolved"], settled["not_ours"]) == (1, 1)


def test_a_type_column_keeps_a_successful_refund_from_reading_as_a_charge(desk):
    desk.given("a", "SUCCESS")
    desk.given("b")
    rows = [f"{row('a')},sale", f"{row('a')},refund", f"{row('b', status='FAILED')},void"]

    result = desk.reconcile(*rows, header="transaction_id,amount,currency,Payment Status,date,Type")

    assert result["exceptions"] == []
    assert (desk.world.state("a"), desk.world.state("b")) == ("REVERSED", "TIMEOUT")


def test_the_file_in_the_docs_settles_its_transactions(desk):
    desk.given("order-1")
    desk.given("order-2", amount_minor=15000, currency="KRW")
    header, *rows = snippets("reconciliation.md", "csv")[0].splitlines()

    assert desk.reconcile(*rows, header=header)["exceptions"] == []
    assert (desk.world.state("order-1"), desk.world.state("order-2")) == ("SUCCESS", "REVERSED")


def test_the_result_in_the_docs_is_that_of_the_sample(desk):
    given_samples(desk)

    printed = desk.invoke(SAMPLES / "march.csv", "--json").stdout.splitlines()[-1]

    assert json.loads(printed) == json.loads(snippets("reconciliation.md", "json")[0])


def test_the_mapping_in_the_docs_reads_its_file(make_desk):
    mapping = tomllib.loads(snippets("reconciliation.md", "toml")[0])["providers"]["van_a"]
    desk = make_desk(**mapping)
    desk.given("0071", amount_minor=15000, currency="KRW")
    desk.given("0072", amount_minor=9000, currency="KRW")
    path = desk.directory / "van.csv"
    lines = [
        "일일 정산",
        "주문번호,거래금액,처리결과,거래일시",
        '0071,"15,000",매입,20270104',
        "0072,9000,매입취소,20270104",
    ]
    path.write_text("\n".join(lines), "cp949")

    assert desk.read(path)["resolved"] == 2
    assert (desk.world.state("0071"), desk.world.state("0072")) == ("SUCCESS", "REVERSED")
    path.write_text("주문번호,거래금액,거래일시\n0071,15000,20270104", "cp949")
    assert "처리결과" in desk.invoke(path).stderr


def test_minor_units_are_whole_numbers(make_desk):
    desk = make_desk(settlement={"units": "minor"})
    desk.given("t")

    assert desk.invoke(desk.file(row("t", "49.90"))).exit_code == 1
    assert desk.reconcile(row("t", "4990"))["resolved"] == 1


def test_adyens_layout_settles_our_refund_by_its_modification_reference(desk):
    given_samples(desk)

    result = desk.read(SAMPLES / "payouts.csv")

    assert result == {"rows": 5, "matched": 3, "resolved": 3, "not_ours": 2, "exceptions": []}
    assert {desk.world.state(each) for each in ("order-1", "000042", "refund-1")} == {"SUCCESS"}


def test_adyens_full_report_works_unmapped(desk):
    path = ROOT.parent / "shared" / "providers" / "data" / "adyen" / "settlement-made-up.csv"
    if not path.exists():
        pytest.skip("the sample is not in this repository")
    desk.given("order-1001-1")
    desk.given("order-1002-1", amount_minor=12000)

    assert desk.read(path) == {"rows": 5, "matched": 3, "resolved": 2, "not_ours": 2, "exceptions": []}
    assert desk.told() == ["reversed", "succeeded"]


def test_the_summary_has_totals_and_the_report_keeps_ids_as_text(desk):
    desk.given("=1+1")
    path = desk.file(
        row("'=1+1", "50.00"), row("a", "1000.00"), row("a", "-0.10"), row("b", "7", currency="KRW")
    )
    report = desk.directory / "exceptions.xlsx"

    summary = " ".join(desk.invoke(path, "--report", report).stdout.split())

    assert "EUR 3 1,050.00 EUR 0.10 EUR 1,049.90 EUR KRW 1 7 KRW 0 KRW 7 KRW" in summary
    _, exception = (
        CalamineWorkbook.from_path(report).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert exception[:6] == ["amount_mismatch", "=1+1", "=1+1", 2, 50, "EUR"]
    assert desk.invoke(path, "--report", path).exit_code == 2


def test_with_a_ledger_both_sides_are_matched_in_full(desk):
    desk.given("ours")
    desk.given("wrong")
    ledger = desk.file(
        *(f"{row(name)},van_a" for name in ("same", "less", "twice", "absent", "returned", "wrong")),
        f"{row('failed', status='FAILED')},van_a",
        f"{row('ours', status='TIMEOUT')},van_a",
        f"{row('recent', day='2027-01-12')},van_a",
        f"{row('foreign')},van_b",
        header="transaction_id,amount,currency,status,date,provider",
        name="ledger.csv",
    )
    desk.world.clock.time = desk.world.clock.time.replace(day=13)
    rows = [*map(row, ("same", "ours", "twice", "twice", "failed", "stranger")), row("less", "4.99")]

    result = desk.reconcile(
        *rows, row("returned", "-49.90"), row("wrong", "1.00"), options=["--ledger", ledger]
    )

    assert result["exceptions"] == [
        ("duplicate", "twice", 5),
        ("settled_but_failed", "failed", 6),
        ("not_in_ledger", "stranger", 7),
        ("amount_mismatch", "less", 8),
        ("not_in_ledger", "returned", 9),
        ("amount_mismatch", "wrong", 10),
        ("missing", "absent", None),
    ]
    assert (result["matched"], result["not_ours"]) == (3, 0)


def test_rows_far_apart_in_a_long_file_are_judged_together(desk):
    desk.given("t")

    result = desk.reconcile(row("t"), *(row(f"other-{each}") for each in range(25_000)), row("t", "-49.90"))

    assert (result["not_ours"], desk.told("t")) == (25_000, ["reversed"])
