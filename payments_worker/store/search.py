"""Finding transactions, newest first."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import islice
from tempfile import TemporaryFile
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy
from sqlalchemy import ColumnElement, FromClause, any_, func, or_, true, tuple_, union

from ..domain.cases import CaseReason
from ..domain.machines import Hold
from ..domain.model import OPEN_STATES, Kind, Queue, State, Transaction
from . import payments
from .database import BY_INDEX, Database, Query, to_json
from .schema import cases, history, transactions, work

# Stands for PENDING, TIMEOUT and PROCESSING.
OPEN = "open"
# The deadline of a statement that may have to read a whole table.
SCAN_SECONDS = 600

_BATCH = 1000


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
    kind: Kind | None = None
    # Rules 17 and 18 hold it for any of these.
    holds: tuple[Hold, ...] = ()
    merchant: str | None = None
    # A transaction id, payment id, order id or provider reference, matched whole.
    reference: str | None = None
    # It was open at that moment, whatever became of it later.
    unresolved_as_of: datetime | None = None

    @property
    def is_empty(self) -> bool:
        return self == Filter()

    def __str__(self) -> str:
        given = asdict(self) | {"states": ",".join(self.states), "holds": ",".join(self.holds)}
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
    # The ids of the matches that are left out, because their rows cannot be read.
    unreadable: Sequence[str] = ()


class Seen(NamedTuple):
    """Rule 20: a transaction, with the version that an operator was shown, if that is known."""

    id: str
    version: int | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """Can be read once."""

    total: int
    rows: Iterator[Seen]

    def __len__(self) -> int:
        return self.total

    def __iter__(self) -> Iterator[Seen]:
        return self.rows


def page(database: Database, wanted: Filter, *, after: Cursor | None = None, most: int) -> Page:
    search = _Search.of(wanted)
    query = search.newest_first()
    if after:
        # The first condition is the one that an index can start from.
        query = query.where(
            search.reported_at <= after.reported_at, tuple_(search.reported_at, search.id) < tuple(after)
        )
    query = query.with_only_columns(search.reported_at, search.id).limit(most + 1)
    rows = [Cursor(*row) for row in database.run(query, planning=_planning(wanted))]
    ids = [each.id for each in rows[:most]]
    found = load(database, ids)
    return Page(found, rows[most - 1] if len(rows) > most else None, _left_out(ids, found))


def count(database: Database, wanted: Filter, *, most: int | None = None) -> int:
    """With `most`, counting stops there."""
    matches = _Search.of(wanted).ids.limit(most).subquery()
    return int(
        database.value(sqlalchemy.select(func.count()).select_from(matches), planning=_planning(wanted))
    )


def select(database: Database, wanted: Filter) -> AbstractContextManager[Selection]:
    """What matches at this moment. No snapshot stays open, so a slow caller holds back no vacuum."""
    search = _Search.of(wanted)
    statement = search.newest_first().add_columns(search.version).execution_options(yield_per=10_000)

    def matches() -> Iterator[Seen]:
        with database.transaction(SCAN_SECONDS) as connection:
            connection.exec_driver_sql(f"{_planning(wanted)} SET LOCAL cursor_tuple_fraction = 1")
            yield from map(Seen._make, connection.execute(statement))

    return spooled(matches())


@contextmanager
def spooled(rows: Iterable[Seen]) -> Iterator[Selection]:
    """Read them to their end first. They wait in a file, so memory stays flat."""
    with TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
        total = 0
        for each in rows:
            spool.write(to_json(each) + "\n")
            total += 1
        spool.seek(0)
        yield Selection(total, map(msgspec.json.Decoder(Seen).decode, spool))


def stream(database: Database, wanted: Filter, unreadable: list[str]) -> Iterator[Transaction]:
    """Adds the ids of the matches that cannot be read to `unreadable`."""
    with select(database, wanted) as selection:
        while ids := [each.id for each in islice(selection, _BATCH)]:
            found = load(database, ids)
            unreadable += _left_out(ids, found)
            yield from found


def still_matching(database: Database, wanted: Filter, ids: Sequence[str]) -> set[str]:
    search = _Search.of(wanted, by_key=True)
    return {each for (each,) in database.run(search.ids.where(_is_among(search.id, ids)), planning=BY_INDEX)}


def load(database: Database, ids: Sequence[str]) -> list[Transaction]:
    """In the order given, leaving out those that do not exist or cannot be read."""
    text = database.value(
        f"""{BY_INDEX} SELECT json_agg(t)::text FROM (
            SELECT {payments.TRANSACTION_COLUMNS} FROM payments_worker.transactions
            WHERE id = ANY(ARRAY(SELECT json_array_elements_text(:ids)))) t""",
        ids=to_json(ids),
    )
    found = {each.id: each for each in payments.decode_rows(Transaction, text)[0]}
    return [found[each] for each in ids if each in found]


def _left_out(ids: Sequence[str], found: Sequence[Transaction]) -> list[str]:
    return sorted({*ids} - {each.id for each in found})


def _planning(wanted: Filter) -> str:
    """The planner cannot tell how well the index of providers' references filters, and may scan instead."""
    return "" if wanted.reference is None else "SET LOCAL enable_seqscan = off;"


class _Search(NamedTuple):
    ids: Query
    id: ColumnElement[str]
    version: ColumnElement[int]
    # Of the table that the search walks: work has its own copy of the time and the state.
    reported_at: ColumnElement[datetime]

    @classmethod
    def of(cls, wanted: Filter, *, by_key: bool = False) -> "_Search":
        """With `by_key`, the caller adds a few ids."""
        states = {each for name in wanted.states for each in (OPEN_STATES if name == OPEN else [State(name)])}
        found: FromClause = transactions
        walked: FromClause = transactions
        tables: FromClause = transactions
        if wanted.queue or wanted.holds or (states and states <= OPEN_STATES):
            if by_key or wanted.reference is not None or wanted.merchant is not None:
                walked = _for_each(transactions, work.select().where(work.c.transaction_id == found.c.id))
                tables = transactions.join(walked, true())
            else:
                walked = work
                found = _for_each(work, transactions.select().where(found.c.id == work.c.transaction_id))
                tables = work.join(found, true())
        conditions = list(_conditions(wanted, found, walked))
        if states:
            conditions.append(walked.c.state.in_(sorted(states)))
        ids = sqlalchemy.select(found.c.id).select_from(tables).where(*conditions)
        return cls(ids, found.c.id, found.c.version, walked.c.reported_at)

    def newest_first(self) -> Query:
        return self.ids.order_by(self.reported_at.desc(), self.id.desc())


def _for_each(first: FromClause, lookup: Query) -> FromClause:
    """OFFSET 0 makes the planner start from the first table: a few ids, or else the few rows of work."""
    return lookup.correlate(first).offset(0).lateral()


def _conditions(wanted: Filter, found: FromClause, walked: FromClause) -> Iterator[ColumnElement[bool]]:
    if wanted.provider is not None:
        yield walked.c.provider == wanted.provider
    if wanted.queue:
        yield walked.c.queue == Queue[wanted.queue.upper()]
    if wanted.holds:
        yield walked.c.hold.in_([each.value for each in wanted.holds])
    if wanted.kind:
        yield found.c.kind == wanted.kind.value
    if wanted.since:
        yield walked.c.reported_at >= wanted.since
    if wanted.until:
        yield walked.c.reported_at < wanted.until
    if wanted.merchant is not None:
        yield found.c.merchant_id == wanted.merchant
    if wanted.case_reason:
        is_such = cases.c.closed_at.is_(None), cases.c.reason == wanted.case_reason
        yield found.c.id.in_(sqlalchemy.select(cases.c.transaction_id).where(*is_such))
    if wanted.reference is not None:
        yield found.c.id == any_(func.array(_ids_known_as(wanted.reference).scalar_subquery()))
    if moment := wanted.unresolved_as_of:
        # closed_at is only the last closing: it rules most rows out cheaply, and the history decides.
        yield or_(found.c.closed_at.is_(None), found.c.closed_at > moment)
        yield _state_at(found, moment).scalar_subquery().in_(sorted(OPEN_STATES))


def _ids_known_as(reference: str) -> sqlalchemy.CompoundSelect[str]:
    named = transactions.alias().c
    return union(
        sqlalchemy.select(named.id).where(
            or_(named.id == reference, named.payment_id == reference, named.order_id == reference)
        ),
        sqlalchemy.select(history.c.transaction_id).where(history.c.provider_reference == reference),
    )


def _state_at(found: FromClause, moment: datetime) -> Query:
    is_its = history.c.payment_id == found.c.payment_id, history.c.transaction_id == found.c.id
    entries = sqlalchemy.select(history.c.state).where(*is_its, history.c.at <= moment)
    return entries.order_by(history.c.id.desc()).limit(1)


def _is_among(column: ColumnElement[str], ids: Sequence[str]) -> ColumnElement[bool]:
    listed = sqlalchemy.select(func.json_array_elements_text(to_json(ids))).scalar_subquery()
    return column == any_(func.array(listed))
