"""Cases: what a person must look at."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from ..domain.cases import EMERGENCIES, CaseReason
from .database import Database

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
        AND stored.reason = coalesce(given.reason, stored.reason)"""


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


_OPEN_MATCHING = """closed_at IS NULL AND (CAST(:provider AS text) IS NULL OR provider = :provider)
    AND (CAST(:reason AS text) IS NULL OR reason = :reason)"""


def list_open(
    database: Database, *, provider: str | None = None, reason: str | None = None, after: int = 0, most: int
) -> list[Case]:
    """Oldest first, after the case with the given id."""
    return _read(
        database,
        f"WHERE {_OPEN_MATCHING} AND id > :after ORDER BY id LIMIT :most",
        provider=provider,
        reason=reason,
        after=after,
        most=most,
    )


def of_payment(database: Database, payment_id: str) -> list[Case]:
    return _read(database, "WHERE payment_id = :payment_id ORDER BY id", payment_id=payment_id)


def by_ids(database: Database, ids: Sequence[int]) -> list[Case]:
    return _read(database, "WHERE id = ANY(CAST(:ids AS bigint[])) ORDER BY id", ids=list(ids))


def groups(database: Database) -> list[CaseGroup]:
    """The open cases by provider and reason, emergencies first."""
    rows = database.run(
        """SELECT provider, reason, count(*), min(opened_at) FROM payments_worker.cases
        WHERE closed_at IS NULL GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"""
    )
    found = [CaseGroup(provider, CaseReason(why), why in EMERGENCIES, *rest) for provider, why, *rest in rows]
    return sorted(found, key=lambda group: not group.emergency)


def close(database: Database, ids: Sequence[int], actor: str, resolution: str, now: datetime) -> list[int]:
    """Gives the ids of those that were open."""
    rows = database.run(
        """UPDATE payments_worker.cases SET closed_at = :now, resolution = :resolution, actor = :actor
        WHERE id = ANY(CAST(:ids AS bigint[])) AND closed_at IS NULL RETURNING id""",
        ids=list(ids),
        actor=actor,
        resolution=resolution,
        now=now,
    )
    return [case_id for (case_id,) in rows]


def _read(database: Database, clauses: str, **parameters: Any) -> list[Case]:
    return database.records(Case, f"SELECT * FROM payments_worker.cases {clauses}", **parameters)
