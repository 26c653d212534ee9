"""`payments-worker list`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import click
import msgspec

from ..domain.model import Transaction
from ..domain.money import format_money, to_major
from ..domain.work import next_action_at
from ..files import export
from ..services.operating import standing
from ..services.operating.filters import read_filter
from ..services.views import TransactionView, transaction_view
from ..store import search
from . import options, output
from .context import open_core

_TABLE_ROWS = 50
_IN_MAJOR_UNITS = ("amount", "paid", "returned")
# The first release's columns keep their places, for programs that count them.
_LATER = ("paid_minor", "returned_minor", "contested", "version", "expected_by", "paid", "returned")
_COLUMNS = (*(each for each in TransactionView.__struct_fields__ if each not in _LATER), "amount", *_LATER)
_FORMATS = ("table", "json", "csv", "jsonl")


@click.command("list")
@options.filters
@click.option(
    "--limit", "-n", type=click.IntRange(1), help=f"The most rows.  [default: all; {_TABLE_ROWS} in a table]"
)
@click.option("--format", "form", type=click.Choice(_FORMATS, case_sensitive=False), help="[default: table]")
@click.option("--csv", "as_csv", is_flag=True, help="The same as --format csv.")
@click.option("--jsonl", "as_jsonl", is_flag=True, help="The same as --format jsonl.")
@output.json_option
@click.option(
    "--output",
    "-o",
    "path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write this file; its ending (.csv, .jsonl, .json) chooses the format.",
)
def list_transactions(
    limit: int | None,
    form: str | None,
    as_csv: bool,
    as_jsonl: bool,
    as_json: bool,
    path: Path | None,
    **conditions: Any,
) -> None:
    """List or export transactions, newest first."""
    form = _format({form, as_csv and "csv", as_jsonl and "jsonl", as_json and "json"}, path)
    core = open_core()
    wanted = read_filter(core, **conditions)
    if form == "table":
        page = search.page(core.database, wanted, most=limit or _TABLE_ROWS)
        print_transactions(page.transactions, core.clock.now())
        if page.next:
            output.say("There are more. Raise --limit, or export them all with --csv.", err=True)
        _tell_left_out(page.unreadable)
        return
    unreadable: list[str] = []
    found = islice(search.stream(core.database, wanted, unreadable), limit)
    if path is None:
        _write(sys.stdout, form, found)
    else:
        output.say(f"Wrote {output.counted(_save(path, form, found), 'transaction')} to {path}.", err=True)
    _tell_left_out(unreadable)


def _tell_left_out(unreadable: Sequence[str]) -> None:
    if unreadable:
        raise click.ClickException(
            output.plain(
                f"left out {output.counted(len(unreadable), 'transaction')} that cannot be read; "
                f"see `payments-worker show {unreadable[0]}`"
            )
        )


def print_transactions(transactions: Sequence[Transaction], now: datetime) -> None:
    if not transactions:
        output.say("No transaction matches.")
        return
    rows = [
        (
            each.id,
            each.provider,
            each.kind,
            format_money(each.amount_minor, each.currency),
            output.state(each.state),
            standing.amounts(each),
            ", ".join(standing.remarks(each)) or each.code,
            each.reported_at,
            output.due(next_action_at(each), now),
        )
        for each in transactions
    ]
    columns = ("Transaction", "Provider", "Kind", "Amount", "State", "Money", "Note", "Reported", "Next")
    output.print_table(columns, rows)


def _format(asked: set[Any], path: Path | None) -> str:
    forms = {str(each) for each in asked if each}
    if len(forms) > 1:
        raise click.UsageError("Choose one format.")
    form = forms.pop() if forms else path.suffix.lower()[1:] if path else "table"
    if path and form not in _FORMATS[1:]:
        raise click.UsageError("--output writes csv, jsonl or json; end its name so, or add --format.")
    return form


def _save(path: Path, form: str, transactions: Iterable[Transaction]) -> int:
    """An export that breaks off must not pass for a whole one, or replace an earlier one."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("w", newline="", encoding="utf-8-sig" if form == "csv" else "utf-8") as out:
            count = _write(out, form, transactions)
        partial.replace(path)
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}. Name another path.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
    return count


def _write(out: TextIO, form: str, transactions: Iterable[Transaction]) -> int:
    if form == "csv":
        return export.write_csv(out, _COLUMNS, _records(transactions))
    if form == "jsonl":
        return export.write_jsonl(out, _COLUMNS, _records(transactions))
    count = 0
    out.write('{"transactions": [')
    for count, each in enumerate(transactions, 1):
        out.write(("\n" if count == 1 else ",\n") + output.to_json(transaction_view(each)))
    out.write("\n]}\n")
    return count


def _records(transactions: Iterable[Transaction]) -> Iterator[dict[str, object]]:
    for each in transactions:
        record = msgspec.to_builtins(transaction_view(each))
        yield record | {name: to_major(record[f"{name}_minor"], each.currency) for name in _IN_MAJOR_UNITS}
