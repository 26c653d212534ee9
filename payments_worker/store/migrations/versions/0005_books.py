"""The books, and a state machine for each of inquiring, sending and reversing, in place of `progress`.

This step only adds. The release before it runs on, and a trigger converts each row that it writes.
"""

from alembic import op

revision = "0005"
down_revision = "0004"

# Writers and claims take these in different orders, so waiting for one while holding another could deadlock.
LOCK = """DO $$ BEGIN
    FOR try IN 1..100 LOOP
        BEGIN
            SET LOCAL lock_timeout = '200ms';
            LOCK TABLE {tables};
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.1);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'a long transaction holds one of our tables; try again';
END $$"""

SCHEMA = """
ALTER TABLE payments_worker.transactions
    ALTER progress SET DEFAULT '{}',
    ADD key_is_known boolean,
    ADD expected_by timestamptz,
    ADD traceparent text,
    ADD opening_key text,
    ADD reported_payment_id text COLLATE "C",
    ADD reported boolean,
    ADD polled boolean,
    ADD books json,
    ADD paid_minor bigint,
    ADD returned_minor bigint,
    ADD taken_back boolean,
    ADD contested boolean,
    ADD listed boolean,
    ADD resolved_by text,
    ADD version integer,
    ADD inquiring json,
    ADD sending json,
    ADD reversing json,
    ADD intent json,
    ADD doubting json,
    ADD told json,
    ADD acknowledged boolean,
    ADD gave_up boolean,
    ADD unanswered integer,
    ADD retry_not_before timestamptz,
    ADD renew_at timestamptz,
    ADD review_at timestamptz;

-- Rules 17 and 18: what the transaction waits for, and of a not-found, which look-up must be shown to work.
ALTER TABLE payments_worker.work
    ADD hold text COLLATE "C", ADD held_since timestamptz, ADD account text COLLATE "C",
        ADD kind text COLLATE "C";
CREATE INDEX work_held ON payments_worker.work (provider, hold, account, kind, held_since)
    WHERE hold IS NOT NULL;

-- With an expires_at, it waits for its transaction until then, whatever the configuration says.
ALTER TABLE payments_worker.inbox ADD expires_at timestamptz, ADD settle json;
DROP INDEX payments_worker.inbox_unmatched;
CREATE INDEX inbox_unmatched ON payments_worker.inbox (received_at) WHERE retry_at IS NULL
    AND expires_at IS NULL;
CREATE INDEX inbox_expiring ON payments_worker.inbox (expires_at) WHERE retry_at IS NULL
    AND expires_at IS NOT NULL;

-- Started, finished or undone. The rows of a run with no stage do not say that they came from it.
ALTER TABLE payments_worker.settlement_runs ADD stage text;
CREATE TABLE payments_worker.settlement_subjects (
    run_id bigint NOT NULL REFERENCES payments_worker.settlement_runs ON DELETE CASCADE,
    transaction_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (run_id, transaction_id)
);

-- Transactions that a working look-up will find. Writers only insert, so they never wait for each other.
CREATE TABLE payments_worker.controls (
    provider text COLLATE "C" NOT NULL,
    account text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    rank smallint NOT NULL,
    at timestamptz NOT NULL,
    transaction_id text COLLATE "C" NOT NULL
);
CREATE INDEX controls_latest ON payments_worker.controls (provider, account, kind, rank, at);

-- When the last question about a control began that found it, that did not, and that should have.
CREATE TABLE payments_worker.lookups (
    provider text COLLATE "C" NOT NULL,
    account text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    found_at timestamptz,
    missed_at timestamptz,
    blind_at timestamptz,
    ask_after timestamptz,
    PRIMARY KEY (provider, account, kind)
);

-- What has been let through against a limit. One with no time was released by a person, and is not counted.
CREATE TABLE payments_worker.allowances (
    provider text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    transaction_id text COLLATE "C" NOT NULL,
    at timestamptz,
    PRIMARY KEY (provider, scope, transaction_id)
);
CREATE INDEX allowances_counted ON payments_worker.allowances (provider, scope, at) WHERE at IS NOT NULL;

-- 25006 is what a read-only server says, so an older process answers 503 and acknowledges nothing.
CREATE FUNCTION payments_worker.refuse_older_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE SQLSTATE '25006' USING MESSAGE = 'a newer release has taken this over; upgrade this process';
END $$;
CREATE TRIGGER moved_to_the_books BEFORE INSERT OR UPDATE ON payments_worker.settlement_entries
    EXECUTE FUNCTION payments_worker.refuse_older_release();
"""

# The entries name no execution: the id that was kept may have been that of an earlier refusal.
CONVERSION = r"""
CREATE FUNCTION payments_worker.convert_progress() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    p jsonb := CAST(NEW.progress AS jsonb);
    is_open boolean := NEW.state IN ('PENDING', 'TIMEOUT', 'PROCESSING');
    by_operator boolean := NEW.decided_by IS NOT DISTINCT FROM 'operator';
    witness text := CASE WHEN by_operator THEN 'operator' END;
    raised jsonb := coalesce(p -> 'cases_raised', '[]');
    was_paid boolean := NEW.state = 'SUCCESS' OR (NEW.state = 'REVERSED'
        AND (p ? 'announced_success' OR coalesce(p ->> 'reversal', 'give_up') <> 'give_up'));
    listed jsonb := '[]';
    entries jsonb := '[]';
    wrong text[];
    times_paid bigint := 0;
    returned bigint := 0;
    has_wrong_row boolean := false;
BEGIN
    IF TG_OP = 'UPDATE' AND OLD.books IS NULL THEN
        SELECT coalesce(jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'movement', CASE role WHEN 'paid' THEN 'taken' WHEN 'returned' THEN 'given_back'
                WHEN 'failed' THEN 'declined' ELSE role END,
            'amount_minor', e.amount_minor, 'currency', nullif(e.currency, NEW.currency), 'witness',
                'settlement',
            'movement_id', row_id, 'day', day, 'runs', CASE WHEN role = 'failed'
                AND raised ? 'failed_after_success'
                THEN '[0]' ELSE CAST('[-1]' AS jsonb) END,
            'corrected_in', CASE WHEN corrected THEN 0 END,
            'dismissed', nullif(by_operator AND (NEW.state = 'FAILED' OR role = 'failed' OR (role = 'paid'
                AND (e.amount_minor, e.currency) <> (NEW.amount_minor, NEW.currency))), false)
        )) ORDER BY position), '[]') INTO listed
        FROM payments_worker.settlement_entries e WHERE transaction_id = NEW.id;
    ELSIF TG_OP = 'UPDATE' AND OLD.listed THEN
        listed := jsonb_path_query_array(CAST(OLD.books AS jsonb), '$[*] ? (@.witness == "settlement")');
    END IF;
    IF listed <> '[]' THEN
        SELECT count(*) FILTER (WHERE movement = 'taken' AND is_right),
            coalesce(sum(CASE movement WHEN 'given_back' THEN amount WHEN 'restored' THEN -amount END), 0),
            coalesce(bool_or(movement = 'taken' AND NOT is_right)
                AND sum(amount) FILTER (WHERE movement = 'taken') <> NEW.amount_minor, false)
        INTO times_paid, returned, has_wrong_row
        FROM jsonb_array_elements(listed) e,
            LATERAL (SELECT e ->> 'movement', CAST(e ->> 'amount_minor' AS bigint)) given(movement, amount),
            LATERAL (SELECT amount = NEW.amount_minor AND NOT e ? 'currency') compared(is_right)
        WHERE NOT e ?| ARRAY['corrected_in', 'dismissed'];
    END IF;
    IF TG_OP = 'UPDATE' AND (listed <> '[]' OR NEW.state = 'SUCCESS') THEN
        raised := raised || (SELECT coalesce(jsonb_agg(DISTINCT reason), '[]') FROM payments_worker.cases
            WHERE payment_id = NEW.payment_id AND transaction_id = NEW.id AND NOT raised ? reason
                AND reason IN ('amount_mismatch', 'currency_mismatch', 'duplicate', 'settled_but_reversed',
                    'missing'));
    END IF;

    IF was_paid THEN
        entries := jsonb_build_array(jsonb_build_object('amount_minor', NEW.amount_minor,
            'movement', CASE NEW.captured WHEN true THEN 'taken' WHEN false THEN 'held' ELSE 'approved' END,
            'witness', CASE WHEN NEW.state = 'SUCCESS' THEN witness END));
    END IF;
    IF NEW.state = 'REVERSED' THEN
        entries := entries || jsonb_build_object('movement', 'given_back', 'witness', witness);
    ELSIF NEW.state = 'PROCESSING' THEN
        entries := entries || jsonb_build_object('movement', 'processing');
    ELSIF NEW.state = 'FAILED' AND NEW.decided_by <> 'worker'
        AND (NEW.code, NEW.decided_by) IS DISTINCT FROM ('no_record', 'inquiry') THEN
        entries := entries || jsonb_build_object('movement', 'declined', 'witness', witness);
    END IF;
    NEW.contested := nullif(NEW.state <> 'REVERSED' AND (has_wrong_row
        OR times_paid * NEW.amount_minor - returned > NEW.amount_minor), false);
    IF p ? 'contested' AND NEW.state <> 'REVERSED' THEN
        -- The amount of a success that did not match was kept only in the history.
        SELECT regexp_match(reason, '^A success for (\d+) ([A-Z]{3}), but') INTO wrong
            FROM payments_worker.history
        WHERE payment_id = NEW.payment_id AND transaction_id = NEW.id AND reason LIKE 'A success for %'
        ORDER BY id DESC LIMIT 1;
        IF wrong IS NOT NULL AND NOT (by_operator AND NEW.state = 'FAILED') THEN
            entries := entries || jsonb_build_object('movement', 'approved', 'amount_minor',
                CAST(wrong[1] AS bigint),
                'currency', nullif(wrong[2], NEW.currency), 'dismissed', nullif(by_operator, false));
            NEW.contested := CASE WHEN by_operator THEN NEW.contested ELSE true END;
        ELSIF wrong IS NULL AND listed = '[]' AND NEW.state = 'SUCCESS' AND NOT by_operator
            AND NOT raised ? 'failed_after_success' THEN
            entries := entries || jsonb_build_object('movement', 'unconfirmed');
            NEW.contested := true;
        END IF;
        IF raised ? 'failed_after_success' AND NEW.state = 'SUCCESS' THEN
            entries := entries || jsonb_build_object('movement', 'denied');
            NEW.contested := true;
        END IF;
    END IF;
    NEW.books := jsonb_strip_nulls(entries) || listed;
    NEW.listed := nullif(listed <> '[]', false);
    NEW.paid_minor := CASE WHEN was_paid OR (NEW.state = 'REVERSED' AND listed <> '[]')
        THEN NEW.amount_minor * greatest(times_paid, 1)
        WHEN wrong[2] = NEW.currency AND NOT by_operator THEN CAST(wrong[1] AS bigint) ELSE 0 END;
    NEW.returned_minor := CASE WHEN NEW.state = 'REVERSED' THEN NEW.paid_minor
        ELSE least(greatest(returned, 0), NEW.paid_minor) END;

    NEW.inquiring := jsonb_strip_nulls(jsonb_build_object(
        'phase', CASE WHEN NEW.state IN ('TIMEOUT', 'PROCESSING') THEN 'asking'
            WHEN p ? 'inquire_at' THEN 'rechecking' END,
        'due_at', p -> 'inquire_at', 'count', CASE WHEN is_open THEN p -> 'inquiries'
            ELSE p -> 'rechecks' END,
        'first_at', p -> 'first_inquiry_at', 'extra_at', p -> 'extra_inquiry_at',
        'not_found_at', p -> 'not_found_at'));
    NEW.sending := jsonb_strip_nulls(jsonb_build_object(
        'phase', CASE WHEN p ? 'send_at' THEN 'planned' END, 'due_at', p -> 'send_at', 'sends', p -> 'sends',
        'resends', p -> 'resends', 'without_end', p -> 'sends_without_end', 'ended_at',
            p -> 'send_ended_at'));
    NEW.reversing := CASE WHEN p ? 'reversal' THEN jsonb_strip_nulls(jsonb_build_object(
        'reason', p -> 'reversal', 'committed_at', p -> 'reversal_committed_at', 'due_at', p -> 'reverse_at',
        'phase', CASE WHEN p ? 'reversal_refused' THEN 'refused' WHEN p ? 'reversal_accepted' THEN 'accepted'
            WHEN p ? 'reversal_withheld' AND NOT p ? 'reversals_sent' AND p ->> 'reversal' IN ('duplicate',
                'late')
            THEN 'awaiting_permit' ELSE 'sending' END,
        'sent', p -> 'reversals_sent', 'checks', p -> 'reversal_checks', 'withheld',
            p -> 'reversal_withheld')) END;
    NEW.intent := CASE WHEN p ? 'busy_until'
        THEN jsonb_build_object('since', p -> 'busy_since', 'until', p -> 'busy_until') END;
    NEW.told := jsonb_strip_nulls(jsonb_build_object(
        'succeeded', p -> 'announced_success', 'cases', nullif(raised, '[]'),
        'contested', CASE WHEN NEW.state = 'SUCCESS' THEN NEW.contested END,
        'failed', nullif(NEW.state = 'FAILED' OR (is_open AND TG_OP = 'UPDATE' AND EXISTS (
            SELECT FROM payments_worker.history
            WHERE payment_id = NEW.payment_id AND transaction_id = NEW.id AND state = 'FAILED')), false)));
    -- A key that equals the id may be only the default.
    NEW.key_is_known := NEW.origin IN ('checkout', 'compensation', 'renewal')
        OR NEW.idempotency_key <> NEW.id;
    NEW.version := CASE WHEN TG_OP = 'UPDATE' THEN coalesce(OLD.version, 0) + 1 ELSE 1 END;
    NEW.opening_key := p ->> 'opening_key';
    NEW.reported_payment_id := p ->> 'reported_payment_id';
    NEW.reported := p -> 'reported';
    NEW.polled := p -> 'polled';
    NEW.acknowledged := p -> 'acknowledged';
    NEW.gave_up := p -> 'gave_up';
    NEW.retry_not_before := p ->> 'retry_not_before';
    NEW.renew_at := p ->> 'renew_at';
    NEW.review_at := p ->> 'review_at';
    RETURN NEW;
END $$;

-- Only the release before this one writes `progress`, or inserts a row without books.
CREATE TRIGGER convert_inserted BEFORE INSERT ON payments_worker.transactions
    FOR EACH ROW WHEN (NEW.books IS NULL) EXECUTE FUNCTION payments_worker.convert_progress();
CREATE TRIGGER convert_updated BEFORE UPDATE OF progress ON payments_worker.transactions
    FOR EACH ROW EXECUTE FUNCTION payments_worker.convert_progress()
"""


def upgrade() -> None:
    tables = ("transactions", "work", "inbox", "settlement_runs", "settlement_entries")
    op.execute(LOCK.format(tables=", ".join(f"payments_worker.{name}" for name in tables)))
    op.execute(SCHEMA)
    op.execute(CONVERSION)
