"""What providers' settlement reports have said, and what was made of each."""

from alembic import op

revision = "0002"
down_revision = "0001"

SCHEMA = """
-- Only rows about our own transactions are kept.
CREATE TABLE payments_worker.settlement_entries (
    transaction_id text COLLATE "C" NOT NULL,
    position integer NOT NULL,
    role text NOT NULL,
    amount_minor bigint NOT NULL,
    currency text NOT NULL,
    day date,
    row_id text,
    corrected boolean NOT NULL,
    PRIMARY KEY (transaction_id, position)
);

CREATE TABLE payments_worker.settlement_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    provider text COLLATE "C" NOT NULL,
    source text NOT NULL,
    at timestamptz NOT NULL,
    days date[] NOT NULL,
    rows integer NOT NULL,
    matched integer NOT NULL,
    resolved integer NOT NULL,
    deferred integer NOT NULL,
    not_ours integer NOT NULL,
    exceptions json NOT NULL,
    totals json NOT NULL
);
CREATE INDEX settlement_runs_by_provider ON payments_worker.settlement_runs (provider, id);

CREATE TABLE payments_worker.settlement_exceptions (
    run_id bigint NOT NULL REFERENCES payments_worker.settlement_runs ON DELETE CASCADE,
    number integer NOT NULL,
    kind text NOT NULL,
    transaction_id text COLLATE "C" NOT NULL,
    payment_id text COLLATE "C",
    line integer,
    amount_minor bigint NOT NULL,
    currency text NOT NULL,
    detail text NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- One row for each day of a provider whose books come through its API. With no due_at, it is done.
CREATE TABLE payments_worker.settlement_pulls (
    provider text COLLATE "C" NOT NULL,
    day date NOT NULL,
    due_at timestamptz,
    error text,
    PRIMARY KEY (provider, day)
)
"""


def upgrade() -> None:
    op.execute(SCHEMA)
