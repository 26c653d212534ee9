"""Counts of what is under way, for `status` and `check`."""

from datetime import datetime

from msgspec import Struct

from ..domain.model import OPEN_STATES
from .database import Database

_UNDER_WAY = """payments_worker.work w,
    LATERAL (SELECT * FROM payments_worker.transactions WHERE id = w.transaction_id OFFSET 0) t"""


class Load(Struct):
    """One provider's."""

    open: int = 0
    focused: int = 0
    oldest_open_at: datetime | None = None
    # Calls whose time has come, and that no worker has taken.
    due: int = 0
    oldest_due_at: datetime | None = None


def load_by_provider(database: Database, now: datetime) -> dict[str, Load]:
    rows = database.run(
        f"""SELECT provider, count(*) FILTER (WHERE is_open), count(*) FILTER (WHERE is_open AND focused),
            min(reported_at) FILTER (WHERE is_open),
            count(*) FILTER (WHERE free_at <= :now AND due_at IS NOT NULL),
            min(free_at) FILTER (WHERE free_at <= :now AND due_at IS NOT NULL)
        FROM (SELECT w.provider, focused, reported_at, state = ANY(:open) AS is_open, due_at,
                greatest(due_at, leased_until) AS free_at FROM {_UNDER_WAY}) found
        GROUP BY 1""",
        open=sorted(OPEN_STATES),
        now=now,
    )
    return {provider: Load(*counts) for provider, *counts in rows}


def states_since(database: Database, since: datetime) -> dict[str, int]:
    """Of the transactions reported since then."""
    sql = "SELECT state, count(*) FROM payments_worker.transactions WHERE reported_at >= :since GROUP BY 1"
    return {row[0]: row[1] for row in database.run(f"{sql} ORDER BY 2 DESC, 1", since=since)}


def stored_requests_by_key(database: Database) -> dict[str, int]:
    """A transaction that holds a request has work, if only to erase it."""
    rows = database.run(
        f"""SELECT split_part(sealed, '.', 1), count(*) FROM {_UNDER_WAY}, LATERAL (
            SELECT sealed_request UNION ALL SELECT value FROM json_each_text(sealed_alternates)) each(sealed)
        WHERE sealed IS NOT NULL GROUP BY 1"""
    )
    return {row[0]: row[1] for row in rows}


def durability_switched_off(database: Database) -> list[str]:
    rows = database.run(
        """SELECT name FROM pg_settings
        WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off' ORDER BY 1"""
    )
    return [name for (name,) in rows]
