import csv
import io
import json
import zipfile
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from python_calamine import CalamineWorkbook

from payments_worker.files import Column, Table
from payments_worker.files.export import write_csv, write_jsonl, write_xlsx

RISKY = [
    "=1+1",
    "+1",
    "-1+1",
    "@SUM(A1)",
    "00123",
    "8816178952380553",
    "12E3",
    "1-2",
    "88:1",
    "'x",
    '=A1&"x"',
]
IDS = [*RISKY, "p_1:1", "123", '주문,"1"', "https://example.com/1", "<r>&</r>"]
ROWS = [{"id": text, "amount": Decimal("-49.90")} for text in IDS]


def test_csv_marks_what_a_spreadsheet_would_run_or_alter():
    out = io.StringIO(newline="")
    assert write_csv(out, ["id", "amount"], iter(ROWS)) == len(IDS)
    cells = list(csv.reader(io.StringIO(out.getvalue())))[1:]
    assert cells == [["'" + text if text in RISKY else text, "-49.90"] for text in IDS]


@pytest.mark.parametrize("write", [write_csv, write_jsonl, write_xlsx])
def test_our_reader_gets_back_what_was_written(tmp_path, write):
    path = tmp_path / "export"
    if write is write_xlsx:
        write(path, ["id", "amount"], ROWS)
    else:
        with path.open("w", newline="", encoding="utf-8-sig") as out:
            write(out, ["id", "amount"], ROWS)
    table = Table(path, [Column("id", is_id=True), Column("amount")])
    amounts = table.amounts("amount")
    read = [(text, amounts.minor(amount, 2, line)) for line, (text, amount) in table.rows()]
    assert read == [(text, -4990) for text in IDS]


def test_json_lines_keep_types_and_only_the_named_columns():
    out = io.StringIO()
    row = {"n": 1, "at": datetime(2027, 1, 2, tzinfo=UTC), "request": "secret"}
    write_jsonl(out, ["n", "at", "code"], [row])
    assert json.loads(out.getvalue()) == {"n": 1, "at": "2027-01-02T00:00:00+00:00", "code": None}


def test_a_workbook_has_numbers_but_no_formula_or_link(tmp_path):
    path = tmp_path / "report.xlsx"
    write_xlsx(path, ["id", "amount"], ROWS)
    with zipfile.ZipFile(path) as archive:
        xml = archive.read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in xml
    assert b"<hyperlink" not in xml
    cells = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells[1:] == [[text, -49.9] for text in IDS]
