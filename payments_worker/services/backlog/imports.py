"""Taking on a backlog: recorded at once, asked about at a steady rate, and never sent or reversed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Struct

from ...domain.commands import Report
from ...domain.model import OPEN_STATES, Origin
from ...files import FileError, ReadOptions, Table
from ..core import Core
from ..forms import BadInput
from ..inbound.intake import Receipt, Verdict, report_timeouts
from .rows import COLUMN_NAMES, RowReader, columns

BATCH = 1000
PROBLEMS_KEPT = 1000

Row = tuple[int, dict[str, Any]]


class Backlog:
    """Gives each provider's transactions turns for their first inquiry, `rate` a second."""

    def __init__(self, core: Core, rate: float, *, polled: bool = False, dry_run: bool = False) -> None:
        self._core, self._polled, self._dry_run = core, polled, dry_run
        self._step = timedelta(seconds=1 / rate)
        self._next_turns: dict[str, datetime] = {}
        self.last_turn_at: datetime | None = None

    def report(self, reports: Sequence[object]) -> list[Receipt]:
        now, turns = self._core.clock.now(), dict(self._next_turns)
        offered: dict[str, tuple[str, datetime]] = {}

        def prepare(report: Report) -> None:
            at = max(turns.get(report.provider, now), now)
            report.first_inquiry_at, report.polled = at, self._polled
            turns[report.provider] = at + self._step
            offered.setdefault(report.transaction_id, (report.provider, at))

        receipts = report_timeouts(
            self._core, reports, origin=Origin.IMPORT, dry_run=self._dry_run, prepare=prepare
        )
        for receipt in receipts:
            # A known row that is still open keeps its turn, so that a second run stays within the rate.
            if receipt.state in OPEN_STATES and (turn := offered.pop(receipt.transaction_id or "", None)):
                provider, at = turn
                self._next_turns[provider] = at + self._step
                if receipt.verdict is Verdict.ACCEPTED:
                    self.last_turn_at = max(at, self.last_turn_at or at)
        return receipts


class Problem(Struct):
    line: int | None
    transaction_id: str | None
    detail: str


@dataclass(slots=True)
class Imported:
    accepted: int = 0
    repeated: int = 0
    refused: int = 0
    # Rows that are totals or notes.
    skipped: int = 0
    # Of the accepted rows, for checking against the file.
    amounts_minor: Counter[str] = field(default_factory=Counter)
    first_inquiries_until: datetime | None = None
    problems: list[Problem] = field(default_factory=list)
    # Why the rest of the file was not read, if it was not.
    stopped: str | None = None


def import_file(
    core: Core,
    path: Path,
    backlog: Backlog,
    *,
    defaults: Mapping[str, str],
    options: ReadOptions,
    on_progress: Callable[[int, int], None],
    on_problem: Callable[[Problem], None],
) -> Imported:
    """A bad row stops no other. `on_problem` hears of each; the result keeps the first thousand."""
    if "provider" in defaults:
        core.check_provider(defaults["provider"])
    table, result = Table(path, columns(defaults), options), Imported()
    if not table.found & {"amount", "amount_minor"}:
        raise FileError("the header has no column 'amount_minor' or 'amount'; rename the one that holds it")

    def refuse(problem: Problem) -> None:
        result.refused += 1
        if len(result.problems) < PROBLEMS_KEPT:
            result.problems.append(problem)
        on_problem(problem)

    reader = RowReader(
        core.adapters,
        table.amounts("amount"),
        table.amounts("amount_minor", "duration_ms"),
        table.times("sent_at"),
        defaults,
    )
    for batch in _batches(table, reader, result, refuse):
        for (line, fields), receipt in zip(batch, backlog.report([each for _, each in batch]), strict=True):
            if receipt.verdict is Verdict.ACCEPTED:
                result.accepted += 1
                result.amounts_minor[fields["currency"]] += fields["amount_minor"]
            elif receipt.verdict is Verdict.REPEATED:
                result.repeated += 1
            else:
                refuse(Problem(line, receipt.transaction_id, receipt.detail or ""))
        on_progress(table.position, table.size)
    result.problems.sort(key=lambda problem: problem.line or 0)
    result.skipped, result.first_inquiries_until = table.skipped, backlog.last_turn_at
    return result


def _batches(
    table: Table, reader: RowReader, result: Imported, refuse: Callable[[Problem], None]
) -> Iterator[list[Row]]:
    def unreadable(error: FileError) -> None:
        refuse(Problem(error.line, None, str(error).removeprefix(f"line {error.line}: ")))

    batch: list[Row] = []
    try:
        for line, cells in table.rows(unreadable):
            try:
                filled = {name: cell for name, cell in zip(COLUMN_NAMES, cells, strict=True) if cell}
                batch.append((line, reader.fields(filled)))
            except BadInput as error:
                refuse(Problem(line, cells[0][:256] or None, str(error)))
            if len(batch) == BATCH:
                yield batch
                batch = []
    except FileError as error:
        result.stopped = str(error)
    yield batch
