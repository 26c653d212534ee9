"""What `status` and `check` look up that no counter holds."""

from datetime import datetime

from .database import Database

_UNDER_WAY = """payments_worker.work w,
    LATERAL (SELECT sealed_request, sealed_alternates FROM payments_worker.transactions
        WHERE id = w.transaction_id OFFSET 0) t"""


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


def is_read_only(database: Database) -> bool:
    return bool(database.value("SHOW transaction_read_only") == "on")
