"""What a batch of decisions adds to the measures. Per payment it only takes notes; `counts` does the sums."""

from bisect import bisect_right
from collections import defaultdict
from datetime import datetime, timedelta

from ..evidence import Answer, Evidence, NoAnswerCause, Status
from ..machines import InquiryPhase
from ..model import NO_RECORD, NOT_SENT, OPEN_STATES, Origin, Source, State, Transaction
from .measures import ANSWERED, BOUNDS_SECONDS, CREDENTIAL, FAILED, SUM, Count, Measure

UNANSWERED_MAX = 21
# An imported timeout older than this says nothing about how its provider is doing now.
_NEWS_FOR = timedelta(minutes=10)
_NOT_SICKNESS = (NoAnswerCause.RATE_LIMITED, NoAnswerCause.OUR_REQUEST, NoAnswerCause.ACCOUNT_REFUSED)


class Tally:
    def __init__(self) -> None:
        self._counts = defaultdict[tuple[str, Measure, str], int](int)
        self._seconds = defaultdict[tuple[str, Measure], list[float]](list)
        # Changes in number and amount, by provider, currency, focus, unanswered inquiries and second of the
        # report. A pending transaction has no second.
        self._open = defaultdict[tuple[str, str, bool, int, int | None], list[int]](lambda: [0, 0])

    def transaction(self, before: Transaction | None, after: Transaction) -> None:
        """Call for each new or changed transaction."""
        if before is not None and before.state in OPEN_STATES:
            self._stake(before, -1)
        if after.state in OPEN_STATES:
            self._stake(after, 1)
        if after.timeout_type is None:
            return
        if before is None or before.timeout_type is None:
            self._timeout(after)
            before = None
        if after.state not in OPEN_STATES and (before is None or before.state is not after.state):
            self._outcome(before, after)

    def evidence(self, before: Transaction, evidence: Evidence, after: Transaction, now: datetime) -> None:
        if evidence.began_at is not None:
            self._call(before, evidence)
        # An inquiry that finds it at once shows nothing about how long a lost answer can take.
        was_missing = before.inquiring.not_found_at or before.code == NO_RECORD
        if (was_missing or evidence.source is Source.CALLBACK) and _turned_up(before, after):
            self._seconds[before.provider, Measure.TURN_UP].append((now - before.reported_at).total_seconds())

    def counts(self) -> list[Count]:
        counts = self._counts.copy()
        for (provider, currency, focused, unanswered, second), (number, amount) in self._open.items():
            counts[provider, Measure.OPEN, currency] += number
            counts[provider, Measure.AT_STAKE, currency] += amount
            if second is None:
                continue
            counts[provider, Measure.OPEN_SINCE, str(second)] += number
            if focused:
                counts[provider, Measure.FOCUSED, ""] += number
                counts[provider, Measure.FOCUSED_SINCE, str(second)] += number
            elif unanswered:
                counts[provider, Measure.UNANSWERED, str(min(unanswered, UNANSWERED_MAX))] += number
        for (provider, name), samples in self._seconds.items():
            samples.sort()
            counts[provider, name, SUM] = round(1000 * sum(samples[bisect_right(samples, 0) :]))
            below = 0
            for bound in BOUNDS_SECONDS:
                within = bisect_right(samples, bound, below)
                counts[provider, name, str(bound)], below = within - below, within
                if within == len(samples):
                    break
        return [Count(*key, value) for key, value in counts.items() if value]

    def _stake(self, transaction: Transaction, sign: int) -> None:
        sums = self._open[
            transaction.provider,
            transaction.currency,
            transaction.focused,
            transaction.unanswered or 0,
            None
            if transaction.inquiring.phase is InquiryPhase.PENDING
            else int(transaction.reported_at.timestamp()),
        ]
        sums[0] += sign
        sums[1] += sign * transaction.amount_minor

    def _timeout(self, transaction: Transaction) -> None:
        if transaction.origin is Origin.IMPORT and transaction.reported_at - transaction.sent_at > _NEWS_FOR:
            return
        self._counts[transaction.provider, Measure.TIMEOUTS, transaction.timeout_type or ""] += 1
        self._counts[transaction.provider, Measure.SEGMENTS, transaction.segment or "unknown"] += 1

    def _outcome(self, before: Transaction | None, after: Transaction) -> None:
        provider = after.provider
        if after.closed_at and (before is None or before.state in OPEN_STATES):
            self._counts[provider, Measure.RESOLVED, after.state] += 1
            took = after.closed_at - after.reported_at
            self._seconds[provider, Measure.RECOVERY].append(took.total_seconds())
        if after.state is State.SUCCESS:
            # An approval of our resend may be the first time that the money moved.
            if after.decided_by is not Source.RESEND:
                self._counts[provider, Measure.PHANTOMS, ""] += 1
        elif after.state is State.FAILED:
            # A provider's codes are unbounded, so only their class becomes a label.
            ours = after.code if after.code in (NO_RECORD, NOT_SENT) else None
            self._counts[provider, Measure.FAILURES, ours or f"{after.decline_class}_decline"] += 1

    def _call(self, before: Transaction, evidence: Evidence) -> None:
        provider, answer, due_at = before.provider, evidence.answer, before.inquiring.due_at
        self._counts[provider, Measure.CALLS, evidence.source] += 1
        cause = _cause(answer) if answer.status is Status.NO_ANSWER else None
        if cause:
            self._counts[provider, Measure.CALL_FAILURES, cause] += 1
        elif evidence.duration_ms is not None:
            self._seconds[provider, Measure.ANSWER_TIME].append(evidence.duration_ms / 1000)
        if evidence.source is not Source.INQUIRY:
            return
        if cause is None:
            self._counts[provider, Measure.INQUIRIES, ANSWERED] += 1
        elif not before.unanswered and answer.cause not in _NOT_SICKNESS:
            self._counts[provider, Measure.INQUIRIES, FAILED] += 1
        if evidence.began_at and due_at and due_at <= evidence.began_at:
            late = evidence.began_at - due_at
            self._seconds[provider, Measure.LATENESS].append(late.total_seconds())


def _turned_up(before: Transaction, after: Transaction) -> bool:
    """Whether the provider has just owned to the original request, with no resend to account for that."""
    return (
        before.timeout_type is not None
        and bool(after.acknowledged)
        and not (before.acknowledged or before.sending.resends)
        and after.decided_by not in (Source.SETTLEMENT, Source.OPERATOR)
    )


def _cause(answer: Answer) -> str:
    if answer.credential_refused:
        return CREDENTIAL
    return answer.timeout_type or answer.cause or NoAnswerCause.UNUSABLE_REPLY
