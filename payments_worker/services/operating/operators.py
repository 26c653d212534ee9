"""Rule 12: what operators do goes through the same rules, with their name and reason."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta

from ...domain.commands import Redrive, Resolve
from ...domain.model import State
from ...domain.policy import POLL, Mode
from ...store import modes
from ...store.database import DatabaseUnavailable
from ..core import Core
from ..forms import Form, Reason, Text, read_form
from ..policies import FRESH_FOR
from ..work.sweep import wake_due
from ..writing.apply import apply
from ..writing.changes import Result

RESOLUTIONS = (State.SUCCESS, State.FAILED, State.REVERSED)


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
    dry_run: bool = False,
) -> list[Result]:
    # No lock: this only makes an inquiry due, and that inquiry waits for the lock itself.
    commands = (Redrive(each, actor, reason) for each in transaction_ids)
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


def switch_mode(core: Core, provider: str, mode: Mode | None, actor: str, reason: str | None) -> Mode:
    """With no mode, go back to the configured one. Gives the mode that now holds."""
    core.check_provider(provider)
    check_signature(actor, reason or None)
    now = core.clock.now()
    modes.switch(core.database, provider, mode, actor, reason or "", now)
    # The switch is committed, and the sweep would find the work anyway.
    with suppress(DatabaseUnavailable):
        modes.hurry_reviews(core.database, provider, now + POLL, now + FRESH_FOR)
        core.policies.refresh(now)
        wake_due(core, now, now + timedelta(seconds=1))
    return mode or core.policies.configured.providers[provider].mode
