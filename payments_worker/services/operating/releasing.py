"""Letting go of what rules 17 and 18 hold, for the command line, the API and the console."""

from datetime import datetime

from msgspec import Struct

from ...domain.machines import Hold
from ..core import Core
from ..work import holds
from .filters import known_provider
from .operators import check_signature

_BELIEVED = (
    "Each is asked about afresh, and its not-found is then believed: it may fail, be resent, "
    "or be charged through another provider"
)
_EFFECTS = {
    Hold.BLIND: f"not found by a look-up that seems blind. {_BELIEVED}",
    Hold.NO_CONTROL: f"not found by a look-up that has yet to find anything. {_BELIEVED}",
    Hold.BRAKE: "whose reversal the brake holds. Each is reversed, and the money goes back",
}


class Releasing(Struct, kw_only=True):
    provider: str
    dry_run: bool
    # Name it when acting, to release only what a dry run counted.
    shown_at: datetime
    released: dict[Hold, int]
    # What is held still. After a dry run, that is everything.
    held: dict[Hold, int]

    @property
    def total(self) -> int:
        return sum(self.released.values())

    def effects(self) -> list[str]:
        return [f"{count:,} {_EFFECTS[hold]}." for hold, count in self.released.items()]


def release(
    core: Core,
    provider: str,
    actor: str,
    reason: str,
    *,
    shown_at: datetime | None = None,
    dry_run: bool = False,
) -> Releasing:
    """Raises BadInput."""
    check_signature(actor, reason)
    known_provider(core, provider)
    shown_at = shown_at or core.clock.now()
    released = holds.release(core, provider, actor, reason, shown_at=shown_at, dry_run=dry_run)
    held = {each.hold: each.count for each in holds.lasting(core) if each.provider == provider}
    return Releasing(
        provider=provider, dry_run=dry_run, shown_at=shown_at, released=dict(released), held=held
    )
