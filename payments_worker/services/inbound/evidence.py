"""Rule 10: evidence brought to us is stored first, and applied when its transaction and lock allow."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from ...domain.decision import Outcome
from ...domain.evidence import Evidence
from ...domain.model import Queue
from ...runtime.wakeups import Wakeup
from ...store import inbox
from ...store.database import DatabaseUnavailable
from ..core import Core
from ..writing.apply import locked, write
from ..writing.changes import Change

RETRY_AFTER = timedelta(seconds=1)
# By then, a report that was being written at the same instant has been committed.
_SET_ASIDE_AFTER = timedelta(seconds=10)
_BATCH = 500


def receive(core: Core, evidence: Sequence[Evidence]) -> list[Change]:
    """Once this returns, the evidence is safe, whether or not it could be applied yet."""
    now = core.clock.now()
    changes = _changes(inbox.add(core.database, evidence, now, now + RETRY_AFTER))
    with suppress(DatabaseUnavailable):
        _apply(core, changes)
    return changes


def apply_early(core: Core, changes: Sequence[Change]) -> None:
    """Apply what came before these changes' transactions, or their payments, did.

    A callback and a report each commit and then look for the other, so at least one of them sees it.
    """
    if payment_ids := {each.decision.payment.id for each in changes if each.decision}:
        ids = {each.transaction.id for each in changes if each.transaction}
        # The changes are committed, and the sweep would apply the evidence anyway.
        with suppress(DatabaseUnavailable):
            _apply(core, _changes(inbox.waiting_for(core.database, ids, payment_ids)))


def apply_waiting(core: Core) -> int:
    """One batch of what a lock, a crash or a missing report held back. Gives how many were tried."""
    now = core.clock.now()
    letters = inbox.take_due(core.database, _BATCH, now, now + RETRY_AFTER)
    changes = _changes(letters)
    _apply(core, changes)
    unmatched = [
        letter.id
        for letter, change in zip(letters, changes, strict=True)
        if change.outcome is Outcome.UNKNOWN and letter.received_at < now - _SET_ASIDE_AFTER
    ]
    if unmatched:
        inbox.set_aside(core.database, unmatched)
    return len(letters)


def wake_for_retry(core: Core) -> None:
    now = core.clock.now()
    core.waker.wake([Wakeup.at(Queue.MAINTENANCE, "", now + RETRY_AFTER, now)], now)


def _changes(letters: list[inbox.Letter]) -> list[Change]:
    return [Change(letter.evidence, letter_id=letter.id) for letter in letters]


def _apply(core: Core, changes: list[Change]) -> None:
    with locked(core, changes) as free:
        write(core, free)
    if len(free) < len(changes):
        wake_for_retry(core)
