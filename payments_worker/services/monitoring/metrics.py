"""The measures in Prometheus's format. They come from PostgreSQL, so every API process serves the same."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import accumulate, product
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from ...domain.attempts import traffic_shares
from ...domain.model import NO_RECORD, Source, State, TimeoutType
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...domain.monitoring.measures import BOUNDS_SECONDS, CREDENTIAL, SUM, Measure, Readings
from ...store import alerts, continuity, redelivery
from ..core import Core
from ..work import holds
from . import backlogs, liveness

_PREFIX = "payments_worker_"

# Name, help, label, and the label's values that are served from zero, so that a first increase is seen.
_COUNTERS: dict[Measure, tuple[str, str, str | None, Iterable[str]]] = {
    Measure.TIMEOUTS: ("timeouts", "Transactions that timed out.", "type", TimeoutType),
    Measure.SEGMENTS: (
        "segment_timeouts",
        "Timeouts by segment.",
        "segment",
        ("pg_van", "van_bank", "unknown"),
    ),
    Measure.RESOLVED: (
        "resolved",
        "Timeouts whose outcome was found.",
        "state",
        (State.SUCCESS, State.FAILED),
    ),
    Measure.PHANTOMS: ("phantom_successes", "Timeouts that had succeeded.", None, ("",)),
    Measure.FAILURES: ("failures", "Timeouts that ended FAILED.", "cause", (NO_RECORD,)),
    Measure.CALLS: ("calls", "Our calls to the provider.", "kind", (Source.INQUIRY,)),
    Measure.CALL_FAILURES: ("call_failures", "Our unanswered calls.", "cause", (*TimeoutType, CREDENTIAL)),
    Measure.GATEWAY_CALLS: ("gateway_calls", "Calls that the gateway says it made.", None, ("",)),
}
_HISTOGRAMS = {
    Measure.RECOVERY: ("recovery_seconds", "From the report to the outcome."),
    Measure.LATENESS: ("inquiry_lateness_seconds", "From when an inquiry was due to when it began."),
    Measure.ANSWER_TIME: ("answer_seconds", "How long our answered calls took."),
    Measure.TURN_UP: ("lost_answer_seconds", "From the report until a missing transaction turned up."),
}


class Scrape:
    """A collector that holds one reading."""

    def __init__(self, core: Core) -> None:
        totals = backlogs.current_totals(core)
        waiting = backlogs.by_provider(core, totals)
        readings, now = {name: totals[name] for name in waiting}, core.clock.now()
        cases = {
            (name, why): count for name, each in totals.items() for why, count in each[Measure.CASES].items()
        }
        self._metrics = [
            *_counters(readings),
            *_histograms(readings),
            *_backlogs(waiting, now),
            _gauge("open_cases", "Cases that await a person.", cases, "provider", "reason"),
            *_holds(core, waiting, now),
            *_providers(core, now),
            *_pushes(core, now),
            *_alarms(core, now),
        ]

    def collect(self) -> list[Metric]:
        return self._metrics


def _counters(providers: Mapping[str, Readings]) -> Iterator[Metric]:
    for measure, (name, text, label, usual) in _COUNTERS.items():
        family = CounterMetricFamily(_PREFIX + name, text, labels=["provider", *([label] if label else [])])
        for provider, readings in providers.items():
            for value in sorted({*map(str, usual), *readings[measure]}):
                family.add_metric([provider, value] if label else [provider], readings[measure][value])
        yield family


def _histograms(providers: Mapping[str, Readings]) -> Iterator[Metric]:
    for measure, (name, text) in _HISTOGRAMS.items():
        family = HistogramMetricFamily(_PREFIX + name, text, labels=["provider"])
        for provider, readings in providers.items():
            counts = accumulate(readings[measure][str(bound)] for bound in BOUNDS_SECONDS)
            buckets = list(zip(map(floatToGoString, BOUNDS_SECONDS), counts, strict=True))
            family.add_metric([provider], buckets, readings[measure][SUM] / 1000)
        yield family


def _backlogs(waiting: Mapping[str, backlogs.Backlog], now: datetime) -> Iterator[Metric]:
    def age(at: datetime | None) -> float:
        return (now - (at or now)).total_seconds()

    values = {
        name: (
            each.open,
            each.focused,
            age(each.oldest_open_at),
            age(each.oldest_focused_at),
            each.overdue_seconds,
        )
        for name, each in waiting.items()
    }
    yield from _provider_gauges(
        values,
        open_transactions="Transactions with no outcome yet.",
        focused_transactions="Open transactions in the focused queue.",
        oldest_open_seconds="Age of the oldest open transaction.",
        oldest_focused_seconds="Age of the oldest focused transaction.",
        overdue_seconds="How long the longest-waiting call has been due.",
    )
    stakes = {
        (name, one.currency): one.amount_minor for name, each in waiting.items() for one in each.at_stake
    }
    yield _gauge("at_stake_minor", "Open amounts, in minor units.", stakes, "provider", "currency")


def _holds(core: Core, providers: Iterable[str], now: datetime) -> Iterator[Metric]:
    none, groups = dict.fromkeys(product(providers, holds.LASTING), 0), holds.lasting(core)
    counts = none | {(each.provider, each.hold): each.count for each in groups}
    ages = none | {(each.provider, each.hold): (now - each.oldest_at).total_seconds() for each in groups}
    yield _gauge("held_transactions", "Not-founds and reversals that are held.", counts, "provider", "hold")
    yield _gauge("oldest_held_seconds", "How long the oldest of them has waited.", ages, "provider", "hold")
    is_restored = continuity.restored_at(core.database) is not None
    yield _gauge("database_restored", "1 while no money moves because of a restore.", {(): is_restored})


def _providers(core: Core, now: datetime) -> Iterator[Metric]:
    policies = dict(core.policies.refresh(now).providers)
    shares = traffic_shares(policies)
    values = {
        name: (
            each.health,
            shares[name],
            breaker_state(each.breaker, now) is BreakerState.OPEN,
            each.read_timeout.total_seconds(),
        )
        for name, each in policies.items()
    }
    yield from _provider_gauges(
        values,
        provider_health="From 0 to 1.",
        traffic_share="The provider's part of new attempts.",
        breaker_open="1 while the breaker holds the provider's calls.",
        read_timeout_seconds="The adapted read timeout.",
    )


def _pushes(core: Core, now: datetime) -> Iterator[Metric]:
    pushes = redelivery.backlog(core.database)
    age = max((now - (pushes.oldest_waiting_at or now)).total_seconds(), 0)
    yield _gauge(
        "events_waiting", "Payments with events that the gateway has yet to take.", {(): pushes.waiting}
    )
    yield _gauge("events_failing", "Those of them whose last push failed.", {(): pushes.failing})
    yield _gauge("oldest_event_seconds", "How long the oldest of those events has waited.", {(): age})


def _alarms(core: Core, now: datetime) -> Iterator[Metric]:
    firing = {(each.rule, each.provider or "", each.team): 1 for each in alerts.firing(core.database)}
    yield _gauge("alert_firing", "Our own alerts that are firing.", firing, "rule", "provider", "team")
    undelivered = alerts.count_undelivered(core.database)
    yield _gauge("alert_messages_undelivered", "Alert messages that are being retried.", {(): undelivered})
    heard = liveness.read(core)
    ages = {(each.name,): (now - each.at).total_seconds() for each in heard if each.at}
    yield _gauge("heartbeat_age_seconds", "Since the sweep, or a queue's workers, were heard.", ages, "name")
    yield _gauge(
        "silent", "1 if that is too long ago.", {(each.name,): each.silent for each in heard}, "name"
    )


def _provider_gauges(values: Mapping[str, tuple[float, ...]], **texts: str) -> Iterator[Metric]:
    for index, (name, text) in enumerate(texts.items()):
        yield _gauge(name, text, {(provider,): each[index] for provider, each in values.items()}, "provider")


def _gauge(name: str, text: str, samples: Mapping[Any, float], *labels: str) -> Metric:
    family = GaugeMetricFamily(_PREFIX + name, text, labels=labels)
    for values, sample in samples.items():
        family.add_metric(values, sample)
    return family
