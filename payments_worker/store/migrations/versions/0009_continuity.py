"""What lets us notice that the database has been restored from a backup."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute(
        """CREATE TABLE payments_worker.continuity (
            -- There is at most one row.
            is_only boolean PRIMARY KEY CHECK (is_only),
            -- Tells this database, and its backups, from any other that has used the same Redis.
            id text NOT NULL,
            -- This table's own, which loading a dump changes.
            table_oid bigint NOT NULL,
            -- It only grows, and Redis is told of it after each commit.
            mark bigint NOT NULL,
            -- The end of the feed when the mark last grew.
            position bigint NOT NULL,
            -- When a restore was noticed, until a person has looked.
            restored_at timestamptz,
            -- No restore has touched the feed up to here.
            safe_position bigint
        )"""
    )
