"""Streams a text file as delimited records or JSON Lines."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

import charset_normalizer
import msgspec

from payments_worker.files.model import Column, FileError, Number, OnHeader, Rows, header_key

LINE_LENGTH_MAX = 1024 * 1024

_LEGACY = ("cp949", "cp1252")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", *_LEGACY]
_HEAD_BYTES = 64 * 1024
_NAME_ENCODING = "set `encoding` to the one it was saved in, such as cp949, or save it as UTF-8"


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._encoding, *self._also_fit = [encoding] if encoding else _encodings_that_fit(path)
        self._record_length = 0
        self.position = 0

    def first_lines(self) -> Iterator[str]:
        return filter(None, map(str.strip, islice(self.lines(), 100)))

    def is_xml(self) -> bool:
        """An XML file may be one long line, and names its own encoding."""
        with self._path.open("rb") as file:
            return bool(re.match(rb"[\s\x00\xef\xbb\xbf\xfe\xff]*<\x00?[?!A-Za-z]", file.read(1024)))

    def other_reading(self, cell: str) -> str | None:
        """What the cell would say in another encoding that fits the file too."""
        for encoding in self._also_fit:
            with suppress(UnicodeError):
                if (other := cell.encode(self._encoding).decode(encoding)) != cell:
                    return f"{other[:60]!r} in {encoding}"
        return None

    def records(self, delimiter: str, *, strict: bool = True) -> Rows:
        """Each record with the physical line that it starts on."""
        reader = csv.reader(
            self.lines(records=True), delimiter=delimiter, skipinitialspace=True, strict=strict
        )
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
                self._record_length = 0
        except csv.Error as error:
            raise FileError(f"the row cannot be read ({error}); look for a stray quote", line) from None

    def objects(
        self, columns: list[Column], on_bad_row: Callable[[FileError], None], on_header: OnHeader
    ) -> Rows:
        """Each line's wanted values, then its others. Numbers, objects and arrays keep the text they had."""
        decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

        @lru_cache(maxsize=64)
        def locate(names: tuple[str, ...]) -> list[str | None]:
            keys = list(map(header_key, names))
            wanted = [names[found[0]] if (found := column.find(keys)) else None for column in columns]
            return wanted + [name for name in names if name not in wanted]

        header: tuple[str, ...] = ()
        for line, text in enumerate(self.lines(), 1):
            if not text.strip():
                continue
            try:
                values = decode(text)
                if tuple(values) != header:
                    header = tuple(values)
                    on_header(header, line)
                cells = ["" if name is None else json_text(values[name]) for name in locate(header)]
            except (msgspec.DecodeError, RecursionError) as error:
                on_bad_row(FileError(f"each line must be one whole JSON object ({error})", line))
            else:
                yield line, cells

    def lines(self, *, records: bool = False) -> Iterator[str]:
        number = self._record_length = 0
        try:
            with self._path.open("rb") as raw, io.TextIOWrapper(raw, self._encoding, newline="") as file:
                while line := file.readline(LINE_LENGTH_MAX + 1):
                    number += 1
                    # Quoted line breaks make one record of many lines, and the limit is on the record.
                    self._record_length = len(line) + (self._record_length if records else 0)
                    if self._record_length > LINE_LENGTH_MAX:
                        raise FileError(f"longer than the limit of {LINE_LENGTH_MAX:,} characters", number)
                    if not number % 1024:
                        self.position = raw.tell()
                    if " " in line[-3:]:
                        line = re.sub(r'" +(?=[\r\n]*$)', '"', line)
                    yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise FileError(
                f"after line {number} the file is not {self._encoding}; {_NAME_ENCODING}"
            ) from None
        except LookupError:
            raise FileError(f"`encoding` {self._encoding!r} is unknown; try utf-8, cp949 or cp1252") from None


def _encodings_that_fit(path: Path) -> list[str]:
    """The likeliest first. Unicode has no rival, as other text is hardly ever valid in it."""
    # A table of ids and figures is in no language, so the library's guess at one is turned off.
    matches = charset_normalizer.from_bytes(
        _head(path), cp_isolation=_ENCODINGS, threshold=1.0, language_threshold=1.1
    )
    names = [match.encoding for match in matches]
    if not names:
        raise FileError(f"the file is not text that we recognise; {_NAME_ENCODING}")
    if "utf_8" in names:
        return ["utf_8"]
    return [name for name in names if name in _LEGACY] if names[0] in _LEGACY else names[:1]


def _head(path: Path) -> bytes:
    """It ends on an even offset and a low byte, so that no character is cut in half."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        while head[-1:] > b"@" and len(head) < 2 * _HEAD_BYTES and (pair := file.read(2)):
            head += pair
    return head


def json_text(raw: msgspec.Raw) -> str:
    text = bytes(raw).decode()
    if text[0] == '"':
        return msgspec.json.decode(raw, type=str).strip()
    if text[0] in "-0123456789":
        return Number(text)
    return "" if text == "null" else text
