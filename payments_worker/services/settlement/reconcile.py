"""Reconciles one report: stage all of it, judge our transactions, then keep the run."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import Protocol

from ...domain.commands import Settle
from ...domain.decision import Outcome
from ...domain.settlement.days import Calendar
from ...domain.settlement.findings import Finding
from ...domain.settlement.ledger import compare
from ...files import FileError
from ...providers.settlement import SettlementSource
from ...store.settlement import runs
from ...store.settlement.exceptions import Exceptions
from ...store.settlement.runs import Run
from ...store.settlement.staging import Staged, Staging, staging
from ..core import Core
from ..inbound.evidence import receive
from ..writing.apply import UNREADABLE, apply
from ..writing.changes import Result
from .reading import unknown_status

# Later than every run that is kept.
_DRY_RUN = 2**62


class SettlementReport(Protocol):
    name: str
    count: int
    dated_by_settlement: bool

    @property
    def days(self) -> set[date]: ...

    def rows(self, progress: Callable[[int, int], None]) -> Iterator[Staged]: ...


class Unfinished(Exception):
    """Some evidence could not be applied. The rest was, and the report can be reconciled again."""


@dataclass(frozen=True, slots=True)
class Options:
    dry_run: bool = False
    # The merchant whose own account the report is of. No other's transaction is matched, or found missing.
    merchant_id: str | None = None
    # The gateway's own export, to match the rows that are not ours.
    ledger: SettlementReport | None = None
    # The days that the report speaks for, in place of those that its dates show.
    days: Collection[date] | None = None
    # A pulled day is one of an unbroken series, so a success can wait for the day on which it was booked.
    is_pull: bool = False
    # Called with a step's name, how much of it is done, and of how much.
    progress: Callable[[str, int, int], None] = lambda step, done, total: None
    # Called with each exception in order, before anything of the run is committed.
    on_exception: Callable[[Finding], None] | None = None


def calendar_of(core: Core, provider: str) -> Calendar:
    settings = core.adapters[provider].settings
    own = settings.settlement
    return Calendar(settings.timezone, own.cut_off, own.lag, own.dated_by == "settlement")


def reconcile(core: Core, provider: str, report: SettlementReport, options: Options | None = None) -> Run:
    """Raises FileError, having changed nothing, if any row cannot be read."""
    options = options or Options()
    with staging(core.database, provider, options.merchant_id, dry_run=options.dry_run) as staged:
        _stage(staged, report, options)
        exceptions, now = Exceptions(staged), core.clock.now()
        run_id = (
            None
            if options.dry_run
            else runs.start(core.database, provider, options.merchant_id, report.name, now)
        )
        outcomes = _settle_ours(core, staged, exceptions, run_id, report.name, options)
        days = set(report.days if options.days is None else options.days)
        _find_absent(core, staged, exceptions, report, days, now, options)

        for ids in exceptions.missing():
            _settle(core, [Settle(each, run_id or _DRY_RUN, report.name, []) for each in ids], run_id)
        known_lines = staged.count_known_lines(everywhere=options.ledger is not None)
        counts, lines_with_exceptions = exceptions.count_findings()
        run = Run(
            id=run_id,
            provider=provider,
            source=report.name,
            at=now,
            days=sorted(days),
            rows=report.count,
            matched=known_lines - lines_with_exceptions,
            resolved=outcomes[Outcome.APPLIED],
            deferred=outcomes[Outcome.LOCKED],
            not_ours=report.count - known_lines,
            exceptions=counts,
            totals=staged.totals(),
            merchant_id=options.merchant_id,
        )
        if options.on_exception:
            for finding in exceptions.findings():
                options.on_exception(finding)
        if not options.dry_run:
            exceptions.write(run)
    return run


def _stage(staged: Staging, report: SettlementReport, options: Options) -> None:
    staged.load(report.rows(partial(options.progress, "Reading")))
    if options.ledger:
        try:
            staged.load(options.ledger.rows(partial(options.progress, "Reading the ledger")), ledger=True)
        except FileError as error:
            raise FileError(f"in the ledger, {error}") from None
    staged.find_ours()
    # A word that we cannot read stops the import only where it would have to be judged.
    if unknown := staged.first_unknown_status(everywhere=options.ledger is not None):
        raise unknown_status(*unknown)


def _settle_ours(
    core: Core, staged: Staging, exceptions: Exceptions, run_id: int | None, source: str, options: Options
) -> Counter[Outcome]:
    outcomes: Counter[Outcome] = Counter()
    done, total = 0, staged.count_to_judge()
    for batch in staged.to_judge():
        results = _settle(
            core, [Settle(key, run_id or _DRY_RUN, source, rows) for key, rows in batch.items()], run_id
        )
        exceptions.add_findings([finding for each in results for finding in each.reply.findings])
        # A payment that is set aside has its case, and must not hold up every report that lists it.
        outcomes.update(each.outcome for each in results if each.detail != UNREADABLE)
        done += len(batch)
        options.progress("Matching", done, total)
    if failures := outcomes[Outcome.ERROR]:
        raise Unfinished(f"{failures} transactions could not be handled; see the log, then reconcile again")
    return outcomes


def _settle(core: Core, commands: list[Settle], run_id: int | None) -> list[Result]:
    """What finds its lock taken waits in the inbox, and its exceptions are those that it will then raise."""
    if run_id is None:
        return apply(core, commands, dry_run=True)
    runs.add_subjects(core.database, run_id, [each.transaction_id for each in commands])
    results = apply(core, commands)
    held = [
        command for command, each in zip(commands, results, strict=True) if each.outcome is Outcome.LOCKED
    ]
    if not held:
        return results
    foreseen = apply(core, held, dry_run=True)
    later = receive(core, held)
    for each, dry in zip(later, foreseen, strict=True):
        each.reply.findings = dry.reply.findings
    return [each for each in results if each.outcome is not Outcome.LOCKED] + later


def _find_absent(
    core: Core,
    staged: Staging,
    exceptions: Exceptions,
    report: SettlementReport,
    days: set[date],
    now: datetime,
    options: Options,
) -> None:
    adapter = core.adapters[staged.provider]
    settings, calendar = adapter.settings.settlement, calendar_of(core, staged.provider)
    if settings.dated_by is None:
        calendar = replace(calendar, dated_by_settlement=report.dated_by_settlement)
    # An API gives the books of our own account, and not those of an account that `lookup` names.
    elsewhere = "account" if isinstance(adapter, SettlementSource) else None
    earlier = exceptions.days_imported()
    windows = calendar.windows(days, earlier, now, again=options.is_pull and not days <= earlier.keys())
    heard_before = calendar.listed_before(max(days)) if options.is_pull else None
    exceptions.find_missing(windows, settings.lists, elsewhere, heard_before)
    if options.ledger is None:
        return
    overdue = calendar.overdue(days or options.ledger.days, now)
    for batch in staged.to_compare():
        exceptions.add_findings(
            [
                finding
                for key, ledger, rows in batch
                if rows or ledger[0].day is None or ledger[0].day in overdue
                for finding in compare(key, ledger, rows)
            ]
        )
    exceptions.drop_repeated_findings()
