"""Measures, providers' health, and alerts."""

from alembic import op

revision = "0003"
down_revision = "0002"

_BUSY = "autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000"

SCHEMA = f"""
-- What one write adds to the measures, as [provider, name, label, value] arrays. Writers only insert
-- here, so they never wait for each other; the roll-up moves the rows into the three tables below.
CREATE TABLE payments_worker.measure_deltas (
    at timestamptz NOT NULL,
    counts json NOT NULL
) WITH ({_BUSY});

CREATE TABLE payments_worker.measure_totals (
    provider text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    label text COLLATE "C" NOT NULL,
    value numeric NOT NULL,
    changed_at timestamptz NOT NULL,
    PRIMARY KEY (provider, name, label)
) WITH (fillfactor = 50, {_BUSY});

CREATE TABLE payments_worker.measure_periods (
    span_seconds integer NOT NULL,
    name text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    provider text COLLATE "C" NOT NULL,
    label text COLLATE "C" NOT NULL,
    value bigint NOT NULL,
    PRIMARY KEY (span_seconds, name, at, provider, label)
) WITH (fillfactor = 80);

-- Open transactions by the second of their report, which gives the oldest without an index on them.
CREATE TABLE payments_worker.open_ages (
    provider text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    second bigint NOT NULL,
    value bigint NOT NULL,
    PRIMARY KEY (provider, name, second)
) WITH ({_BUSY});
CREATE INDEX open_ages_emptied ON payments_worker.open_ages (second) WHERE value = 0;

-- Cases are opened and closed in several places, and only the table knows which of those took effect.
CREATE FUNCTION payments_worker.count_cases() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO payments_worker.measure_deltas
    SELECT max(at), json_agg(json_build_array(provider, 'cases', reason, value)) FROM (
        SELECT coalesce(provider, ''), reason, count(*) * CAST(TG_ARGV[0] AS integer), max(opened_at)
        FROM changed WHERE closed_at IS NULL GROUP BY 1, 2) counted(provider, reason, value, at)
    HAVING count(*) > 0;
    RETURN NULL;
END $$;
CREATE TRIGGER count_inserted AFTER INSERT ON payments_worker.cases REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION payments_worker.count_cases('1');
CREATE TRIGGER count_updated AFTER UPDATE ON payments_worker.cases REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION payments_worker.count_cases('1');
CREATE TRIGGER count_replaced AFTER UPDATE ON payments_worker.cases REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION payments_worker.count_cases('-1');
CREATE TRIGGER count_deleted AFTER DELETE ON payments_worker.cases REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION payments_worker.count_cases('-1');

CREATE TABLE payments_worker.provider_health (
    provider text COLLATE "C" PRIMARY KEY,
    assessed_at timestamptz NOT NULL,
    health double precision NOT NULL,
    finding text,
    answer_p99_seconds double precision,
    -- The breaker is open between these two. Opening sets both, so it closes even if nothing else runs.
    opened_at timestamptz,
    closes_at timestamptz,
    probe_at timestamptz,
    ramp_calls bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

CREATE TABLE payments_worker.alerts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    rule text NOT NULL,
    -- Empty where the rule is about no provider.
    provider text COLLATE "C" NOT NULL,
    team text NOT NULL,
    summary text NOT NULL,
    count bigint NOT NULL,
    fired_at timestamptz NOT NULL,
    cleared_at timestamptz
);
CREATE UNIQUE INDEX alerts_firing ON payments_worker.alerts (rule, provider) WHERE cleared_at IS NULL;

-- One row for each message still owed to one address. The address is a secret, so this holds its digest.
CREATE TABLE payments_worker.notifications (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alert_id bigint NOT NULL REFERENCES payments_worker.alerts ON DELETE CASCADE,
    all_clear boolean NOT NULL,
    destination text NOT NULL,
    created_at timestamptz NOT NULL,
    due_at timestamptz NOT NULL,
    failures integer NOT NULL DEFAULT 0
)
"""


def upgrade() -> None:
    op.execute(SCHEMA)
