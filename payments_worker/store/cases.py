"""Cases: what a person must look at. A write that must commit with a case includes a statement from here."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from ..domain.cases import EMERGENCIES, CaseReason
from .database import BY_INDEX, Database, to_json
from .schema import cases

# A transaction has one open case for each reason.
OPEN = """
    INSERT INTO payments_worker.cases (reason, transaction_id, payment_id, provider, detail, opened_at)
    SELECT reason, transaction_id, payment_id, provider, detail, :now
    FROM json_populate_recordset(NULL::payments_worker.cases, :opened_cases)
    ON CONFLICT (transaction_id, reason) WHERE closed_at IS NULL DO NOTHING"""

CLOSE = """
    UPDATE payments_worker.cases stored
    SET closed_at = :now, resolution = given.resolution, actor = given.actor
    FROM json_populate_recordset(NULL::payments_worker.cases, :closed_cases) given
    WHERE stored.transaction_id = given.transaction_id AND stored.closed_at IS NULL
        AND stored.reason = given.reason"""

# With a relation `given` of payments, each with the `target` that its transaction moves to.
MOVE = "UPDATE payments_worker.cases SET payment_id = target FROM given WHERE payment_id = given.id"

CLOSE_OF_PAYMENTS = """
    UPDATE payments_worker.cases SET closed_at = :now, resolution = :resolution, actor = :actor
    WHERE payment_id = ANY(:ids) AND reason = :case_reason AND closed_at IS NULL"""

_WITH_TRANSACTIONS = """payments_worker.cases c JOIN payments_worker.transactions t ON t.id = c.transaction_id
    WHERE c.id = ANY(CAST(:ids AS bigint[]))"""

# Trouble that comes again joins the case that is open. The lock waits for a write that is bringing some.
_CLOSE_SEEN = f"""{BY_INDEX}
    WITH seen AS MATERIALIZED (
        SELECT c.id, t.version <> CAST(CAST(:versions AS jsonb) ->> CAST(c.id AS text) AS bigint) AS is_stale
        FROM {_WITH_TRANSACTIONS} ORDER BY t.payment_id, t.attempt FOR SHARE OF t)
    UPDATE payments_worker.cases SET closed_at = :now, resolution = :resolution, actor = :actor
    WHERE id = ANY(CAST(:ids AS bigint[])) AND closed_at IS NULL
        AND id <> ALL(ARRAY(SELECT id FROM seen WHERE is_stale))
    RETURNING id"""

_IS_OPEN = cases.c.closed_at.is_(None)


class Case(Struct, kw_only=True):
    id: int
    reason: CaseReason
    emergency: bool = False
    transaction_id: str | None
    payment_id: str | None
    provider: str | None
    detail: str
    opened_at: datetime
    closed_at: datetime | None
    resolution: str | None
    actor: str | None

    def __post_init__(self) -> None:
        self.emergency = self.reason in EMERGENCIES


class CaseGroup(Struct):
    provider: str | None
    reason: CaseReason
    emergency: bool
    count: int
    oldest_at: datetime


def list_open(
    database: Database, *, provider: str | None = None, reason: str | None = None, after: int = 0, most: int
) -> list[Case]:
    """Oldest first, after the case with the given id."""
    wanted = {cases.c.provider: provider, cases.c.reason: reason}
    conditions = [column == value for column, value in wanted.items() if value is not None]
    return _read(database, _IS_OPEN, cases.c.id > after, *conditions, most=most)


def of_payment(database: Database, payment_id: str) -> list[Case]:
    return _read(database, cases.c.payment_id == payment_id)


def by_ids(database: Database, ids: Sequence[int]) -> list[Case]:
    return _read(database, cases.c.id.in_(ids))


def groups(database: Database) -> list[CaseGroup]:
    """The open cases by provider and reason, emergencies first."""
    group = cases.c.provider, cases.c.reason
    query = select(*group, func.count(), func.min(cases.c.opened_at)).where(_IS_OPEN).group_by(*group)
    rows = database.run(query.order_by(func.count().desc(), *group))
    found = [CaseGroup(provider, CaseReason(why), why in EMERGENCIES, *rest) for provider, why, *rest in rows]
    return sorted(found, key=lambda group: not group.emergency)


def newest_open(database: Database, reasons: Sequence[CaseReason]) -> dict[tuple[str | None, str], int]:
    """The id of the latest open case, by provider and reason."""
    group = cases.c.provider, cases.c.reason
    query = select(*group, func.max(cases.c.id)).where(_IS_OPEN, cases.c.reason.in_(reasons))
    return {(provider, reason): newest for provider, reason, newest in database.run(query.group_by(*group))}


def versions(database: Database, ids: Sequence[int]) -> dict[int, int]:
    """Of their transactions, by case."""
    rows = database.run(f"{BY_INDEX} SELECT c.id, t.version FROM {_WITH_TRANSACTIONS}", ids=list(ids))
    return {row.id: row.version for row in rows}


def close(
    database: Database,
    ids: Sequence[int],
    actor: str,
    resolution: str,
    now: datetime,
    versions: Mapping[int, int] | None = None,
) -> list[int]:
    """Gives the ids of those that were open, and whose transactions still had the versions given."""
    rows = database.run(
        _CLOSE_SEEN,
        ids=list(ids),
        versions=to_json(versions or {}),
        actor=actor,
        resolution=resolution,
        now=now,
    )
    return [case_id for (case_id,) in rows]


def _read(database: Database, *conditions: ColumnElement[bool], most: int | None = None) -> list[Case]:
    return database.records(Case, cases.select().where(*conditions).order_by(cases.c.id).limit(most))
