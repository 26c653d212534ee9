"""The guarantee: whatever is due gets done, however old it is and whatever Redis has lost."""

from collections import Counter
from datetime import datetime, timedelta

from ...domain.commands import Review
from ...domain.decision import Outcome
from ...domain.model import Queue
from ...domain.policy import Mode
from ...runtime.wakeups import Wakeup
from ...store import deliveries, heartbeats, inbox, work
from ...store.work import Lane
from ..core import Core
from ..inbound.evidence import apply_waiting
from ..writing.apply import apply
from . import holds

_BATCH = 500


def sweep_every(core: Core) -> timedelta:
    schedules = [core.settings.schedule, *(each.settings.schedule for each in core.adapters.values())]
    return min(each.sweep_every for each in schedules)


def sweep(core: Core) -> dict[str, int]:
    """One pass. It stops when the next is due, so a mountain of reviews delays no wake-up."""
    now, every = core.clock.now(), sweep_every(core)
    if not heartbeats.take_turn(core.database, heartbeats.SWEEP, now, every / 2):
        return {}
    counts = Counter(woken=wake_due(core, now, now + every))
    counts["expired"] = inbox.expire(
        core.database, now, now - core.settings.unmatched_expire_after, 20 * _BATCH
    )
    while True:
        evidence, held, reviews = apply_waiting(core), holds.tend(core), review_due(core)
        counts.update(evidence=evidence, held=held, reviews=reviews)
        if max(evidence, held, reviews) < _BATCH or core.clock.now() >= now + every * 0.9:
            return dict(counts)


def follow_up(core: Core) -> dict[str, int]:
    """What a write has left for another payment, or for rules 17 and 18. The sweep does the same."""
    core.waker.woken(Wakeup(Queue.MAINTENANCE))
    core.clock.catch_up()
    counts = {"evidence": apply_waiting(core), "held": holds.tend(core)}
    if counts["held"] or counts["evidence"] == _BATCH:
        core.waker.wake([Wakeup(Queue.MAINTENANCE)], core.clock.now())
    return counts


def wake_due(core: Core, now: datetime, until: datetime) -> int:
    providers = core.policies.current(now).providers
    lanes = [
        Lane(queue, name)
        for name, policy in providers.items()
        if policy.mode is not Mode.PAUSED
        for queue in (Queue.INQUIRY, Queue.FOCUSED)
    ]
    database = core.database
    # A dead worker's calls are taken over as their leases run out, and not a sweep after that.
    due = [*work.first_due(database, lanes, now).items(), *work.lease_ends(database, lanes, now, until)]
    if core.settings.events.url:
        pushes = [deliveries.first_due(database, now), *deliveries.lease_ends(database, now, until)]
        due += [(Lane(Queue.EVENTS, ""), at) for at in pushes if at]
    wakeups = {Wakeup.at(*lane, due_at, now) for lane, due_at in due if due_at <= until}
    # An overdue lane's merge key may stand for a message that was lost.
    core.waker.wake([each for each in wakeups if not each.second], now, merge=False)
    core.waker.wake([each for each in wakeups if each.second], now)
    return len(wakeups)


def review_due(core: Core) -> int:
    """Put one batch to the rules that only time sets off: focus, lapsed attempts, renewals, erasure."""
    now = core.clock.now()
    changes = apply(core, map(Review, work.to_review(core.database, _BATCH, now)))
    stuck = [
        each.transaction_id for each in changes if each.outcome is not Outcome.APPLIED and each.transaction_id
    ]
    if stuck:
        work.postpone_review(core.database, stuck, now + sweep_every(core) / 2)
    return len(changes)
