"""Telling the teams, through Apprise."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256

import structlog

from ...domain.monitoring.alerts import Team
from ...domain.monitoring.repeats import MessageKind, in_utc, next_message
from ...store import alerts
from ...store.alerts import Notification
from ..checking.findings import Finding, Level
from ..core import Core

# Far longer than Apprise's own timeouts.
_LEASE = timedelta(minutes=2)
_RETRY_SECONDS = (2, 5, 15, 30, 60, 120, 300)
_RETRY_FOR = timedelta(days=1)
_PER_TURN_MAX = 100

log = structlog.get_logger()


def destinations(core: Core) -> dict[Team, list[str]]:
    return {team: list(_addresses(core, team)) for team in Team}


def check_teams(core: Core) -> Iterator[Finding]:
    if unreached := [team for team in Team if not _addresses(core, team)]:
        detail = f"Alerts for {', '.join(unreached)} are shown, but sent to nobody. Set alerts.teams."
        yield Finding("alerts", Level.WARNING, detail)


def plan_repeats(core: Core, now: datetime) -> None:
    settings = core.settings.alerts
    for told in alerts.repeatable(core.database):
        if message := next_message(told, now, settings.remind_every, settings.phantom_success.sum_every):
            alerts.repeat(core.database, told, message, list(_addresses(core, told.team)), now)


def deliver(core: Core) -> int:
    """Send what is due, one address at a time, so that a retry repeats nothing that arrived."""
    for sent in range(_PER_TURN_MAX):
        now = core.clock.now()
        notification = alerts.claim_notification(core.database, now, now + _LEASE)
        if notification is None:
            return sent
        _try(core, notification)
    return _PER_TURN_MAX


def _try(core: Core, notification: Notification) -> None:
    alert, addresses = notification.alert, _addresses(core, notification.alert.team)
    # An address that this process lacks is retried too: another may have the newer configuration.
    url = addresses.get(notification.destination)
    if url is None or not _send(url, notification):
        now = core.clock.now()
        position = list(addresses).index(notification.destination) + 1 if url else None
        fields = {"rule": alert.rule, "team": alert.team, "address": position}
        if now - notification.created_at < _RETRY_FOR:
            log.warning("alert.not_delivered", **fields)
            wait = _RETRY_SECONDS[min(notification.failures, len(_RETRY_SECONDS) - 1)]
            alerts.retry_notification(core.database, notification.id, now + timedelta(seconds=wait))
            return
        log.error("alert.abandoned", **fields)
    alerts.finish_notification(core.database, notification.id)


def _send(url: str, notification: Notification) -> bool:
    # Apprise is slow to import, and only needed where an address is set.
    from apprise import Apprise, NotifyType
    from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

    from ...settings.apprise_urls import open_destination

    alert, destination = notification.alert, open_destination(url)
    kind, since = notification.kind, in_utc(alert.fired_at)
    title, body, levels = f"[{kind}] {alert.subject}", notification.summary, [NotifyType.FAILURE]
    if kind is MessageKind.RESOLVED:
        body, levels = f"All clear. It had fired since {since}. At its peak: {body}", [NotifyType.SUCCESS]
    elif kind is not MessageKind.SUMMARY:
        body += f" Since {since}."
    if isinstance(destination, NotifyPagerDuty):
        # Left alone, the all-clear would open a second incident.
        destination.action, destination.dedup = PagerDutyAction.MAP, f"payments-worker-{alert.id}"
        if kind is MessageKind.NEW:
            # More about an incident that someone has acknowledged pages nobody, so it is replaced.
            levels.insert(0, NotifyType.SUCCESS)
    return all(Apprise(destination).notify(f"{body} Team: {alert.team}.", title, each) for each in levels)


def _addresses(core: Core, team: Team) -> dict[str, str]:
    return {sha256(url.encode()).hexdigest(): url for url in core.settings.alerts.teams.addresses(team)}
