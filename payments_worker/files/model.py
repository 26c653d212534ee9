"""What a caller asks of a file, and how a file is refused."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
Rows = Iterator[tuple[int, list[str]]]
# Called with a header's names and its line. It may refuse them by raising FileError.
OnHeader = Callable[[Sequence[str], int], None]


class FileError(Exception):
    """The file cannot be read with certainty. The message says where, and what to do."""

    def __init__(self, problem: str, line: int | None = None, value: str | None = None) -> None:
        where = "" if line is None else f"line {line}: "
        super().__init__(where + ("" if value is None else f"{value[:60]!r} ") + problem)
        self.line = line


class Number(str):
    """A cell that the file stores as a number, so its point can only be a decimal point."""


@dataclass(frozen=True, slots=True)
class Column:
    """A wanted column, found under one of `headers` (best first) or else, if `by_name`, under its `name`."""

    name: str
    headers: tuple[str, ...] = ()
    required: bool = True
    is_id: bool = False
    # What else to do when the file has no such column, such as "pass --currency".
    otherwise: str = ""
    by_name: bool = True

    def find(self, keys: list[str]) -> list[int]:
        """The positions, among a row's header keys, of the best name that is there."""
        for key in map(header_key, (*self.headers, self.name) if self.by_name else self.headers):
            if key in keys:
                return [position for position, other in enumerate(keys) if other == key]
        return []


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The settings that decide what a file leaves open. Errors name them as they are spelled here."""

    encoding: str | None = None
    sheet: str | None = None
    decimal_separator: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    timezone: str | None = None
    # Without a header, the columns are headed as `numbered` gives them.
    header: bool = True


def numbered(number: int) -> str:
    """The heading of a column that has none."""
    return f"column {number}"


@lru_cache(maxsize=1024)
def label(cell: str) -> str:
    """A currency or a status in upper case, however it was typed."""
    return " ".join(unicodedata.normalize("NFKC", cell).upper().split()).removesuffix(".")


def composed(text: str) -> str:
    """With the accents and Hangul that some systems save in pieces put together again."""
    whole = unicodedata.normalize("NFC", text)
    return whole if len(whole) < len(text) else text


def header_key(header: str) -> str:
    """A header without its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header).casefold()))
