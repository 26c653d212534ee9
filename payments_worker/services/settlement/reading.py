"""A settlement file, or the gateway's ledger, as rows to stage."""

from collections.abc import Callable, Iterator
from datetime import date, time
from functools import lru_cache
from pathlib import Path

from ...domain.money import AMOUNT_MINOR_MAX, EXPONENTS
from ...domain.settlement.days import Calendar, period
from ...domain.settlement.rows import Effect
from ...files import FileError, label
from ...files.model import header_key
from ...settings.settlement import Layout
from ...store.settlement.staging import Staged
from .layouts import open_table, status_words

ID_LENGTH_MAX = 500
_DATES_CACHED = 50_000
_RETURNS = (Effect.REFUND, Effect.REFUND_RETURNED, Effect.REVERSED)


def unknown_status(line: int, word: str | None) -> FileError:
    problem = (
        "is not a status that we know; say what it means under `statuses`: "
        "success, refund, refund_returned, reversed, failed or ignore"
    )
    return FileError(problem, line, word or "")


class FileReport:
    """`count` and `days` are complete once `rows` has been read to its end."""

    def __init__(self, path: Path, layout: Layout, calendar: Calendar, ledger_of: str | None = None) -> None:
        self.name = path.name.encode(errors="replace").decode()
        self.count = 0
        self._table, self.dated_by_settlement = open_table(path, layout, calendar.zone.key)
        self._layout, self._calendar, self._ledger_of = layout, calendar, ledger_of
        self._words = status_words(layout)
        self._effect = lru_cache(maxsize=1024)(self._read_effect)
        self._amounts = self._table.amounts("amount", "credit", "debit")
        self._times = self._table.times("date")
        self._dates: dict[tuple[str, str], tuple[date, date]] = {}
        self._days_with_successes: set[date] = set()

    @property
    def days(self) -> set[date]:
        return period(self._days_with_successes)

    def rows(self, progress: Callable[[int, int], None]) -> Iterator[Staged]:
        has_ids, first_without_id = False, None
        for line, cells in self._table.rows():
            key, amount, credit, debit, currency, status, kind, when, zone, row_id, refund_id, provider = (
                cells
            )
            if not line % 8192:
                progress(self._table.position, self._table.size)
            if not (key or status or kind or when):
                # A total with no label.
                continue
            if self._ledger_of and provider and header_key(provider) != header_key(self._ledger_of):
                continue
            self.count += 1
            effect = self._effect(status, kind)
            if key:
                has_ids = True
            elif effect is Effect.SUCCESS:
                first_without_id = first_without_id or line
            if not key or (effect is Effect.IGNORE and not self._ledger_of):
                continue
            if len(key) > ID_LENGTH_MAX:
                raise FileError(
                    f"is longer than the limit of {ID_LENGTH_MAX} characters for an id", line, key
                )
            if effect is Effect.UNKNOWN:
                if self._ledger_of:
                    raise unknown_status(line, status or kind)
                yield line, key, effect, 0, "", None, (status or kind)[:60].replace("\0", ""), False
                continue
            currency = self._currency(currency, line)
            amount_minor = self._amount(amount, credit, debit, currency, line)
            is_success = effect is Effect.SUCCESS and amount_minor >= 0
            day = self._day(when, zone, line, is_success) if when else None
            own_id = _row_id(row_id) if row_id else None
            yield line, key, effect, amount_minor, currency, day, own_id, False
            if refund_id and refund_id != key and not is_success and refund_id.isprintable():
                yield line, refund_id, effect, amount_minor, currency, day, own_id, True
        if first_without_id and not has_ids:
            problem = "no row has a transaction_id; name the column with our reference under `columns`"
            raise FileError(problem, first_without_id)

    def _read_effect(self, status: str, kind: str) -> Effect:
        by_status = self._words.get(header_key(status), Effect.UNKNOWN)
        by_type = self._words.get(header_key(kind), Effect.UNKNOWN)
        if "status" not in self._table.found or (not status and kind):
            return by_type if kind else Effect.SUCCESS
        if by_status is Effect.SUCCESS and by_type is not Effect.UNKNOWN:
            return by_type
        # A refund or a void that failed says nothing about its charge.
        return Effect.IGNORE if by_status is Effect.FAILED and by_type in _RETURNS else by_status

    def _currency(self, text: str, line: int) -> str:
        currency = text if text in EXPONENTS else label(text) or self._layout.currency
        if currency is None or currency not in EXPONENTS:
            raise FileError("is not a currency; write its ISO 4217 code, such as EUR", line, text)
        return currency

    def _amount(self, amount: str, credit: str, debit: str, currency: str, line: int) -> int:
        exponent = EXPONENTS[currency] if self._layout.units == "major" else 0
        read = self._amounts.minor
        if credit or debit:
            minor = (read(credit, exponent, line) if credit else 0) - abs(read(debit or "0", exponent, line))
        else:
            minor = read(amount, exponent, line)
        if abs(minor) > AMOUNT_MINOR_MAX:
            raise FileError("is too large for an amount; check the column", line, amount or credit or debit)
        return minor

    def _day(self, text: str, zone: str, line: int, is_success: bool) -> date:
        """The calendar day, which stays the same when a spreadsheet drops the time of day."""
        days = self._dates.get((text, zone))
        if days is None:
            if len(self._dates) > _DATES_CACHED:
                self._dates.clear()
            local = self._times.instant(text, line, zone).astimezone(self._calendar.zone)
            # A bare date, which reads as midnight, names its business day itself.
            business_day = local.date() if local.time() == time.min else self._calendar.day_of(local)
            days = self._dates[text, zone] = local.date(), business_day
        # A refund's row may bear its charge's date, so only successes show which days the file is about.
        if is_success:
            self._days_with_successes.add(days[1])
        return days[1] if self._ledger_of else days[0]


def _row_id(text: str) -> str | None:
    """In a form that survives a spreadsheet, or none if it did not."""
    is_whole = "E+" not in text and text.isprintable() and len(text) <= ID_LENGTH_MAX
    return text.lstrip("0") if is_whole else None
