"""What is open now. It is read from counters, so the cost does not grow with the transactions."""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime

from msgspec import Struct

from ...domain.model import Queue
from ...domain.monitoring.measures import Measure, Readings
from ...store import measures, work
from ...store.database import DatabaseUnavailable
from ...store.measures import ByProvider
from ...store.work import Lane
from ..core import Core


class Stake(Struct):
    """The open transactions of one currency."""

    currency: str
    count: int
    amount_minor: int


class Backlog(Struct, kw_only=True):
    """What one provider has open now."""

    open: int
    oldest_open_at: datetime | None
    focused: int
    oldest_focused_at: datetime | None
    # How long its longest-waiting call has been due.
    overdue_seconds: float
    at_stake: list[Stake]
    # Open cases by reason.
    cases: dict[str, int]


def current(core: Core) -> dict[str, Backlog]:
    return by_provider(core, current_totals(core))


def current_totals(core: Core) -> ByProvider:
    catch_up(core)
    return measures.totals(core.database)


def by_provider(core: Core, totals: ByProvider) -> dict[str, Backlog]:
    """Of each configured provider, and of any other that still has something open."""
    now = core.clock.now()
    lingering = [name for name, each in totals.items() if name and each.total(Measure.OPEN)]
    names = list(dict.fromkeys([*core.adapters, *lingering]))
    oldest = measures.oldest(core.database, names)
    lanes = [Lane(queue, name) for name in names for queue in (Queue.INQUIRY, Queue.FOCUSED)]
    overdue = defaultdict[str, float](float)
    for lane, due_at in work.first_due(core.database, lanes, now).items():
        overdue[lane.provider] = max(overdue[lane.provider], (now - due_at).total_seconds())
    return {
        name: Backlog(
            open=totals[name].total(Measure.OPEN),
            oldest_open_at=oldest.get((name, Measure.OPEN_SINCE)),
            focused=totals[name].total(Measure.FOCUSED),
            oldest_focused_at=oldest.get((name, Measure.FOCUSED_SINCE)),
            overdue_seconds=overdue[name],
            at_stake=stakes(totals[name]),
            cases=dict(+totals[name][Measure.CASES]),
        )
        for name in names
    }


def catch_up(core: Core) -> None:
    # A database that has turned read-only can still show what it has.
    with suppress(DatabaseUnavailable):
        measures.roll_up(core.database)


def stakes(readings: Readings) -> list[Stake]:
    counts: Counter[str] = +readings[Measure.OPEN]
    return [Stake(code, count, readings[Measure.AT_STAKE][code]) for code, count in counts.most_common()]
