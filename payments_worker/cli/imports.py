"""`payments-worker import`."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..domain.model import Kind, TimeoutType
from ..settings.source import BACKLOG_RATE
from .output import json_option, plain, print_json, progress, say

if TYPE_CHECKING:
    from ..services.backlog.imports import Imported, Problem

_DEFAULTS = ("provider", "currency", "timeout_type", "kind")
_SETTING = re.compile("`(encoding|sheet|decimal_separator|date_order|timezone)`")


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check every row, and record nothing.")
@click.option(
    "--rate",
    type=click.FloatRange(min=0.01),
    default=BACKLOG_RATE,
    show_default=True,
    help="First inquiries a second, for each provider.",
)
@click.option("--provider", help="For rows that name none.")
@click.option("--currency", help="For rows that name none.")
@click.option(
    "--timeout-type",
    type=click.Choice([each.value for each in TimeoutType]),
    help="For rows that name none.  [default: read]",
)
@click.option(
    "--kind",
    type=click.Choice([each.value for each in Kind]),
    help="For rows that name none.  [default: charge]",
)
@click.option("--timezone", help="Of times that have none, such as Asia/Seoul or UTC.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Of dates such as 01/02/2027.")
@click.option("--decimal-separator", type=click.Choice([".", ","]), help="Of amounts such as 1,234.")
@click.option("--encoding", help="Of a text file, such as cp949.")
@click.option("--sheet", help="Of a workbook.")
@json_option
def import_(file: Path, dry_run: bool, rate: float, as_json: bool, **options: Any) -> None:
    """Take on a backlog of timeouts from CSV, JSON Lines or XLSX. Safe to run twice.

    Columns are named as a report's fields; `amount` in major units may stand for amount_minor. The rows
    are only inquired about. A bad row stops no other, and makes the exit status 1.
    """
    from ..files import FileError, ReadOptions
    from ..services.backlog.imports import import_file
    from ..services.backlog.pacing import PacedIntake
    from .context import open_core

    if math.isnan(rate):
        raise click.BadParameter("must be a number", param_hint="--rate")
    defaults = {name: value for name in _DEFAULTS if (value := options.pop(name))}
    core = open_core()
    if not core.adapters:
        raise click.ClickException(
            "no provider is configured; run this beside your payments-worker.toml, "
            "or name that in PAYMENTS_WORKER_CONFIG"
        )
    try:
        with progress("Reading (KiB)") as advance:
            result = import_file(
                core,
                file,
                PacedIntake(core, rate, dry_run=dry_run),
                defaults=defaults,
                options=ReadOptions(**options),
                on_progress=lambda done, size: advance(done // 1024, size // 1024),
                on_problem=_print_problem,
            )
    except FileError as error:
        raise click.ClickException(_with_options(str(error))) from None
    if as_json:
        print_json({"dry_run": dry_run, **{name: getattr(result, name) for name in result.__slots__}})
    else:
        _print_result(result, dry_run)
    if result.stopped:
        raise click.ClickException(
            _with_options(f"{result.stopped}. The rest was not read; mend it and run again.")
        )
    if result.refused:
        raise click.exceptions.Exit(1)


def _with_options(message: str) -> str:
    """The readers name their settings, which here are options."""
    return _SETTING.sub(lambda name: "--" + name[1].replace("_", "-"), plain(message))


def _print_problem(problem: "Problem") -> None:
    subject = f" ({problem.transaction_id})" if problem.transaction_id else ""
    click.echo(_with_options(f"line {problem.line}{subject}: {problem.detail}"), err=True)


def _print_result(result: "Imported", dry_run: bool) -> None:
    from ..domain.money import format_money

    verb = "Would import" if dry_run else "Imported"
    say(f"{verb} {result.accepted:,}; {result.repeated:,} already known; {result.refused:,} refused.")
    if result.skipped:
        say(f"Left out as totals or notes: {result.skipped:,}.")
    if result.ignored_columns:
        say(f"Ignored columns: {', '.join(result.ignored_columns)}.")
    if totals := sorted(result.amounts_minor.items()):
        say("In all: " + ", ".join(format_money(amount, currency) for currency, amount in totals) + ".")
    if result.first_inquiries_until:
        say(f"First inquiries are spread until {plain(result.first_inquiries_until)}.")
