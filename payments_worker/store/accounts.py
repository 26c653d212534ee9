"""Merchants' own accounts at providers, each with its credentials sealed."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from . import audit
from .database import Database


class Account(Struct):
    provider: str
    merchant_id: str
    sealed: str
    changed_at: datetime
    changed_by: str
    # When the provider last refused these credentials.
    refused_at: datetime | None


def revision(database: Database) -> tuple[int, int]:
    """Changes with every write, in whatever order they commit."""
    ((count, total),) = database.run(
        "SELECT count(*), coalesce(sum(revision), 0) FROM payments_worker.accounts"
    )
    return count, total


def read_all(database: Database, provider: str | None = None) -> list[Account]:
    sql = """SELECT provider, merchant_id, sealed, changed_at, changed_by, refused_at
        FROM payments_worker.accounts
        WHERE CAST(:provider AS text) IS NULL OR provider = :provider ORDER BY 1, 2"""
    return [Account(*row) for row in database.run(sql, provider=provider)]


def put(database: Database, account: Account, reason: str) -> None:
    database.run(
        f"""INSERT INTO payments_worker.accounts (provider, merchant_id, sealed, changed_at, changed_by)
        VALUES (:provider, :merchant_id, :sealed, :now, :actor)
        ON CONFLICT (provider, merchant_id) DO UPDATE
        SET sealed = :sealed, changed_at = :now, changed_by = :actor, refused_at = NULL, revision = DEFAULT;
        {audit.RECORD}""",
        provider=account.provider,
        merchant_id=account.merchant_id,
        sealed=account.sealed,
        now=account.changed_at,
        actor=account.changed_by,
        action="account set",
        subject=f"{account.provider}/{account.merchant_id}",
        reason=reason,
    )


def remove(
    database: Database, provider: str, merchant_id: str, actor: str, reason: str, now: datetime
) -> bool:
    """False if there was none."""
    rows = database.run(
        """WITH removed AS (
            DELETE FROM payments_worker.accounts WHERE (provider, merchant_id) = (:provider, :merchant_id)
            RETURNING provider || '/' || merchant_id AS subject
        ), unpulled AS (
            DELETE FROM payments_worker.settlement_pulls
            WHERE (provider, merchant_id) = (:provider, :merchant_id))
        INSERT INTO payments_worker.operator_actions (at, actor, action, subject, reason)
        SELECT :now, :actor, 'account removed', subject, :reason FROM removed RETURNING id""",
        provider=provider,
        merchant_id=merchant_id,
        actor=actor,
        reason=reason,
        now=now,
    )
    return bool(rows)


def reseal(database: Database, account: Account, sealed: str) -> None:
    """Unless its credentials have been replaced meanwhile."""
    database.run(
        """UPDATE payments_worker.accounts SET sealed = :sealed, revision = DEFAULT
        WHERE (provider, merchant_id, sealed) = (:provider, :merchant_id, :before)""",
        provider=account.provider,
        merchant_id=account.merchant_id,
        before=account.sealed,
        sealed=sealed,
    )


def note_refusals(
    database: Database, provider: str, merchant_ids: Collection[str], began_at: datetime
) -> None:
    database.run(
        """UPDATE payments_worker.accounts SET refused_at = :at
        WHERE provider = :provider AND merchant_id IN (
            SELECT merchant_id FROM payments_worker.accounts
            WHERE provider = :provider AND merchant_id = ANY(:ids) AND changed_at <= :at
            FOR UPDATE SKIP LOCKED)""",
        provider=provider,
        ids=list(merchant_ids),
        at=began_at,
    )
