"""When each periodic job last ran."""

from datetime import datetime, timedelta

from .database import Database

SWEEP = "sweep"


def take_turn(database: Database, name: str, now: datetime, unless_within: timedelta) -> bool:
    """Record a run, unless one has just begun. So two beats, or a pile of late ticks, act as one."""
    rows = database.run(
        """SET LOCAL synchronous_commit = off;
        INSERT INTO payments_worker.heartbeats AS stored (name, at) VALUES (:name, :now)
        ON CONFLICT (name) DO UPDATE SET at = :now
        WHERE stored.at <= :since OR stored.at > :ahead RETURNING 1""",
        name=name,
        now=now,
        since=now - unless_within,
        ahead=now + unless_within,
    )
    return bool(rows)


def record(database: Database, names: list[str], now: datetime) -> None:
    database.run(
        """SET LOCAL synchronous_commit = off;
        INSERT INTO payments_worker.heartbeats (name, at) SELECT unnest(:names), :now
        ON CONFLICT (name) DO UPDATE SET at = :now""",
        names=sorted(set(names)),
        now=now,
    )


def read_all(database: Database) -> dict[str, datetime]:
    return {row.name: row.at for row in database.run("SELECT name, at FROM payments_worker.heartbeats")}
