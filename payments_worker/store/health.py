"""Each provider's health and breaker, which all workers share."""

from datetime import datetime
from typing import NamedTuple

from ..domain.policy import Mode
from .database import BY_INDEX, Database

_NEWEST_LOOKED_AT = 200


class ProviderState(NamedTuple):
    """What has changed about a provider since start-up."""

    mode: Mode | None = None
    assessed_at: datetime | None = None
    health: float = 1.0
    finding: str | None = None
    answer_p99_seconds: float | None = None
    opened_at: datetime | None = None
    closes_at: datetime | None = None


def read_all(database: Database) -> dict[str, ProviderState]:
    rows = database.run(
        """SELECT provider, mode, assessed_at, coalesce(health, 1), finding, answer_p99_seconds, opened_at,
            closes_at
        FROM payments_worker.provider_health FULL JOIN payments_worker.provider_modes USING (provider)"""
    )
    return {provider: ProviderState(mode and Mode(mode), *rest) for provider, mode, *rest in rows}


def record(
    database: Database, provider: str, health: float, finding: str | None, p99: float | None, now: datetime
) -> None:
    database.run(
        """SET LOCAL synchronous_commit = off;
        INSERT INTO payments_worker.provider_health
            (provider, assessed_at, health, finding, answer_p99_seconds)
        VALUES (:provider, :now, :health, :finding, :p99)
        ON CONFLICT (provider) DO UPDATE
        SET assessed_at = :now, health = :health, finding = :finding, answer_p99_seconds = :p99""",
        provider=provider,
        health=health,
        finding=finding,
        p99=p99,
        now=now,
    )


def open_breaker(database: Database, provider: str, now: datetime, closes_at: datetime) -> None:
    database.run(
        """INSERT INTO payments_worker.provider_health AS stored
            (provider, assessed_at, health, opened_at, closes_at, probe_at)
        VALUES (:provider, :now, 0, :now, :closes_at, :now)
        ON CONFLICT (provider) DO UPDATE
        SET opened_at = :now, closes_at = :closes_at, probe_at = :now, ramp_calls = 0
        WHERE stored.closes_at IS NULL OR stored.closes_at <= :now""",
        provider=provider,
        now=now,
        closes_at=closes_at,
    )


def keep_breaker_open(database: Database, provider: str, now: datetime, closes_at: datetime) -> None:
    database.run(
        """SET LOCAL synchronous_commit = off;
        UPDATE payments_worker.provider_health SET closes_at = :closes_at
        WHERE provider = :provider AND closes_at > :now""",
        provider=provider,
        now=now,
        closes_at=closes_at,
    )


def close_breaker(database: Database, provider: str, now: datetime) -> bool:
    rows = database.run(
        """UPDATE payments_worker.provider_health SET closes_at = :now
        WHERE provider = :provider AND closes_at > :now RETURNING 1""",
        provider=provider,
        now=now,
    )
    return bool(rows)


def take_probe_turn(database: Database, provider: str, now: datetime, next_at: datetime) -> bool:
    rows = database.run(
        """SET LOCAL synchronous_commit = off;
        UPDATE payments_worker.provider_health SET probe_at = :next_at
        WHERE provider = :provider AND probe_at <= :now RETURNING 1""",
        provider=provider,
        now=now,
        next_at=next_at,
    )
    return bool(rows)


def take_ramp_calls(database: Database, provider: str, wanted: int, total_max: int) -> int:
    granted = database.value(
        """SET LOCAL synchronous_commit = off;
        WITH left_over AS (
            SELECT least(:wanted, :total_max - ramp_calls) AS granted FROM payments_worker.provider_health
            WHERE provider = :provider FOR UPDATE)
        UPDATE payments_worker.provider_health SET ramp_calls = ramp_calls + granted FROM left_over
        WHERE provider = :provider AND granted > 0 RETURNING granted""",
        provider=provider,
        wanted=wanted,
        total_max=total_max,
    )
    return int(granted or 0)


def newest_untried(database: Database, provider: str) -> list[str]:
    """The provider's part of the latest reports, less those whose last inquiry got no answer."""
    rows = database.run(
        f"""{BY_INDEX} SELECT id FROM (
            SELECT id, provider, unanswered FROM payments_worker.transactions
            ORDER BY reported_at DESC LIMIT {_NEWEST_LOOKED_AT}) newest
        WHERE provider = :provider AND unanswered IS NULL""",
        provider=provider,
    )
    return [transaction_id for (transaction_id,) in rows]
