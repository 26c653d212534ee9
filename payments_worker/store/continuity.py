"""The one row by which a restore is noticed."""

from datetime import datetime

from msgspec import Struct

from .database import Database
from .events import DRAWN

_WAS_LOADED = "table_oid <> CAST(tableoid AS bigint)"


class Continuity(Struct):
    id: str
    mark: int
    # From a dump.
    was_loaded: bool
    has_new_events: bool
    restored_at: datetime | None
    safe_position: int | None


def read(database: Database) -> Continuity | None:
    sql = f"""SELECT id, mark, {_WAS_LOADED} AS was_loaded, position <> ({DRAWN}) AS has_new_events,
        restored_at, safe_position FROM payments_worker.continuity"""
    return next(iter(database.records(Continuity, sql)), None)


def restored_at(database: Database) -> datetime | None:
    at: datetime | None = database.value("SELECT restored_at FROM payments_worker.continuity")
    return at


def raise_mark(database: Database, least: int) -> tuple[str, int] | None:
    """Gives the id and the new mark. One that is below `least` stays so, for the restore to be noticed."""
    rows = database.run(
        f"""INSERT INTO payments_worker.continuity AS stored (is_only, id, table_oid, mark, position)
        SELECT true, gen_random_uuid(), CAST(CAST('payments_worker.continuity' AS regclass) AS bigint),
            1, ({DRAWN})
        ON CONFLICT (is_only) DO UPDATE SET mark = stored.mark + 1, position = excluded.position
        WHERE stored.mark >= :least AND stored.table_oid = excluded.table_oid RETURNING id, mark""",
        least=least,
    )
    return (rows[0].id, rows[0].mark) if rows else None


def note_restore(database: Database, mark: int, now: datetime) -> bool:
    """Whether this call was the one that noted it."""
    rows = database.run(
        f"""UPDATE payments_worker.continuity
        SET restored_at = :now, safe_position = least(safe_position, position), mark = greatest(mark, :mark),
            table_oid = CAST(tableoid AS bigint)
        WHERE mark < :mark OR {_WAS_LOADED} RETURNING 1""",
        mark=mark,
        now=now,
    )
    return bool(rows)


def resume(database: Database, seen: datetime, actor: str, reason: str, now: datetime) -> bool:
    """Only from the restore that was noticed at `seen`."""
    rows = database.run(
        """WITH resumed AS (
            UPDATE payments_worker.continuity SET restored_at = NULL WHERE restored_at = :seen RETURNING 1)
        INSERT INTO payments_worker.operator_actions (at, actor, action, subject, reason)
        SELECT :now, :actor, 'resume', 'after a restore', :reason FROM resumed RETURNING 1""",
        seen=seen,
        actor=actor,
        reason=reason,
        now=now,
    )
    return bool(rows)
