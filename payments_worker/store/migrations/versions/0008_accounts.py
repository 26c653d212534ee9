"""Merchants' own accounts at a provider, and a settlement of its own for each."""

from importlib import import_module

from alembic import op

revision = "0008"
down_revision = "0007"

SCHEMA = """
CREATE TABLE payments_worker.accounts (
    provider text COLLATE "C",
    merchant_id text COLLATE "C",
    sealed text NOT NULL,
    changed_at timestamptz NOT NULL,
    changed_by text NOT NULL,
    refused_at timestamptz,
    -- Drawn anew by each change, so that a process can tell cheaply whether to read them again.
    revision bigint GENERATED ALWAYS AS IDENTITY,
    PRIMARY KEY (provider, merchant_id)
);

-- Null for a report of all the provider's transactions.
ALTER TABLE payments_worker.settlement_runs ADD merchant_id text COLLATE "C";

-- Empty for the provider's own account.
ALTER TABLE payments_worker.settlement_pulls ADD merchant_id text COLLATE "C" NOT NULL DEFAULT '',
    DROP CONSTRAINT settlement_pulls_pkey, ADD PRIMARY KEY (provider, merchant_id, day)
"""


def upgrade() -> None:
    lock = import_module("payments_worker.store.migrations.versions.0005_books").LOCK
    op.execute(lock.format(tables="payments_worker.settlement_runs, payments_worker.settlement_pulls"))
    op.execute(SCHEMA)
