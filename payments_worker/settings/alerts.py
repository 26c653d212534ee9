"""When alerts fire, and where they go."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SecretStr, model_validator

from ..domain.monitoring.alerts import Rule, Team
from .values import Duration, PositiveDuration, Secrets, Section, reveal

_WINDOW_MAX = timedelta(hours=3)


def _is_kept(window: timedelta) -> timedelta:
    if not timedelta(seconds=1) <= window <= _WINDOW_MAX:
        raise ValueError('must be from "1s" to "3h"')
    return window


Window = Annotated[Duration, AfterValidator(_is_kept)]


def _are_apprise_urls(urls: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    for position, url in enumerate(reveal(urls), 1):
        # Apprise is slow to import, and only needed where an address is set.
        from .apprise_urls import open_destination

        if open_destination(url) is None:
            raise ValueError(f"address {position} is not an Apprise URL, such as slack://... or json://...")
    return urls


Addresses = Annotated[Secrets, AfterValidator(_are_apprise_urls)]


class Teams(Section):
    ops: Addresses = ()
    dev: Addresses = ()
    emergency: Addresses = ()

    def addresses(self, team: Team) -> list[str]:
        """An emergency must reach someone."""
        return reveal(getattr(self, team) or (self.ops if team is Team.EMERGENCY else ()))


class AlertRule(Section):
    enabled: bool = True
    team: Team


class CountRule(AlertRule):
    count: int = Field(ge=1)
    within: Window


class SummedRule(CountRule):
    sum_every: PositiveDuration


class AgeRule(AlertRule):
    after: PositiveDuration


class RetryRule(AlertRule):
    retries: int = Field(ge=0, le=20)


_DEFAULTS: dict[Rule, dict[str, object]] = {
    Rule.CONNECTION_TIMEOUTS: {"team": Team.OPS, "count": 10, "within": "5m"},
    Rule.READ_TIMEOUTS: {"team": Team.DEV, "count": 50, "within": "10m"},
    Rule.SOCKET_TIMEOUTS: {"team": Team.OPS, "count": 50, "within": "10m"},
    Rule.PHANTOM_SUCCESS: {"team": Team.OPS, "count": 1, "within": "30m", "sum_every": "24h"},
    Rule.RECOVERY_FAILURE: {"team": Team.EMERGENCY, "retries": 3},
    Rule.COMPENSATION_FAILED: {"team": Team.EMERGENCY},
    Rule.REVERSAL_FAILED: {"team": Team.EMERGENCY},
    Rule.DOUBLE_PAYMENT: {"team": Team.EMERGENCY},
    Rule.LOOKUP_BLIND: {"team": Team.EMERGENCY},
    Rule.BRAKE: {"team": Team.EMERGENCY},
    Rule.DATABASE_RESTORED: {"team": Team.EMERGENCY},
    Rule.CREDENTIAL_REFUSED: {"team": Team.OPS, "count": 1, "within": "5m"},
    Rule.EVENT_UNDELIVERABLE: {"team": Team.DEV},
    Rule.EVENTS_STALLED: {"team": Team.OPS, "after": "3m"},
    Rule.PROVIDER_DEGRADED: {"team": Team.OPS},
    Rule.BROKER_UNREACHABLE: {"team": Team.OPS},
    Rule.SWEEP_SILENT: {"team": Team.OPS},
    Rule.WORKER_SILENT: {"team": Team.OPS},
}


class Alerts(Section):
    teams: Teams = Teams()
    # Absent: six sweeps, and at least ten seconds.
    silent_after: PositiveDuration | None = None
    remind_every: PositiveDuration = timedelta(minutes=30)

    connection_timeouts: CountRule
    read_timeouts: CountRule
    socket_timeouts: CountRule
    phantom_success: SummedRule
    recovery_failure: RetryRule
    compensation_failed: AlertRule
    reversal_failed: AlertRule
    double_payment: AlertRule
    lookup_blind: AlertRule
    brake: AlertRule
    database_restored: AlertRule
    credential_refused: CountRule
    event_undeliverable: AlertRule
    events_stalled: AgeRule
    provider_degraded: AlertRule
    broker_unreachable: AlertRule
    sweep_silent: AlertRule
    worker_silent: AlertRule

    @model_validator(mode="before")
    @classmethod
    def _over_defaults(cls, given: Any) -> Any:
        """Setting one key of a rule keeps the rule's other defaults."""
        if not isinstance(given, dict):
            return given
        return given | {
            rule.value: defaults | own
            for rule, defaults in _DEFAULTS.items()
            if isinstance(own := given.get(rule, {}), dict)
        }

    def of(self, rule: Rule) -> AlertRule:
        settings: AlertRule = getattr(self, rule)
        return settings
