"""Rule 12: what operators do goes through the same rules, with their name and reason."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from ...domain.commands import Redrive, Resolve
from ...domain.model import State
from ...domain.policy import POLL, Mode
from ...store import continuity, modes
from ...store.database import DatabaseUnavailable
from ..core import Core
from ..forms import Form, Reason, Text, read_form
from ..policies import FRESH_FOR
from ..work.sweep import wake_due
from ..writing.apply import apply
from ..writing.changes import Result

RESOLUTIONS = (State.SUCCESS, State.FAILED, State.REVERSED)


class Overtaken(Exception):
    """Another operator acted first."""


class Signature(Form):
    """Who acts, and why."""

    actor: Text
    reason: Reason | None = None


def check_signature(actor: str, reason: str | None) -> None:
    read_form(Signature, {"actor": actor, "reason": reason})


def redrive(
    core: Core,
    transaction_ids: Iterable[str],
    actor: str | None,
    reason: str | None,
    *,
    versions: Mapping[str, int] | None = None,
    dry_run: bool = False,
) -> list[Result]:
    # No lock: this only makes an inquiry due, and that inquiry waits for the lock itself.
    commands = (Redrive(each, actor, reason, (versions or {}).get(each)) for each in transaction_ids)
    return apply(core, commands, lock=False, dry_run=dry_run)


def resolve(
    core: Core,
    transaction_ids: Iterable[str],
    state: State,
    actor: str,
    reason: str,
    *,
    versions: Mapping[str, int] | None = None,
    paid_minor: int | None = None,
    dry_run: bool = False,
) -> list[Result]:
    """Rule 20: `versions` are those that the operator was shown. One that has changed since is a CONFLICT."""
    commands = (
        Resolve(each, state, actor, reason, (versions or {}).get(each), paid_minor)
        for each in transaction_ids
    )
    return apply(core, commands, dry_run=dry_run)


def describe_override(provider: str, override: modes.Switch, configured: Mode | None) -> str:
    return (
        f"{override.actor}'s switch of {provider} to {override.mode} overrides the configuration, which says "
        f"{configured}, until `payments-worker providers mode {provider} configured`."
    )


def switch_mode(
    core: Core, provider: str, mode: Mode | None, actor: str, reason: str | None, *, seen: str | None = None
) -> Mode:
    """No mode, or the configured one, leaves no override. Gives the mode that is now chosen.

    Rule 20: `seen` is the override that was shown, or "configured". Raises Overtaken if it is another by now.
    """
    core.check_provider(provider)
    check_signature(actor, reason or None)
    now, configured = core.clock.now(), core.adapters[provider].settings.mode
    override = modes.CONFIGURED if mode is None or mode is configured else mode
    if not modes.switch(core.database, provider, override, seen, actor, reason or "", now):
        last = modes.last_switch(core.database, provider)
        who = f"{last.actor} has switched it to {last.mode}" if last else "it has been switched"
        raise Overtaken(f"The mode of {provider} was left alone: {who} since you looked.")
    _follow_modes(core, [provider], now)
    return mode or configured


def resume(core: Core, restored_at: datetime, actor: str, reason: str) -> None:
    """Lets money move again after the restore that was noticed then. Raises Overtaken."""
    check_signature(actor, reason)
    now = core.clock.now()
    if not continuity.resume(core.database, restored_at, actor, reason, now):
        raise Overtaken(
            "Another operator has resumed, or another restore has been noticed, since you looked."
        )
    _follow_modes(core, core.adapters, now)


def _follow_modes(core: Core, providers: Iterable[str], now: datetime) -> None:
    # The change is committed, and the sweep would find the work anyway.
    with suppress(DatabaseUnavailable):
        for provider in providers:
            modes.hurry_reviews(core.database, provider, now + POLL, now + FRESH_FOR)
        core.policies.refresh(now)
        wake_due(core, now, now + timedelta(seconds=1))
