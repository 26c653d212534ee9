"""Operators' switches of providers' modes."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from .database import Database

# Stands for no override.
CONFIGURED = "configured"

_SWITCH = f"""SELECT pg_advisory_xact_lock(28795, hashtext(:provider));
WITH allowed AS (
    SELECT WHERE CAST(:seen AS text) IS NULL OR :seen = coalesce(
        (SELECT mode FROM payments_worker.provider_modes WHERE provider = :provider), '{CONFIGURED}')
), ended AS (
    DELETE FROM payments_worker.provider_modes USING allowed
    WHERE provider = :provider AND :mode = '{CONFIGURED}'
), overridden AS (
    INSERT INTO payments_worker.provider_modes SELECT :provider, :mode FROM allowed
    WHERE :mode <> '{CONFIGURED}'
    ON CONFLICT (provider) DO UPDATE SET mode = excluded.mode
)
INSERT INTO payments_worker.operator_actions (at, actor, action, subject, reason)
SELECT :now, :actor, 'mode ' || :mode, :provider, :reason FROM allowed RETURNING 1"""

_LAST_SWITCH = """SELECT actor, at, reason, substr(action, 6) AS mode FROM payments_worker.operator_actions
    WHERE subject = :provider AND starts_with(action, 'mode ') ORDER BY id DESC LIMIT 1"""


class Switch(Struct):
    mode: str
    actor: str = "an operator"
    at: datetime | None = None
    reason: str = ""


def switch(
    database: Database, provider: str, mode: str, seen: str | None, actor: str, reason: str, now: datetime
) -> bool:
    """`mode` and `seen` are each a mode, or CONFIGURED. Nothing is done if the override is not `seen`."""
    return bool(
        database.run(_SWITCH, provider=provider, mode=mode, seen=seen, actor=actor, reason=reason, now=now)
    )


def last_switch(database: Database, provider: str) -> Switch | None:
    return next(iter(database.records(Switch, _LAST_SWITCH, provider=provider)), None)


def overrides(database: Database) -> dict[str, Switch]:
    found = {}
    for provider, mode in database.run("SELECT provider, mode FROM payments_worker.provider_modes"):
        found[provider] = replace(last_switch(database, provider) or Switch(mode), mode=mode)
    return found


def hurry_reviews(database: Database, provider: str, before: datetime, to: datetime) -> None:
    """Bring forward the work that polls for this provider's mode."""
    database.run(
        """UPDATE payments_worker.work SET review_at = :to WHERE transaction_id IN (
            SELECT transaction_id FROM payments_worker.work
            WHERE provider = :provider AND review_at BETWEEN :to AND :before FOR UPDATE SKIP LOCKED)""",
        provider=provider,
        before=before,
        to=to,
    )
