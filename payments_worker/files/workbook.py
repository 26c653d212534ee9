"""Reads an XLSX workbook's sheets as rows of text."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from payments_worker.files.cell_formats import column_number, id_formats
from payments_worker.files.model import FileError, Number, Rows

# Unlike a text file, a sheet is held in memory whole, with room for every cell of its rectangle.
UNPACKED_BYTES_MAX = 256 * 1024 * 1024
SHEET_CELLS_MAX = 10_000_000

_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    EOFError,
    RuntimeError,
    KeyError,
    ValueError,
)
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,12})["']""")


class DateCell(str):
    """A cell that the spreadsheet holds as a date, whatever was typed into it."""


class DressedNumber(Number):
    """A number that its format shows among other characters, as "INV-"0000 does."""


class Sheet:
    def __init__(self, path: Path, cells: CalamineSheet) -> None:
        self._path, self._cells = path, cells
        self.name, self.height = cells.name, cells.total_height + 1

    def rows(self) -> Rows:
        if self._cells.start is None:
            return
        # The library leaves out the empty columns to the left of the table, and every cell's format.
        margin = [""] * self._cells.start[1]
        rows: Iterator[Sequence[object]] = self._cells.iter_rows(preserve_errors=True)
        with _damage_explained(), zipfile.ZipFile(self._path) as archive:
            formats = id_formats(archive, self.name)
            for line, values in enumerate(rows, 1):
                cells = margin + [cell if type(cell) is str else _text(cell) for cell in values]
                for at, code in next(formats, {}).items():
                    if at < len(cells) and type(cells[at]) is Number and cells[at].isdigit():
                        cells[at] = (
                            DressedNumber(cells[at])
                            if code.strip("0")
                            else Number(cells[at].zfill(len(code)))
                        )
                yield line, cells


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        raise FileError(f"the workbook is damaged ({error}); save it again as XLSX or CSV") from None


def sheets(path: Path, name: str | None) -> Iterator[Sheet]:
    """The named sheet, or else every visible one."""
    with _damage_explained():
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if name is not None and name not in book.sheet_names:
                raise FileError(
                    f"there is no `sheet` {name!r}, only {', '.join(map(repr, book.sheet_names))}"
                )
            for sheet in book.sheets_metadata:
                if sheet.name == name or (name is None and sheet.visible == SheetVisibleEnum.Visible):
                    yield Sheet(path, book.get_sheet_by_name(sheet.name, load_merged_cells=False))


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return "#ERROR!"
    if isinstance(cell, date):
        return DateCell(cell.isoformat())
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell)
    # A spreadsheet keeps 15 digits. Up to there this is the shortest spelling of the number that was
    # typed; beyond is a formula's binary noise, or the zeros that replaced the end of a long id.
    text = f"{cell:.15G}"
    return Number(text if "E+" in text else f"{Decimal(text):f}")


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise FileError(
                "the file is an archive but no XLSX workbook; unpack it, or save it as XLSX or CSV"
            )
        if sum(part.file_size for part in archive.infolist()) > UNPACKED_BYTES_MAX:
            raise FileError(
                f"the workbook unpacks to more than the limit of {UNPACKED_BYTES_MAX >> 20} MiB; use CSV"
            )
        for part in archive.infolist():
            # Reading a part to its end also proves the size that it declares.
            with archive.open(part) as file:
                if _area(iter(lambda: file.read(1 << 20), b"")) > SHEET_CELLS_MAX:
                    raise FileError(
                        f"a sheet spans more than the limit of {SHEET_CELLS_MAX:,} cells; "
                        "delete stray cells far from the table, or save it as CSV"
                    )


def _area(blocks: Iterator[bytes]) -> int:
    """Rows times columns, up to the farthest cell named in a sheet's XML."""
    height = width = 0
    tail = b""
    for block in blocks:
        if references := _REFERENCE.findall(tail + block):
            height = max(height, *(int(row) for _, row in references))
            width = max(width, *map(column_number, {column for column, _ in references}))
        tail = block[-32:]
    return height * width
