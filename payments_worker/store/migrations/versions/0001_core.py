"""Payments, and everything that is written with a decision."""

from alembic import op

revision = "0001"
down_revision = None

# Ids are compared as bytes (COLLATE "C"): that is faster, and is the order in which Python sorts them,
# which the order of row locks relies on. No index covers a column that a decision changes, and pages
# keep free room, so that updates stay on their page and touch no index.
SCHEMA = """
CREATE TABLE payments_worker.payments (
    id text COLLATE "C" PRIMARY KEY,
    version integer NOT NULL,
    state text NOT NULL,
    last_sequence integer NOT NULL,
    cancelled_at timestamptz
) WITH (fillfactor = 50);

CREATE TABLE payments_worker.transactions (
    id text COLLATE "C" PRIMARY KEY,
    payment_id text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    provider text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    amount_minor bigint NOT NULL,
    currency text NOT NULL,
    idempotency_key text NOT NULL,
    origin text NOT NULL,
    sent_at timestamptz NOT NULL,
    reported_at timestamptz NOT NULL,
    state text NOT NULL,
    progress json NOT NULL,
    timeout_type text,
    duration_ms integer,
    segment text,
    merchant_id text COLLATE "C",
    order_id text COLLATE "C",
    original_transaction_id text COLLATE "C",
    previous_transaction_id text COLLATE "C",
    method_fingerprint text COLLATE "C",
    renewal boolean NOT NULL,
    lookup json,
    metadata json,
    sealed_request text,
    sealed_alternates json,
    code text,
    decline_class text,
    provider_reference text COLLATE "C",
    captured boolean,
    decided_by text,
    closed_at timestamptz,
    focused boolean NOT NULL,
    UNIQUE (payment_id, attempt)
) WITH (fillfactor = 45);
CREATE INDEX transactions_by_time ON payments_worker.transactions (reported_at);
CREATE INDEX transactions_by_order ON payments_worker.transactions (order_id) WHERE order_id IS NOT NULL;
CREATE INDEX transactions_by_merchant ON payments_worker.transactions (merchant_id, reported_at)
    WHERE merchant_id IS NOT NULL;
CREATE INDEX transactions_by_method ON payments_worker.transactions (method_fingerprint)
    WHERE method_fingerprint IS NOT NULL;

-- One row for each transaction that is open or has something still to do.
CREATE TABLE payments_worker.work (
    transaction_id text COLLATE "C" PRIMARY KEY,
    payment_id text COLLATE "C" NOT NULL,
    provider text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    due_at timestamptz,
    review_at timestamptz,
    -- Copied from the transaction, for searches.
    reported_at timestamptz NOT NULL,
    state text NOT NULL,
    leased_until timestamptz
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE INDEX work_due ON payments_worker.work (provider, queue, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX work_by_time ON payments_worker.work (reported_at);
CREATE INDEX work_focused_by_time ON payments_worker.work (reported_at) WHERE queue = 'payments.focused';
CREATE INDEX work_rare_by_time ON payments_worker.work (reported_at) WHERE state <> 'TIMEOUT';
CREATE INDEX work_to_review ON payments_worker.work (review_at) WHERE review_at IS NOT NULL;

CREATE TABLE payments_worker.history (
    id bigint GENERATED ALWAYS AS IDENTITY,
    payment_id text COLLATE "C" NOT NULL,
    transaction_id text COLLATE "C",
    at timestamptz NOT NULL,
    action text NOT NULL,
    source text NOT NULL,
    state text,
    reason text,
    actor text,
    previous_state text,
    status text,
    code text,
    provider_reference text COLLATE "C",
    duration_ms integer,
    PRIMARY KEY (payment_id, id)
) WITH (autovacuum_vacuum_insert_scale_factor = 0, autovacuum_vacuum_insert_threshold = 100000);
-- Providers' ids come in no order, so a B-tree would dirty a page for each. Vacuum fills this one in
-- later, and until then a search reads the newest rows themselves.
CREATE INDEX history_by_provider_reference ON payments_worker.history USING brin (
    provider_reference text_bloom_ops(n_distinct_per_range = 1500, false_positive_rate = 0.0002)
) WITH (pages_per_range = 48);

CREATE TABLE payments_worker.events (
    position bigserial PRIMARY KEY,
    payment_id text COLLATE "C" NOT NULL,
    sequence integer NOT NULL,
    type text NOT NULL,
    created_at timestamptz NOT NULL,
    data json NOT NULL,
    UNIQUE (payment_id, sequence)
);

-- One row for each payment with events still to push: those from next_sequence to last_sequence.
CREATE TABLE payments_worker.deliveries (
    payment_id text COLLATE "C" PRIMARY KEY,
    next_sequence integer NOT NULL,
    last_sequence integer NOT NULL,
    due_at timestamptz NOT NULL,
    leased_until timestamptz,
    failures integer NOT NULL DEFAULT 0,
    last_error text
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE INDEX deliveries_due ON payments_worker.deliveries (due_at);

CREATE TABLE payments_worker.failed_deliveries (
    payment_id text COLLATE "C" NOT NULL,
    sequence integer NOT NULL,
    failed_at timestamptz NOT NULL,
    error text NOT NULL,
    PRIMARY KEY (payment_id, sequence)
);

-- Evidence that is stored but not yet applied. With no retry_at, it waits for its report.
CREATE TABLE payments_worker.inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    transaction_id text COLLATE "C" NOT NULL,
    payment_id text COLLATE "C",
    evidence json NOT NULL,
    received_at timestamptz NOT NULL,
    retry_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE INDEX inbox_by_transaction ON payments_worker.inbox (transaction_id);
CREATE INDEX inbox_by_payment ON payments_worker.inbox (payment_id) WHERE payment_id IS NOT NULL;
CREATE INDEX inbox_to_retry ON payments_worker.inbox (retry_at) WHERE retry_at IS NOT NULL;
CREATE INDEX inbox_unmatched ON payments_worker.inbox (received_at) WHERE retry_at IS NULL;

CREATE TABLE payments_worker.cases (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    reason text NOT NULL,
    transaction_id text COLLATE "C",
    payment_id text COLLATE "C",
    provider text COLLATE "C",
    detail text NOT NULL,
    opened_at timestamptz NOT NULL,
    closed_at timestamptz,
    resolution text,
    actor text
);
CREATE UNIQUE INDEX cases_open ON payments_worker.cases (transaction_id, reason) WHERE closed_at IS NULL;
CREATE INDEX cases_open_by_age ON payments_worker.cases (id) INCLUDE (provider, reason, opened_at)
    WHERE closed_at IS NULL;
CREATE INDEX cases_by_payment ON payments_worker.cases (payment_id);

-- An operator's switch, which wins over the configured mode.
CREATE TABLE payments_worker.provider_modes (
    provider text COLLATE "C" PRIMARY KEY,
    mode text NOT NULL
);

-- Operators' actions that belong to no payment's history.
CREATE TABLE payments_worker.operator_actions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    subject text NOT NULL,
    reason text NOT NULL
);

CREATE TABLE payments_worker.heartbeats (
    name text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL
);

-- Aborts a write that was decided on an outdated reading, and says which payments to read again.
CREATE FUNCTION payments_worker.refuse_stale(payment_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(payment_ids) > 0 THEN
        RAISE SQLSTATE 'PW409' USING MESSAGE = 'stale payments', DETAIL = array_to_json(payment_ids);
    END IF;
END $$;

CREATE FUNCTION payments_worker.refuse_update() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the table is append-only' USING TABLE = TG_TABLE_NAME;
END $$;
CREATE TRIGGER append_only BEFORE UPDATE ON payments_worker.history
    EXECUTE FUNCTION payments_worker.refuse_update();
CREATE TRIGGER append_only BEFORE UPDATE ON payments_worker.events
    EXECUTE FUNCTION payments_worker.refuse_update()
"""


def upgrade() -> None:
    op.execute(SCHEMA)
