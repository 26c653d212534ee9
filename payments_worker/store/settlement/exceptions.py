"""A staged report's exceptions, the successes that it should have listed, and keeping its run."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

import msgspec

from ...domain.model import Kind
from ...domain.settlement.days import Window
from ...domain.settlement.findings import ExceptionKind, Finding
from ..database import to_json
from .runs import COVERS_MERCHANT, OF_MERCHANT, Run, Stage
from .staging import Staging

# Transactions are indexed by when they were reported, so the search stops this long after they were sent.
REPORTED_WITHIN = timedelta(days=31)

_CREATE = """
CREATE TEMPORARY TABLE findings (
    kind text, transaction_id text COLLATE "C", payment_id text COLLATE "C", line integer,
    amount_minor bigint, currency text, detail text
) ON COMMIT DROP"""

_HAD_CASE = """EXISTS (SELECT FROM payments_worker.cases
    WHERE cases.payment_id = found.payment_id AND cases.transaction_id = found.transaction_id
        AND reason = found.kind)"""

# The days' starts are in order, so width_bucket finds a transaction's window without a join.
_FIND_MISSING = f"""
INSERT INTO findings
SELECT kind, transaction_id, payment_id, NULL, amount_minor, currency,
    'It succeeded, but no settlement report lists it, and the lag has passed.'
FROM (
    SELECT 'missing' AS kind, id AS transaction_id, payment_id, amount_minor, currency, sent_at, reported_at,
        width_bucket(sent_at, CAST(:starts AS timestamptz[])) AS at
    FROM payments_worker.transactions t
    WHERE reported_at BETWEEN :since AND :until AND provider = :provider AND state = 'SUCCESS'
        AND {OF_MERCHANT} AND captured IS NOT FALSE AND t.kind = ANY(:kinds)
        AND (CAST(:elsewhere AS text) IS NULL OR lookup ->> :elsewhere IS NULL)
        AND listed IS NULL AND NOT EXISTS (SELECT FROM ours WHERE transaction_id = t.id)
        AND NOT EXISTS (SELECT FROM json_array_elements(t.books) entry, LATERAL (
                SELECT id, listed FROM payments_worker.transactions
                WHERE id = entry ->> 'movement_id' OFFSET 0
            ) capture WHERE (entry ->> 'witness', entry ->> 'movement') = ('operation', 'captured')
                AND (capture.listed OR EXISTS (SELECT FROM ours WHERE transaction_id = capture.id)))
        AND NOT EXISTS (SELECT FROM payments_worker.history WHERE history.payment_id = t.payment_id
            AND transaction_id = t.id AND status = 'SUCCESS' AND history.at >= :heard_before)
) found
WHERE sent_at < (CAST(:ends AS timestamptz[]))[at] AND reported_at <= (CAST(:reported AS timestamptz[]))[at]
    AND ((CAST(:in_report AS boolean[]))[at] OR NOT {_HAD_CASE})"""

_IN_ORDER = "ORDER BY line, transaction_id, kind"

_COUNTS = "at, days, rows, matched, resolved, deferred, not_ours, exceptions, totals"
_WRITE_RUN = f"""
UPDATE payments_worker.settlement_runs SET stage = '{Stage.FINISHED}', ({_COUNTS}) = (
    SELECT {_COUNTS} FROM json_populate_record(NULL::payments_worker.settlement_runs, :run))
WHERE id = :run_id;
INSERT INTO payments_worker.settlement_exceptions
    (run_id, number, kind, transaction_id, payment_id, line, amount_minor, currency, detail)
SELECT :run_id, row_number() OVER ({_IN_ORDER}), kind, transaction_id, payment_id, line, amount_minor,
    currency,
    detail
FROM findings"""

_decode_finding = msgspec.json.Decoder(Finding).decode


class Exceptions:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._execute = staging.execute
        self._execute(_CREATE)

    def add_findings(self, findings: Sequence[Finding]) -> None:
        sql = "INSERT INTO findings SELECT * FROM json_populate_recordset(NULL::findings, :findings)"
        self._execute(sql, findings=to_json(findings))

    def drop_repeated_findings(self) -> None:
        """Where the ledger finds what our own record did, ours is kept."""
        self._execute(
            """ANALYZE findings; DELETE FROM findings USING findings own
            WHERE findings.payment_id IS NULL AND own.payment_id IS NOT NULL
                AND (findings.transaction_id, findings.kind) = (own.transaction_id, own.kind)"""
        )

    def days_imported(self) -> dict[date, datetime]:
        sql = f"""SELECT day, max(at) FROM payments_worker.settlement_runs, unnest(days) day
            WHERE provider = :provider AND {COVERS_MERCHANT} GROUP BY 1"""
        return dict(self._execute(sql).all())

    def find_missing(
        self,
        windows: Sequence[Window],
        kinds: Sequence[Kind],
        elsewhere: str | None,
        heard_before: datetime | None,
    ) -> None:
        """A transaction with the key `elsewhere` in its `lookup` is in other books than these.

        One whose success we have heard of since `heard_before` may be in books still to come.
        """
        if not windows or not kinds:
            return
        starts, ends, reported, in_report = map(list, zip(*windows, strict=True))
        self._execute(
            _FIND_MISSING,
            starts=starts,
            ends=ends,
            reported=reported,
            in_report=in_report,
            # The gateway's clock, which gave sent_at, may be ahead of ours.
            since=windows[0].start - timedelta(days=1),
            until=windows[-1].end + REPORTED_WITHIN,
            kinds=list(map(str, kinds)),
            elsewhere=elsewhere,
            heard_before=heard_before,
        )

    def count_findings(self) -> tuple[dict[ExceptionKind, int], int]:
        """How many there are of each kind, and how many lines have one."""
        by_kind = self._execute("SELECT kind, count(*) FROM findings GROUP BY 1 ORDER BY 1").all()
        lines = self._execute("SELECT count(DISTINCT line) FROM findings").scalar()
        return {ExceptionKind(kind): count for kind, count in by_kind}, lines

    def findings(self) -> Iterator[Finding]:
        for batch in self._staging.batches(f"SELECT to_json(findings)::text FROM findings {_IN_ORDER}"):
            yield from (_decode_finding(finding) for (finding,) in batch)

    def missing(self) -> Iterator[list[str]]:
        sql = (
            "SELECT transaction_id FROM findings WHERE kind = 'missing' AND payment_id IS NOT NULL ORDER BY 1"
        )
        for batch in self._staging.batches(sql):
            yield [transaction_id for (transaction_id,) in batch]

    def write(self, run: Run) -> None:
        self._execute(_WRITE_RUN, run=to_json(run), run_id=run.id)
