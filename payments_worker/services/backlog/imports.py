"""Taking on a backlog from a file."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct

from ...files import FileError, ReadOptions, Table
from ...files.model import composed
from ...store.settlement.known import known
from ..core import Core
from ..forms import BadInput
from ..inbound.intake import Verdict
from .headers import check_ignored, ignored_columns
from .pacing import PacedIntake
from .rows import COLUMN_NAMES, IDS, RowReader, columns

BATCH = 1000
PROBLEMS_KEPT = 1000
IGNORED_COLUMNS_KEPT = 200
_MATCHED = (*IDS, "merchant_id", "order_id")

Row = tuple[int, dict[str, Any]]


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
    ignored_columns: list[str] = field(default_factory=list)
    # Of the accepted rows, for checking against the file.
    amounts_minor: Counter[str] = field(default_factory=Counter)
    first_inquiries_until: datetime | None = None
    problems: list[Problem] = field(default_factory=list)
    # Why the rest of the file was not read, if it was not.
    stopped: str | None = None

    def note_header(self, header: Sequence[str], line: int) -> None:
        names = [*self.ignored_columns, *(name[:60] for name in ignored_columns(header, line))]
        self.ignored_columns = list(dict.fromkeys(names))[:IGNORED_COLUMNS_KEPT]


def import_file(
    core: Core,
    path: Path,
    intake: PacedIntake,
    *,
    defaults: Mapping[str, str],
    options: ReadOptions,
    on_progress: Callable[[int, int], None],
    on_problem: Callable[[Problem], None],
) -> Imported:
    """A bad row stops no other. `on_problem` hears of each; the result keeps the first thousand."""
    if "provider" in defaults:
        core.check_provider(defaults["provider"])
    result = Imported()
    table = Table(path, columns(defaults), options, on_header=result.note_header)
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
        _compose_ids(core, batch)
        for (line, fields), receipt in zip(batch, intake.report([each for _, each in batch]), strict=True):
            if receipt.verdict is Verdict.ACCEPTED:
                result.accepted += 1
                result.amounts_minor[fields["currency"]] += fields["amount_minor"]
            elif receipt.verdict is Verdict.REPEATED:
                result.repeated += 1
            else:
                refuse(Problem(line, receipt.transaction_id, receipt.detail or ""))
        on_progress(table.position, table.size)
    result.problems.sort(key=lambda problem: problem.line or 0)
    result.skipped, result.first_inquiries_until = table.skipped, intake.last_turn_at
    return result


def _compose_ids(core: Core, batch: list[Row]) -> None:
    """An id saved in pieces is the same id, unless we already know its transaction as it is written."""
    pieced = [
        (fields, name)
        for _, fields in batch
        for name in _MATCHED
        if not (text := fields.get(name, "")).isascii() and composed(text) != text
    ]
    as_written = known(core.database, None, {fields.get("transaction_id", "") for fields, _ in pieced})
    for fields, name in pieced:
        if fields.get("transaction_id") not in as_written:
            fields[name] = composed(fields[name])


def _batches(
    table: Table, reader: RowReader, result: Imported, refuse: Callable[[Problem], None]
) -> Iterator[list[Row]]:
    def unreadable(error: FileError) -> None:
        refuse(Problem(error.line, None, str(error).removeprefix(f"line {error.line}: ")))

    batch: list[Row] = []
    try:
        for line, cells in table.rows(unreadable):
            try:
                filled = {name: cell for name, cell in zip(COLUMN_NAMES, cells, strict=False) if cell}
                ignored = zip(table.unread, cells[len(COLUMN_NAMES) :], strict=True)
                check_ignored(ignored, filled, reader.defaults, reader.providers)
                batch.append((line, reader.fields(filled)))
            except BadInput as error:
                refuse(Problem(line, cells[0][:256] or None, str(error)))
            if len(batch) == BATCH:
                yield batch
                batch = []
    except FileError as error:
        result.stopped = str(error)
    yield batch
