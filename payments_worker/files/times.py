"""Reads written dates and times, and refuses those that could mean two things."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from dateutil import parser

from payments_worker.files.model import FileError

_ORDERS = ("dmy", "mdy", "ymd")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)|\d{8}T")
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?[-/.년年] ?(\d\d?) ?[-/.월月] ?(\d{1,4}) ?[.일日]?")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d{4}\.?")
_CLOCK = re.compile(
    r"(?:T|\bat )?(?P<korean>오전|오후)? ?(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?P<half>[AaPp](?=\.?[Mm]\b))?(?(half)\.?[Mm]\.?)"
    r" ?(?P<zone>(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?|[A-Za-z]+(?:/[\w/+-]+)?)?"
)
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?")
# Only abbreviations with one meaning: CST, IST and BST each have several.
_ABBREVIATIONS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "KST": 9, "JST": 9}
_ABBREVIATIONS |= {"SGT": 8, "HKT": 8, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "AEST": 10, "AEDT": 11}
_SPREADSHEET_EPOCH = datetime.combine(date(1899, 12, 30), time())


class Times:
    """`column` gives the file's other dates, which may settle the order of one such as 01/02/2026."""

    def __init__(
        self,
        date_order: str | None = None,
        timezone: str | None = None,
        column: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        if date_order not in (None, *_ORDERS):
            raise FileError(f"`date_order` must be dmy, mdy or ymd, not {date_order!r}")
        self._order = date_order
        self._column = column
        try:
            self._zone = _named_zone(timezone) if timezone else None
        except ValueError:
            raise FileError(f"`timezone` {timezone!r} is unknown; use a name such as Asia/Seoul") from None

    def instant(self, text: str, line: int, zone: str = "") -> datetime:
        """The moment in UTC. A time without a zone is in `zone` (from a column beside it), or else in
        `timezone`. A bare date is its midnight, and an hour that the clocks repeat is its first."""
        moment = self._read(text, line, zone)
        if moment.tzinfo is None:
            if self._zone is None:
                raise FileError("has no time zone; set `timezone`, such as Asia/Seoul or UTC", line, text)
            moment = moment.replace(tzinfo=self._zone)
        return moment.astimezone(UTC)

    def _read(self, text: str, line: int, zone: str) -> datetime:
        try:
            moment = _machine_written(text) or self._hand_written(text, line)
            if not 1970 <= moment.year < 2200:
                raise ValueError(text)
        except (ValueError, OverflowError):
            raise FileError("is not a date; write it like 2026-01-31T14:05:00+09:00", line, text) from None
        if moment.tzinfo or not zone:
            return moment
        try:
            return moment.replace(tzinfo=_zone(zone))
        except ValueError:
            if self._zone is None:
                raise FileError("is not a certain time zone; set `timezone`", line, zone) from None
            return moment

    def _hand_written(self, text: str, line: int) -> datetime:
        written, clock = _split(text)
        days = _days(written)
        if self._order and "" not in days:
            days = {order: day for order, day in days.items() if order == self._order}
            if not days:
                raise FileError(f"is not a date when `date_order` is {self._order}", line, text)
        elif len(set(days.values())) > 1:
            days = {order: day for order, day in days.items() if order in self._orders_possible} or days
            if "dmy" in days and _DOTTED.fullmatch(written):
                # Where dates are written with points and the year last, the day comes first.
                days = {"dmy": days["dmy"]}
            if len(set(days.values())) > 1:
                raise FileError(f"has no certain order; set `date_order` to {' or '.join(days)}", line, text)
        return datetime.combine(next(iter(days.values())), _time(clock) if clock else time())

    @cached_property
    def _orders_possible(self) -> set[str]:
        orders = set(_ORDERS)
        for text in self._column():
            with suppress(ValueError, OverflowError):
                if not _ISO.match(text) and "" not in (days := _days(_split(text)[0])):
                    orders &= days.keys()
        return orders


def _machine_written(text: str) -> datetime | None:
    if _ISO.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    whole, _, fraction = text.replace(",", ".").partition(".")
    if not (whole + fraction).isdecimal():
        return None
    if len(text) in (8, 12, 14) and not fraction:
        return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    if len(whole) in (10, 13):
        return datetime.fromtimestamp(float(f"{whole}.{fraction}") / 10 ** (len(whole) - 10), UTC)
    if len(whole) == 5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(f"{whole}.{fraction}") * 86400))
    return None


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    """The date as written, and the time of day that stood beside it."""
    if len(text) > 80:
        raise ValueError(text)
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    clock = _CLOCK.search(text)
    return (f"{text[: clock.start()]} {text[clock.end() :]}".strip(" ,") if clock else text), clock


@lru_cache(maxsize=4096)
def _days(written: str) -> dict[str, date]:
    """The day meant under each possible order, or under "" where the spelling leaves no choice."""
    numeric = _NUMERIC_DATE.fullmatch(written)
    if not numeric:
        return {"": _named_day(written)}
    first, second, third = numeric.groups()
    if len(first) == 4:
        return {"": date(int(first), int(second), int(third))}
    days = {}
    for order in _ORDERS:
        parts = dict(zip(order, (first, second, third), strict=True))
        if len(parts["y"]) in (2, 4) and len(parts["d"]) <= 2:
            with suppress(ValueError):
                year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
                days[order] = date(year, int(parts["m"]), int(parts["d"]))
    if not days:
        raise ValueError(written)
    return days


def _named_day(written: str) -> date:
    # dateutil takes whatever is missing from a default, so two defaults expose an incomplete date.
    defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 2, tzinfo=UTC))
    one, other = (
        parser.parse(written, default=default, dayfirst=True, ignoretz=True) for default in defaults
    )
    if one != other or one.time() != time() or not re.search(_MONTH, written, re.I):
        raise ValueError(written)
    return one.date()


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if (half := clock["korean"] or clock["half"]) and hour <= 12:
        hour = hour % 12 + (12 if half in ("오후", "P", "p") else 0)
    microsecond = int((clock["fraction"] or "").ljust(6, "0")[:6])
    zone = _zone(clock["zone"]) if clock["zone"] else None
    return time(hour, int(clock["minute"]), int(clock["second"] or 0), microsecond, zone)


@lru_cache(maxsize=256)
def _zone(name: str) -> tzinfo:
    """A zone as a file writes it, where CET is the winter offset and not the region."""
    if name.upper() in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[name.upper()]))
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    return _named_zone(name)


def _named_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, OSError) as error:
        raise ValueError(name) from error
