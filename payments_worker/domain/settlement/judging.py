"""What a provider's books say about one transaction, and where they disagree with us."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from enum import StrEnum

from msgspec import Struct

from ..cases import CaseReason
from ..evidence import Answer, Status
from ..model import Kind, Source, State, Transaction
from ..money import format_money
from .rows import Effect, Entry, Role, Row, entries_of


class ExceptionKind(StrEnum):
    AMOUNT_MISMATCH = "amount_mismatch"
    CURRENCY_MISMATCH = "currency_mismatch"
    DUPLICATE = "duplicate"
    SETTLED_BUT_FAILED = "settled_but_failed"
    SETTLED_BUT_REVERSED = "settled_but_reversed"
    FAILED_AFTER_SUCCESS = "failed_after_success"
    MISSING = "missing"
    NOT_IN_LEDGER = "not_in_ledger"


# The cases that reconciliation opens and closes. The rules open those of the other exceptions.
CASE_REASONS = (
    CaseReason.AMOUNT_MISMATCH,
    CaseReason.CURRENCY_MISMATCH,
    CaseReason.DUPLICATE,
    CaseReason.SETTLED_BUT_REVERSED,
    CaseReason.MISSING,
)


class Finding(Struct, kw_only=True, gc=False):
    """An exception. A missing transaction has no line, and one that only a ledger knows has no payment."""

    kind: ExceptionKind
    transaction_id: str
    payment_id: str | None = None
    line: int | None
    amount_minor: int
    currency: str
    detail: str
    # Its row was in no earlier report, so it deserves a case even if a person has closed one like it.
    is_new: bool = False
    # Its place among the exceptions of a stored run, from 1.
    number: int = 0


class Judgement(Struct):
    answers: list[Answer]
    findings: list[Finding]
    explained: list[CaseReason]


class Balance:
    """The books' entries, set against the amount that was to be paid once."""

    def __init__(self, books: Sequence[Entry], amount_minor: int, currency: str) -> None:
        self.amount_minor, self.currency = amount_minor, currency
        by_role: dict[Role, list[Entry]] = {role: [] for role in Role}
        for entry in books:
            if not entry.corrected:
                by_role[entry.role].append(entry)
        self.paid, self.failed, self.returns = (
            by_role[Role.PAID],
            by_role[Role.FAILED],
            by_role[Role.RETURNED],
        )
        self.right = [each for each in self.paid if _money(each) == (amount_minor, currency)]
        self.wrong = [each for each in self.paid if _money(each) != (amount_minor, currency)]
        if not self.right and self._is_paid_in_parts():
            self.right, self.wrong = self.wrong[-1:], []
        returns = self.returns
        if self.right and self.wrong:
            self.wrong, returns = _without(self.wrong, returns), _without(returns, self.wrong)

        most = amount_minor * max(len(self.right), 1)
        returned = -sum(each.amount_minor for each in by_role[Role.RESTORED])
        for entry in returns:
            if entry.currency == currency and entry.amount_minor <= most:
                returned += entry.amount_minor
            else:
                self.wrong.append(entry)
        times_returned = max(returned, 0) // amount_minor if amount_minor else len(returns)
        # The charges that have not gone back in full.
        self.standing = self.right[: max(len(self.right) - times_returned, 0)]
        # A return alone is enough: its charge may be in a report that we never saw.
        self.is_reversed = times_returned > 0 and not self.standing and not self.wrong

    def _is_paid_in_parts(self) -> bool:
        in_currency = all(each.currency == self.currency for each in self.wrong)
        return in_currency and sum(each.amount_minor for each in self.wrong) == self.amount_minor

    @property
    def last_failure(self) -> Entry | None:
        """A failure that is the last word, and not a decline that a success then made good."""
        if not self.paid:
            return self.failed[-1] if self.failed else None
        last_day = max(each.day or date.max for each in self.paid)
        paid_earlier = not any(each.is_new for each in self.paid)
        for entry in self.failed:
            if entry.day and last_day not in (entry.day, date.max):
                is_later = entry.day > last_day
            else:
                is_later = entry.is_new and paid_earlier
            if is_later:
                return entry
        return None

    def faults(self, state: State) -> Iterator[tuple[ExceptionKind, Entry, str]]:
        expected = format_money(self.amount_minor, self.currency)
        for entry in self.wrong:
            same_currency = entry.currency == self.currency
            kind = ExceptionKind.AMOUNT_MISMATCH if same_currency else ExceptionKind.CURRENCY_MISMATCH
            yield kind, entry, f"{format_money(*_money(entry))} was {entry.role}, but it is for {expected}."
        for entry in self.standing[1:]:
            yield ExceptionKind.DUPLICATE, entry, f"{expected} was paid {len(self.standing)} times."
        failure = self.last_failure
        if self.standing and state is State.FAILED and not failure:
            yield (
                ExceptionKind.SETTLED_BUT_FAILED,
                self.standing[0],
                f"{expected} was paid, but it was FAILED.",
            )
        if self.standing and state is State.REVERSED:
            detail = f"{expected} was paid and no row returns it, but it is REVERSED."
            yield ExceptionKind.SETTLED_BUT_REVERSED, self.standing[0], detail
        if failure and not self.is_reversed and (state is State.SUCCESS or self.standing):
            yield (
                ExceptionKind.FAILED_AFTER_SUCCESS,
                failure,
                "The provider lists it as failed after a success.",
            )


def judge(transaction: Transaction, books: Sequence[Entry], source: str) -> Judgement:
    """`books` holds every row ever seen for the transaction, and `source` names the report at hand."""
    balance = Balance(books, transaction.amount_minor, transaction.currency)
    faults = list(balance.faults(transaction.state))
    findings = _findings(faults, transaction.id, transaction.payment_id)
    # An old report must not undo what an operator has decided since, knowing of it.
    if not transaction.is_open and not any(each.is_new for each in books):
        return Judgement([], findings, [])
    answers = [each for each in _answers(balance, f"listed in {source}") if _teaches(transaction, each)]
    if balance.right or balance.is_reversed:
        unexplained = {kind.value for kind, _, _ in faults}
        explained = [reason for reason in CASE_REASONS if reason not in unexplained]
    else:
        explained = [CaseReason.MISSING]
    return Judgement(answers, findings, explained)


def judge_by_ledger(transaction_id: str, ledger: Sequence[Row], rows: Sequence[Row]) -> list[Finding]:
    """The gateway's own rows take the place of our record. Without `rows`, it is absent from the report."""
    if not ledger:
        entries = entries_of(rows, Kind.CHARGE, 0)
        detail = "The gateway's ledger does not have it."
        faults = [(ExceptionKind.NOT_IN_LEDGER, each, detail) for each in entries if each.role != Role.FAILED]
        return _findings(faults, transaction_id)
    final = [row for row in ledger if row.effect is not Effect.IGNORE]
    first = next((row for row in final if row.effect is Effect.SUCCESS), (final or ledger)[0])
    amount_minor = abs(first.amount_minor)
    kind = Kind.REFUND if first.effect is Effect.SUCCESS and first.amount_minor < 0 else Kind.CHARGE
    recorded = Balance(entries_of(final, kind, amount_minor), amount_minor, first.currency)
    state = State.FAILED if recorded.failed else State.TIMEOUT
    state = State.REVERSED if recorded.is_reversed else State.SUCCESS if recorded.standing else state
    if not rows:
        absent = Finding(
            kind=ExceptionKind.MISSING,
            transaction_id=transaction_id,
            line=None,
            amount_minor=amount_minor,
            currency=first.currency,
            detail=f"Line {first.line} of the ledger has it as paid, but the report does not list it.",
        )
        return [absent] if state is State.SUCCESS else []
    settled = Balance(entries_of(rows, kind, amount_minor), amount_minor, first.currency)
    faults = list(settled.faults(state))
    if state is State.SUCCESS and settled.is_reversed:
        detail = "It was returned in full, but the ledger has it as paid."
        faults.append((ExceptionKind.NOT_IN_LEDGER, settled.returns[-1], detail))
    elif state is State.TIMEOUT and settled.standing:
        detail = "It was paid, but the ledger has no outcome for it."
        faults.append((ExceptionKind.NOT_IN_LEDGER, settled.standing[0], detail))
    return _findings(faults, transaction_id)


def _answers(balance: Balance, reason: str) -> Iterator[Answer]:
    if balance.is_reversed:
        yield Answer(Status.REVERSED, reason=reason)
        return
    if balance.standing:
        yield Answer(Status.SUCCESS, balance.amount_minor, balance.currency, captured=True, reason=reason)
    elif balance.paid and not balance.right:
        yield Answer(Status.SUCCESS, *_money(balance.paid[0]), captured=True, reason=reason)
    if balance.last_failure:
        yield Answer(Status.FAILED, reason=reason)


def _teaches(transaction: Transaction, answer: Answer) -> bool:
    """Evidence that only repeats what we know would add a line of history at every import."""
    state, raised = transaction.state, transaction.progress.cases_raised
    is_guess = transaction.decided_by is Source.OPERATOR or transaction.has_no_record
    if answer.status is Status.SUCCESS:
        if answer.currency != transaction.currency:
            return CaseReason.CURRENCY_MISMATCH not in raised
        if answer.amount_minor != transaction.amount_minor:
            return CaseReason.AMOUNT_MISMATCH not in raised
        if state is State.SUCCESS:
            return is_guess or transaction.captured is False
        # Every reversed charge was once paid, so its row overrules nobody.
        return state is not State.REVERSED
    if answer.status is Status.FAILED and state is State.SUCCESS:
        return is_guess or CaseReason.FAILED_AFTER_SUCCESS not in raised
    return is_guess or state not in (State(answer.status), State.REVERSED)


def _findings(
    faults: list[tuple[ExceptionKind, Entry, str]], transaction_id: str, payment_id: str | None = None
) -> list[Finding]:
    """Only those whose row is in the report at hand."""
    return [
        Finding(
            kind=kind,
            transaction_id=transaction_id,
            payment_id=payment_id,
            line=entry.line,
            amount_minor=entry.amount_minor,
            currency=entry.currency,
            detail=detail,
            is_new=entry.is_new,
        )
        for kind, entry, detail in faults
        if entry.line is not None
    ]


def _money(entry: Entry) -> tuple[int, str]:
    return entry.amount_minor, entry.currency


def _without(entries: list[Entry], others: list[Entry]) -> list[Entry]:
    """Each of the others cancels one entry of the same amount."""
    left, kept = Counter(map(_money, others)), []
    for entry in entries:
        left[_money(entry)] -= 1
        if left[_money(entry)] < 0:
            kept.append(entry)
    return kept
