"""Picks the data out of a table's rows, leaving its titles, headers, totals and notes."""

import re
from collections.abc import Callable, Sequence
from itertools import dropwhile, islice
from statistics import multimode

from payments_worker.files.escaping import unescape
from payments_worker.files.model import Column, FileError, OnHeader, Rows, header_key, numbered
from payments_worker.files.workbook import DateCell, DressedNumber

HEADER_WITHIN_ROWS = 100

_PLAIN_ID = re.compile(r"(?=\D*\d)[\w:./-]+")
_DESTROYED_ID = re.compile(r"\d([.,]\d+)?E\+\d+|#(ERROR!|N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|#+)", re.I)
_TOTAL = re.compile(
    r"((grand|sub|page|batch|daily|net)[ -]?)?"
    r"(totals?|totale|totaal|sum|summe|zwischensumme|gesamt(summe|betrag)?"
    r"|(총 *)?[합소총누] *계|총액|[合小総]計)"
    r"($|[\s:(])",
    re.I,
)
_RULE = re.compile(r"[-=_*+|`\s\x1a]*")
_FIGURE = re.compile(r"[-\d.,'()\s$€£¥₩]+")
_NOTE = re.compile(r"[#*※(]*\s*[^\W\d_]+:?\s[^;\t|]*|[#※] .*|\(?\d+ (rows?|records?)\b.*")


# The required columns that a row lacks, its line and its cells.
Miss = tuple[list[Column], int, list[str]]


def find_header(rows: Rows, columns: list[Column]) -> Miss:
    """The first row that has every required column, or else the nearest miss."""
    best: Miss = ([column for column in columns if column.required], 0, [])
    for line, cells in islice(rows, HEADER_WITHIN_ROWS):
        missing = _missing(cells, columns)
        if not missing:
            return [], line, cells
        if len(missing) < len(best[0]):
            best = missing, line, cells
    return best


def number_columns(rows: Rows, columns: list[Column]) -> Miss:
    """A header for a table that has none, as wide as most of its rows."""
    widths = [len(cells) for _, cells in islice(rows, HEADER_WITHIN_ROWS) if any(cells)]
    header = [numbered(at + 1) for at in range(max(multimode(widths), default=0))]
    return _missing(header, columns), 0, header


def locate(header: Sequence[str], line: int, columns: list[Column]) -> list[int]:
    """Each column's position, or -1 where it is absent."""
    keys = list(map(header_key, header))
    positions = []
    for column in columns:
        found = column.find(keys)
        if len(found) > 1:
            raise FileError("heads more than one column; rename or delete the others", line, header[found[0]])
        positions.append(found[0] if found else -1)
    return positions


def unread(header: Sequence[str], positions: list[int]) -> list[int]:
    return [position for position in range(len(header)) if position not in positions]


def data_rows(
    rows: Rows,
    header: list[str],
    header_line: int,
    columns: list[Column],
    on_bad_row: Callable[[FileError], None],
    on_skip: Callable[[int], None],
    on_header: OnHeader,
) -> Rows:
    """The wanted cells of each row below `header_line`, then its other cells."""
    positions, width = locate(header, header_line, columns), len(header)
    others = unread(header, positions)
    key = next((index for index, column in enumerate(columns) if column.is_id and column.required), 0)
    names = {header_key(name) for column in columns for name in (column.name, *column.headers)}
    names.update(map(header_key, header))
    for line, cells in dropwhile(lambda row: row[0] <= header_line, rows):
        # Nearly every row has the header's width and an ordinary id, and needs no second look.
        at = positions[key]
        if len(cells) != width or not _PLAIN_ID.fullmatch(cells[at]) or cells[at] == header[at]:
            cells += [""] * (width - len(cells))
            if header_key(cells[at]) in names and not _missing(cells, columns):
                # Joined files repeat the header, and not always in the same order.
                on_header(cells, line)
                header, positions, width = cells, locate(cells, line, columns), len(cells)
                others = unread(header, positions)
                continue
            if _RULE.fullmatch("".join(cells)):
                continue
            if _is_total_or_note(cells, cells[at].strip(), columns):
                on_skip(line)
                continue
            if "".join(cells[width:]).strip():
                on_bad_row(FileError(_too_wide(len(cells), width), line))
                continue
        wanted = [_clean(cells[position]) if position >= 0 else "" for position in positions]
        yield line, wanted + [cells[position] for position in others]


def check_ids(
    rows: Rows,
    columns: list[Column],
    on_bad_row: Callable[[FileError], None],
    other_reading: Callable[[str], str | None],
) -> Rows:
    ids = [index for index, column in enumerate(columns) if column.is_id]
    for row in rows:
        for index in ids:
            cell = row[1][index]
            if problem := _doubt_of_id(cell, columns[index].name, other_reading):
                on_bad_row(FileError(problem, row[0], cell))
                break
        else:
            yield row


def _doubt_of_id(cell: str, name: str, other_reading: Callable[[str], str | None]) -> str | None:
    if not cell.isascii() and (other := other_reading(cell)):
        return f"would be {other}, which fits the file too; set `encoding` to the one it was saved in"
    if not cell.isprintable():
        return "has an invisible character in it; remove that"
    if type(cell) is DressedNumber:
        return f"is a number that the sheet shows as something else; save the {name} as text, or use CSV"
    if type(cell) is DateCell or (("+" in cell or "#" in cell) and _DESTROYED_ID.fullmatch(cell)):
        return (
            f"is what a spreadsheet made of a {name}, and the original is lost; "
            "use the file as it was downloaded, or import that column as text"
        )
    return None


def _clean(cell: str) -> str:
    # A workbook's numbers and dates are subclasses, which stripping would turn into plain text.
    if type(cell) is not str:
        return cell
    cell = cell.strip()
    return unescape(cell) if cell and cell[0] in "'=" else cell


def _missing(cells: list[str], columns: list[Column]) -> list[Column]:
    keys = list(map(header_key, cells))
    return [column for column in columns if column.required and not column.find(keys)]


def _is_total_or_note(cells: list[str], key: str, columns: list[Column]) -> bool:
    filled = [text for cell in cells if (text := cell.strip())]
    # A label counts only in place of an id: "Total" is also a merchant's name.
    if _TOTAL.match(key):
        return True
    if not key and (any(map(_TOTAL.match, filled)) or all(map(_FIGURE.fullmatch, filled))):
        return True
    return len(filled) == 1 < sum(column.required for column in columns) and bool(_NOTE.fullmatch(filled[0]))


def _too_wide(cells: int, width: int) -> str:
    return f"the row has {cells} cells and the header {width}; quote the values that contain the separator"
