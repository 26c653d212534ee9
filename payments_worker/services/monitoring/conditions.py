"""Which alert rules hold now."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from ...domain.inquiries import JITTER_MAX
from ...domain.machines import Hold
from ...domain.model import TimeoutType
from ...domain.monitoring.alerts import CASE_RULES, Condition, Rule
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...domain.monitoring.measures import ANSWERED, CREDENTIAL, SIGNALS, Measure, Readings
from ...domain.timeouts import in_words
from ...settings.alerts import CountRule
from ...store import alerts, cases, continuity, health, measures, redelivery
from ...store.measures import ByProvider
from .. import restores
from ..core import Core
from ..work import holds
from . import liveness

# A rule, its provider, a count and a summary. Summaries hold no text of a report's or a provider's.
_Found = Iterator[tuple[Rule, str | None, int, str]]

_COUNTED = {
    Rule.CONNECTION_TIMEOUTS: (Measure.TIMEOUTS, TimeoutType.CONNECTION, "Connection timeouts"),
    Rule.READ_TIMEOUTS: (Measure.TIMEOUTS, TimeoutType.READ, "Read timeouts"),
    Rule.SOCKET_TIMEOUTS: (Measure.TIMEOUTS, TimeoutType.SOCKET, "Socket timeouts"),
    Rule.PHANTOM_SUCCESS: (Measure.PHANTOMS, "", "Transactions that timed out but had succeeded"),
    Rule.CREDENTIAL_REFUSED: (Measure.CALL_FAILURES, CREDENTIAL, "Calls whose credentials were refused"),
}


def holding(core: Core, now: datetime) -> list[Condition]:
    totals = measures.totals(core.database)
    firing = {(each.rule, each.provider) for each in alerts.firing(core.database)}
    found = (
        *_still_refused(core, totals, firing),
        *_counted(core, now),
        *_unresolved(core, totals, now),
        *_cases(totals),
        *_stalled(core, now),
        *_held(core),
        *_degraded(core),
        *_silent(core, firing, now),
    )
    conditions = {
        (rule, provider): Condition(rule, provider, settings.team, summary, count)
        for rule, provider, count, summary in found
        if (settings := core.settings.alerts.of(rule)).enabled
    }
    _mark(core, list(conditions.values()), totals)
    return list(conditions.values())


def _mark(core: Core, conditions: list[Condition], totals: ByProvider) -> None:
    """A case that is closed as another opens leaves the count as it was, and so does a moving window."""
    reasons = [reason for each in conditions for reason in CASE_RULES.get(each.rule, ())]
    newest = cases.newest_open(core.database, reasons) if reasons else {}
    for each in conditions:
        if each.rule in CASE_RULES:
            each.mark = max(newest.get((each.provider, reason), 0) for reason in CASE_RULES[each.rule])
        elif each.rule is Rule.PHANTOM_SUCCESS:
            each.mark = totals[each.provider or ""].total(Measure.PHANTOMS)


def _counted(core: Core, now: datetime) -> _Found:
    windows: dict[timedelta, ByProvider] = {}
    for rule, (measure, label, what) in _COUNTED.items():
        settings: CountRule = getattr(core.settings.alerts, rule)
        if settings.within not in windows:
            windows[settings.within] = measures.sums_after(core.database, SIGNALS, now - settings.within)
        for provider, readings in windows[settings.within].items():
            if (count := readings[measure][label]) >= settings.count:
                yield rule, provider, count, f"{what} in the last {in_words(settings.within)}: {count:,}."


def _still_refused(core: Core, totals: ByProvider, firing: set[tuple[Rule, str | None]]) -> _Found:
    """Retries come hours apart in the end, and the quiet between them is no all-clear."""
    for rule, provider in firing:
        if rule is Rule.CREDENTIAL_REFUSED and provider and (count := totals[provider].total(Measure.OPEN)):
            refused_at = measures.changed_at(core.database, provider, Measure.CALL_FAILURES, CREDENTIAL)
            answered_at = measures.changed_at(core.database, provider, Measure.INQUIRIES, ANSWERED)
            if refused_at and (answered_at is None or answered_at < refused_at):
                yield (
                    rule,
                    provider,
                    count,
                    "No inquiry has been answered since our credentials were refused.",
                )


def _unresolved(core: Core, totals: ByProvider, now: datetime) -> _Found:
    retries = core.settings.alerts.recovery_failure.retries
    for provider, readings in totals.items():
        asked = sum(
            count for inquiries, count in readings[Measure.UNANSWERED].items() if int(inquiries) > retries
        )
        if count := asked + readings.total(Measure.FOCUSED):
            summary = f"Transactions with no answer after {retries} retries, or focused: {count:,}."
            yield Rule.RECOVERY_FAILURE, provider, count, summary
        elif count := _held_too_long(core, provider, readings, now):
            summary = (
                f"Transactions unresolved behind the breaker: {count:,}, the oldest past {retries} retries."
            )
            yield Rule.RECOVERY_FAILURE, provider, count, summary


def _held_too_long(core: Core, provider: str, readings: Readings, now: datetime) -> int:
    """A breaker spends no retries, and that must not keep the alarm quiet."""
    policy = core.policies.current(now).providers.get(provider)
    if policy is None or policy.breaker is None:
        return 0
    oldest_at = measures.oldest(core.database, [provider]).get((provider, Measure.OPEN_SINCE))
    if oldest_at is None or (
        breaker_state(policy.breaker, now) is BreakerState.CLOSED and oldest_at > policy.breaker.closes_at
    ):
        return 0
    delays = policy.inquiry_delays[: core.settings.alerts.recovery_failure.retries + 1]
    return (
        readings.total(Measure.OPEN) if now - oldest_at > sum(delays, timedelta()) * (1 + JITTER_MAX) else 0
    )


def _cases(totals: ByProvider) -> _Found:
    for provider, readings in totals.items():
        for rule, reasons in CASE_RULES.items():
            counts = {reason: count for reason in reasons if (count := readings[Measure.CASES][reason]) > 0}
            if counts:
                listed = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
                summary = f"Open cases: {listed}. `payments-worker cases` lists them."
                yield rule, provider or None, sum(counts.values()), summary


def _stalled(core: Core, now: datetime) -> _Found:
    if core.settings.events.url is None:
        return
    pushes, after = redelivery.backlog(core.database), core.settings.alerts.events_stalled.after
    if pushes.oldest_waiting_at and now - pushes.oldest_waiting_at >= after:
        cause = f"Pushes fail with: {pushes.usual_error}." if pushes.usual_error else "No push has failed."
        summary = f"Payments with events waiting: {pushes.waiting:,}, the oldest for over {in_words(after)}."
        yield Rule.EVENTS_STALLED, None, pushes.waiting, f"{summary} {cause}"


def _held(core: Core) -> _Found:
    for group in holds.lasting(core):
        rule = Rule.BRAKE if group.hold is Hold.BRAKE else Rule.LOOKUP_BLIND
        yield rule, group.provider, group.count, holds.describe(group)
    if restored_at := continuity.restored_at(core.database):
        yield Rule.DATABASE_RESTORED, None, 1, restores.describe(restored_at)


def _degraded(core: Core) -> _Found:
    for provider, state in health.read_all(core.database).items():
        if state.health < 1 and provider in core.adapters:
            summary = f"Health is {state.health:.0%}: {state.finding or 'traffic is coming back'}."
            yield Rule.PROVIDER_DEGRADED, provider, math.ceil(100 * (1 - state.health)), summary


def _silent(core: Core, firing: set[tuple[Rule, str | None]], now: datetime) -> _Found:
    limit, (sweep, *queues) = liveness.silent_after(core), liveness.read(core)

    def is_silent(rule: Rule, heartbeat: liveness.Heartbeat) -> bool:
        # The grace after a restart raises no alarm, and calls none off.
        unheard = heartbeat.at is None or now - heartbeat.at > limit
        return heartbeat.silent or (unheard and (rule, None) in firing)

    # The sweep's ticks come through the broker.
    if (sweep.silent or (Rule.BROKER_UNREACHABLE, None) in firing) and liveness.is_broker_lost(core):
        summary = (
            "Workers are running, but the broker does not serve them. Reports are taken; all else waits."
        )
        yield Rule.BROKER_UNREACHABLE, None, 1, summary
    elif is_silent(Rule.SWEEP_SILENT, sweep):
        summary = f"No sweep for over {in_words(limit)}. Check beat, and the workers of payments.maintenance."
        yield Rule.SWEEP_SILENT, None, 1, summary
    if names := [each.name for each in queues if is_silent(Rule.WORKER_SILENT, each)]:
        summary = f"No worker heard for over {in_words(limit)} on {', '.join(names)}."
        yield Rule.WORKER_SILENT, None, len(names), summary
