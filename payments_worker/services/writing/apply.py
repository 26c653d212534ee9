"""The one write path: read, decide, write guarded by the payment's version, decide again on a conflict."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import structlog
from msgspec.structs import replace

from ...domain.commands import Command, Review
from ...domain.decide import decide, methods_needed
from ...domain.decision import Context, Decision, Outcome
from ...domain.evidence import Evidence
from ...domain.intents import WRITE_MARGIN
from ...domain.model import Payment, Queue
from ...domain.sends import OUR_ATTEMPTS
from ...runtime.redis_link import RedisUnavailable
from ...runtime.wakeups import Wakeup
from ...store import payments, writes
from ...store.database import DatabaseUnavailable
from ..core import Core
from .changes import Change
from .grouping import group_by_payment

# A write takes milliseconds. A lock is left to expire by a crash, or by a Redis that answered too late,
# and must then hold the work up no longer than a lease does.
_LOCK_SECONDS = WRITE_MARGIN.total_seconds()
_TRIES_AS_A_BATCH = 4
_TRIES_ALONE = 100

log = structlog.get_logger()


def apply(
    core: Core, commands: Iterable[Command], *, lock: bool = True, dry_run: bool = False
) -> list[Change]:
    """Decide and commit each command, and say what became of it. Raises only DatabaseUnavailable."""
    changes = [Change(command) for command in commands]
    if lock and not dry_run:
        with locked(core, changes) as free:
            write(core, free)
    else:
        write(core, changes, dry_run=dry_run)
    return changes


@contextmanager
def locked(core: Core, changes: list[Change]) -> Iterator[list[Change]]:
    """Hold the locks of as many changes as can be had; the rest are marked LOCKED."""
    ids = {transaction_id for change in changes if (transaction_id := change.transaction_id)}
    try:
        hold = core.locks.acquire(ids, _LOCK_SECONDS) if ids else None
    except RedisUnavailable:
        # Learning goes on without Redis: the guard in PostgreSQL keeps the result right.
        hold = None
    if hold is None:
        yield changes
        return
    for change in changes if hold.taken else ():
        if change.transaction_id in hold.taken:
            change.outcome, change.detail = Outcome.LOCKED, "someone else holds its lock; try again"
    try:
        yield [change for change in changes if change.outcome is None]
    finally:
        core.locks.release(ids - hold.taken, hold)


def write(core: Core, changes: Sequence[Change], *, dry_run: bool = False) -> None:
    """A batch that will not go through is halved, so that one bad row holds up no other."""
    if not changes:
        return
    alone = len(changes) == 1
    try:
        for _ in range(_TRIES_ALONE if alone else _TRIES_AS_A_BATCH):
            if _try_write(core, changes, dry_run):
                return
        if alone:
            raise DatabaseUnavailable("too many writers are changing this payment at once")
    except DatabaseUnavailable:
        raise
    except Exception as error:
        if alone:
            log.error("decision.failed", transaction_id=changes[0].transaction_id, exc_info=error)
            changes[0].outcome, changes[0].detail = Outcome.ERROR, "it could not be handled; see the log"
            return
    middle = len(changes) // 2
    write(core, changes[:middle], dry_run=dry_run)
    write(core, changes[middle:], dry_run=dry_run)


def _try_write(core: Core, changes: Sequence[Change], dry_run: bool) -> bool:
    groups, unknown = group_by_payment(core.database, changes)
    # After the reading, so that no decision is dated before one that it builds on.
    now = core.clock.now()
    methods = {
        method
        for payment, group in groups
        for change in group
        for method in methods_needed(payment, change.command)
    }
    context = Context(core.policies.current(now), now, payments.method_use(core.database, methods, now))
    batch = writes.Batch(push_events=core.settings.events.url is not None)
    decided = [_decide(payment, group, context, batch) for payment, group in groups]
    guarded = [(each["merchant"], each["fingerprint"]) for each in batch.methods]
    if len(set(guarded)) < len(guarded):
        # Each of these attempts was allowed without counting the other.
        return False
    if not dry_run:
        try:
            writes.write(core.database, batch, now)
        except writes.Stale as stale:
            for payment, group in groups:
                is_fresh = stale.payment_ids and payment.id not in stale.payment_ids and not batch.moves
                for change in group:
                    change.payment = payment if is_fresh else None
            return False
        _after_commit(core, batch, now)

    for (_, group), decisions in zip(groups, decided, strict=True):
        for change, decision in zip(group, decisions, strict=True):
            change.outcome, change.detail, change.decision = decision.outcome, decision.detail, decision
    for change in unknown:
        change.outcome, change.detail = Outcome.UNKNOWN, f"there is no transaction {change.transaction_id}"
    return True


def _decide(before: Payment, changes: list[Change], context: Context, batch: writes.Batch) -> list[Decision]:
    payment, decisions, leases = before, [], {}
    for change in changes:
        command = change.command
        if change.leaves:
            command = replace(command, moved=change.leaves.transactions[0])
            batch.move(change.leaves, payment.id)
        decision = decide(payment, command, context)
        if isinstance(change.command, Evidence) and (known := payment.find(change.command.transaction_id)):
            batch.tally.evidence(known, change.command, decision.transaction or known, context.now)
        payment = decision.payment
        decisions.append(decision)
        if (change.lease or isinstance(command, Review)) and change.transaction_id:
            leases[change.transaction_id] = change.lease
        if change.letter_id and decision.outcome is not Outcome.UNKNOWN:
            batch.applied_inbox.append(change.letter_id)
    batch.add(before, decisions, leases)
    for opened in payment.transactions[len(before.transactions) :]:
        method = (opened.merchant_id or "", opened.method_fingerprint or "")
        if opened.origin in OUR_ATTEMPTS and method in context.methods:
            batch.guard_method(payment.id, method, context.methods[method].transactions)
    return decisions


def _after_commit(core: Core, batch: writes.Batch, now: datetime) -> None:
    wakeups = {Wakeup.at(row.queue, row.provider, row.due_at, now) for row in batch.work if row.due_at}
    if batch.deliveries:
        wakeups.add(Wakeup(Queue.EVENTS))
    core.waker.wake(wakeups, now)
    for entry in batch.history:
        log.info(
            f"transaction.{entry.action}",
            transaction_id=entry.transaction_id,
            payment_id=entry.payment_id,
            source=entry.source,
            status=entry.status,
            state=entry.state,
        )
    for case in batch.opened_cases:
        log.warning("case.opened", transaction_id=case.transaction_id, reason=case.reason)
