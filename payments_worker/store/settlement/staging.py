"""A report in temporary tables, where PostgreSQL sets aside the rows that are not ours.

Everything here is one database transaction, so it needs no session, and an interruption leaves nothing.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import islice
from typing import Any

import msgspec
import psycopg2
from sqlalchemy import Connection, text

from ...domain.settlement.rows import Row
from ..database import Database, DatabaseUnavailable
from .runs import OF_MERCHANT, Total

# Line, transaction id, effect, signed amount, currency, day, row id, and whether this is a second copy of
# an operation's row under the operation's own id. A row of unknown effect has what is unclear as its row id.
Staged = tuple[int, str, str, int, str, date | None, str | None, bool]

BATCH = 1000
_COPY_ROWS = 20_000
_TIMEOUT_SECONDS = 900

_CREATE = """
SET LOCAL work_mem = '64MB';
CREATE TEMPORARY TABLE report (
    line integer, transaction_id text COLLATE "C", effect text, amount_minor bigint, currency text,
    day date, row_id text, is_copy boolean
) ON COMMIT DROP;
CREATE TEMPORARY TABLE ledger (LIKE report) ON COMMIT DROP"""

# Some systems save accents and Hangul in pieces. An id that matches as it is written stays as it is.
_COMPOSE_IDS = """
UPDATE report SET transaction_id = normalize(transaction_id)
WHERE CASE WHEN octet_length(transaction_id) = length(transaction_id) OR transaction_id IS NORMALIZED
    THEN false ELSE (SELECT 1 FROM payments_worker.transactions WHERE id = transaction_id) IS NULL END"""

_FIND_OURS = f"""
ANALYZE report (transaction_id);
SELECT pg_advisory_xact_lock(28793, hashtext(:provider));
CREATE TEMPORARY TABLE ours ON COMMIT DROP AS
SELECT line, transaction_id, effect, report.amount_minor, report.currency, day, row_id
FROM report JOIN payments_worker.transactions t ON t.id = transaction_id AND provider = :provider
    AND {OF_MERCHANT}
WHERE NOT is_copy OR CASE WHEN effect = 'success' AND report.amount_minor >= 0
    THEN kind = 'capture' ELSE kind IN ('void', 'refund') END;
CREATE INDEX ON ours (transaction_id);
ANALYZE ours (transaction_id)"""

_ROWS = """json_agg(json_build_object('line', line, 'effect', effect, 'amount_minor', amount_minor,
    'currency', currency, 'day', day, 'row_id', row_id) ORDER BY line)"""

# Money that went back comes first: a success must not be reversed as the duplicate of one that is undone.
_TO_JUDGE = f"""SELECT transaction_id, {_ROWS}::text FROM ours GROUP BY 1
ORDER BY bool_and(effect = 'success' AND amount_minor >= 0), min(line)"""

# What is left once ids with a single, equal row on each side are taken out.
_TO_COMPARE = f"""
WITH sides AS (
    SELECT *, false AS in_ledger FROM report WHERE NOT is_copy UNION ALL SELECT *, true FROM ledger
), differing AS (
    SELECT transaction_id FROM sides GROUP BY 1
    HAVING count(*) <> 2 OR bool_and(in_ledger) = bool_or(in_ledger) OR min(effect) <> max(effect)
        OR min(amount_minor) <> max(amount_minor) OR min(currency) <> max(currency)
)
SELECT transaction_id, ({_ROWS} FILTER (WHERE in_ledger))::text, ({_ROWS} FILTER (WHERE NOT in_ledger))::text
FROM sides JOIN differing USING (transaction_id) GROUP BY 1
HAVING (bool_or(in_ledger AND effect <> 'ignore') AND NOT bool_and(in_ledger)) OR NOT EXISTS (
    SELECT FROM payments_worker.transactions WHERE id = sides.transaction_id AND listed
    UNION ALL SELECT FROM ours WHERE transaction_id = sides.transaction_id)"""

_TOTALS = """
SELECT currency, count(*) FILTER (WHERE effect <> 'returned_so_far'),
    coalesce(sum(abs(amount_minor)) FILTER (WHERE comes_in), 0),
    coalesce(sum(abs(amount_minor)) FILTER (WHERE NOT comes_in), 0)
FROM (SELECT *, effect IN ('refund_returned', 'taken_back_returned')
        OR (effect = 'success' AND amount_minor >= 0) AS comes_in
    FROM report WHERE NOT is_copy AND effect NOT IN ('failed', 'unknown')) moved
GROUP BY 1 ORDER BY 1"""

_decode_rows = msgspec.json.Decoder(list[Row]).decode


class Staging:
    def __init__(self, connection: Connection, provider: str, merchant_id: str | None) -> None:
        self._connection = connection
        self.provider, self._merchant_id = provider, merchant_id
        self.execute(_CREATE)

    def execute(self, sql: str, **parameters: Any) -> Any:
        return self._connection.execute(
            text(sql), {"provider": self.provider, "merchant_id": self._merchant_id, **parameters}
        )

    def batches(self, sql: str) -> Iterator[Sequence[Any]]:
        """Through a cursor, so that memory does not grow with the report."""
        with self._connection.execute(text(sql), execution_options={"yield_per": BATCH}) as result:
            yield from result.partitions(BATCH)

    def load(self, rows: Iterable[Staged], *, ledger: bool = False) -> None:
        statement = f"COPY {'ledger' if ledger else 'report'} FROM STDIN (FORMAT csv)"
        cursor: Any = self._connection.connection.cursor()
        rows = iter(rows)
        while True:
            buffer = io.StringIO()
            csv.writer(buffer).writerows(islice(rows, _COPY_ROWS))
            if not buffer.tell():
                return
            buffer.seek(0)
            try:
                cursor.copy_expert(statement, buffer, 1 << 16)
            except psycopg2.OperationalError as error:
                raise DatabaseUnavailable.because_of(error) from error

    def find_ours(self) -> None:
        """From here on, another import for the same provider waits for this one."""
        self.execute(_COMPOSE_IDS)
        self.execute(_FIND_OURS)

    def first_unknown_status(self, *, everywhere: bool) -> tuple[int, str | None] | None:
        table = "report" if everywhere else "ours"
        sql = f"SELECT line, row_id FROM {table} WHERE effect = 'unknown' ORDER BY line LIMIT 1"
        found: tuple[int, str | None] | None = self.execute(sql).first()
        return found

    def count_to_judge(self) -> int:
        return int(self.execute("SELECT count(DISTINCT transaction_id) FROM ours").scalar())

    def to_judge(self) -> Iterator[dict[str, list[Row]]]:
        """Our transactions' rows, in the report's order: of two attempts that paid, the first stands."""
        for batch in self.batches(_TO_JUDGE):
            yield {transaction_id: _decode_rows(rows) for transaction_id, rows in batch}

    def to_compare(self) -> Iterator[list[tuple[str, list[Row], list[Row]]]]:
        """Each id with its rows in the ledger and in the report. An id of ours needs both sides."""
        self.execute("ANALYZE ledger (transaction_id)")
        for batch in self.batches(_TO_COMPARE):
            yield [
                (key, _decode_rows(ledger or "[]"), _decode_rows(rows or "[]")) for key, ledger, rows in batch
            ]

    def count_known_lines(self, *, everywhere: bool) -> int:
        table = "report" if everywhere else "ours"
        return int(self.execute(f"SELECT count(DISTINCT line) FROM {table}").scalar())

    def totals(self) -> list[Total]:
        rows = self.execute(_TOTALS)
        return [Total(currency, count, int(paid), int(returned)) for currency, count, paid, returned in rows]


@contextmanager
def staging(
    database: Database, provider: str, merchant_id: str | None, *, dry_run: bool
) -> Iterator[Staging]:
    with database.transaction(_TIMEOUT_SECONDS) as connection:
        yield Staging(connection, provider, merchant_id)
        if dry_run:
            connection.rollback()
