"""A provider's business days, and when a success has been absent from its reports for too long."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)
# Rows further apart than this are strays, and the days between them belong to other reports.
_QUIET_MAX = 7 * DAY
_SATURDAY = 5
# How long a pulled day is followed, for those of its transactions that end later.
FOLLOWED_FOR = 31 * DAY


class Window(NamedTuple):
    """A business day whose successes should all have been listed."""

    start: datetime
    end: datetime
    # A transaction reported later was not ours yet when its row went by.
    reported_before: datetime
    is_in_report: bool


@dataclass(frozen=True, slots=True)
class Calendar:
    zone: ZoneInfo
    cut_off: time
    lag: timedelta
    # Rows bear the day on which they were settled, anything up to `lag` after the transaction's.
    dated_by_settlement: bool

    @property
    def _shift(self) -> timedelta:
        """A cut-off before noon closes the day before; a later one closes its own."""
        since_midnight = datetime.combine(date.min, self.cut_off) - datetime.combine(date.min, time())
        return since_midnight if self.cut_off.hour < 12 else since_midnight - DAY

    def day_of(self, moment: datetime) -> date:
        return (moment.astimezone(self.zone) - self._shift).date()

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone) + self._shift

    def is_past_lag(self, day: date, now: datetime) -> bool:
        return now >= self.start_of(day + DAY) + self.lag

    def listed_before(self, last_day: date) -> datetime:
        """What happened before this moment must be in the books up to that day."""
        return self.start_of(last_day + DAY) - self.lag

    def overdue(self, covered: Collection[date], now: datetime) -> set[date]:
        """The days whose lag has passed, and whose transactions could be in no report but those seen."""
        days = {day - back * DAY for day in covered for back in (0, 1, 2)}
        return {
            day
            for day in days
            if self.is_past_lag(day, now) and all(each in covered for each in self._listed_on(day))
        }

    def windows(
        self, days: Collection[date], earlier: Mapping[date, datetime], now: datetime, *, again: bool = False
    ) -> list[Window]:
        """The overdue days among a report's, and those that have become so since the last report.

        `earlier` gives the days of the reports before it, each with the time of its latest import.
        With `again`, the days that are still followed count as never checked.
        """
        imported_at = {**earlier, **dict.fromkeys(days, now)}
        checked = self.overdue(earlier, max(earlier.values(), default=now))
        if again:
            checked -= set(days_between(max(days) - FOLLOWED_FOR - self.lag, max(days)))
        return [
            Window(
                self.start_of(day),
                self.start_of(day + DAY),
                min(imported_at[each] for each in self._listed_on(day)),
                day in days,
            )
            for day in sorted(self.overdue(imported_at, now))
            if day in days or day not in checked
        ]

    def _listed_on(self, day: date) -> list[date]:
        if not self.dated_by_settlement:
            return [day]
        span = days_between(day, day + -(-self.lag // DAY) * DAY)
        return [each for each in span if each.weekday() < _SATURDAY] or span


def days_between(first: date, last: date) -> list[date]:
    return [first + count * DAY for count in range((last - first).days + 1)]


def period(days_with_rows: Iterable[date]) -> set[date]:
    """The days that a report speaks for."""
    days = set(days_with_rows)
    for first, last in pairwise(sorted(days)):
        if last - first <= _QUIET_MAX:
            days.update(days_between(first, last))
    return days
