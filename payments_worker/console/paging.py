"""Keeps a search quick when no index serves its filter, by looking only so far back for each page."""

from dataclasses import replace
from datetime import datetime, timedelta

from ..domain.model import OPEN_STATES
from ..store import search
from ..store.database import Database
from ..store.search import OPEN, Cursor, Filter, Page
from .filters import ROWS

LOOKED_AT_MAX = 50_000


def search_once(database: Database, wanted: Filter, after: Cursor | None) -> Page:
    """A page that is not full, yet has a next one, stopped at that one's time."""
    horizon = _horizon(database, wanted, after) if _may_scan(wanted) else None
    found = search.page(database, replace(wanted, since=horizon or wanted.since), after=after, most=ROWS)
    return found._replace(next=Cursor(horizon, "")) if horizon and not found.next else found


def _may_scan(wanted: Filter) -> bool:
    is_open = bool(wanted.states) and set(wanted.states) <= {OPEN, *OPEN_STATES}
    return bool(wanted.states or wanted.provider or wanted.kind) and not (
        wanted.reference or wanted.holds or is_open
    )


def _horizon(database: Database, wanted: Filter, after: Cursor | None) -> datetime | None:
    """How far back about LOOKED_AT_MAX rows reach; None if there are no more than that."""
    indexed = Filter(merchant=wanted.merchant, since=wanted.since, until=wanted.until)
    newest = search.page(database, indexed, after=after, most=1).transactions
    if not newest:
        return None
    step, left = timedelta(seconds=1), LOOKED_AT_MAX
    horizon = newest[0].reported_at - step
    if search.count(database, replace(indexed, until=newest[0].reported_at), most=left + 1) <= left:
        return None
    while not (wanted.since and horizon <= wanted.since):
        further = max(horizon - step, wanted.since or horizon - step)
        stretch = replace(indexed, since=further, until=horizon)
        left -= search.count(database, stretch, most=left + 1)
        if left < 0 or step > timedelta(days=3650):
            return horizon
        horizon, step = further, step * 2
    return None
