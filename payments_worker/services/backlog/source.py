"""Polls the gateway's own TIMEOUT rows, so that a missed hook loses nothing."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from hashlib import blake2b
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

import msgspec
import structlog

from ...domain.cases import CaseReason, NewCase
from ...domain.commands import Report
from ...files import FileError
from ...files.amounts import Amounts
from ...files.model import header_key
from ...files.text import json_text
from ...files.times import Times
from ...settings.source import SourceSettings
from ...store import heartbeats
from ...store import source as store
from ..core import Core
from ..forms import ID_LENGTH_MAX, BadInput, is_storable
from ..inbound.intake import Receipt, Verdict, report_timeouts
from .headers import NAMES_BY_KEY, check_ignored, ignored_columns
from .imports import BATCH
from .pacing import PacedIntake
from .rows import RowReader

# A query that is wrong makes every row bad, and needs one person once, not a case for each row.
CASES_PER_POLL_MAX = 100
# A restart of the gateway's database is not worth a case.
UNREADABLE_AFTER = timedelta(minutes=5)

# Remembered like a row, so that each outage opens one case: the next good poll forgets it.
_OUTAGE = 0
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_polling = threading.Lock()

log = structlog.get_logger()


def poll(core: Core, source: SourceSettings) -> dict[str, int]:
    """One pass, which gives its counts. A source that hangs holds one thread, however many ticks come."""
    if not _polling.acquire(blocking=False):
        return {}
    try:
        if not heartbeats.take_turn(core.database, "source", core.clock.now(), source.every / 2):
            return {}
        with TemporaryFile() as rows:
            store.copy_rows(source, rows)
            rows.seek(0)
            ignored = ignored_columns(_column_names(rows.readline()))
            rows.seek(0)
            counts = _Poll(core, source).take(rows)
        if counts and ignored:
            log.info("source.columns_ignored", columns=ignored)
        return counts
    except (store.SourceUnreadable, FileError) as error:
        _tell_of_outage(core, str(error))
        return {"unreadable": 1}
    finally:
        _polling.release()


def _tell_of_outage(core: Core, cause: str) -> None:
    log.error("source.unreadable", cause=cause)
    now, read_at = core.clock.now(), heartbeats.read_all(core.database).get("source_read")
    if (read_at is None or read_at <= now - UNREADABLE_AFTER) and _OUTAGE not in store.remembered(
        core.database
    ):
        case = _case(CaseReason.SOURCE_UNREADABLE, None, f"[source] cannot be read: {cause}")
        store.remember(core.database, (), {_OUTAGE: case}, now)


class _Poll:
    def __init__(self, core: Core, source: SourceSettings) -> None:
        self._core, self._source = core, source
        self._backlog = PacedIntake(core, source.backlog_rate, polled=True)
        times = Times("ymd", source.timezone.key if source.timezone else None)
        self._reader = RowReader(core.adapters, Amounts("."), Amounts("."), times, {})
        self._counts = Counter[str]()

    def take(self, lines: Iterable[bytes]) -> dict[str, int]:
        database = self._core.database
        self._beat("source_read")
        gone = store.remembered(database)
        unseen = self._unseen(lines, gone)
        while batch := dict(islice(unseen, BATCH)):
            self._take_batch(batch)
            # A long first poll keeps its turn.
            self._beat("source")
        store.forget(database, gone)
        return dict(self._counts)

    def _beat(self, name: str) -> None:
        heartbeats.take_turn(self._core.database, name, self._core.clock.now(), timedelta())

    def _unseen(self, lines: Iterable[bytes], gone: set[int]) -> Iterator[tuple[int, bytes]]:
        """Leaves in `gone` the remembered rows that the query no longer gives."""
        # These settings decide whether a row is good, so a change to them has every row read again.
        providers = sorted((name, *each.lookup_keys) for name, each in self._core.adapters.items())
        salt = blake2b(repr((providers, str(self._source.timezone))).encode(), digest_size=16).digest()
        known = frozenset(gone)
        for line in lines:
            digest = int.from_bytes(blake2b(line, digest_size=8, salt=salt).digest(), signed=True)
            if digest in known:
                gone.discard(digest)
            else:
                yield digest, line

    def _take_batch(self, lines: dict[int, bytes]) -> None:
        receipts = self._report(lines)
        problems = {}
        for digest, receipt in receipts.items():
            if receipt.verdict in (Verdict.INVALID, Verdict.CONFLICT):
                self._counts["refused"] += 1
                log.error("source.row_refused", transaction_id=receipt.transaction_id, detail=receipt.detail)
                if self._counts["refused"] <= CASES_PER_POLL_MAX:
                    problems[digest] = self._refusal(receipt)
            else:
                self._counts[receipt.verdict.value] += 1
        # A row that failed through no fault of its own is tried again by the next poll.
        done = [digest for digest, receipt in receipts.items() if receipt.verdict is not Verdict.ERROR]
        store.remember(self._core.database, done, problems, self._core.clock.now())

    def _refusal(self, receipt: Receipt) -> NewCase:
        detail = f"A row of [source] was refused: {receipt.detail}"
        if self._counts["refused"] == CASES_PER_POLL_MAX:
            detail += ". Any further rows that this poll refused are only in the log"
        return _case(CaseReason.SOURCE_ROW_REFUSED, receipt, detail)

    def _report(self, lines: dict[int, bytes]) -> dict[int, Receipt]:
        receipts: dict[int, Receipt] = {}
        fresh: dict[int, dict[str, Any]] = {}
        old: dict[int, dict[str, Any]] = {}
        fresh_since = self._core.clock.now() - self._source.backlog_after
        for digest, line in lines.items():
            cells: dict[str, str] = {}
            try:
                cells, ignored = _cells(line)
                check_ignored(ignored.items(), cells, {}, self._core.adapters)
                fields = self._reader.fields(cells)
            except BadInput as error:
                receipts[digest] = Receipt(cells.get("transaction_id"), detail=str(error))
            else:
                (fresh if fields.get("sent_at", fresh_since) > fresh_since else old)[digest] = fields
        if fresh:
            reported = report_timeouts(self._core, list(fresh.values()), prepare=_mark_polled)
            receipts.update(zip(fresh, reported, strict=True))
        if old:
            receipts.update(zip(old, self._backlog.report(list(old.values())), strict=True))
        return receipts


def _mark_polled(report: Report) -> None:
    report.polled = True


def _column_names(line: bytes) -> list[str]:
    """Every row has the same. A row that cannot be decoded is refused when its turn comes."""
    try:
        return list(_decode(store.row_json(line)))
    except (ValueError, RecursionError):
        return []


def _cells(line: bytes) -> tuple[dict[str, str], dict[str, str]]:
    """Those that are not empty: ours under our names, and the others under their own."""
    ours, ignored = {}, {}
    try:
        for column, value in _decode(store.row_json(line)).items():
            if not (text := json_text(value)):
                continue
            if name := NAMES_BY_KEY.get(header_key(column)):
                ours[name] = text
            else:
                ignored[column] = text
    except (ValueError, RecursionError):
        raise BadInput("it holds a value that is not valid JSON text") from None
    return ours, ignored


def _case(reason: CaseReason, receipt: Receipt | None, detail: str) -> NewCase:
    named = receipt.transaction_id if receipt else None
    return NewCase(
        reason=reason,
        transaction_id=named[:ID_LENGTH_MAX] if named and is_storable(named) else None,
        payment_id=receipt.payment_id if receipt else None,
        provider=None,
        detail=detail if is_storable(detail) else ascii(detail),
    )
