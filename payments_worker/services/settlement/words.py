"""What the words in a report's status, type and direction columns mean."""

from collections.abc import Mapping
from typing import NamedTuple

from ...domain.settlement.rows import Effect
from ...files.model import header_key


def keys_of(words: str) -> frozenset[str]:
    return frozenset(map(header_key, words.split()))


PAID = keys_of("""success successful succeeded settled paid captured capture completed complete done approved
    ok sale charge payment purchase transfer payout 승인 정상 성공 완료 정산완료 결제 결제완료 승인완료""")
PENDING = keys_of("pending processing timeout authorised authorized 대기 처리중 입금대기")
DEBIT = keys_of("d dr db dbit debit out outgoing outbound s soll af 출금")
CREDIT = keys_of("c cr crdt credit in incoming inbound h haben bij 입금")
_PARTLY = keys_of("""부분취소 부분환불 partial_refund partially_refunded partly_refunded partial_canceled
    partial_cancelled partially_canceled partially_cancelled""")

_COMMON = {
    Effect.SUCCESS: PAID | keys_of("settled_externally settled_bulk"),
    Effect.REFUND: _PARTLY
    | keys_of("refund refunded refunded_externally refunded_bulk 환불 취소 승인취소 결제취소 전체취소"),
    Effect.REFUND_RETURNED: keys_of("refunded_reversed"),
    Effect.REVERSED: keys_of("reversed reversal void voided cancel cancelled canceled 망취소"),
    Effect.TAKEN_BACK: keys_of("returned chargeback charged_back second_chargeback"),
    Effect.TAKEN_BACK_RETURNED: keys_of("chargeback_reversed chargeback_reversal chargeback_won"),
    Effect.FAILED: keys_of("failed failure declined refused rejected 실패 거절 결제실패 승인실패 승인거절"),
    # Outcomes still to come, and the provider's own bookings.
    Effect.IGNORE: PENDING
    | keys_of("""sent_for_settle sent_for_refund fee merchant_payout invoice_deduction deposit_correction
        balance_transfer payment_cost misc_costs"""),
}

# Adyen's journal types, for reports in credit and debit columns. There RefundFailed gives back a refund that
# had been booked; elsewhere the same word is a refund that never moved money.
_JOURNAL = {
    Effect.SUCCESS: keys_of("""SettledExternallyWithInfo SettledInstallment
        SettledInstallmentExternallyWithInfo PaidOut"""),
    Effect.REFUND: keys_of(
        "RefundedExternallyWithInfo RefundedInstallment RefundedInstallmentExternallyWithInfo"
    ),
    Effect.REFUND_RETURNED: keys_of("RefundFailed RefundNotCleared"),
    Effect.TAKEN_BACK: keys_of("CaptureFailed SettledReversed PaidOutReversed ChargebackExternallyWithInfo"),
    Effect.TAKEN_BACK_RETURNED: keys_of("ChargebackReversedExternallyWithInfo"),
    Effect.IGNORE: keys_of("""MatchedStatement ManualCorrected AuthorisationSchemeFee BankInstructionReturned
        InternalCompanyPayout EpaPaid MerchantPayin MerchantPayinReversed ReserveAdjustment XASTransfer
        AcquirerPayout AdvancementCommissionExternallyWithInfo"""),
}

GIVEN_BACK = (Effect.REFUND, Effect.REVERSED)


class Meaning(NamedTuple):
    effect: Effect
    # The word says that only a part went back.
    is_partial: bool = False
    # For UNKNOWN: which of "status" and "type" could not be read.
    unclear: tuple[str, ...] = ()


def own_words(statuses: Mapping[str, str]) -> dict[str, Effect]:
    return {header_key(word): Effect(meaning) for word, meaning in statuses.items()}


class Vocabulary:
    def __init__(self, statuses: Mapping[str, str], *, has_status: bool, is_journal: bool) -> None:
        self._own, self._has_status = own_words(statuses), has_status
        tables = (_COMMON, _JOURNAL) if is_journal else (_COMMON,)
        self._words = {word: effect for table in tables for effect, words in table.items() for word in words}
        self._words |= self._own

    def meaning(self, status: str, kind: str) -> Meaning:
        """Of a row's status and its type, either of which may be empty."""
        if status and kind:
            return self._own_pair(status, kind) or self._of_both(status, kind)
        if kind:
            return self._of_one(kind, "type")
        return self._of_one(status, "status") if status or self._has_status else Meaning(Effect.SUCCESS)

    def _of_one(self, word: str, column: str) -> Meaning:
        key = header_key(word)
        if key not in self._words:
            return Meaning(Effect.UNKNOWN, unclear=(column,))
        return Meaning(self._words[key], key in _PARTLY and key not in self._own)

    def _own_pair(self, status: str, kind: str) -> Meaning | None:
        effect = self._own.get(header_key(kind + status))
        return Meaning(effect) if effect else None

    def _of_both(self, status: str, kind: str) -> Meaning:
        by_status, by_type = self._of_one(status, "status"), self._of_one(kind, "type")
        effects = by_status.effect, by_type.effect
        if Effect.IGNORE in effects:
            return Meaning(Effect.IGNORE)
        if by_status.unclear or by_type.effect is Effect.SUCCESS:
            return by_status
        if by_type.unclear or by_status.effect is Effect.SUCCESS:
            return by_type
        if by_status.effect is by_type.effect or effects == (Effect.REFUND, Effect.REVERSED):
            return by_type if by_type.is_partial else by_status
        if by_status.effect is Effect.FAILED:
            # A refund or a void that failed says nothing about its charge.
            return Meaning(Effect.IGNORE)
        # A cancelled refund, say: it may have been booked before, or never.
        return Meaning(Effect.UNKNOWN, unclear=("type", "status"))
