"""Streams a text file as delimited records or JSON Lines."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

import charset_normalizer
import msgspec

from payments_worker.files.model import Column, FileError, Number, OnHeader, Rows, header_key

LINE_LENGTH_MAX = 1024 * 1024

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp949", "cp1252"]
_HEAD_BYTES = 64 * 1024
_NAME_ENCODING = "set `encoding` to the one it was saved in, such as cp949, or save it as UTF-8"


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._encoding = encoding or _encoding(path)
        self._record_length = 0
        self.position = 0

    def first_line(self) -> str:
        return next((line.strip() for line in islice(self._lines(), 100) if line.strip()), "")

    def records(self, delimiter: str, *, strict: bool = True) -> Rows:
        """Each record with the physical line that it starts on."""
        reader = csv.reader(
            self._lines(records=True), delimiter=delimiter, skipinitialspace=True, strict=strict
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
        """Each JSON line's wanted values. Numbers, objects and arrays come as the text they had."""
        decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

        @lru_cache(maxsize=64)
        def locate(names: tuple[str, ...]) -> list[str | None]:
            keys = list(map(header_key, names))
            return [names[found[0]] if (found := column.find(keys)) else None for column in columns]

        header: tuple[str, ...] = ()
        for line, text in enumerate(self._lines(), 1):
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

    def _lines(self, *, records: bool = False) -> Iterator[str]:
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


def _encoding(path: Path) -> str:
    # A table of ids and figures is in no language, so the library's guess at one is turned off.
    matches = charset_normalizer.from_bytes(
        _head(path), cp_isolation=_ENCODINGS, threshold=1.0, language_threshold=1.1
    )
    if not matches:
        raise FileError(f"the file is not text that we recognise; {_NAME_ENCODING}")
    # Its ranking marks down a euro sign beside digits, even in valid UTF-8.
    return max(matches, key=lambda match: match.encoding == "utf_8").encoding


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
