"""Writes rows as CSV, JSON Lines or XLSX, one at a time, so that users' text stays text.

Each writer takes the column names and rows as mappings, and returns the number of rows written.
"""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, TextIO

import xlsxwriter

from payments_worker.files.escaping import escape
from payments_worker.files.model import FileError

Records = Iterable[Mapping[str, object]]

_SHEET_ROWS_MAX = 1_048_575
_CELL_LENGTH_MAX = 32_767


def write_csv(out: TextIO, columns: Sequence[str], rows: Records) -> int:
    """Open a file for this with newline="" and encoding="utf-8-sig": Excel needs the mark to read UTF-8."""
    writer = csv.writer(out)
    writer.writerow(map(escape, columns))
    count = 0
    for row in rows:
        values = map(row.get, columns)
        writer.writerow([_text(value) if _is_number(value) else escape(_text(value)) for value in values])
        count += 1
    return count


def write_jsonl(out: TextIO, columns: Sequence[str], rows: Records) -> int:
    count = 0
    for row in rows:
        out.write(_json({column: row.get(column) for column in columns}) + "\n")
        count += 1
    return count


def write_xlsx(path: str | Path, columns: Sequence[str], rows: Records, *, title: str = "Report") -> int:
    """Integers and Decimals become numbers that can be summed. All else is text, never a formula or link."""
    count = 0
    with Path(path).open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet(title)
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(columns) - 1, 24)
        bold = book.add_format({"bold": True})
        decimals = [book.add_format({"num_format": f"{0:.{places}f}"}) for places in range(5)]
        for at, column in enumerate(columns):
            sheet.write_string(0, at, column, bold)
        for count, row in enumerate(rows, 1):
            if count > _SHEET_ROWS_MAX:
                raise FileError(f"a sheet holds only {_SHEET_ROWS_MAX:,} rows; write CSV instead")
            for at, column in enumerate(columns):
                _write_cell(sheet, count, at, row.get(column), decimals)
        sheet.autofilter(0, 0, count, len(columns) - 1)
    return count


def _write_cell(sheet: Any, row: int, column: int, value: object, decimals: list[Any]) -> None:
    text = _text(value)
    whole, _, fraction = text.lstrip("-").partition(".")
    # A spreadsheet would round a number of more than 15 digits.
    if _is_number(value) and len(whole + fraction) <= 15 and len(fraction) < len(decimals):
        sheet.write_number(row, column, value, decimals[len(fraction)])
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter takes such a string for its own markup and writes it unescaped; in pieces it is safe.
        text = text[:_CELL_LENGTH_MAX]
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, column, text)


def _is_number(value: object) -> bool:
    return type(value) in (int, Decimal)


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, Enum):
        return str(value.value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return _json(value) if isinstance(value, bool | dict | list | tuple) else str(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_text)
