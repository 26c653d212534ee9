"""Finds the cells of a workbook whose format would make another id of a number, as 000000 does of 42."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring, iterparse

# Colours, conditions, and the blanks that line figures up.
_UNSEEN = re.compile(r"\[[^]]*]|[_*].|\\? ")
_LITERAL = re.compile(r'"[^"]*"|\\.')


def id_formats(archive: ZipFile, sheet_name: str) -> Iterator[dict[int, str]]:
    """For each row from the first, those formats by column. Most workbooks have none, and are not read."""
    if not (styles := _styles(archive)):
        return
    line = 0
    with archive.open(_part_of(archive, sheet_name)) as part:
        for _, row in iterparse(part):
            if row.tag.rpartition("}")[2] == "row":
                previous, line = line, int(row.get("r", line + 1))
                yield from ({} for _ in range(line - previous - 1))
                yield {at: styles[style] for at, style in _cell_styles(row) if style in styles}
                row.clear()


def column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(reversed(letters)))


def _cell_styles(row: Element) -> Iterator[tuple[int, str]]:
    number = 0
    for cell in row:
        number = column_number(cell.get("r", "").rstrip("0123456789").encode()) or number + 1
        yield number - 1, cell.get("s", "0")


def _styles(archive: ZipFile) -> dict[str, str]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    root = fromstring(archive.read("xl/styles.xml"))
    codes = {
        each.get("numFmtId"): _UNSEEN.sub("", each.get("formatCode", "").partition(";")[0])
        for each in root.iterfind("{*}numFmts/*")
    }
    used = (codes.get(each.get("numFmtId"), "") for each in root.iterfind("{*}cellXfs/*"))
    return {str(style): code for style, code in enumerate(used) if _changes_id(code)}


def _changes_id(code: str) -> bool:
    """It adds zeros or other characters to a whole number. Formats of money and dates do not count."""
    figures = _LITERAL.sub("-", code)
    return bool(re.fullmatch(r"[-/0#]+", figures) and re.search(r"00|[-/]", figures))


def _part_of(archive: ZipFile, sheet_name: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    links = {each.get("name"): value for each in sheets for key, value in each.items() if key.endswith("}id")}
    targets = {
        each.get("Id"): each.get("Target", "")
        for each in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    target: str = targets[links[sheet_name]]
    return target[1:] if target.startswith("/") else f"xl/{target}"
