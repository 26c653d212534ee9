"""The one write path: read, decide, write guarded by the payment's version, decide again on a conflict."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import structlog

from ...domain.commands import Command, Redrive, Review
from ...domain.decide import decide, methods_needed
from ...domain.decision import Context, Decision, Outcome, Reply
from ...domain.evidence import Evidence
from ...domain.intents import WRITE_MARGIN
from ...domain.machines import Hold
from ...domain.model import Payment, Queue
from ...domain.sends import OUR_ATTEMPTS
from ...runtime import closings
from ...runtime.redis_link import RedisUnavailable
from ...runtime.wakeups import Wakeup
from ...store import payments, writes
from ...store.database import DatabaseUnavailable
from ...telemetry import tracing
from ..core import Core
from .changes import Change, Result
from .grouping import Group, group_by_payment

# A write takes milliseconds. A lock is left to expire by a crash, or by a Redis that answered too late,
# and must then hold the work up no longer than a lease does.
_LOCK_SECONDS = WRITE_MARGIN.total_seconds()
_TRIES_AS_A_BATCH = 4
_TRIES_ALONE = 100
UNREADABLE = "its stored row cannot be read; see its case"

log = structlog.get_logger()


def apply(
    core: Core, commands: Iterable[Command], *, lock: bool = True, dry_run: bool = False
) -> list[Result]:
    """Decide and commit each command, and say what became of it. Raises only DatabaseUnavailable."""
    return apply_changes(core, [Change(command) for command in commands], lock=lock, dry_run=dry_run)


def apply_changes(
    core: Core, changes: Sequence[Change], *, lock: bool = True, dry_run: bool = False
) -> list[Result]:
    results = write_locked(core, changes) if lock and not dry_run else write(core, changes, dry_run=dry_run)
    by_change = {id(result.change): result for result in results}
    return [by_change[id(change)] for change in changes]


def write_locked(
    core: Core, changes: Sequence[Change], already_locked: Sequence[Change] = ()
) -> Iterator[Result]:
    """As `write`, under as many of the locks as can be had."""
    ids = {transaction_id for change in changes if (transaction_id := change.transaction_id)}
    try:
        locks = core.locks.acquire(ids, _LOCK_SECONDS) if ids else None
    except RedisUnavailable:
        # Learning goes on without Redis: the guard in PostgreSQL keeps the result right.
        locks = None
    refused = locks.refused if locks else frozenset()
    try:
        free = [change for change in changes if change.transaction_id not in refused] if refused else changes
        yield from write(core, [*free, *already_locked])
    finally:
        if locks:
            core.locks.release(ids - refused, locks)
    for change in changes if refused else ():
        if change.transaction_id in refused:
            yield Result(change, Reply(Outcome.LOCKED, "someone else holds its lock; try again"))


def write(core: Core, changes: Sequence[Change], *, dry_run: bool = False) -> Iterator[Result]:
    """Gives each result once it is committed, in no order.

    A batch that will not go through is halved, so that one bad row holds up no other.
    """
    if not changes:
        return
    try:
        results = _write_whole(core, changes, dry_run)
    except DatabaseUnavailable:
        raise
    except Exception as error:
        results = None if len(changes) > 1 else [_failure(core, changes[0], error)]
    if results is not None:
        yield from results
        return
    middle = len(changes) // 2
    yield from write(core, changes[:middle], dry_run=dry_run)
    yield from write(core, changes[middle:], dry_run=dry_run)


def _failure(core: Core, change: Change, error: Exception) -> Result:
    if isinstance(error, payments.Unreadable):
        payments.set_aside(core.database, error.rows, core.clock.now())
        return Result(change, Reply(Outcome.ERROR, UNREADABLE))
    log.error("decision.failed", transaction_id=change.transaction_id, exc_info=error)
    return Result(change, Reply(Outcome.ERROR, "it could not be handled; see the log"))


def _write_whole(core: Core, changes: Sequence[Change], dry_run: bool) -> list[Result] | None:
    at_hand: dict[int, Payment] = {id(change): change.payment for change in changes if change.payment}
    for _ in range(_TRIES_AS_A_BATCH if len(changes) > 1 else _TRIES_ALONE):
        groups, unknown = group_by_payment(core.database, changes, at_hand)
        try:
            decisions = _commit(core, groups, dry_run)
        except writes.Stale as stale:
            is_known = stale.payment_ids and not any(group.emptied for group in groups)
            fresh = [group for group in groups if is_known and group.payment.id not in stale.payment_ids]
            at_hand = {id(change): group.payment for group in fresh for change in group.changes}
            continue
        results = [
            Result(change, reply, decision)
            for group, decision in zip(groups, decisions, strict=True)
            for change, reply in zip(group.changes, decision.replies, strict=True)
        ]
        return results + [
            Result(each, Reply(Outcome.UNKNOWN, f"there is no transaction {each.transaction_id}"))
            for each in unknown
        ]
    if len(changes) == 1:
        raise DatabaseUnavailable("too many writers are changing this payment at once")
    return None


def _commit(core: Core, groups: list[Group], dry_run: bool) -> list[Decision]:
    # After the reading, so that no decision is dated before one that it builds on.
    now = core.clock.now()
    methods = {method for group in groups for method in methods_needed(group.payment, group.commands)}
    uses = payments.method_use(core.database, methods, now)
    context = Context(core.policies.current(now), now, core.vault.can_unseal, uses)
    batch = writes.Batch(push_events=core.settings.events.url is not None)
    decisions = [_decide(group, context, batch) for group in groups]
    if batch.has_rival_attempts:
        raise writes.Stale([])
    if not dry_run:
        writes.write(core.database, batch, now)
        try:
            _after_commit(core, batch, now)
        except Exception as error:
            # Taken for a failed write, it would be decided again, and a committed call would never leave.
            log.error("after_commit.failed", exc_info=error)
    return decisions


def _decide(group: Group, context: Context, batch: writes.Batch) -> Decision:
    before = group.payment
    leases: dict[str, datetime | None] = {}
    for emptied in group.emptied:
        batch.move(emptied, before.id)
    decision = decide(before, group.commands, context)
    for change, reply in zip(group.changes, decision.replies, strict=True):
        command = change.command
        if isinstance(command, Evidence) and (known := before.find(command.transaction_id)):
            batch.tally.evidence(known, command, reply.transaction or known, context.now)
        if isinstance(command, Redrive):
            # Its payment may have been set aside.
            leases |= {each.id: leases.get(each.id) for each in before.transactions}
        elif reply.transaction and (change.lease or isinstance(command, Review)):
            leases[reply.transaction.id] = change.lease
        if change.inbox_id and reply.outcome is not Outcome.UNKNOWN:
            batch.applied_inbox.append(change.inbox_id)
    batch.add(before, decision, leases)
    for opened in decision.payment.transactions[len(before.transactions) :]:
        method = (opened.merchant_id or "", opened.method_fingerprint or "")
        if opened.origin in OUR_ATTEMPTS and method in context.methods:
            batch.guard_method(before.id, method, context.methods[method].transactions)
    return decision


def _after_commit(core: Core, batch: writes.Batch, now: datetime) -> None:
    wakeups = {Wakeup.at(row.queue, row.provider, row.due_at, now) for row in batch.work if row.due_at}
    if batch.deliveries:
        wakeups.add(Wakeup(Queue.EVENTS))
    if (
        batch.for_charges
        or batch.control_answers
        or any(row.hold in (Hold.CONTROL, Hold.PERMIT) for row in batch.work)
    ):
        wakeups.add(Wakeup(Queue.MAINTENANCE))
    core.waker.wake(wakeups, now)
    closings.announce(core.redis, [each.id for each in batch.changed_transactions if not each.is_open])
    written = (*batch.new_transactions, *batch.changed_transactions)
    traces = {each.id: tracing.log_fields(each.traceparent) for each in written if each.traceparent}
    for entry in batch.history:
        log.info(
            f"transaction.{entry.action}",
            transaction_id=entry.transaction_id,
            payment_id=entry.payment_id,
            source=entry.source,
            status=entry.status,
            state=entry.state,
            **traces.get(entry.transaction_id or "", {}),
        )
    for case in batch.opened_cases:
        trace = traces.get(case.transaction_id or "", {})
        log.warning("case.opened", transaction_id=case.transaction_id, reason=case.reason, **trace)
