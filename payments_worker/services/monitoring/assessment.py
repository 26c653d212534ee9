"""Judging each provider by its measures: its breaker, its health, and how fast it answers."""

from datetime import datetime, timedelta

import structlog

from ...domain.monitoring import breaker
from ...domain.monitoring.health import (
    BASELINE,
    HEALTH_MIN,
    RECENT,
    WINDOW,
    Limits,
    Rate,
    Trouble,
    gateway_rate,
    judge,
    judge_silence,
    next_health,
    own_rate,
)
from ...domain.monitoring.measures import ANSWERED, FAILED, Measure, Readings
from ...store import health, measures
from ...store.health import ProviderState
from ...store.measures import Span
from ..core import Core

_RATES = (Measure.TIMEOUTS, Measure.GATEWAY_CALLS, Measure.INQUIRIES)
_P99_SAMPLES_MIN = 100
_BREAKER_OPEN = Trouble(0, "the breaker is open, as inquiries about many transactions got no answer")
_STILL_DOWN = Trouble(HEALTH_MIN, "no inquiry has been answered since the breaker closed")

log = structlog.get_logger()


def assess(core: Core, now: datetime) -> None:
    settings, states = core.settings.health, health.read_all(core.database)
    since = Span.MINUTE.floor(now - WINDOW)
    windows = measures.sums(core.database, Span.MINUTE, (*_RATES, Measure.ANSWER_TIME), since)
    for name in core.adapters:
        state, window = states.get(name, ProviderState()), windows[name]
        is_open = _keep_breaker(core, name, state, now)
        finding = _BREAKER_OPEN if is_open else _degradation(core, name, state, window, now)
        target, text = finding or _still_down(core, name, state, now) or judge_silence(window) or (1, None)
        value = next_health(state.health, target, now - (state.assessed_at or now), settings.recover_over)
        answers = window.spread(Measure.ANSWER_TIME)
        p99_seconds = answers.p99_seconds if answers.count >= _P99_SAMPLES_MIN else None
        if min(value, state.health) < 1 or p99_seconds != state.answer_p99_seconds:
            health.record(core.database, name, value, text, p99_seconds, now)


def _keep_breaker(core: Core, name: str, state: ProviderState, now: datetime) -> bool:
    """Open it if need be. Gives whether it is open."""
    settings = core.settings.breaker
    if not settings.enabled:
        return False
    if state.closes_at and now < state.closes_at:
        return True
    inquiries = _lately(core, name, state, breaker.WINDOW, now)[Measure.INQUIRIES]
    if not breaker.should_open(inquiries[FAILED], inquiries[ANSWERED], settings.transactions_min):
        return False
    health.open_breaker(core.database, name, now, now + breaker.OPEN_AT_MOST)
    log.warning("breaker.opened", provider=name, failed=inquiries[FAILED], answered=inquiries[ANSWERED])
    return True


def _degradation(
    core: Core, name: str, state: ProviderState, window: Readings, now: datetime
) -> Trouble | None:
    settings = core.settings.health
    gateway, own = gateway_rate(window), own_rate(window)
    if max(gateway.failed if gateway.calls else 0, own.failed) < settings.failures_min:
        return None
    recent = _lately(core, name, state, RECENT, now)
    # A gateway that posts its counts seldom may have none in the last moments.
    recent_calls = gateway_rate(recent).calls or gateway.calls * (RECENT / WINDOW)
    recent_gateway = Rate(gateway_rate(recent).failed, recent_calls)
    usual_gateway, usual_own = _baselines(core, name, now)
    limits = Limits(settings.failures_min, settings.rate_min)
    findings = (
        judge("the gateway's calls timed out", usual_gateway, gateway, recent_gateway, limits),
        judge("our inquiries got no answer", usual_own, own, own_rate(recent), limits),
    )
    return min(filter(None, findings), default=None)


def _still_down(core: Core, name: str, state: ProviderState, now: datetime) -> Trouble | None:
    """A breaker that closed only because its time ran out is no recovery, while calls go on failing."""
    if state.opened_at is None or state.health == 1:
        return None
    answered_at = measures.changed_at(core.database, name, Measure.INQUIRIES, ANSWERED)
    if answered_at and answered_at >= Span.SECOND.floor(state.closes_at or now):
        return None
    recent = measures.sums_after(core.database, [Measure.CALL_FAILURES], now - RECENT)
    return _STILL_DOWN if recent[name].total(Measure.CALL_FAILURES) else None


def _lately(core: Core, name: str, state: ProviderState, period: timedelta, now: datetime) -> Readings:
    """What came before the breaker last closed has been acted on already."""
    after = max(now - period, state.closes_at or now - period)
    return measures.sums_after(core.database, _RATES, after)[name]


def _baselines(core: Core, name: str, now: datetime) -> tuple[Rate, Rate]:
    until = Span.HOUR.floor(now - WINDOW)
    hours = measures.periods(core.database, Span.HOUR, _RATES, now - BASELINE)
    earlier = [each[name] for at, each in hours.items() if at < until]
    return _sum(list(map(gateway_rate, earlier))), _sum(list(map(own_rate, earlier)))


def _sum(rates: list[Rate]) -> Rate:
    """An hour whose calls nobody counted would make timeouts look usual."""
    return Rate(sum(each.failed for each in rates if each.calls), sum(each.calls for each in rates))
