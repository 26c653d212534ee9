"""What a staged report leaves behind: its rows about our transactions, its exceptions and their cases."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta

import msgspec
from msgspec.structs import asdict

from ...domain.cases import CaseReason
from ...domain.model import Kind
from ...domain.settlement.days import Window
from ...domain.settlement.judging import CASE_REASONS, ExceptionKind, Finding
from ...domain.settlement.rows import Entry
from ..database import to_json
from .runs import Run
from .staging import Staging

# Transactions are indexed by when they were reported, so the search stops this long after they were sent.
REPORTED_WITHIN = timedelta(days=31)

_CREATE = """
CREATE TEMPORARY TABLE findings (
    kind text, transaction_id text COLLATE "C", payment_id text COLLATE "C", line integer,
    amount_minor bigint, currency text, detail text, is_new boolean
) ON COMMIT DROP;
CREATE TEMPORARY TABLE explained (transaction_id text COLLATE "C", reason text) ON COMMIT DROP"""

# Sorting ends the reading before the table starts to grow, whatever plan its statistics suggest.
_REMEMBER_AGREEING = """
INSERT INTO payments_worker.settlement_entries
SELECT transaction_id, 0, 'paid', amount_minor, currency, day, row_id, false FROM ours
WHERE agrees AND NOT EXISTS (
    SELECT FROM payments_worker.settlement_entries known WHERE known.transaction_id = ours.transaction_id)
ORDER BY 1"""

_REMEMBER = """
INSERT INTO payments_worker.settlement_entries
SELECT * FROM json_populate_recordset(NULL::payments_worker.settlement_entries, :entries)
ON CONFLICT (transaction_id, position) DO UPDATE
SET day = excluded.day, row_id = excluded.row_id, corrected = excluded.corrected"""

_HAD_CASE = """EXISTS (SELECT FROM payments_worker.cases
    WHERE cases.payment_id = found.payment_id AND cases.transaction_id = found.transaction_id
        AND reason = found.kind)"""

# The days' starts are in order, so width_bucket finds a transaction's window without a join.
_FIND_MISSING = f"""
INSERT INTO findings
SELECT kind, transaction_id, payment_id, NULL, amount_minor, currency,
    'It succeeded, but no settlement report lists it, and the lag has passed.', false
FROM (
    SELECT 'missing' AS kind, id AS transaction_id, payment_id, amount_minor, currency, sent_at, reported_at,
        width_bucket(sent_at, CAST(:starts AS timestamptz[])) AS at
    FROM payments_worker.transactions t
    WHERE reported_at BETWEEN :since AND :until AND provider = :provider AND state = 'SUCCESS'
        AND captured IS NOT FALSE AND t.kind = ANY(:kinds)
        AND (CAST(:elsewhere AS text) IS NULL OR lookup ->> :elsewhere IS NULL)
        AND NOT EXISTS (SELECT FROM payments_worker.settlement_entries WHERE transaction_id = t.id)
        AND NOT EXISTS (SELECT FROM payments_worker.history WHERE history.payment_id = t.payment_id
            AND transaction_id = t.id AND status = 'SUCCESS' AND history.at >= :heard_before)
) found
WHERE sent_at < (CAST(:ends AS timestamptz[]))[at] AND reported_at <= (CAST(:reported AS timestamptz[]))[at]
    AND ((CAST(:in_report AS boolean[]))[at] OR NOT {_HAD_CASE})"""

_WRITE_CASES = f"""
ANALYZE findings, explained;
UPDATE payments_worker.cases SET closed_at = :now, resolution = :resolution FROM explained
WHERE (cases.transaction_id, cases.reason) = (explained.transaction_id, explained.reason)
    AND closed_at IS NULL;
INSERT INTO payments_worker.cases (reason, transaction_id, payment_id, provider, detail, opened_at)
SELECT kind, transaction_id, payment_id, :provider,
    detail || coalesce(' See line ' || line || ' of ' || :source || '.', ''), :now
FROM findings found WHERE payment_id IS NOT NULL AND kind = ANY(:reasons) AND (is_new OR NOT {_HAD_CASE})
ORDER BY line, transaction_id
ON CONFLICT (transaction_id, reason) WHERE closed_at IS NULL DO NOTHING"""

_IN_ORDER = "ORDER BY line, transaction_id, kind"

_WRITE_RUN = f"""
WITH run AS (
    INSERT INTO payments_worker.settlement_runs
        (provider, source, at, days, rows, matched, resolved, deferred, not_ours, exceptions, totals)
    SELECT provider, source, at, days, rows, matched, resolved, deferred, not_ours, exceptions, totals
    FROM json_populate_record(NULL::payments_worker.settlement_runs, :run) RETURNING id
), exceptions AS (
    INSERT INTO payments_worker.settlement_exceptions
    SELECT id, row_number() OVER ({_IN_ORDER}), kind, transaction_id, payment_id, line, amount_minor,
        currency, detail
    FROM run, findings
)
SELECT id FROM run"""

_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_finding = msgspec.json.Decoder(Finding).decode


class Books:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._execute = staging.execute
        self._execute(_CREATE)

    def known(self, transaction_ids: Collection[str]) -> Mapping[str, list[Entry]]:
        sql = """SELECT transaction_id, to_json(known)::text FROM payments_worker.settlement_entries known
            WHERE transaction_id = ANY(:ids) ORDER BY transaction_id, position"""
        books = defaultdict(list)
        for transaction_id, entry in self._execute(sql, ids=list(transaction_ids)):
            books[transaction_id].append(_decode_entry(entry))
        return books

    def remember_agreeing(self) -> None:
        self._execute(_REMEMBER_AGREEING)

    def remember(self, books: Mapping[str, list[Entry]]) -> None:
        entries = [
            {"transaction_id": transaction_id, "position": position, **asdict(entry)}
            for transaction_id, entries in books.items()
            for position, entry in enumerate(entries)
        ]
        self._execute(_REMEMBER, entries=to_json(entries))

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

    def explain(self, cases: Sequence[tuple[str, CaseReason]]) -> None:
        """Note which of these are open. They are closed last, so that no operator waits for an import."""
        self._execute(
            """INSERT INTO explained SELECT transaction_id, reason FROM payments_worker.cases
            WHERE closed_at IS NULL AND transaction_id = ANY(:ids) AND (transaction_id, reason) IN (
                SELECT each ->> 0, each ->> 1 FROM json_array_elements(:cases) each)""",
            ids=list({transaction_id for transaction_id, _ in cases}),
            cases=to_json(cases),
        )

    def days_imported(self) -> dict[date, datetime]:
        sql = """SELECT day, max(at) FROM payments_worker.settlement_runs, unnest(days) day
            WHERE provider = :provider GROUP BY 1"""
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

    def write(self, run: Run) -> int:
        """Open and close the cases, and keep the run. Gives its id."""
        run_id: int = self._execute(_WRITE_RUN, run=to_json(run)).scalar()
        self._execute(
            _WRITE_CASES,
            now=run.at,
            source=run.source,
            resolution=f"Explained by {run.source}.",
            reasons=list(map(str, CASE_REASONS)),
        )
        return run_id
