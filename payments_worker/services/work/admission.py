"""How many of a lane's due calls may start now. What is held back here is not claimed, and so not spent."""

from datetime import datetime

from ...domain.monitoring.breaker import Breaker, BreakerState
from ...store import health, work
from ...store.work import Lane
from ..core import Core
from .breakers import PROBES_PER_TURN

_RAMP_WAIT_SECONDS = 0.25


def admit(
    core: Core, lane: Lane, wanted: int, breaker: Breaker | None, now: datetime
) -> tuple[int, float | None]:
    """Gives the number, and if more is being held back, the seconds until it is worth asking again."""
    if quiet_seconds := core.throttle.quiet_seconds(lane.provider):
        return 0, quiet_seconds
    rate = core.adapters[lane.provider].settings.calls_per_window
    if breaker and breaker.state(now) is BreakerState.CLOSED:
        breaker = None
    if rate is None and breaker is None:
        return wanted, None
    # Counted first, because a call taken from a limit cannot be given back.
    due = work.count_due(core.database, lane, wanted, now)
    allowed, wait_seconds = (
        past_breaker(core, lane.provider, due, breaker, now) if due and breaker else (due, None)
    )
    if not allowed or rate is None:
        return allowed, wait_seconds
    granted, rate_wait_seconds = core.throttle.take(lane.provider, rate, allowed)
    return granted, rate_wait_seconds if granted < allowed else wait_seconds


def past_breaker(
    core: Core, peer: str, due: int, breaker: Breaker, now: datetime
) -> tuple[int, float | None]:
    if breaker.state(now) is BreakerState.RAMPING:
        granted = health.take_ramp_calls(core.database, peer, due, breaker.ramp_calls(now))
        return granted, _RAMP_WAIT_SECONDS if granted < due else None
    wait = breaker.probe_wait(now, core.settings.breaker.probe_every)
    has_turn = health.take_probe_turn(core.database, peer, now, now + wait)
    return min(due, PROBES_PER_TURN) if has_turn else 0, min(wait, breaker.closes_at - now).total_seconds()
