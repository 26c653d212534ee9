"""Operators' switches of providers' modes."""

from datetime import datetime

from ..domain.policy import Mode
from . import audit
from .database import Database


def switch(
    database: Database, provider: str, mode: Mode | None, actor: str, reason: str, now: datetime
) -> None:
    """With no mode, the configured one holds again."""
    database.run(
        f"""DELETE FROM payments_worker.provider_modes WHERE provider = :subject;
        INSERT INTO payments_worker.provider_modes
        SELECT :subject, :mode WHERE CAST(:mode AS text) IS NOT NULL
        ON CONFLICT (provider) DO UPDATE SET mode = excluded.mode;
        {audit.RECORD}""",
        subject=provider,
        mode=mode,
        action=f"mode {mode or 'configured'}",
        actor=actor,
        reason=reason,
        now=now,
    )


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
