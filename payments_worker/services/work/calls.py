"""Calls to a provider: claiming the due ones, and recording their answers."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter

from ...domain import schedule
from ...domain.commands import Begin
from ...domain.decision import Outcome
from ...domain.evidence import Answer, Evidence, Status, no_answer
from ...domain.intents import WRITE_MARGIN
from ...domain.model import Payment, Source, Transaction
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...domain.policy import LAST_CHANCE_FACTOR, Mode, ProviderPolicy, inquiry_timeout_factor, timeout_factor
from ...providers.facts import facts_of
from ...providers.replies import guarded
from ...runtime.drain import WAIT_MAX_SECONDS, Claim
from ...runtime.locks import Hold
from ...runtime.redis_link import RedisUnavailable
from ...runtime.wakeups import Wakeup
from ...store import inbox, work
from ...store.work import Lane
from ...transport.messages import Job, Operation
from ..core import Core
from ..inbound.evidence import RETRY_AFTER, wake_for_retry
from ..writing.apply import locked, write
from ..writing.changes import Change
from . import breakers
from .admission import admit


@dataclass(slots=True)
class Call:
    source: Source
    transaction_id: str
    began_at: datetime
    # An inquiry has a lease, and the payment as claimed. A call that moves money has the lock.
    lease: datetime | None = None
    payment: Payment | None = None
    hold: Hold | None = None
    change: Change | None = None


class ProviderCalls:
    def __init__(self, core: Core, lane: Lane) -> None:
        self._core, self._lane = core, lane
        self._adapter = core.adapters[lane.provider]
        self._claimed_at: datetime | None = None

    def claim(self, most: int) -> Claim:
        core = self._core
        now = self._claimed_at = core.clock.now()
        policy = core.policies.current(now).providers[self._lane.provider]
        if policy.mode is Mode.PAUSED:
            return Claim()
        allowed, wait_seconds = admit(core, self._lane, most, policy.breaker, now)
        if wait_seconds is not None and wait_seconds > WAIT_MAX_SECONDS:
            self._wake(now + timedelta(seconds=wait_seconds), now)
            wait_seconds = None
        if not allowed:
            return Claim(more_in_seconds=wait_seconds)

        factor = inquiry_timeout_factor(self._lane.queue)
        lease = now + policy.call_deadline * factor + WRITE_MARGIN
        started = time.monotonic()
        if breaker_state(policy.breaker, now) is BreakerState.OPEN:
            claimed = breakers.claim_probes(core, self._lane, allowed, now, lease)
        else:
            claimed = work.claim(core.database, self._lane, allowed, now, lease)
        more_in_seconds = 0 if len(claimed) == most else wait_seconds
        taken = core.locks.taken(list(claimed)) if claimed else frozenset()
        self._put_back(dict.fromkeys(taken, lease))

        jobs, moves, timing = [], [], _timing(policy, None, factor, started)
        for transaction_id, payment in claimed.items():
            transaction = payment.find(transaction_id)
            if transaction is None or transaction_id in taken:
                continue
            if schedule.only_inquiry_is_due(transaction.progress, now):
                call = Call(Source.INQUIRY, transaction_id, now, lease, payment)
                if policy.growth:
                    timing = _timing(policy, transaction, factor, started)
                jobs.append(Job(guarded(self._adapter.inquire(facts_of(transaction))), *timing, call))
            else:
                moves.append(Change(Begin(transaction_id), payment, lease))
        return Claim(jobs + self._begin(moves, lease, policy) if moves else jobs, more_in_seconds)

    def record(self, jobs: list[Job]) -> dict[str, str]:
        core = self._core
        calls: list[Call] = [job.subject for job in jobs]
        changes = [self._change(job) for job in jobs]
        heard = (each.command for each in changes if isinstance(each.command, Evidence))
        breakers.hear(core, self._lane.provider, heard)
        # A batch that failed half-way comes again, and what it had committed must not be applied twice.
        inquiries = [each for each in changes if each.outcome is None and each.lease]
        moves = [each for each in changes if each.outcome is None and not each.lease]
        with locked(core, inquiries) as free:
            write(core, free + moves)
        for call in calls:
            if call.hold:
                core.locks.release([call.transaction_id], call.hold)
        self._keep_for_later([each for each in changes if each.outcome is Outcome.LOCKED])
        return {
            call.transaction_id: _summary(job, change)
            for call, job, change in zip(calls, jobs, changes, strict=True)
        }

    def moves_money(self, job: Job) -> bool:
        return job.subject.hold is not None

    def abandon(self, jobs: list[Job]) -> None:
        leases = {job.subject.transaction_id: job.subject.lease for job in jobs if job.subject.lease}
        self._put_back(leases)

    def wake_peer(self) -> None:
        now = self._core.clock.now()
        self._wake(now, now)

    def rearm(self) -> None:
        now = self._core.clock.now()
        # From the last claim, as more may have fallen due since.
        if due_at := work.next_due_at(self._core.database, self._lane, self._claimed_at or now):
            self._wake(due_at, now)

    def _begin(self, moves: list[Change], lease: datetime, policy: ProviderPolicy) -> list[Job]:
        """Rule 7: take the locks and commit the intents. Only what was committed is sent."""
        core, ids = self._core, {change.transaction_id or "" for change in moves}
        # No longer than the calls can take: should this worker die, its locks hold up the next one.
        factor = max(_longest_factor(change, lease) for change in moves)
        try:
            hold = core.locks.acquire(ids, (factor * policy.call_deadline + WRITE_MARGIN).total_seconds())
        except RedisUnavailable:
            # The gateway may be holding us off, and we cannot tell.
            self._put_back(dict.fromkeys(ids, lease))
            return []
        jobs: list[Job] = []
        # From before the commit, so that a worker that stalls after it finds its deadline gone.
        started = time.monotonic()
        try:
            self._put_back(dict.fromkeys(hold.taken, lease))
            # A mode switch must stop the very next payment.
            core.policies.refresh(core.clock.now())
            write(core, [change for change in moves if change.transaction_id not in hold.taken])
            for change in moves:
                decision, transaction = change.decision, change.transaction
                if decision and decision.call and transaction:
                    call = Call(decision.call, transaction.id, decision.now, hold=hold)
                    # Timeouts adapt, and the call must end within both the lock and the intent.
                    shorter = min(policy, decision.policy.of(transaction), key=attrgetter("call_deadline"))
                    timing = _timing(shorter, transaction, timeout_factor(transaction), started)
                    jobs.append(Job(guarded(self._move(decision.call, transaction)), *timing, call))
        finally:
            core.locks.release(ids - {job.subject.transaction_id for job in jobs}, hold)
        return jobs

    def _move(self, call: Source, transaction: Transaction) -> Operation[Answer]:
        if call is Source.REVERSAL:
            return (yield from self._adapter.reverse(facts_of(transaction)))
        request = self._core.vault.unseal(transaction.sealed_request or "")
        return (yield from self._adapter.send(facts_of(transaction), request))

    def _change(self, job: Job) -> Change:
        call: Call = job.subject
        if call.change is None:
            answer: Answer = job.result or no_answer(f"the call failed ({type(job.error).__name__})")
            if answer.status is Status.NO_ANSWER and answer.retry_after_seconds:
                self._core.throttle.ask_for_quiet(self._lane.provider, answer.retry_after_seconds)
            evidence = Evidence(
                call.transaction_id, call.source, answer, None, None, call.began_at, job.duration_ms
            )
            call.change = Change(evidence, call.payment, call.lease)
        return call.change

    def _keep_for_later(self, changes: list[Change]) -> None:
        """The lock was taken while we asked. The answer waits for it in the inbox, as a callback would."""
        if not changes:
            return
        now = self._core.clock.now()
        answers = [change.command for change in changes if isinstance(change.command, Evidence)]
        inbox.add(self._core.database, answers, now, now + RETRY_AFTER)
        wake_for_retry(self._core)
        leases = {each.transaction_id: each.lease for each in changes if each.transaction_id and each.lease}
        self._put_back(leases, 3 * RETRY_AFTER)

    def _put_back(self, leases: dict[str, datetime], wait: timedelta = RETRY_AFTER) -> None:
        if leases:
            now = self._core.clock.now()
            work.put_back(self._core.database, leases, now + wait)
            self._wake(now + wait, now)

    def _wake(self, at: datetime, now: datetime) -> None:
        self._core.waker.wake([Wakeup.at(*self._lane, at, now)], now)


def _timing(
    policy: ProviderPolicy, transaction: Transaction | None, factor: int, started: float
) -> tuple[float, float, float]:
    read_timeout = policy.read_timeout_of(transaction) if transaction else policy.read_timeout
    return (
        policy.connect_timeout.total_seconds() * factor,
        read_timeout.total_seconds() * factor,
        started + policy.call_deadline.total_seconds() * factor,
    )


def _longest_factor(move: Change, until: datetime) -> int:
    """A review that falls due may focus the transaction in the very decision that begins its call."""
    transaction = move.payment.find(move.transaction_id or "") if move.payment else None
    if transaction is None or schedule.is_due(transaction.progress.review_at, until):
        return LAST_CHANCE_FACTOR
    return timeout_factor(transaction)


def _summary(job: Job, change: Change) -> str:
    transaction = change.transaction
    heard = job.result.status if job.result else Status.NO_ANSWER
    return f"{job.subject.source} {heard}, now {transaction.state if transaction else change.outcome}"
