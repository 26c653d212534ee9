"""Why a person must look. docs/runbook.md says what to do about each."""

from enum import StrEnum

from msgspec import Struct


class CaseReason(StrEnum):
    FOCUSED = "focused"
    AMOUNT_MISMATCH = "amount_mismatch"
    CURRENCY_MISMATCH = "currency_mismatch"
    LATE_SUCCESS = "late_success"
    FAILED_AFTER_SUCCESS = "failed_after_success"
    CONTESTED = "contested"
    RETURNED = "returned"
    MOVEMENT_UNDONE = "movement_undone"
    OPERATOR_OVERRULED = "operator_overruled"
    RECHECK_UNANSWERED = "recheck_unanswered"
    REVERSAL_WITHHELD = "reversal_withheld"
    EVENT_UNDELIVERABLE = "event_undeliverable"
    SETTLED_BUT_REVERSED = "settled_but_reversed"
    MISSING = "missing"
    SOURCE_ROW_REFUSED = "source_row_refused"
    SOURCE_UNREADABLE = "source_unreadable"

    SECRET_KEY_MISSING = "secret_key_missing"
    NO_ACCOUNT = "no_account"
    UNREADABLE = "unreadable"
    DUPLICATE = "duplicate"
    PAID_TWICE = "paid_twice"
    REVERSAL_IMPOSSIBLE = "reversal_impossible"
    REVERSAL_REFUSED = "reversal_refused"
    REVERSAL_UNCONFIRMED = "reversal_unconfirmed"
    SEND_UNRECORDED = "send_unrecorded"
    COMPENSATION_FAILED = "compensation_failed"


EMERGENCIES = frozenset(
    {
        CaseReason.DUPLICATE,
        CaseReason.PAID_TWICE,
        CaseReason.REVERSAL_IMPOSSIBLE,
        CaseReason.REVERSAL_REFUSED,
        CaseReason.REVERSAL_UNCONFIRMED,
        CaseReason.SEND_UNRECORDED,
        CaseReason.COMPENSATION_FAILED,
    }
)


# What an operator's resolution answers. The rest are not about the outcome, and may have come unseen.
ABOUT_THE_OUTCOME = tuple(
    reason
    for reason in CaseReason
    if reason
    not in (CaseReason.EVENT_UNDELIVERABLE, CaseReason.SOURCE_ROW_REFUSED, CaseReason.SOURCE_UNREADABLE)
)


class NewCase(Struct, kw_only=True):
    reason: CaseReason
    transaction_id: str | None
    payment_id: str | None
    provider: str | None
    detail: str


class CaseClosing(Struct, kw_only=True):
    transaction_id: str
    reason: CaseReason
    resolution: str
    actor: str | None = None
