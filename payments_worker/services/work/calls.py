"""Calls to a provider: claiming the due ones, and recording their answers."""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter

from ...domain import requests
from ...domain.commands import Begin
from ...domain.decision import Outcome
from ...domain.evidence import Answer, Evidence, NoAnswerCause, Status, no_answer
from ...domain.intents import WRITE_MARGIN
from ...domain.model import Payment, Source, Transaction
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...domain.policy import LAST_CHANCE_FACTOR, Mode, ProviderPolicy, inquiry_timeout_factor, timeout_factor
from ...domain.work import is_due, only_inquiry_is_due
from ...providers.adapter import Adapter
from ...providers.facts import facts_of
from ...providers.replies import guarded
from ...runtime.drain import WAIT_MAX_SECONDS, Claim
from ...runtime.locks import Acquisition
from ...runtime.redis_link import RedisUnavailable
from ...runtime.wakeups import Wakeup
from ...store import accounts, inbox, work
from ...store.database import DatabaseUnavailable
from ...store.work import Lane
from ...transport.messages import Job, Operation
from ...transport.traced import traced
from .. import restores
from ..core import Core
from ..inbound.evidence import RETRY_AFTER, wake_for_retry
from ..writing.apply import write, write_locked
from ..writing.changes import Change, Result
from . import breakers
from .admission import admit


@dataclass(slots=True)
class Call:
    source: Source
    transaction_id: str
    merchant_id: str | None
    began_at: datetime
    # Of its answer. A batch that failed half-way comes again, and must not apply that twice.
    result: Result | None = field(default=None, init=False)


@dataclass(slots=True)
class Inquiry(Call):
    lease: datetime
    # As claimed.
    payment: Payment
    version: int


@dataclass(slots=True)
class MoneyCall(Call):
    locks: Acquisition


class ProviderCalls:
    def __init__(self, core: Core, lane: Lane) -> None:
        self._core, self._lane = core, lane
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
        taken = core.locks.held_by_others(list(claimed)) if claimed else frozenset()
        self._put_back(dict.fromkeys(taken, lease))

        jobs, moves, timing = [], [], _timing(policy, None, factor, started)
        for transaction_id, payment in claimed.items():
            transaction = payment.find(transaction_id)
            if transaction is None or transaction_id in taken:
                continue
            # Without an account, it is for the rules to make it wait.
            if only_inquiry_is_due(transaction, now) and policy.serves(transaction.merchant_id):
                merchant_id, version = transaction.merchant_id, transaction.version
                call = Inquiry(Source.INQUIRY, transaction_id, merchant_id, now, lease, payment, version)
                if policy.growth:
                    timing = _timing(policy, transaction, factor, started)
                jobs.append(_job(self._ask(transaction), transaction, timing, call))
            else:
                moves.append(Change(Begin(transaction_id), payment, lease))
        return Claim(jobs + self._begin(moves, lease, policy) if moves else jobs, more_in_seconds)

    def record(self, jobs: list[Job]) -> dict[str, str]:
        core, provider = self._core, self._lane.provider
        answers: list[tuple[Call, Answer]] = [
            (job.subject, job.result or no_answer(f"the call failed ({type(job.error).__name__})"))
            for job in jobs
        ]
        quiet = [each.retry_after_seconds or 0 for _, each in answers if each.status is Status.NO_ANSWER]
        if any(quiet):
            core.throttle.ask_for_quiet(provider, max(quiet))
        self._note_refused_accounts(answers)
        again = breakers.note_answers(core, provider, ((call.began_at, answer) for call, answer in answers))
        inquiries, moves, calls = [], [], {}
        for job, (call, answer) in zip(jobs, answers, strict=True):
            if call.result:
                continue
            evidence = Evidence(
                call.transaction_id, call.source, answer, None, None, call.began_at, job.duration_ms
            )
            if isinstance(call, Inquiry):
                evidence.version = call.version
                evidence.again_in_seconds = again
                inquiries.append(change := Change(evidence, call.payment, call.lease))
            else:
                moves.append(change := Change(evidence))
            calls[id(change)] = call
        locked_out = []
        for result in write_locked(core, inquiries, moves):
            if result.outcome is Outcome.LOCKED:
                locked_out.append(result.change)
            else:
                calls[id(result.change)].result = result
        for call, _ in answers:
            if isinstance(call, MoneyCall):
                core.locks.release([call.transaction_id], call.locks)
        self._keep_for_later(locked_out)
        return {call.transaction_id: _summary(call, answer) for call, answer in answers}

    def moves_money(self, job: Job) -> bool:
        return isinstance(job.subject, MoneyCall)

    def abandon(self, jobs: list[Job]) -> None:
        calls = (job.subject for job in jobs)
        self._put_back({each.transaction_id: each.lease for each in calls if isinstance(each, Inquiry)})

    def wake_another_worker(self) -> None:
        now = self._core.clock.now()
        self._wake(now, now)

    def schedule_wakeup(self) -> None:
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
            restores.check(core)
            locks = core.locks.acquire(ids, (factor * policy.call_deadline + WRITE_MARGIN).total_seconds())
        except RedisUnavailable:
            # The gateway may be holding us off, and we cannot tell.
            self._put_back(dict.fromkeys(ids, lease))
            return []
        jobs: list[Job] = []
        # From before the commit, so that a worker that stalls after it finds its deadline gone.
        started = time.monotonic()
        try:
            self._put_back(dict.fromkeys(locks.refused, lease))
            # A mode switch must stop the very next payment.
            core.policies.refresh(core.clock.now())
            free = [change for change in moves if change.transaction_id not in locks.refused]
            for result in write(core, free):
                decision, transaction, source = result.decision, result.transaction, result.reply.call
                if decision and source and transaction:
                    call = MoneyCall(source, transaction.id, transaction.merchant_id, decision.now, locks)
                    # Timeouts adapt, and the call must end within both the lock and the intent.
                    shorter = min(policy, decision.policy.of(transaction), key=attrgetter("call_deadline"))
                    timing = _timing(shorter, transaction, timeout_factor(transaction), started)
                    jobs.append(
                        _job(self._move(source, decision.payment, transaction), transaction, timing, call)
                    )
        except DatabaseUnavailable:
            # A batch may be written in parts, and the calls of those that were committed must leave.
            if not jobs:
                raise
        finally:
            core.locks.release(ids - {job.subject.transaction_id for job in jobs}, locks)
        if jobs:
            restores.note_progress(core)
        return jobs

    def _ask(self, transaction: Transaction) -> Operation[Answer]:
        return (yield from self._adapter_of(transaction).inquire(facts_of(transaction)))

    def _move(self, call: Source, payment: Payment, transaction: Transaction) -> Operation[Answer]:
        if call is Source.REVERSAL:
            return (yield from self._adapter_of(transaction).reverse(facts_of(transaction)))
        request = requests.renamed(
            self._core.vault.unseal(transaction.sealed_request or ""), payment, transaction
        )
        return (yield from self._adapter_of(transaction).send(facts_of(transaction), request))

    def _adapter_of(self, transaction: Transaction) -> Adapter:
        return self._core.accounts.adapter(self._lane.provider, transaction.merchant_id)

    def _note_refused_accounts(self, answers: list[tuple[Call, Answer]]) -> None:
        provider = self._lane.provider
        refused = [(call, answer) for call, answer in answers if answer.credential_refused]
        if not (refused and self._core.adapters[provider].settings.per_merchant):
            return
        for _, answer in refused:
            answer.cause = NoAnswerCause.ACCOUNT_REFUSED
        merchants = {call.merchant_id or "" for call, _ in refused}
        accounts.note_refusals(
            self._core.database, provider, merchants, min(call.began_at for call, _ in refused)
        )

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


def _job(
    operation: Operation[Answer], transaction: Transaction, timing: tuple[float, float, float], call: Call
) -> Job:
    traced_call = traced(
        guarded(operation), transaction.traceparent, call.source, transaction_id=transaction.id
    )
    return Job(traced_call, *timing, call)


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
    if transaction is None or is_due(transaction.review_at, until):
        return LAST_CHANCE_FACTOR
    return timeout_factor(transaction)


def _summary(call: Call, answer: Answer) -> str:
    result = call.result
    now = (
        Outcome.LOCKED
        if result is None
        else result.transaction.state
        if result.transaction
        else result.outcome
    )
    return f"{call.source} {answer.status}, now {now}"
