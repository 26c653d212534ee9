"""Reconciliation runs with their exceptions, and the days to pull."""

from collections.abc import Sequence
from datetime import date, datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import select

from ...domain.settlement.findings import ExceptionKind, Finding
from ..database import Database, to_json
from ..schema import settlement_exceptions, settlement_runs, settlement_subjects

_IDS_AT_ONCE = 1000

# A report with no merchant is about all of the provider's transactions, so it also covers each merchant's.
OF_MERCHANT = "(CAST(:merchant_id AS text) IS NULL OR merchant_id = :merchant_id)"
COVERS_MERCHANT = "(merchant_id IS NULL OR merchant_id = :merchant_id)"
_THE_PULL = "provider = :provider AND merchant_id = coalesce(:merchant_id, '')"


class AccountName(NamedTuple):
    """Whose books are pulled: one merchant's at the provider, or else the provider's only ones."""

    provider: str
    merchant_id: str | None = None


class Total(Struct):
    """A report's money in one currency, ours or not."""

    currency: str
    rows: int
    paid_minor: int
    returned_minor: int


class Stage(StrEnum):
    STARTED = "started"
    FINISHED = "finished"
    UNDONE = "undone"


class Run(Struct, kw_only=True):
    # None for a dry run, which is not kept.
    id: int | None = None
    provider: str
    # The file's name, or the day that was pulled.
    source: str
    at: datetime
    # The days that the report speaks for, in order. With none, nothing of its own can be found missing.
    days: list[date]
    rows: int
    matched: int
    resolved: int
    # Transactions whose lock was taken: their evidence is stored, and applied when it is free.
    deferred: int
    not_ours: int
    exceptions: dict[ExceptionKind, int]
    totals: list[Total]
    # None for a run from before rows said which run had listed them. It cannot be undone.
    stage: Stage | None = Stage.FINISHED
    merchant_id: str | None = None


class Pull(Struct):
    provider: str
    day: date
    due_at: datetime
    error: str | None
    merchant_id: str


def recent_runs(
    database: Database, *, provider: str | None = None, before: int | None = None, most: int = 50
) -> list[Run]:
    """Newest first, before the run with the given id."""
    query = settlement_runs.select().order_by(settlement_runs.c.id.desc()).limit(most)
    query = query.where(settlement_runs.c.stage.is_distinct_from(Stage.STARTED.value))
    if provider is not None:
        query = query.where(settlement_runs.c.provider == provider)
    if before is not None:
        query = query.where(settlement_runs.c.id < before)
    return database.records(Run, query)


def run(database: Database, run_id: int) -> Run | None:
    found = database.records(Run, settlement_runs.select().where(settlement_runs.c.id == run_id))
    return found[0] if found else None


def start(database: Database, provider: str, merchant_id: str | None, source: str, now: datetime) -> int:
    """Committed before any row is applied, so that an interrupted run can be undone or taken up again."""
    run_id: int = database.value(
        f"""WITH interrupted AS (
            SELECT id FROM payments_worker.settlement_runs
            WHERE provider = :provider AND source = :source AND stage = '{Stage.STARTED}'
                AND merchant_id IS NOT DISTINCT FROM :merchant_id LIMIT 1
        ), added AS (
            INSERT INTO payments_worker.settlement_runs
                (provider, source, at, stage, days, rows, matched, resolved, deferred, not_ours,
                exceptions, totals, merchant_id)
            SELECT :provider, :source, :now, '{Stage.STARTED}', '{{}}', 0, 0, 0, 0, 0, '{{}}', '[]',
                :merchant_id
            WHERE NOT EXISTS (SELECT FROM interrupted) RETURNING id
        )
        SELECT id FROM interrupted UNION ALL SELECT id FROM added""",
        provider=provider,
        merchant_id=merchant_id,
        source=source,
        now=now,
    )
    return run_id


def unfinished_runs(database: Database) -> list[Run]:
    """Those under way, and those that were interrupted."""
    query = settlement_runs.select().where(settlement_runs.c.stage == Stage.STARTED.value)
    return database.records(Run, query.order_by(settlement_runs.c.id))


def interrupted_runs(database: Database) -> list[Run]:
    """One that is under way holds its provider's lock, which `staging` takes."""
    return database.records(
        Run,
        f"""SELECT * FROM payments_worker.settlement_runs WHERE stage = '{Stage.STARTED}' AND NOT EXISTS (
            SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid = 28793
                AND objid = CAST(hashtext(provider) AS oid)
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
        ORDER BY id""",
    )


def add_subjects(database: Database, run_id: int, ids: Sequence[str]) -> None:
    database.run(
        """INSERT INTO payments_worker.settlement_subjects (run_id, transaction_id)
        SELECT :run_id, json_array_elements_text(:ids) ON CONFLICT DO NOTHING""",
        run_id=run_id,
        ids=to_json(ids),
    )


def subjects(database: Database, run_id: int, after: str) -> list[str]:
    """A batch of the transactions that the run has had a say about."""
    column = settlement_subjects.c.transaction_id
    query = select(column).where(settlement_subjects.c.run_id == run_id, column > after)
    return [each for (each,) in database.run(query.order_by(column).limit(_IDS_AT_ONCE))]


def mark_undone(database: Database, run_id: int) -> None:
    """It no longer speaks for any day."""
    database.run(settlement_runs.update().filter_by(id=run_id).values(stage=Stage.UNDONE.value, days=[]))


def exceptions_of_run(
    database: Database, run_id: int, *, kind: str | None = None, after: int = 0, most: int = 100
) -> list[Finding]:
    """In the order of their lines, after the one with the given `number`."""
    columns = settlement_exceptions.c
    query = settlement_exceptions.select().where(columns.run_id == run_id, columns.number > after)
    if kind is not None:
        query = query.where(columns.kind == kind)
    return database.records(Finding, query.order_by(columns.number).limit(most))


def plan_pulls(database: Database, account: AccountName, latest: date, now: datetime) -> None:
    """Make every day due since the last one planned; the first time, only the latest."""
    database.run(
        f"""INSERT INTO payments_worker.settlement_pulls (provider, merchant_id, day, due_at)
        SELECT :provider, coalesce(:merchant_id, ''), CAST(:latest AS date) - back, :now
        FROM generate_series(0, coalesce((SELECT CAST(:latest AS date) - max(day) - 1
            FROM payments_worker.settlement_pulls WHERE {_THE_PULL}), 0)) back
        ON CONFLICT DO NOTHING""",
        **account._asdict(),
        latest=latest,
        now=now,
    )


def claim_pull(database: Database, account: AccountName, now: datetime, until: datetime) -> date | None:
    """The oldest day that is due. Should its worker die, it is due again at `until`."""
    day: date | None = database.value(
        f"""UPDATE payments_worker.settlement_pulls SET due_at = :until WHERE {_THE_PULL} AND day = (
            SELECT day FROM payments_worker.settlement_pulls WHERE {_THE_PULL} AND due_at <= :now
            ORDER BY day LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING day""",
        **account._asdict(),
        now=now,
        until=until,
    )
    return day


def end_pull(
    database: Database,
    account: AccountName,
    day: date,
    retry_at: datetime | None = None,
    error: str | None = None,
) -> None:
    database.run(
        f"""UPDATE payments_worker.settlement_pulls SET due_at = :retry_at, error = :error
        WHERE {_THE_PULL} AND day = :day AND due_at IS NOT NULL""",
        **account._asdict(),
        day=day,
        retry_at=retry_at,
        error=error,
    )


def last_day_imported(database: Database, account: AccountName) -> date | None:
    sql = f"""SELECT max(day) FROM payments_worker.settlement_runs, unnest(days) day
        WHERE provider = :provider AND {COVERS_MERCHANT}"""
    day: date | None = database.value(sql, **account._asdict())
    return day


def ours(database: Database, account: AccountName, ids: Sequence[str], since: datetime) -> dict[str, bool]:
    """Those that we know, each with whether it was reversed since then and no row has returned it."""
    sql = f"""SELECT id, state = 'REVERSED' AND closed_at >= :since AND NOT EXISTS (
            SELECT FROM json_array_elements(books) entry
            WHERE entry ->> 'witness' = 'settlement' AND entry ->> 'movement' IN ('given_back', 'taken_back'))
        FROM payments_worker.transactions t WHERE id = ANY(:ids) AND provider = :provider AND {OF_MERCHANT}"""
    return {
        transaction_id: awaits_return
        for start in range(0, len(ids), _IDS_AT_ONCE)
        for transaction_id, awaits_return in database.run(
            sql, ids=ids[start : start + _IDS_AT_ONCE], since=since, **account._asdict()
        )
    }


def unfinished_pulls(database: Database) -> list[Pull]:
    rows = database.run(
        """SELECT provider, day, due_at, error, merchant_id FROM payments_worker.settlement_pulls
        WHERE due_at IS NOT NULL ORDER BY 1, 2"""
    )
    return [Pull(*row) for row in rows]
