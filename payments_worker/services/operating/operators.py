"""Rule 12: what operators do goes through the same rules, with their name and reason."""

from collections.abc import Iterable
from datetime import timedelta

from ...domain.commands import Redrive
from ...domain.evidence import Answer, Evidence, Status
from ...domain.model import Source, State
from ...domain.policy import Mode
from ...domain.reversals import MODE_POLL
from ...store import modes
from ..core import Core
from ..forms import Form, Reason, Text, read_form
from ..policies import FRESH_FOR
from ..work.sweep import wake_due
from ..writing.apply import apply
from ..writing.changes import Change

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
) -> list[Change]:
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
    dry_run: bool = False,
) -> list[Change]:
    answer = Answer(Status(state), reason=reason)
    commands = (Evidence(each, Source.OPERATOR, answer, actor=actor) for each in transaction_ids)
    return apply(core, commands, dry_run=dry_run)


def switch_mode(core: Core, provider: str, mode: Mode | None, actor: str, reason: str | None) -> Mode:
    """With no mode, go back to the configured one. Gives the mode that now holds."""
    core.check_provider(provider)
    check_signature(actor, reason or None)
    now = core.clock.now()
    modes.switch(core.database, provider, mode, actor, reason or "", now)
    modes.hurry_reviews(core.database, provider, now + MODE_POLL, now + FRESH_FOR)
    policy = core.policies.refresh(now)
    wake_due(core, now, now + timedelta(seconds=1))
    return policy.providers[provider].mode
