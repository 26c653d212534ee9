"""How things stand, and what needs a person."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct, structs

from ...domain.monitoring.alerts import Alert, Rule
from ...domain.policy import Mode
from ...store import alerts, cases, heartbeats, inspection, modes, redelivery
from ...store.holds import Group
from ...store.settlement import runs
from .. import restores
from ..checking.checks import redis_answers
from ..core import Core
from ..monitoring import backlogs, liveness
from ..work import holds
from ..work.sweep import sweep_every

RECENT = timedelta(hours=24)
_LATE = timedelta(minutes=1)
_RUNS_LOOKED_AT = 10
# These have lines of their own, which do not wait for the alert.
TOLD_DIRECTLY = (Rule.LOOKUP_BLIND, Rule.BRAKE, Rule.DATABASE_RESTORED)


class ProviderStatus(backlogs.Backlog, kw_only=True):
    provider: str
    # None for a provider that is no longer configured.
    mode: Mode | None
    configured_mode: Mode | None
    override: modes.Switch | None


class Status(Struct, kw_only=True):
    now: datetime
    open: int
    focused: int
    open_cases: int
    providers: list[ProviderStatus]
    # The present states of what was reported within RECENT.
    last_24_hours: dict[str, int]
    case_groups: list[cases.CaseGroup]
    restored_at: datetime | None
    holds: list[Group]
    # Those that were interrupted, and those of the latest that were undone.
    settlement_runs: list[runs.Run]
    alerts: list[Alert]
    events: redelivery.PushBacklog
    last_sweep_at: datetime | None
    redis: bool
    problems: list[str]


def read_status(core: Core) -> Status:
    database, now = core.database, core.clock.now()
    continuity = restores.look(core)
    providers, groups = _providers(core, now), cases.groups(database)
    status = Status(
        now=now,
        open=sum(each.open for each in providers),
        focused=sum(each.focused for each in providers),
        open_cases=sum(each.count for each in groups),
        providers=providers,
        last_24_hours=inspection.states_since(database, now - RECENT),
        case_groups=groups,
        restored_at=continuity.restored_at if continuity else None,
        holds=holds.lasting(core),
        settlement_runs=[
            *runs.interrupted_runs(database),
            *(
                each
                for each in runs.recent_runs(database, most=_RUNS_LOOKED_AT)
                if each.stage is runs.Stage.UNDONE
            ),
        ],
        alerts=alerts.firing(database),
        events=redelivery.backlog(database),
        last_sweep_at=heartbeats.read_all(database).get(heartbeats.SWEEP),
        redis=redis_answers(core),
        problems=[],
    )
    status.problems += _problems(core, status)
    return status


def describe_interrupted(run: runs.Run) -> str:
    return (
        f"Settlement run {run.id} of {run.provider} ({run.source}) was interrupted, so only part of it "
        "counts. Reconcile the same report again, or take it back with "
        f"`payments-worker reconcile --undo {run.id} --reason WHY`."
    )


def _providers(core: Core, now: datetime) -> list[ProviderStatus]:
    current, configured = core.policies.refresh(now).providers, core.policies.configured.providers
    overrides = modes.overrides(core.database)
    return [
        ProviderStatus(
            provider=name,
            mode=current[name].mode if name in current else None,
            configured_mode=configured[name].mode if name in configured else None,
            override=overrides.get(name),
            **structs.asdict(backlog),
        )
        for name, backlog in sorted(backlogs.current(core).items())
    ]


def _problems(core: Core, status: Status) -> Iterator[str]:
    now, events = status.now, status.events
    if status.restored_at:
        yield restores.describe(status.restored_at)
    if emergencies := sum(each.count for each in status.case_groups if each.emergency):
        yield f"Emergency cases: {emergencies:,}. Money may be wrong; see `payments-worker cases`."
    for group in status.holds:
        yield f"{group.provider}: {holds.describe(group)}"
    for alert in status.alerts:
        if alert.rule not in TOLD_DIRECTLY:
            yield f"Alert {alert.subject}: {alert.summary}"
    yield from (
        describe_interrupted(each) for each in status.settlement_runs if each.stage is runs.Stage.STARTED
    )
    if not status.redis:
        yield "Redis does not answer. Reports are still accepted, and the work waits until it is back."
    if status.last_sweep_at is None:
        yield "The sweep has not run yet. If this lasts, start beat, and a worker on payments.maintenance."
    elif now - status.last_sweep_at > max(_LATE, 3 * sweep_every(core)) and not liveness.is_broker_lost(core):
        yield "The sweep is not running. Start beat, and a worker on payments.maintenance."
    for each in status.providers:
        if each.mode is None:
            yield f"{each.provider} has unfinished work, but is not configured. Put its section back."
        elif each.mode is not Mode.PAUSED and each.overdue_seconds > _LATE.total_seconds():
            yield (
                f"Calls to {each.provider} are over a minute late. "
                "Look at the workers, its rate_limit and max_in_flight, and its health."
            )
    if events.failing or events.given_up:
        yield "The gateway is not taking some events. See `payments-worker events failed`."
    elif core.settings.events.url and events.oldest_due_at and now - events.oldest_due_at > _LATE:
        yield "Events are over a minute late. Look at the worker on payments.events."
