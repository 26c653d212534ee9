"""Printing for people and for programs. Results go to standard output, and progress to standard error."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import click
import msgspec
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from ..console.formats import counted as counted

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")

# Control characters, and those that turn the direction of writing around.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED_WIDTH = 10_000
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_STYLES = {"SUCCESS": "green", "FAILED": "red", "REVERSED": "magenta"}


def plain(value: object) -> str:
    """A value as text that a terminal will only show."""
    if value is None:
        return ""
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    if type(value) is int:
        return f"{value:,}"
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def styled(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(plain(value), style)


def state(name: str | None) -> Text:
    return styled(name, _STYLES.get(name or "", "yellow"))


def span(length: timedelta) -> str:
    """In its two largest units, such as 3h 5m."""
    seconds = max(int(length.total_seconds()), 0)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:2]) or "0s"


def due(at: datetime | None, now: datetime) -> str:
    if at is None:
        return ""
    return f"in {span(at - now)}" if at > now else f"due for {span(now - at)}"


def to_json(document: object, indent: int | None = None) -> str:
    """Encoded as the API encodes it, and in ASCII, so that it holds no terminal escape."""
    return json.dumps(msgspec.to_builtins(document), indent=indent)


def print_json(document: object) -> None:
    click.echo(to_json(document, indent=2))


def say(line: object = "", style: str = "", *, err: bool = False) -> None:
    console(err=err).print(styled(line, style), soft_wrap=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, header: bool = True) -> None:
    """Nothing is ever cut short. Columns of integers are set to the right."""
    cells = list(rows)
    table = Table(box=None, pad_edge=False, show_header=header, header_style="bold")
    for index, name in enumerate(columns):
        is_count = any(type(row[index]) is int for row in cells)
        table.add_column(styled(name), justify="right" if is_count else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(styled, row))
    console().print(table)


def console(*, err: bool = False) -> Console:
    made = Console(stderr=err, markup=False, emoji=False, highlight=False)
    if isinstance(made.file, io.TextIOWrapper):
        # Users' text can hold what the terminal's encoding cannot.
        made.file.reconfigure(errors="backslashreplace")
    if not made.is_terminal:
        # In a pipe, a row stays on one line for grep.
        made.width = _UNLIMITED_WIDTH
    return made


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function to call with how many are done, and of how many. Shown only on a terminal."""
    errors = console(err=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    bar = Progress(
        *columns,
        TimeRemainingColumn(),
        console=errors,
        transient=True,
        redirect_stdout=False,
        disable=not errors.is_terminal,
    )
    task = bar.add_task(plain(label), total=None)

    def show(done: int, total: int | None) -> None:
        # Not before, as it would draw over a question.
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield show
    finally:
        bar.stop()
