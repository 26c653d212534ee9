"""Reading the feed by cursor.

After a restore, positions are given out a second time. So a cursor also holds a few digits of its event's id,
and is refused unless that event is still the one in its place. No cursor changes anything here: a wrong one
can stop only its own reader.
"""

from datetime import timedelta

import structlog
from msgspec import Struct

from ..store import events
from ..store.events import Envelope
from . import restores
from .core import Core

# A cursor is a 1, twelve digits of position, and five of the id. A number below these is a bare position.
_CHECKED_FROM = 10**17
_CHECK = 10**5
# Retention keeps every event for much longer.
_NEVER_PRUNED_WITHIN = timedelta(days=1)

log = structlog.get_logger()


class EventPage(Struct):
    events: list[Envelope]
    next: str


class UnknownCursor(Exception):
    """Reading on from `after` skips nothing."""

    def __init__(self, after: str) -> None:
        super().__init__(
            "This cursor is not of this feed: it is mistyped or another installation's, or our database has "
            "been restored. Reading on from it would skip events. Go on from this reply's `after`, and drop "
            "the ids that you have seen."
        )
        self.after = after


def read(core: Core, cursor: int, most: int) -> EventPage:
    """Raises UnknownCursor."""
    position, check = divmod(cursor - _CHECKED_FROM, _CHECK) if cursor >= _CHECKED_FROM else (cursor, None)
    if cursor and not _is_ours(core, position, check):
        log.warning("feed.cursor_refused", cursor=cursor)
        found = restores.look(core)
        safe = found.safe_position if found else None
        raise UnknownCursor(str(safe if safe and safe <= position else 0))
    page = events.feed(core.database, position, most)
    envelopes = [events.envelope(each) for each in page]
    if page:
        cursor = _CHECKED_FROM + page[-1].position * _CHECK + _check_of(envelopes[-1])
    return EventPage(envelopes, str(cursor))


def _is_ours(core: Core, position: int, check: int | None) -> bool:
    if check is not None and (nearest := events.last_up_to(core.database, position)):
        if nearest.position == position:
            return _check_of(events.envelope(nearest)) == check
        if nearest.created_at > core.clock.now() - _NEVER_PRUNED_WITHIN:
            return False
    return bool(position <= core.database.value(events.DRAWN))


def _check_of(event: Envelope) -> int:
    return int(event.id[-8:], 16) % _CHECK
