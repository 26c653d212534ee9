"""Pruning closed work. Never anything open, planned, undelivered or with an open case."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from ...store import heartbeats, holds, retention
from ...store.search import Cursor
from ..core import Core

EVERY = timedelta(minutes=10)
PUSHED_EVENTS_AFTER = timedelta(days=90)

_ALLOWANCES_KEPT = timedelta(days=30)
_BATCH = 500
# For each of the two kinds, so that a first pass over years of records leaves the database to the workers.
_TIME_MAX = timedelta(minutes=1)

Place = TypeVar("Place")


def prune(core: Core) -> dict[str, int]:
    """One bounded pass. Gives how many events and payments went."""
    database, now, counts = core.database, core.clock.now(), {}
    if not heartbeats.take_turn(database, "prune", now, EVERY / 2):
        return {}
    holds.prune(database, now - max(_ALLOWANCES_KEPT, core.settings.brake.within))
    if age := events_kept_for(core):
        counts["events"] = _in_batches(core, partial(retention.prune_events, database, now - age), 0)
    if age := payments_kept_for(core):
        start = Cursor(datetime.min.replace(tzinfo=UTC), "")
        counts["payments"] = _in_batches(core, partial(retention.prune_payments, database, now - age), start)
    return counts


def events_kept_for(core: Core) -> timedelta | None:
    age = core.settings.retention.events_after
    if age is None and core.settings.events.url:
        return PUSHED_EVENTS_AFTER
    return age if isinstance(age, timedelta) else None


def payments_kept_for(core: Core) -> timedelta | None:
    """Past these windows, a payment that is reported anew can be neither sent again nor failed as unknown."""
    age = core.settings.retention.payments_after
    if not isinstance(age, timedelta):
        return None
    providers = [adapter.settings for adapter in core.adapters.values()]
    return max([age, *(window for each in providers for window in (each.lookup_horizon, each.resend_within))])


def _in_batches(core: Core, step: Callable[[Place, int], tuple[int, Place | None]], start: Place) -> int:
    total, deadline = 0, core.clock.now() + _TIME_MAX
    place: Place | None = start
    while place is not None and core.clock.now() < deadline:
        gone, place = step(place, _BATCH)
        total += gone
    return total
