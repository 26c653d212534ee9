"""Where the gateway should send its traffic, and how long it should wait."""

from datetime import datetime, timedelta

from msgspec import Struct

from ...domain.attempts import traffic_shares
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...domain.monitoring.health import BASELINE, Verdict, by_hour_of_day, recurring_hours, verdict
from ...domain.monitoring.measures import Count, Measure
from ...domain.policy import Mode, ProviderPolicy
from ...domain.timeouts import LostAnswers, lost_answers
from ...store import health, measures
from ...store.measures import Span
from ..core import Core

_BY_HOUR = (Measure.TIMEOUTS, Measure.GATEWAY_CALLS, Measure.CALLS, Measure.CALL_FAILURES)


class AdvisedTimeouts(Struct):
    connect_seconds: float
    read_seconds: float
    # The most that a large amount or a long batch can make it.
    read_seconds_max: float

    @classmethod
    def of(cls, policy: ProviderPolicy) -> "AdvisedTimeouts":
        longest = policy.read_timeout + (policy.growth.most if policy.growth else timedelta())
        return cls(*(each.total_seconds() for each in (policy.connect_timeout, policy.read_timeout, longest)))


class Route(Struct, kw_only=True):
    mode: Mode
    verdict: Verdict
    # From 0 to 1, both.
    health: float
    share: float
    # Why it counts as degraded now. None with a health below 1 means that it is recovering.
    finding: str | None
    breaker: BreakerState
    timeouts: AdvisedTimeouts
    # The rest is of the last seven days. Hours are in the provider's time zone.
    timezone: str
    timeouts_by_hour: list[int]
    recurring_hours: list[int]
    lost_answers: LostAnswers


def routes(core: Core) -> dict[str, Route]:
    now = core.clock.now()
    policies = dict(core.policies.refresh(now).providers)
    shares, states = traffic_shares(policies), health.read_all(core.database)
    turn_ups = measures.sums(core.database, Span.HOUR, [Measure.TURN_UP], now - BASELINE)
    hours = measures.periods(core.database, Span.HOUR, _BY_HOUR, now - BASELINE)
    found = {}
    for name, policy in policies.items():
        zone = core.adapters[name].settings.timezone
        hourly: dict[datetime, int] = {at: each[name].total(Measure.TIMEOUTS) for at, each in hours.items()}
        finding = states.get(name, health.ProviderState()).finding
        found[name] = Route(
            mode=policy.mode,
            verdict=verdict(policy.health, finding, [hours[at][name] for at in sorted(hours)]),
            health=policy.health,
            share=shares[name],
            finding=finding,
            breaker=breaker_state(policy.breaker, now),
            timeouts=AdvisedTimeouts.of(policy),
            timezone=zone.key,
            timeouts_by_hour=by_hour_of_day(hourly, zone),
            recurring_hours=recurring_hours(hourly, zone),
            lost_answers=lost_answers(turn_ups[name]),
        )
    return found


def add_call_count(core: Core, provider: str, calls: int) -> None:
    core.check_provider(provider)
    measures.add(core.database, [Count(provider, Measure.GATEWAY_CALLS, "", calls)], core.clock.now())
