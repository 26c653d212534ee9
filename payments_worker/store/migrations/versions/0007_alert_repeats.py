"""An alert's peak, and what its team has been told."""

from importlib import import_module

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    lock = import_module("payments_worker.store.migrations.versions.0005_books").LOCK
    op.execute(lock.format(tables="payments_worker.alerts, payments_worker.notifications"))
    op.execute(
        """ALTER TABLE payments_worker.alerts
            ADD peak_count bigint, ADD peak_summary text, ADD mark bigint,
            ADD told_mark bigint, ADD told_at timestamptz, ADD repeats integer NOT NULL DEFAULT 0;
        ALTER TABLE payments_worker.notifications ADD kind text, ADD summary text"""
    )
