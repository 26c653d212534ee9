"""The rows of the gateway's table that the poll has dealt with."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("CREATE TABLE payments_worker.source_rows (digest bigint PRIMARY KEY)")
