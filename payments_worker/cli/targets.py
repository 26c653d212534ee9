"""The transactions that `redrive` and `resolve` act on: ids, a file of them, or filters."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError

from ..services.core import Core
from ..services.forms import Reference
from ..services.operating.bulk import Targets
from ..services.operating.filters import read_filter
from ..settings.values import describe_errors
from ..store import search
from ..store.search import Seen
from . import options
from .output import plain

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
_reference = TypeAdapter[str](Reference)

target_options = options.combined(
    click.argument("ids", nargs=-1, metavar="[TRANSACTION_ID]..."),
    click.option(
        "--file",
        "-f",
        type=click.Path(exists=True, dir_okay=False, allow_dash=True),
        help="One id a line (- is standard input); or CSV, JSON Lines or XLSX with transaction_id "
        "and perhaps version.",
    ),
    options.filters,
)


def read_targets(
    core: Core, ids: Sequence[str], file: str | None, conditions: dict[str, Any], *, versions: bool = False
) -> Targets:
    wanted = read_filter(core, **conditions)
    if [bool(ids), bool(file), not wanted.is_empty].count(True) != 1:
        raise click.UsageError("Give one of these: transaction ids, --file, or filters such as --state open.")
    if file:
        # A fault in the last line must be found before anything is done about the first.
        checked = (
            _seen(text, version, f"{file}, line {line}") for line, text, version in _read(file, versions)
        )
        return click.get_current_context().with_resource(search.spooled(checked))
    return [checked_id(each) for each in dict.fromkeys(ids)] if ids else wanted


def checked_id(text: str, place: str | None = None) -> str:
    try:
        return _reference.validate_python(text)
    except ValidationError as error:
        raise click.ClickException(
            plain(f"{place or repr(text[:50])}: not an id: {describe_errors(error)}")
        ) from None


def _seen(text: str, version: str, place: str) -> Seen:
    if not re.fullmatch(r"([1-9][0-9]{0,9}(\.0*)?)?", version):
        raise click.ClickException(
            plain(f"{place}: the version {version[:50]!r} is not a whole number above 0")
        )
    return Seen(checked_id(text, place), int(float(version)) if version else None)


def _read(file: str, versions: bool) -> Iterator[tuple[int, str, str]]:
    """Each line's number, id and version."""
    if Path(file).suffix.lower() in _TABLES:
        from ..files import Column, Table

        rows = Table(file, [Column("transaction_id", is_id=True), Column("version", required=False)]).rows()
        yield from ((line, cells[0], cells[1] if versions else "") for line, cells in rows)
        return
    try:
        with click.open_file(file, encoding="utf-8-sig") as lines:
            yield from ((number, line.strip(), "") for number, line in enumerate(lines, 1) if line.strip())
    except UnicodeDecodeError:
        raise click.ClickException(plain(f"{file} is not text in UTF-8; save it as that")) from None
