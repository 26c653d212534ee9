"""Ends the conversion that 0005 began. From here on, an older process may not write what a newer one has."""

from importlib import import_module

from alembic import op

revision = "0006"
down_revision = "0005"

# Run before this step, again and again with the `after` that it gives, each time in a transaction of its own.
# A row that is locked is being converted by its writer.
FILL = """
WITH batch AS (
    SELECT id FROM payments_worker.transactions WHERE id > :after ORDER BY id LIMIT 1000
), converted AS (
    UPDATE payments_worker.transactions SET progress = progress WHERE id = ANY(ARRAY(
        SELECT id FROM payments_worker.transactions
        WHERE id = ANY(ARRAY(SELECT id FROM batch)) AND books IS NULL FOR UPDATE SKIP LOCKED))
)
SELECT max(id) FROM batch"""

DATA = """
UPDATE payments_worker.transactions SET progress = progress WHERE books IS NULL;

INSERT INTO payments_worker.controls (provider, account, kind, rank, at, transaction_id)
SELECT provider, '', kind, 0, closed_at, id FROM (
    SELECT *, row_number() OVER (PARTITION BY provider, kind ORDER BY closed_at DESC) AS place
    FROM (SELECT provider, kind, closed_at, id FROM payments_worker.transactions
        WHERE reported_at > now() - interval '7 days' AND state = 'SUCCESS' AND decided_by = 'inquiry'
            AND lookup IS NULL AND sending ->> 'sends' IS NULL) found) ranked
WHERE place <= 20;

-- A refund that had succeeded counts in the books of its charge, as soon as a worker has read this.
INSERT INTO payments_worker.inbox (transaction_id, evidence, received_at, retry_at, expires_at)
SELECT charge.id, json_build_object(
    'transaction_id', charge.id, 'source', 'operation', 'provider', refund.provider, 'kind', 'charge',
    'answer', json_build_object('status', 'REVERSED', 'amount_minor', refund.amount_minor,
        'currency', refund.currency, 'movement_id', refund.id, 'reason', 'refund ' || refund.id)
), now(), now(), 'infinity'
FROM payments_worker.transactions refund
JOIN payments_worker.transactions charge ON charge.id = refund.original_transaction_id
WHERE refund.kind = 'refund' AND refund.state = 'SUCCESS' AND charge.state <> 'REVERSED'
"""

SCHEMA = """
DROP TABLE payments_worker.settlement_entries;

-- The format of the last writer, who names it in the setting payments_worker.format.
ALTER TABLE payments_worker.payments ADD format smallint;
CREATE TRIGGER refuse_older_release AFTER UPDATE ON payments_worker.payments FOR EACH ROW
    WHEN (OLD.format > coalesce(CAST(nullif(current_setting('payments_worker.format', true), '') AS smallint),
        0))
    EXECUTE FUNCTION payments_worker.refuse_older_release()
"""


def upgrade() -> None:
    lock = import_module("payments_worker.store.migrations.versions.0005_books").LOCK
    op.execute(DATA)
    op.execute(lock.format(tables="payments_worker.payments, payments_worker.settlement_entries"))
    op.execute(SCHEMA)
