"""A settlement table, or the gateway's ledger, as rows to stage."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date, time
from functools import lru_cache
from pathlib import Path

from ...domain.model import Kind
from ...domain.settlement.days import Calendar, period
from ...domain.settlement.rows import Effect
from ...files import FileError
from ...files.model import composed, header_key
from ...settings.settlement import Layout
from ...store.settlement.known import Known
from ...store.settlement.staging import BATCH, Staged
from .figures import Figures
from .layouts import NAMES, open_table
from .unread import UnreadColumns
from .words import GIVEN_BACK, Meaning, Vocabulary

ID_LENGTH_MAX = 500
_DATES_CACHED = 50_000
_WIDTH = len(NAMES)
_OF_A_CHARGE = (Effect.TAKEN_BACK, Effect.TAKEN_BACK_RETURNED)

# Gives those of some ids that are our transactions at the report's provider.
LookUp = Callable[[Collection[str]], Mapping[str, Known]]


def unknown_status(line: int, unclear: str | None) -> FileError:
    """`unclear` is what a row of unknown effect carries in place of its row id."""
    return FileError(
        f"{unclear} has no meaning that we are sure of; say what it means under `statuses`: "
        "success, refund, refund_returned, reversed, taken_back, taken_back_returned, failed or ignore",
        line,
    )


def file_name(path: Path) -> str:
    return path.name.encode(errors="replace").decode()


class FileReport:
    """`count` and `days` are complete once `rows` has been read to its end.

    `provider_names` are those that a provider column may hold. A report with any other is refused, and a
    ledger's rows with any other are left out.
    """

    def __init__(
        self,
        path: Path,
        layout: Layout,
        calendar: Calendar,
        provider_names: Collection[str] = (),
        look_up: LookUp = lambda ids: {},
        *,
        is_ledger: bool = False,
    ) -> None:
        self.name = file_name(path)
        self.count = 0
        table, self.dated_by_settlement = open_table(path, layout, calendar.zone.key)
        self._table, self._layout, self._calendar = table, layout, calendar
        self._provider_names, self._look_up, self._is_ledger = provider_names, look_up, is_ledger
        self._is_provider = lru_cache(maxsize=1024)(
            lambda text: header_key(text) in map(header_key, provider_names)
        )
        vocabulary = Vocabulary(
            layout.statuses, has_status="status" in table.found, is_journal="credit" in table.found
        )
        self._meaning = lru_cache(maxsize=1024)(vocabulary.meaning)
        self._figures = Figures(table, layout)
        self._unread = self._unread_columns()
        self._times = table.times("date")
        self._dates: dict[tuple[str, str], tuple[date, date]] = {}
        self._days_with_successes: set[date] = set()
        # Rows that can only be read beside our own record of the transaction.
        self._doubtful: list[Staged] = []
        # The payments that a row with a total has shown as given back.
        self._given_back: set[str] = set()

    @property
    def days(self) -> set[date]:
        return period(self._days_with_successes)

    def rows(self, progress: Callable[[int, int], None]) -> Iterator[Staged]:
        has_ids, first_without_id, foreign = False, None, None
        for line, cells in self._table.rows():
            key, _, _, _, _, status, kind, when, _, _, _, provider, _, _, _ = cells[:_WIDTH]
            if not line % 8192:
                progress(self._table.position, self._table.size)
            if not (key or status or kind or when):
                # A total with no label.
                continue
            if provider and not self._is_provider(provider):
                foreign = foreign or self._foreign(line, provider)
                if self._is_ledger:
                    continue
                raise foreign
            self.count += 1
            meaning = self._meaning(status, kind)
            if key:
                has_ids = True
            elif meaning.effect is Effect.SUCCESS:
                first_without_id = first_without_id or line
            if key and (meaning.effect is not Effect.IGNORE or self._is_ledger):
                yield from self._staged(line, cells, meaning)
            if len(self._doubtful) >= BATCH:
                yield from self._settle_doubts()
        yield from self._settle_doubts()
        if foreign and not self.count:
            raise foreign
        if first_without_id and not has_ids:
            problem = "no row has a transaction_id; name the column with our reference under `columns`"
            raise FileError(problem, first_without_id)
        self._check_one_row_each()

    def _staged(self, line: int, cells: list[str], meaning: Meaning) -> list[Staged]:
        own, effect = cells[:_WIDTH], meaning.effect
        key, amount, credit, debit, currency, status, kind, when, zone, row_id, refund_id = own[:11]
        returned, remaining, direction = own[12:]
        if len(key) > ID_LENGTH_MAX:
            raise FileError(f"is longer than the limit of {ID_LENGTH_MAX} characters for an id", line, key)
        if self._is_ledger and not key.isascii():
            key = composed(key)
        if effect is Effect.UNKNOWN:
            unclear = self._unclear(meaning, status, kind)
            if self._is_ledger:
                raise unknown_status(line, unclear)
            return [(line, key, effect, 0, "", None, unclear, False)]
        currency = self._figures.currency(currency, line)
        amount_minor = self._figures.amount(amount, credit, debit, direction, currency, line)
        gone_back = 0
        if returned or remaining:
            gone_back = self._figures.gone_back(effect, amount_minor, returned, remaining, currency, line)
        if len(cells) > _WIDTH and effect is not Effect.IGNORE:
            if self._unread.names is not self._table.unread:
                self._unread = self._unread_columns()
            self._unread.check(cells[_WIDTH:], line, effect, amount_minor, is_whole=not gone_back)

        is_success = bool(gone_back) or (effect is Effect.SUCCESS and amount_minor >= 0)
        day = self._day(when, zone, line, is_success) if when else None
        own_id = _row_id(row_id) if row_id else None
        if gone_back:
            if effect in GIVEN_BACK:
                self._given_back.add(key)
                # Its date may be the refund's, which would make the payment look like a second one.
                day = day if self._is_ledger else None
            return [
                (line, key, Effect.SUCCESS, amount_minor, currency, day, own_id, False),
                (line, key, Effect.RETURNED_SO_FAR, gone_back, currency, day, own_id, False),
            ]
        rows: list[Staged] = [(line, key, effect, amount_minor, currency, day, own_id, False)]
        if (is_success and not amount_minor) or (meaning.is_partial and amount_minor > 0):
            self._doubtful.append(rows.pop())
        if refund_id and refund_id != key and effect not in _OF_A_CHARGE and refund_id.isprintable():
            rows.append((line, refund_id, effect, amount_minor, currency, day, own_id, True))
        return rows

    def _settle_doubts(self) -> Iterator[Staged]:
        rows, self._doubtful = self._doubtful, []
        ours = self._look_up({form for row in rows for form in (row[1], composed(row[1]))})
        for row in rows:
            line, key, effect, amount_minor = row[:4]
            known = ours.get(key) or ours.get(composed(key))
            if effect is Effect.SUCCESS:
                # A fee's row has a gross of 0, and so has the check of a card.
                if known and not known.amount_minor:
                    yield row
            elif known and known.kind is Kind.CHARGE and amount_minor >= known.amount_minor:
                problem = (
                    "is partly refunded, yet the row has its whole amount; name the column with what went "
                    "back, or with what is left, as `returned` or `remaining` under `columns`"
                )
                raise FileError(problem, line, key)
            else:
                yield row

    def _check_one_row_each(self) -> None:
        """If we guessed wrongly at a column of totals, a sale and its refund would count as two sales."""
        if not self._given_back or not self._figures.guessed:
            return
        for line, cells in self._table.rows():
            key, status, kind = composed(cells[0]) if self._is_ledger else cells[0], cells[5], cells[6]
            if key in self._given_back and self._meaning(status, kind).effect is Effect.SUCCESS:
                raise FileError(
                    f"has a row as paid and another as refunded; {self._figures.advice()}", line, key
                )

    def _unread_columns(self) -> UnreadColumns:
        table, layout = self._table, self._layout
        lacks_status = "status" not in table.headings and "status" not in layout.columns
        return UnreadColumns(table.unread, layout.ignored_headings, lacks_status=lacks_status)

    def _unclear(self, meaning: Meaning, status: str, kind: str) -> str:
        words = " ".join((status if column == "status" else kind)[:60] for column in meaning.unclear)
        headings = (repr(self._table.headings.get(column, column)[:60]) for column in meaning.unclear)
        return f"{words!r} under {' and '.join(headings)}"

    def _foreign(self, line: int, provider: str) -> FileError:
        problem = (
            f"under {self._table.headings['provider']!r} is not {' or '.join(self._provider_names)}; "
            "check the file and --provider, or name that column under `ignore_columns`"
        )
        return FileError(problem, line, provider)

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
        return days[1] if self._is_ledger else days[0]


def _row_id(text: str) -> str | None:
    """In a form that survives a spreadsheet, or none if it did not."""
    is_whole = "E+" not in text and text.isprintable() and len(text) <= ID_LENGTH_MAX
    return text.lstrip("0") if is_whole else None
