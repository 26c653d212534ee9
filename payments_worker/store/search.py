"""Finding transactions, newest first."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import islice
from tempfile import TemporaryFile
from typing import Any, Literal, NamedTuple

import sqlalchemy

from ..domain.cases import CaseReason
from ..domain.model import OPEN_STATES, Queue, State, Transaction
from .database import BY_INDEX, Database, to_json

# Stands for PENDING, TIMEOUT and PROCESSING.
OPEN = "open"
# The deadline of a statement that may have to read a whole table.
SCAN_SECONDS = 600

_BATCH = 1000
# In these, {start} is the table that the search walks: work has its own copy of the time and the state.
_NEWEST_FIRST = "ORDER BY {start}.reported_at DESC, t.id DESC"
_AFTER = " AND {start}.reported_at <= :after_at AND ({start}.reported_at, t.id) < (:after_at, :after_id)"

_CONDITIONS = {
    "provider": "t.provider = :provider",
    "states": "{start}.state = ANY(:states)",
    "since": "{start}.reported_at >= :since",
    "until": "{start}.reported_at < :until",
    "merchant": "t.merchant_id = :merchant",
    "case_reason": """t.id IN (SELECT transaction_id FROM payments_worker.cases
        WHERE closed_at IS NULL AND reason = :case_reason)""",
    "reference": """t.id = ANY(ARRAY(
        SELECT id FROM payments_worker.transactions
        WHERE id = :reference OR payment_id = :reference OR order_id = :reference
        UNION SELECT transaction_id FROM payments_worker.history WHERE provider_reference = :reference))""",
    # closed_at is only the last closing, so it rules most rows out cheaply and the history decides the rest.
    "unresolved_as_of": """(t.closed_at IS NULL OR t.closed_at > :unresolved_as_of) AND (
        SELECT state FROM payments_worker.history
        WHERE payment_id = t.payment_id AND transaction_id = t.id AND at <= :unresolved_as_of
        ORDER BY id DESC LIMIT 1) = ANY(:open_states)""",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """A transaction must meet every condition that is given."""

    provider: str | None = None
    # Any of these; each is a State, or OPEN.
    states: tuple[str, ...] = ()
    # Both bound the time of the report: since <= reported_at < until.
    since: datetime | None = None
    until: datetime | None = None
    queue: Literal["inquiry", "focused"] | None = None
    # It has an open case with this reason.
    case_reason: CaseReason | None = None
    merchant: str | None = None
    # A transaction id, payment id, order id or provider reference, matched whole.
    reference: str | None = None
    # It was open at that moment, whatever became of it later.
    unresolved_as_of: datetime | None = None

    @property
    def is_empty(self) -> bool:
        return self == Filter()

    def __str__(self) -> str:
        given = asdict(self) | {"states": ",".join(self.states)}
        return " ".join(f"{name}={value}" for name, value in given.items() if value)


class Cursor(NamedTuple):
    """The last row of a page. As text, it fits in an address."""

    reported_at: datetime
    id: str

    def __str__(self) -> str:
        return f"{self.reported_at.isoformat()}_{self.id}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        """Raises ValueError."""
        moment, _, transaction_id = text.partition("_")
        return cls(datetime.fromisoformat(moment), transaction_id)


class Page(NamedTuple):
    transactions: list[Transaction]
    # None on the last page.
    next: Cursor | None


@dataclass(frozen=True, slots=True)
class Selection:
    """Can be read once."""

    total: int
    ids: Iterator[str]

    def __len__(self) -> int:
        return self.total

    def __iter__(self) -> Iterator[str]:
        return self.ids


def page(database: Database, wanted: Filter, *, after: Cursor | None = None, most: int) -> Page:
    source, parameters = _matching(wanted, f"{_AFTER if after else ''} {_NEWEST_FIRST}")
    if after:
        parameters |= {"after_at": after.reported_at, "after_id": after.id}
    rows = database.run(f"{_planning(wanted)} SELECT t.id {source} LIMIT :most", most=most + 1, **parameters)
    found = load(database, [each for (each,) in rows[:most]])
    return Page(found, Cursor(found[-1].reported_at, found[-1].id) if found and len(rows) > most else None)


def count(database: Database, wanted: Filter, *, most: int | None = None) -> int:
    """With `most`, counting stops there."""
    source, parameters = _matching(wanted)
    sql = f"{_planning(wanted)} SELECT count(*) FROM (SELECT {source} LIMIT :most) t"
    return int(database.value(sql, most=most, **parameters))


def select(database: Database, wanted: Filter) -> AbstractContextManager[Selection]:
    """The ids that match at this moment. No snapshot stays open, so a slow caller holds back no vacuum."""
    source, parameters = _matching(wanted, f" {_NEWEST_FIRST}")
    statement = sqlalchemy.text(f"SELECT t.id {source}").execution_options(yield_per=10_000)

    def matches() -> Iterator[str]:
        with database.transaction(SCAN_SECONDS) as connection:
            connection.exec_driver_sql(f"{_planning(wanted)} SET LOCAL cursor_tuple_fraction = 1")
            yield from connection.execute(statement, parameters).scalars()

    return spooled(matches())


@contextmanager
def spooled(ids: Iterable[str]) -> Iterator[Selection]:
    """Read the ids to their end first. They wait in a file, so memory stays flat."""
    with TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
        total = 0
        for each in ids:
            spool.write(each + "\n")
            total += 1
        spool.seek(0)
        yield Selection(total, (line[:-1] for line in spool))


def stream(database: Database, wanted: Filter) -> Iterator[Transaction]:
    with select(database, wanted) as selection:
        while ids := list(islice(selection.ids, _BATCH)):
            yield from load(database, ids)


def still_matching(database: Database, wanted: Filter, ids: Sequence[str]) -> set[str]:
    source, parameters = _matching(wanted, " AND t.id = ANY(:ids)", by_key=True)
    sql = f"{BY_INDEX} SELECT t.id {source}"
    return {each for (each,) in database.run(sql, ids=list(ids), **parameters)}


def load(database: Database, ids: Sequence[str]) -> list[Transaction]:
    """In the order given, leaving out those that do not exist."""
    sql = """SELECT * FROM payments_worker.transactions
        WHERE id = ANY(ARRAY(SELECT json_array_elements_text(:ids)))"""
    found = {each.id: each for each in database.records(Transaction, sql, by_index=True, ids=to_json(ids))}
    return [found[each] for each in ids if each in found]


def _planning(wanted: Filter) -> str:
    """The planner cannot tell how well the index of providers' references filters, and may scan instead."""
    return "" if wanted.reference is None else "SET LOCAL enable_seqscan = off;"


def _matching(wanted: Filter, ending: str = "", *, by_key: bool = False) -> tuple[str, dict[str, Any]]:
    """The FROM and WHERE clauses, and their parameters. With `by_key`, the caller adds a few ids."""
    states = {each for name in wanted.states for each in (OPEN_STATES if name == OPEN else [State(name)])}
    parameters = asdict(wanted) | {"states": sorted(states) or None, "open_states": sorted(OPEN_STATES)}
    conditions = [sql for name, sql in _CONDITIONS.items() if parameters[name] is not None]
    where = " AND ".join(conditions or ["true"])
    if not wanted.queue and not (states and states <= OPEN_STATES):
        return f"FROM payments_worker.transactions t WHERE {where}{ending}".format(start="t"), parameters
    if wanted.queue:
        where += " AND w.queue = :queue"
        parameters["queue"] = Queue[wanted.queue.upper()]
    if wanted.provider is not None:
        where += " AND w.provider = :provider"
    # OFFSET 0 makes the planner start from the first table: a few ids, or else the few rows of work.
    if by_key or wanted.reference is not None or wanted.merchant is not None:
        tables = """payments_worker.transactions t,
            LATERAL (SELECT * FROM payments_worker.work WHERE transaction_id = t.id OFFSET 0) w"""
    else:
        tables = """payments_worker.work w,
            LATERAL (SELECT * FROM payments_worker.transactions WHERE id = w.transaction_id OFFSET 0) t"""
    return f"FROM {tables} WHERE {where}{ending}".format(start="w"), parameters
