"""Reconciles one report: stage all of it, judge our transactions, then keep the run."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from typing import Protocol

from ...domain.decision import Outcome
from ...domain.evidence import Evidence
from ...domain.model import Source
from ...domain.settlement.days import Calendar
from ...domain.settlement.judging import Finding, judge, judge_by_ledger
from ...domain.settlement.rows import Row, entries_of, merge
from ...files import FileError
from ...providers.settlement import SettlementSource
from ...store import payments
from ...store.settlement.books import Books
from ...store.settlement.runs import Run
from ...store.settlement.staging import Staged, Staging, staging
from ..core import Core
from ..inbound.evidence import receive
from ..writing.apply import apply
from .reading import unknown_status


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
    with staging(core.database, provider, dry_run=options.dry_run) as staged:
        _stage(staged, report, options)
        books, now = Books(staged), core.clock.now()
        outcomes = _judge_ours(core, staged, books, report.name, options)
        days = set(report.days if options.days is None else options.days)
        _find_absent(core, staged, books, report, days, now, options)

        known_lines = staged.count_known_lines(everywhere=options.ledger is not None)
        exceptions, lines_with_exceptions = books.count_findings()
        run = Run(
            provider=provider,
            source=report.name,
            at=now,
            days=sorted(days),
            rows=report.count,
            matched=known_lines - lines_with_exceptions,
            resolved=outcomes[Outcome.APPLIED],
            deferred=outcomes[Outcome.LOCKED],
            not_ours=report.count - known_lines,
            exceptions=exceptions,
            totals=staged.totals(),
        )
        if options.on_exception:
            for finding in books.findings():
                options.on_exception(finding)
        if not options.dry_run:
            run.id = books.write(run)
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


def _judge_ours(core: Core, staged: Staging, books: Books, source: str, options: Options) -> Counter[Outcome]:
    outcomes: Counter[Outcome] = Counter()
    books.remember_agreeing()
    done, total = 0, staged.count_to_judge()
    for batch in staged.to_judge():
        evidence = _judge_batch(core, books, batch, source)
        outcomes.update(_learn(core, evidence, options.dry_run))
        done += len(batch)
        options.progress("Matching", done, total)
    if failures := outcomes[Outcome.ERROR]:
        raise Unfinished(f"{failures} transactions could not be handled; see the log, then reconcile again")
    return outcomes


def _judge_batch(core: Core, books: Books, batch: dict[str, list[Row]], source: str) -> list[Evidence]:
    loaded = payments.load(core.database, transaction_ids=list(batch))
    transactions = {each.id: each for payment in loaded.values() for each in payment.transactions}
    known = books.known(batch)
    entries, findings, explained, evidence = {}, [], [], []
    for key, rows in batch.items():
        if (transaction := transactions.get(key)) is None:
            continue
        arrived = entries_of(rows, transaction.kind, transaction.amount_minor)
        entries[key] = merge(known.get(key, ()), arrived, transaction.amount_minor, transaction.currency)
        judgement = judge(transaction, entries[key], source)
        findings += judgement.findings
        explained += [(key, reason) for reason in judgement.explained]
        evidence += [
            Evidence(key, Source.SETTLEMENT, each, transaction.provider) for each in judgement.answers
        ]
    books.remember(entries)
    books.add_findings(findings)
    books.explain(explained)
    return evidence


def _learn(core: Core, evidence: list[Evidence], dry_run: bool) -> list[Outcome]:
    """Each distinct outcome of each transaction. What finds its lock taken waits in the inbox."""
    changes = apply(core, evidence, dry_run=dry_run)
    held = [each for each, change in zip(evidence, changes, strict=True) if change.outcome is Outcome.LOCKED]
    if held:
        changes = [change for change in changes if change.outcome is not Outcome.LOCKED] + receive(core, held)
    return [
        outcome for _, outcome in {(each.transaction_id, each.outcome or Outcome.LOCKED) for each in changes}
    ]


def _find_absent(
    core: Core,
    staged: Staging,
    books: Books,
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
    earlier = books.days_imported()
    windows = calendar.windows(days, earlier, now, again=options.is_pull and not days <= earlier.keys())
    heard_before = calendar.listed_before(max(days)) if options.is_pull else None
    books.find_missing(windows, settings.lists, elsewhere, heard_before)
    if options.ledger is None:
        return
    overdue = calendar.overdue(days or options.ledger.days, now)
    for batch in staged.to_compare():
        books.add_findings(
            [
                finding
                for key, ledger, rows in batch
                if rows or ledger[0].day is None or ledger[0].day in overdue
                for finding in judge_by_ledger(key, ledger, rows)
            ]
        )
    books.drop_repeated_findings()
