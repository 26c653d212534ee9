"""The contract on amounts: holds, parts, returns, second executions, and operations on a charge."""

from collections.abc import Iterator
from unittest import SkipTest

from msgspec.structs import replace

from ...domain.evidence import Answer, Status
from ...domain.model import Kind
from ..double import drive
from ..facts import TransactionFacts
from .checks import Suite, expect, expect_status, losing_reply, needs
from .told import Told, flattened, told

# Whole in every currency that a provider rounds, and less than half of an example's amount.
_PART = 1000
_UNDECIDED = (Status.NOT_FOUND, Status.PROCESSING, Status.NO_ANSWER, Status.HINT)


class Amounts(Suite):
    def test_a_hold_is_told_from_money_taken(self) -> None:
        self.double.hold(self.transaction)
        for each in self._expect_told(self.transaction, self.transaction.amount_minor):
            expect(each.is_held, "a hold has captured=False", each)

    def test_a_partial_capture_gives_what_was_taken(self) -> None:
        self.double.hold(self.transaction)
        self.double.capture(self.transaction, _PART)
        for each in self._expect_told(self.transaction, _PART):
            expect(not each.is_held, "a capture ends the hold", each)

    def test_refunds_in_parts_add_up(self) -> None:
        self.double.approve(self.transaction)
        left = self.transaction.amount_minor
        for part in (_PART, _PART, left - 2 * _PART):
            self.double.give_back(self.transaction, part)
            left -= part
            for each in self._expect_told(self.transaction, left):
                expect(not each.was_taken_back, "a refund is REVERSED, not RETURNED", each)

    def test_a_refund_does_not_rename_the_execution(self) -> None:
        self.double.approve(self.transaction)
        before = self._references(self.transaction)
        self.double.give_back(self.transaction, _PART)
        after = self._references(self.transaction)
        expect(after <= before, f"provider_reference is still among {before}", after)

    def test_an_open_dispute_is_told(self) -> None:
        self.double.approve(self.transaction)
        self.double.dispute(self.transaction)
        for answers in self._heard(self.transaction):
            each = told(answers, self.transaction.amount_minor)
            expect(each.is_disputed and each.standing_minor, "it stands, with disputed=True", answers)

    def test_money_taken_back_is_a_return_and_no_decline(self) -> None:
        self.double.approve(self.transaction)
        self.double.take_back(self.transaction)
        for each in self._expect_told(self.transaction, 0):
            expect(each.was_taken_back, "money taken back is RETURNED", each)

    def test_reversal_lets_a_hold_go(self) -> None:
        self.double.hold(self.transaction)
        if self._can_reverse and not self.double.releases_holds:
            answer = drive(self.adapter.reverse(self.transaction), self.double.handle)
            expect_status(answer, Status.NOT_REVERSIBLE)
        else:
            self._expect_reversal_leaves_nothing()

    def test_reversal_gives_back_what_a_partial_capture_took(self) -> None:
        self.double.hold(self.transaction)
        self.double.capture(self.transaction, _PART)
        self._expect_reversal_leaves_nothing()

    def test_reversal_gives_back_what_a_partial_refund_left(self) -> None:
        self.double.approve(self.transaction)
        self.double.give_back(self.transaction, _PART)
        self._expect_reversal_leaves_nothing()

    def test_reversal_adds_nothing_to_a_return(self) -> None:
        needs(self._can_reverse, "reversal")
        self.double.approve(self.transaction)
        self.double.take_back(self.transaction)
        drive(self.adapter.reverse(self.transaction), self.double.handle)
        self._expect_ledger(self.transaction, 0)

    def test_a_second_execution_is_not_hidden(self) -> None:
        self.double.approve(self.transaction)
        self.double.approve_again(self.transaction)
        for answers in self._heard(self.transaction):
            paid = {each.provider_reference for each in flattened(answers) if each.status is Status.SUCCESS}
            is_unanswered = answers[0].status is Status.NO_ANSWER
            expect(len(paid - {None}) == 2 or is_unanswered, "both are told, or neither", answers)

    def test_reversal_of_a_separate_execution_leaves_the_other(self) -> None:
        needs(self._can_reverse, "reversal")
        self.double.approve(self.transaction)
        self.double.approve_again(self.transaction)
        answers = flattened(next(self._heard(self.transaction), []))
        separate = [each.provider_reference for each in answers if each.separate]
        needs(separate, "separate executions")
        for _ in range(2):
            meant = replace(self.transaction, provider_reference=separate[-1])
            answer = drive(self.adapter.reverse(meant), self.double.handle)
            expect(answer.provider_reference in (None, separate[-1]), "it names the one meant", answer)
        self._expect_ledger(self.transaction, self.transaction.amount_minor)

    def test_an_operation_is_found_with_its_own_amount(self) -> None:
        for charge, operation, left in self._operations_on_charges("order-4"):
            self.double.approve(operation)
            for answers in self._heard(operation):
                self._expect_done(answers[-1], operation)
            # A callback may name only the operation. The rules then count it in its charge's books.
            (self._expect_told if self.adapter.has_inquiry else self._expect_ledger)(charge, left)

    def test_an_operation_that_never_arrived_does_not_take_its_charges_outcome(self) -> None:
        for charge, operation, _ in self._operations_on_charges("order-5"):
            for answers in self._heard(operation):
                expect_status(answers[-1], *_UNDECIDED)
            self._expect_ledger(charge, charge.amount_minor)

    def test_a_refund_is_not_taken_for_another_of_the_same_amount(self) -> None:
        needs(Kind.REFUND in self.double.operations, "refunds")
        self.double.approve(self.transaction)
        self.double.approve(self.double.operation(self.transaction, Kind.REFUND, "order-600001", _PART))
        lost = self.double.operation(self.transaction, Kind.REFUND, "order-600002", _PART)
        for answers in self._heard(lost):
            expect_status(answers[-1], *_UNDECIDED)

    def test_an_operation_resent_after_a_lost_reply_happens_once(self) -> None:
        needs(self.adapter.has_send and self.adapter.settings.idempotency_window, "idempotency keys")
        for position in range(self.adapter.requests_per_operation):
            for charge, operation, left in self._operations_on_charges(f"order-7{position}"):
                drive(losing_reply(self._send(operation), position), self.double.handle)
                answer = drive(self._send(operation), self.double.handle)
                if answer.status is not Status.PROCESSING:
                    self._expect_done(answer, operation)
                self._expect_ledger(charge, left)

    def _operations_on_charges(self, prefix: str) -> Iterator[tuple[TransactionFacts, TransactionFacts, int]]:
        """A new charge for each kind, an operation on it that has not arrived, and what that would leave."""
        needs(self.double.operations, "captures, voids or refunds")
        for number, kind in enumerate(self.double.operations):
            charge = self.double.transaction(f"{prefix}000{number}0")
            (self.double.approve if kind is Kind.REFUND else self.double.hold)(charge)
            amount = charge.amount_minor if kind is Kind.VOID else _PART
            left = amount if kind is Kind.CAPTURE else charge.amount_minor - amount
            yield charge, self.double.operation(charge, kind, f"{prefix}000{number}1", amount), left

    def _expect_done(self, answer: Answer, operation: TransactionFacts) -> None:
        expect(answer.status is Status.SUCCESS, f"a {operation.kind} that was done is a SUCCESS", answer)
        expect(answer.kind in (None, operation.kind), f"it is about a {operation.kind}", answer)
        # Few providers say how much a void let go.
        amounts = (operation.amount_minor, None) if operation.kind is Kind.VOID else (operation.amount_minor,)
        expect(answer.amount_minor in amounts, f"the {operation.kind} is for {amounts[0]}", answer)

    def _heard(self, transaction: TransactionFacts) -> Iterator[list[Answer]]:
        """What an inquiry says, and then what the callbacks say. Each must be right without the other."""
        if self.adapter.has_inquiry:
            yield [drive(self.adapter.inquire(transaction), self.double.handle)]
        callbacks = self.double.sent_callbacks()
        if not (callbacks or self.adapter.has_inquiry):
            raise SkipTest("the provider has no inquiry, and the double has sent no callbacks")
        answers = [
            answer
            for headers, body in callbacks
            for reference, answer in self.adapter.read_callback(
                {name.lower(): value for name, value in headers.items()}, body
            ).answers
            if reference == transaction.id and answer.kind in (None, transaction.kind)
        ]
        # After a hint, the inquiry has the last word.
        if answers and not (self.adapter.has_inquiry and Status.HINT in {each.status for each in answers}):
            yield answers

    def _references(self, transaction: TransactionFacts) -> set[str]:
        answers = flattened(answer for answers in self._heard(transaction) for answer in answers)
        return {answer.provider_reference for answer in answers if answer.provider_reference}

    def _expect_told(self, transaction: TransactionFacts, standing_minor: int) -> list[Told]:
        self._expect_ledger(transaction, standing_minor)
        heard = list(self._heard(transaction))
        expect(heard, "an inquiry or a callback tells of it", heard)
        readings = [told(answers, transaction.amount_minor) for answers in heard]
        for answers, each in zip(heard, readings, strict=True):
            statuses = {answer.status for answer in answers}
            expect(not statuses & {Status.FAILED, Status.NOT_FOUND}, "it had succeeded", answers)
            expect(statuses.difference(_UNDECIDED), "its outcome is told", answers)
            expect(each.standing_minor == standing_minor, f"{standing_minor} stands", answers)
        return readings

    def _expect_reversal_leaves_nothing(self) -> None:
        needs(self._can_reverse, "reversal")
        known = next(self._heard(self.transaction), [])
        for _ in range(2):
            answer = drive(self.adapter.reverse(self.transaction), self.double.handle)
            expect_status(answer, Status.REVERSED, Status.PROCESSING)
            self._expect_ledger(self.transaction, 0)
            if answer.status is Status.REVERSED:
                left = told([*known, answer], self.transaction.amount_minor).standing_minor
                expect(left == 0, "a confirmed reversal says that nothing is left", answer)
