"""A user's file, whatever its format, as rows of text under the columns that we want."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from python_calamine import CalamineSheet

from payments_worker.files import workbook
from payments_worker.files.amounts import Amounts
from payments_worker.files.model import Column, FileError, OnHeader, ReadOptions, Rows
from payments_worker.files.rows import HEADER_WITHIN_ROWS, check_ids, data_rows, find_header, locate
from payments_worker.files.text import TextFile
from payments_worker.files.times import Times

FILE_BYTES_MAX = 2 * 1024**3

_DELIMITERS = ",;\t|"


def _stop(error: FileError) -> NoReturn:
    raise error


class Table:
    """Opening finds the header, or raises `FileError`. The rows can be read any number of times.

    `found` names the wanted columns that the header has (JSON Lines has no header, so all of them).
    `position` out of `size` is the progress in bytes, and `skipped` counts total and note rows.
    `on_header` hears of the header, of any that is repeated further down, and of JSON lines' keys.
    """

    def __init__(
        self,
        path: str | Path,
        columns: Sequence[Column],
        options: ReadOptions | None = None,
        *,
        on_header: OnHeader = lambda _names, _line: None,
    ) -> None:
        self._columns = list(columns)
        self._options = options or ReadOptions()
        self._on_header = on_header
        self._source: TextFile | CalamineSheet
        self._delimiter = ""
        self._header_line = 0
        self._sheet_line = 0
        self.found = {column.name for column in columns}
        self.skipped = 0
        path = Path(path)
        try:
            self.size = _checked_size(path)
            if _is_workbook(path):
                self._open_workbook(path)
            else:
                self._open_text(path)
        except OSError as error:
            raise FileError(f"{path} cannot be read: {error.strerror}") from None

    @property
    def position(self) -> int:
        if isinstance(self._source, TextFile):
            return self._source.position
        return min(self.size, self.size * self._sheet_line // (self._source.total_height + 1))

    def rows(self, on_bad_row: Callable[[FileError], None] = _stop) -> Rows:
        """Each data row's physical line and its cells, in the order of the wanted columns.

        An empty or absent cell is "". A row that cannot be read raises `FileError`, or goes to
        `on_bad_row` if the rows after it are still readable.
        """
        self.skipped = 0
        source = self._source
        if isinstance(source, TextFile) and not self._delimiter:
            rows = source.objects(self._columns, on_bad_row, self._on_header)
        else:
            raw = (
                source.records(self._delimiter) if isinstance(source, TextFile) else self._sheet_rows(source)
            )
            rows = data_rows(
                raw, self._header_line, self._columns, on_bad_row, self._count_skip, self._on_header
            )
        yield from check_ids(rows, self._columns, on_bad_row)
        if isinstance(source, TextFile):
            source.position = self.size

    def amounts(self, *names: str) -> Amounts:
        """A reader for the amounts in these columns, which it consults when a value is ambiguous."""
        return Amounts(self._options.decimal_separator, lambda: self._cells(names), self._delimiter == ";")

    def times(self, *names: str) -> Times:
        """A reader for the dates and times in these columns, likewise."""
        return Times(self._options.date_order, self._options.timezone, lambda: self._cells(names))

    def _open_text(self, path: Path) -> None:
        text = self._source = TextFile(path, self._options.encoding)
        first = text.first_line()
        if not first:
            raise FileError("the file is empty; export it again")
        if re.match(r'\{\s*("|\}|$)', first):
            return
        if re.match(r"\[\s*(\{|$)", first):
            raise FileError("the file is a JSON array; write one object on each line, as jq -c '.[]' does")
        declared = re.match(r'"?sep=([^"\w])', first, re.I)
        misses = []
        for delimiter in declared[1] if declared else _DELIMITERS:
            missing, line, header = find_header(text.records(delimiter, strict=False), self._columns)
            if not missing:
                self._delimiter = delimiter
                self._use_header(line, header)
                return
            misses.append((missing, line, header))
        raise _no_header(misses)

    def _open_workbook(self, path: Path) -> None:
        misses = []
        chosen = None
        for sheet in workbook.sheets(path, self._options.sheet):
            missing, line, header = find_header(workbook.sheet_rows(sheet), self._columns)
            if missing:
                misses.append((missing, line, header))
            elif chosen is not None:
                raise FileError(
                    f"both {chosen.name!r} and {sheet.name!r} have the columns; set `sheet` to one of them"
                )
            else:
                self._source = chosen = sheet
                self._use_header(line, header)
        if chosen is None:
            raise _no_header(misses or [(self._columns, 0, [])])

    def _use_header(self, line: int, header: list[str]) -> None:
        positions = locate(header, line, self._columns)
        self._on_header(header, line)
        self._header_line = line
        self.found = {column.name for column, at in zip(self._columns, positions, strict=True) if at >= 0}

    def _sheet_rows(self, sheet: CalamineSheet) -> Rows:
        for row in workbook.sheet_rows(sheet):
            self._sheet_line = row[0]
            yield row

    def _count_skip(self, _line: int) -> None:
        self.skipped += 1

    def _cells(self, names: Sequence[str]) -> Iterator[str]:
        """A second pass over some columns, on a copy, so that the first keeps its place."""
        twin = copy.copy(self)
        if isinstance(self._source, TextFile):
            twin._source = copy.copy(self._source)
        indexes = [index for index, column in enumerate(self._columns) if column.name in names]
        # The first pass reports any fault when it gets there.
        with suppress(FileError):
            for _, cells in twin.rows(lambda _: None):
                yield from filter(None, map(cells.__getitem__, indexes))


def _checked_size(path: Path) -> int:
    size = path.stat().st_size
    if not path.is_file():
        raise FileError(f"{path} is not a regular file; save a pipe's output to one first")
    if size > FILE_BYTES_MAX:
        raise FileError(f"the file is larger than the limit of {FILE_BYTES_MAX >> 30} GiB; split it")
    return size


def _is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise FileError("the workbook has a password or is an old XLS; save it as plain XLSX or CSV")
    if start.startswith(b"\x1f\x8b"):
        raise FileError("the file is compressed; unpack it with gunzip first")
    return start == b"PK\x03\x04"


def _no_header(misses: list[tuple[list[Column], int, list[str]]]) -> FileError:
    missing, line, header = min(misses, key=lambda miss: len(miss[0]))
    wanted = ", ".join(" or ".join(map(repr, (*column.headers, column.name))) for column in missing)
    if not line:
        return FileError(f"none of the first {HEADER_WITHIN_ROWS} rows is a header with {wanted}; add one")
    others = "".join(f", or {column.otherwise}" for column in missing if column.otherwise)
    seen = ", ".join(repr(cell[:40]) for cell in header[:40] if cell)
    return FileError(
        f"the header has no column {wanted}, only {seen}; rename the one that holds it{others}", line
    )
