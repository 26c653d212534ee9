"""Rule 10: evidence brought to us is stored first, and applied when its transaction and lock allow."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from ...domain.commands import Settle
from ...domain.decision import Outcome, Reply
from ...domain.evidence import Evidence
from ...domain.model import Queue
from ...runtime.wakeups import Wakeup
from ...store import inbox
from ...store.database import DatabaseUnavailable
from ..core import Core
from ..writing.apply import apply_changes
from ..writing.changes import Change, Result

RETRY_AFTER = timedelta(seconds=1)
# By then, a report that was being written at the same instant has been committed.
_SET_ASIDE_AFTER = timedelta(seconds=10)
_RETRY_FAILED_AFTER = timedelta(minutes=1)
_BATCH = 500


def receive(
    core: Core, evidence: Sequence[Evidence | Settle], waits: timedelta | None = None
) -> list[Result]:
    """Once this returns, the evidence is safe, whether or not it could be applied yet.

    `waits` is how long it may wait for its transaction, in place of the configured time.
    """
    now = core.clock.now()
    items = inbox.add(core.database, evidence, now, now + RETRY_AFTER, now + waits if waits else None)
    try:
        return _apply(core, items)
    except DatabaseUnavailable:
        return [
            Result(Change(each), Reply(Outcome.LOCKED, "it is stored, and will be applied"))
            for each in evidence
        ]


def apply_early(core: Core, results: Sequence[Result]) -> None:
    """Apply what came before these results' transactions, or their payments, did.

    A callback and a report each commit and then look for the other, so at least one of them sees it.
    """
    if payment_ids := {each.decision.payment.id for each in results if each.decision}:
        ids = {each.transaction.id for each in results if each.transaction}
        # The changes are committed, and the sweep would apply the evidence anyway.
        with suppress(DatabaseUnavailable):
            _apply(core, inbox.waiting_for(core.database, ids, payment_ids))


def apply_waiting(core: Core) -> int:
    """One batch of what a lock, a crash or a missing report held back. Gives how many were tried."""
    now = core.clock.now()
    items = inbox.take_due(core.database, _BATCH, now, now + RETRY_AFTER)
    outcomes = [(item, result.outcome) for item, result in zip(items, _apply(core, items), strict=True)]
    old = [(item.id, outcome) for item, outcome in outcomes if item.received_at < now - _SET_ASIDE_AFTER]
    if unmatched := [item_id for item_id, outcome in old if outcome is Outcome.UNKNOWN]:
        inbox.set_aside(core.database, unmatched)
    if failed := [item_id for item_id, outcome in old if outcome is Outcome.ERROR]:
        inbox.put_off(core.database, failed, now + _RETRY_FAILED_AFTER)
    return len(items)


def wake_for_retry(core: Core) -> None:
    now = core.clock.now()
    core.waker.wake([Wakeup.at(Queue.MAINTENANCE, "", now + RETRY_AFTER, now)], now)


def _apply(core: Core, items: list[inbox.Item]) -> list[Result]:
    results = apply_changes(core, [Change(each.command, inbox_id=each.id) for each in items])
    if any(each.outcome is Outcome.LOCKED for each in results):
        wake_for_retry(core)
    return results
