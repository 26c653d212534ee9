"""How many of a lane's due calls may start now. What is held back here is not claimed, and so not spent."""

from datetime import datetime

from ..store import work
from ..store.work import Lane
from .core import Core


def admit(core: Core, lane: Lane, wanted: int, now: datetime) -> tuple[int, float | None]:
    """Gives the number, and if more is being held back, the seconds until it is worth asking again."""
    if quiet_seconds := core.throttle.quiet_seconds(lane.provider):
        return 0, quiet_seconds
    rate = core.adapters[lane.provider].settings.calls_per_window
    if rate is None:
        return wanted, None
    # Counted first, because a call taken from the limit cannot be given back.
    due = work.count_due(core.database, lane, wanted, now)
    if not due:
        return 0, None
    granted, wait_seconds = core.throttle.take(lane.provider, rate, due)
    return granted, wait_seconds if granted < due else None
