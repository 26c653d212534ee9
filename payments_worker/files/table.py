"""A user's file, whatever its format, as rows of text under the columns that we want."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from payments_worker.files import workbook
from payments_worker.files.amounts import Amounts
from payments_worker.files.model import Column, FileError, OnHeader, ReadOptions, Rows, numbered
from payments_worker.files.rows import (
    HEADER_WITHIN_ROWS,
    Miss,
    check_ids,
    data_rows,
    find_header,
    locate,
    number_columns,
    unread,
)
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
    For the row last given, `headings` has the file's own name for each wanted column that it has, and
    `unread` names its other columns.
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
        self._source: TextFile | workbook.Sheet
        self._delimiter = ""
        self._header: list[str] = []
        self._header_line = 0
        self._sheet_line = 0
        self.found = {column.name for column in columns}
        self.headings: dict[str, str] = {}
        self.unread: list[str] = []
        self.skipped = 0
        path = Path(path)
        text = open_text(path, self._options.encoding)
        self.size = path.stat().st_size
        if text is None:
            self._open_workbook(path)
        else:
            self._open_text(text)

    @property
    def position(self) -> int:
        if isinstance(self._source, TextFile):
            return self._source.position
        return min(self.size, self.size * self._sheet_line // self._source.height)

    def rows(self, on_bad_row: Callable[[FileError], None] = _stop) -> Rows:
        """Each data row's physical line and its cells, in the order of the wanted columns.

        The cells of the `unread` columns follow them. An empty or absent cell is "". A row that cannot be
        read raises `FileError`, or goes to `on_bad_row` if the rows after it are still readable.
        """
        self.skipped = 0
        source = self._source
        if isinstance(source, TextFile) and not self._delimiter:
            rows = source.objects(self._columns, on_bad_row, self._note_header)
        else:
            raw = (
                source.records(self._delimiter) if isinstance(source, TextFile) else self._sheet_rows(source)
            )
            header = self._header, self._header_line
            self._note_header(*header)
            rows = data_rows(raw, *header, self._columns, on_bad_row, self._count_skip, self._note_header)
        yield from check_ids(rows, self._columns, on_bad_row, self._other_reading)
        if isinstance(source, TextFile):
            source.position = self.size

    def amounts(self, *names: str) -> Amounts:
        """A reader for the amounts in these columns, which it consults when a value is ambiguous."""
        return Amounts(self._options.decimal_separator, lambda: self._cells(names), self._delimiter == ";")

    def times(self, *names: str) -> Times:
        """A reader for the dates and times in these columns, likewise."""
        return Times(self._options.date_order, self._options.timezone, lambda: self._cells(names))

    def _open_text(self, text: TextFile) -> None:
        self._source = text
        first = next(text.first_lines(), "")
        if not first:
            raise FileError("the file is empty; export it again")
        if re.match(r'\{\s*("|\}|$)', first):
            return
        if re.match(r"\[\s*(\{|$)", first):
            raise FileError("the file is a JSON array; write one object on each line, as jq -c '.[]' does")
        declared = re.match(r'"?sep=([^"\w])', first, re.I)
        misses = []
        # With no header to go by, a comma is the last guess: amounts have them too.
        delimiters = _DELIMITERS if self._options.header else _DELIMITERS[::-1]
        for delimiter in declared[1] if declared else delimiters:
            missing, line, header = self._find_header(text.records(delimiter, strict=False))
            if not missing:
                self._delimiter = delimiter
                self._use_header(line, header)
                return
            misses.append((missing, line, header))
        raise self._no_header(misses)

    def _open_workbook(self, path: Path) -> None:
        misses = []
        chosen = None
        for sheet in workbook.sheets(path, self._options.sheet):
            missing, line, header = self._find_header(sheet.rows())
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
            raise self._no_header(misses or [(self._columns, 0, [])])

    def _find_header(self, rows: Rows) -> Miss:
        return (find_header if self._options.header else number_columns)(rows, self._columns)

    def _no_header(self, misses: list[Miss]) -> FileError:
        missing, line, header = min(misses, key=lambda miss: len(miss[0]))
        if not self._options.header:
            return FileError(f"most rows have no {missing[0].headers[0]}; check the numbers under `columns`")
        wanted = ", ".join(" or ".join(map(repr, (*column.headers, column.name))) for column in missing)
        if not line:
            return FileError(
                f"none of the first {HEADER_WITHIN_ROWS} rows is a header with {wanted}; add one"
            )
        others = "".join(f", or {column.otherwise}" for column in missing if column.otherwise)
        seen = ", ".join(repr(cell[:40]) for cell in header[:40] if cell)
        return FileError(
            f"the header has no column {wanted}, only {seen}; rename the one that holds it{others}", line
        )

    def _use_header(self, line: int, header: list[str]) -> None:
        self._header, self._header_line = header, line
        self._note_header(header, line)
        self.found = set(self.headings)

    def _note_header(self, header: Sequence[str], line: int) -> None:
        positions = locate(header, line, self._columns)
        self._on_header(header, line)
        wanted = zip(self._columns, positions, strict=True)
        self.headings = {column.name: header[at].strip() for column, at in wanted if at >= 0}
        self.unread = [header[at].strip() or numbered(at + 1) for at in unread(header, positions)]

    def _other_reading(self, cell: str) -> str | None:
        # A heading that is not ASCII was only found because the encoding is right.
        if isinstance(self._source, TextFile) and all(map(str.isascii, self.headings.values())):
            return self._source.other_reading(cell)
        return None

    def _sheet_rows(self, sheet: workbook.Sheet) -> Rows:
        for row in sheet.rows():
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


def open_text(path: Path, encoding: str | None) -> TextFile | None:
    """None if it is a workbook."""
    try:
        _check_size(path)
        return None if _is_workbook(path) else TextFile(path, encoding)
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror}") from None


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise FileError(f"{path} is not a regular file; save a pipe's output to one first")
    if size > FILE_BYTES_MAX:
        raise FileError(f"the file is larger than the limit of {FILE_BYTES_MAX >> 30} GiB; split it")


def _is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise FileError("the workbook has a password or is an old XLS; save it as plain XLSX or CSV")
    if start.startswith(b"\x1f\x8b"):
        raise FileError("the file is compressed; unpack it with gunzip first")
    return start == b"PK\x03\x04"
