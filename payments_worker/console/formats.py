"""Times, durations and numbers as the pages write them."""

from datetime import UTC, datetime, timedelta

from markupsafe import Markup

ABSENT = "\N{EN DASH}"

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def utc(moment: datetime, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return moment.astimezone(UTC).strftime(pattern)


def duration(length: timedelta | float | None) -> str:
    """In its largest unit, and the next one while that still matters. A number is seconds."""
    if length is None:
        return ABSENT
    seconds = abs(length.total_seconds() if isinstance(length, timedelta) else length)
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    index = next(index for index, (_, size) in enumerate(_UNITS) if seconds >= size)
    unit, size = _UNITS[index]
    whole, rest = divmod(int(seconds), size)
    if unit == "s" or whole >= 10 or rest < _UNITS[index + 1][1]:
        return f"{whole} {unit}"
    smaller, smaller_size = _UNITS[index + 1]
    return f"{whole} {unit} {rest // smaller_size} {smaller}"


def age(moment: datetime, now: datetime) -> str:
    seconds = int((now - moment).total_seconds())
    if seconds == 0:
        return "just now"
    length = duration(abs(seconds) if abs(seconds) < 60 else abs(seconds) // 60 * 60)
    return f"{length} ago" if seconds > 0 else f"in {length}"


def number(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.0f}"


def percent(share: float | None) -> str:
    if share is None:
        return ABSENT
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_code(text: str) -> Markup:
    """The services mark commands with backticks, for the terminal."""
    pieces = enumerate(text.split("`"))
    return Markup().join(
        Markup("<code>{}</code>").format(each) if index % 2 else each for index, each in pieces
    )


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()
