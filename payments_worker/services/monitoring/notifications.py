"""Telling the teams, through Apprise."""

from collections.abc import Iterator
from datetime import timedelta
from hashlib import sha256

import structlog

from ...domain.monitoring.alerts import Team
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
    if isinstance(destination, NotifyPagerDuty):
        # Left alone, the all-clear would open a second incident.
        destination.action, destination.dedup = PagerDutyAction.MAP, f"payments-worker-{alert.id}"
    since = f"{alert.fired_at:%Y-%m-%d %H:%M:%S} UTC"
    if notification.all_clear:
        title, body, kind = (
            f"[RESOLVED] {alert.subject}",
            f"All clear. It had fired since {since}.",
            NotifyType.SUCCESS,
        )
    else:
        title, body, kind = f"[FIRING] {alert.subject}", f"{alert.summary} Since {since}.", NotifyType.FAILURE
    return bool(Apprise(destination).notify(f"{body} Team: {alert.team}.", title, kind))


def _addresses(core: Core, team: Team) -> dict[str, str]:
    return {sha256(url.encode()).hexdigest(): url for url in core.settings.alerts.teams.addresses(team)}
