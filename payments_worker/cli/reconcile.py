import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

import click

from .options import signature
from .output import print_json, say

if TYPE_CHECKING:
    from ..domain.settlement.findings import Finding
    from ..store.settlement.runs import Run

_FILE = click.Path(dir_okay=False, path_type=Path)
_DAY = click.DateTime(["%Y-%m-%d"])
_EXCEPTIONS_SHOWN = 20
_PERIOD_DAYS_MAX = 400
_REPORT_COLUMNS = ("kind", "transaction_id", "payment_id", "line", "amount", "currency", "detail")


@click.command()
@click.argument("file", type=_FILE, required=False)
@click.option("--provider", metavar="NAME", help="The provider whose report this is.")
@click.option("--merchant", metavar="ID", help="The merchant, if the file lists only its transactions.")
@click.option("--ledger", type=_FILE, help="The gateway's own export, to match both sides in full.")
@click.option("--period", type=(_DAY, _DAY), metavar="FIRST LAST", help="The days that the file covers.")
@click.option("--report", type=_FILE, help="Write the exceptions to this .xlsx or .csv file.")
@click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--encoding", help="The file's encoding, such as cp949.")
@click.option("--sheet", help="The sheet of a workbook to read.")
@click.option("--decimal-separator", type=click.Choice([".", ","]), help="Decides an amount like 1,234.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Decides a date like 01/02/26.")
@click.option("--undo", type=int, metavar="RUN", help="Take back a run that should not have been imported.")
@signature(reason_required=False, actor_required=False)
def reconcile(
    file: Path | None,
    provider: str | None,
    merchant: str | None,
    ledger: Path | None,
    period: tuple[datetime, datetime] | None,
    report: Path | None,
    dry_run: bool,
    as_json: bool,
    undo: int | None,
    actor: str | None,
    reason: str | None,
    **reading: str | None,
) -> None:
    """Check our records against a provider's settlement FILE. Safe to repeat.

    It is CSV, TSV or XLSX, or a bank's camt.053, camt.054 or MT940.
    """
    import msgspec

    from ..domain.settlement.days import days_between
    from ..services.settlement import reconcile as service
    from ..services.settlement.opening import open_ledger, open_report
    from .context import open_core

    if undo is not None:
        if any((file, provider, merchant, ledger, period, report, *reading.values())):
            raise click.UsageError("--undo takes no file, and only --dry-run, --json, --actor and --reason")
        _undo(undo, actor or "", reason or "the report was imported in error", dry_run, as_json)
        return
    if file is None or provider is None:
        raise click.UsageError("give a FILE and --provider NAME, or --undo RUN")
    if period and not 0 <= (period[1] - period[0]).days < _PERIOD_DAYS_MAX:
        raise click.UsageError(f"--period takes the first day, then the last, within {_PERIOD_DAYS_MAX} days")
    if report:
        _check_report(report, file, ledger)
    core = open_core()
    core.check_provider(provider)
    rows = open_report(core, provider, file, {name: value for name, value in reading.items() if value})
    ledger_rows = open_ledger(core, provider, ledger) if ledger else None

    # There may be as many exceptions as rows, so they wait on disk.
    with TemporaryFile() as spool:
        with _progress_bar(hidden=as_json) as progress:
            options = service.Options(
                dry_run=dry_run,
                merchant_id=merchant or None,
                ledger=ledger_rows,
                days=days_between(period[0].date(), period[1].date()) if period else None,
                progress=progress,
                on_exception=lambda finding: spool.writelines((msgspec.json.encode(finding), b"\n")),
            )
            try:
                run = service.reconcile(core, provider, rows, options)
            except service.Unfinished as error:
                raise click.ClickException(str(error)) from None
        (_print_json if as_json else _print_summary)(run, _read(spool))
        if report:
            _write_report(report, _read(spool))


def _undo(run_id: int, actor: str, reason: str, dry_run: bool, as_json: bool) -> None:
    from ..services.settlement.reconcile import Unfinished
    from ..services.settlement.undo import undo
    from .context import open_core

    try:
        done = undo(open_core(), run_id, actor, reason, dry_run=dry_run)
    except Unfinished as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        print_json(done)
        return
    say(f"Run {run_id} ({done.source})")
    counts = {
        "withdrawn from": done.withdrawn,
        "changed state": done.changed,
        "moved money": done.moved_money,
    }
    for name, count in counts.items():
        say(f"  {name:<24}{count:>10,}")
    if done.lasting:
        say("What cannot be taken back:")
    for transaction_id, detail in done.lasting:
        say(f"  {transaction_id}: {detail}")
    if done.changed > len(done.lasting):
        say(f"  ... and {done.changed - len(done.lasting):,} more.")
    say("Dry run: nothing was changed." if dry_run else "Undone. Workers ask again, and tell the gateway.")


def _check_report(report: Path, *inputs: Path | None) -> None:
    if report.suffix.lower() not in (".xlsx", ".csv"):
        raise click.UsageError("--report takes a name that ends in .xlsx or .csv")
    if not report.parent.is_dir():
        raise click.UsageError(f"--report: there is no directory {report.parent}")
    if report.exists() and any(each and each.exists() and report.samefile(each) for each in inputs):
        raise click.UsageError("--report would overwrite a file that is being read; give it another name")


@contextmanager
def _progress_bar(*, hidden: bool) -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=hidden or not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total)


def _read(spool: IO[bytes]) -> Iterator["Finding"]:
    import msgspec

    from ..domain.settlement.findings import Finding

    spool.seek(0)
    return map(msgspec.json.Decoder(Finding).decode, spool)


def _print_json(run: "Run", findings: Iterator["Finding"]) -> None:
    out = sys.stdout
    counts = {"rows": run.rows, "matched": run.matched, "resolved": run.resolved, "not_ours": run.not_ours}
    out.write(json.dumps(counts)[:-1] + ', "exceptions": [')
    for index, each in enumerate(findings):
        fields = {"kind": each.kind, "transaction_id": each.transaction_id, "line": each.line}
        out.write((", " if index else "") + json.dumps(fields))
    out.write("]}\n")
    out.flush()


def _print_summary(run: "Run", findings: Iterator["Finding"]) -> None:
    from ..domain.money import format_money

    exceptions = sum(run.exceptions.values())
    days = f", {run.days[0]} to {run.days[-1]}" if run.days else ""
    click.echo(f"{run.source} ({run.provider}{days})")
    counts = {"rows": run.rows, "matched": run.matched, "resolved": run.resolved, "not ours": run.not_ours}
    for name, count in (counts | {"exceptions": exceptions}).items():
        click.echo(f"  {name:<24}{count:>10,}")
    for kind, count in run.exceptions.items():
        click.echo(f"    {kind:<22}{count:>10,}")

    click.echo(f"\n  {'':<4}{'rows':>10}{'paid':>24}{'returned':>24}{'net':>24}")
    for total in run.totals:
        sums = (total.paid_minor, total.returned_minor, total.paid_minor - total.returned_minor)
        cells = "".join(f"{format_money(each, total.currency):>24}" for each in sums)
        click.echo(f"  {total.currency:<4}{total.rows:>10,}{cells}")

    click.echo()
    for each in islice(findings, _EXCEPTIONS_SHOWN):
        where = f"line {each.line}" if each.line else "no line"
        click.echo(f"  {where}: {each.kind} {each.transaction_id}: {each.detail}")
    if exceptions > _EXCEPTIONS_SHOWN:
        click.echo(f"  ... and {exceptions - _EXCEPTIONS_SHOWN:,} more; --report FILE.xlsx lists them all.")
    if run.deferred:
        click.echo(f"{run.deferred:,} transactions were locked; workers apply their rows once they are free.")
    if not run.days:
        click.echo("The file has no dates to show what is missing from it; give --period FIRST LAST.")
    click.echo("Dry run: nothing was changed." if run.id is None else f"Recorded as run {run.id}.")


def _write_report(path: Path, findings: Iterator["Finding"]) -> None:
    from msgspec.structs import asdict

    from ..domain.money import to_major
    from ..files.export import write_csv, write_xlsx

    rows = (asdict(each) | {"amount": to_major(each.amount_minor, each.currency)} for each in findings)
    try:
        if path.suffix.lower() == ".xlsx":
            write_xlsx(path, _REPORT_COLUMNS, rows, title="Exceptions")
        else:
            with path.open("w", newline="", encoding="utf-8-sig") as out:
                write_csv(out, _REPORT_COLUMNS, rows)
    except OSError as error:
        problem = f"{path} cannot be written ({error.strerror}); run this again with another --report"
        raise click.ClickException(problem) from None
