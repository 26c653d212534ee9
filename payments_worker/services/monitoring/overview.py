"""How things stand, and what happened over a period: the figures of the console's pages and charts."""

from collections import defaultdict
from datetime import datetime, timedelta

from msgspec import Struct

from ...domain.model import TimeoutType
from ...domain.monitoring.alerts import Alert
from ...domain.monitoring.health import gateway_rate
from ...domain.monitoring.measures import COUNTERS, Measure, Readings, Spread
from ...store import alerts, measures
from ...store.measures import ByProvider, Span
from ..core import Core
from . import backlogs, liveness, routing
from .backlogs import Backlog, Stake

PERIOD_MAX = timedelta(days=30)
_BY_MINUTE_UP_TO = timedelta(hours=3)
_CHARTED = (
    Measure.TIMEOUTS,
    Measure.RESOLVED,
    Measure.PHANTOMS,
    Measure.CALL_FAILURES,
    Measure.RECOVERY,
    Measure.LATENESS,
)


class Measures(Struct, kw_only=True):
    """What happened at one provider over a period. A rate is None where it has no denominator."""

    timeouts: int
    timeouts_by_type: dict[str, int]
    timeouts_by_segment: dict[str, int]
    gateway_calls: int
    timeout_rate: float | None
    # The part of calls that did not end in a socket timeout: the gateway's if it counts them, else ours.
    network_quality: float | None
    resolved: int
    resolved_by_state: dict[str, int]
    failures_by_cause: dict[str, int]
    phantom_successes: int
    phantom_success_rate: float | None
    calls: int
    call_failures_by_cause: dict[str, int]
    recovery: Spread
    lateness: Spread
    answer_time: Spread


class ProviderOverview(Struct):
    name: str
    # None for a provider that has left the configuration.
    route: routing.Route | None
    backlog: Backlog
    measures: Measures


class Overview(Struct, kw_only=True):
    now: datetime
    since: datetime
    at_stake: list[Stake]
    # Open cases by reason, those of no provider included.
    cases: dict[str, int]
    providers: list[ProviderOverview]
    alerts: list[Alert]
    heartbeats: list[liveness.Heartbeat]


class Point(Struct, kw_only=True):
    """One step of a chart, beginning at `at`."""

    at: datetime
    timeouts_by_type: dict[str, int]
    resolved: int
    phantom_successes: int
    call_failures: int
    recovery: Spread
    lateness: Spread


def overview(core: Core, period: timedelta = timedelta(hours=24)) -> Overview:
    now, totals = core.clock.now(), backlogs.current_totals(core)
    span, since = _steps(now, period)
    in_period = measures.sums(core.database, span, COUNTERS, since)
    routes, of_all = routing.routes(core), _together(totals)
    return Overview(
        now=now,
        since=since,
        at_stake=backlogs.stakes(of_all),
        cases=dict(+of_all[Measure.CASES]),
        providers=[
            ProviderOverview(name, routes.get(name), backlog, measures_of(in_period[name]))
            for name, backlog in backlogs.by_provider(core, totals).items()
        ],
        alerts=alerts.firing(core.database),
        heartbeats=liveness.read(core),
    )


def series(core: Core, period: timedelta = timedelta(hours=24), provider: str | None = None) -> list[Point]:
    """One provider's chart, or that of all together: by the minute up to three hours, else by the hour."""
    now = core.clock.now()
    backlogs.catch_up(core)
    span, since = _steps(now, period)
    found = measures.periods(core.database, span, _CHARTED, since)
    step = timedelta(seconds=span)
    points = []
    for at in (since + index * step for index in range((now - since) // step + 1)):
        by_provider = found.get(at) or defaultdict(Readings)
        points.append(_point(at, by_provider[provider] if provider else _together(by_provider)))
    return points


def measures_of(readings: Readings) -> Measures:
    gateway, calls = gateway_rate(readings), readings.total(Measure.CALLS)
    resolved, phantoms = readings.total(Measure.RESOLVED), readings.total(Measure.PHANTOMS)
    broken = readings[Measure.TIMEOUTS if gateway.calls else Measure.CALL_FAILURES][TimeoutType.SOCKET]
    return Measures(
        timeouts=gateway.failed,
        timeouts_by_type=_by_type(readings),
        timeouts_by_segment=dict(readings[Measure.SEGMENTS].most_common()),
        gateway_calls=readings.total(Measure.GATEWAY_CALLS),
        timeout_rate=gateway.value if gateway.calls else None,
        network_quality=max(1 - broken / total, 0) if (total := gateway.calls or calls) else None,
        resolved=resolved,
        resolved_by_state=dict(readings[Measure.RESOLVED].most_common()),
        failures_by_cause=dict(readings[Measure.FAILURES].most_common()),
        phantom_successes=phantoms,
        phantom_success_rate=min(phantoms / resolved, 1) if resolved else None,
        calls=calls,
        call_failures_by_cause=dict(readings[Measure.CALL_FAILURES].most_common()),
        recovery=readings.spread(Measure.RECOVERY),
        lateness=readings.spread(Measure.LATENESS),
        answer_time=readings.spread(Measure.ANSWER_TIME),
    )


def _steps(now: datetime, period: timedelta) -> tuple[Span, datetime]:
    span = Span.MINUTE if period <= _BY_MINUTE_UP_TO else Span.HOUR
    return span, span.floor(now - min(period, PERIOD_MAX))


def _together(by_provider: ByProvider) -> Readings:
    together = Readings()
    for readings in by_provider.values():
        for name, counts in readings.items():
            together[name].update(counts)
    return together


def _by_type(readings: Readings) -> dict[str, int]:
    return {each.value: readings[Measure.TIMEOUTS][each] for each in TimeoutType}


def _point(at: datetime, readings: Readings) -> Point:
    return Point(
        at=at,
        timeouts_by_type=_by_type(readings),
        resolved=readings.total(Measure.RESOLVED),
        phantom_successes=readings.total(Measure.PHANTOMS),
        call_failures=readings.total(Measure.CALL_FAILURES),
        recovery=readings.spread(Measure.RECOVERY),
        lateness=readings.spread(Measure.LATENESS),
    )
