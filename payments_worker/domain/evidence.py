"""One thing learned about a transaction."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct

from .model import DeclineClass, Kind, Source, TimeoutType


class Status(StrEnum):
    NO_ANSWER = "NO_ANSWER"
    # Something happened, but we may not take this source's word for what: it only triggers an inquiry.
    HINT = "HINT"
    NOT_FOUND = "NOT_FOUND"
    PROCESSING = "PROCESSING"
    FAILED = "FAILED"
    SUCCESS = "SUCCESS"
    # Given back: a void, a refund or an expiry.
    REVERSED = "REVERSED"
    # Taken back after a success: a bank's return, a lost dispute or a withdrawn deposit.
    RETURNED = "RETURNED"
    NOT_REVERSIBLE = "NOT_REVERSIBLE"


class NoAnswerCause(StrEnum):
    """For the measures, where it was neither a timeout nor a refused credential."""

    RATE_LIMITED = "rate_limited"
    SERVER_ERROR = "server_error"
    # We could not build the request, so the provider was never asked.
    OUR_REQUEST = "our_request"
    UNUSABLE_REPLY = "unusable_reply"
    # One merchant's credentials were refused, which says nothing of the provider's health.
    ACCOUNT_REFUSED = "account_refused"


class Answer(Struct, omit_defaults=True, gc=False):
    """What a provider said, in our words. Adapters return these; no other part of a reply is kept."""

    status: Status
    # For SUCCESS: what was approved. For REVERSED and RETURNED: what went back, if not all of it.
    amount_minor: int | None = None
    currency: str | None = None
    # The provider's id of the execution: never that of a refund, capture or dispute of it.
    provider_reference: str | None = None
    # The provider's own code, and for FAILED its class (soft if absent).
    code: str | None = None
    decline_class: DeclineClass | None = None
    # False if the money is, or for REVERSED was, only held. None if the provider does not say.
    captured: bool | None = None
    # For PROCESSING: the provider has it, but will do nothing until our request arrives.
    awaits_send: bool = False
    # For FAILED: the issuer's advice on when to try again. For NO_ANSWER: how long the provider wants quiet.
    retry_after_seconds: float | None = None
    # For NO_ANSWER: how the call timed out. CONNECTION means that it provably never left.
    timeout_type: TimeoutType | None = None
    # For NO_ANSWER: the provider refused our credentials.
    credential_refused: bool = False
    # Why, in a few words of ours, for the history. Never the provider's text: it may echo the request.
    reason: str | None = None
    # For NO_ANSWER. Absent, it is UNUSABLE_REPLY.
    cause: NoAnswerCause | None = None
    # For SUCCESS: what was captured, where that is less than was approved.
    paid_minor: int | None = None
    # All that has gone back so far. With it, `amount_minor` is what was approved, whatever the status.
    returned_minor: int | None = None
    # The provider's id of one movement of `amount_minor`: a refund or cancel (REVERSED), a return (RETURNED)
    # or a capture (SUCCESS). Movements with different ids add up. With `disputed`, the dispute's id.
    movement_id: str | None = None
    # That movement has been undone, as when a refund fails or a dispute is won.
    undone: bool = False
    # For SUCCESS and HINT: True while a dispute is open, False once it has ended.
    disputed: bool | None = None
    # The adapter vouches that `provider_reference` is a payment of its own, which `reverse` can address.
    separate: bool = False
    # What it is about. It is never applied to a transaction of another kind.
    kind: Kind | None = None
    # For PROCESSING: how long after it was sent this method should have ended.
    expected_within_seconds: float | None = None
    # For FAILED: the provider may yet approve it, so it is rechecked and nothing is paid again on it.
    may_still_succeed: bool = False
    # What else the same reply told: further executions under our reference, or movements of this one.
    others: "tuple[Answer, ...]" = ()
    # For SUCCESS: the provider gives no amount, and names our reference, which is enough.
    amount_optional: bool = False
    # For NO_ANSWER to an inquiry: there is nothing to ask by, so only a resend can find out.
    needs_replay: bool = False
    # For NO_ANSWER to a send: we stopped waiting, but could not stop the call.
    may_still_leave: bool = False


class Attempt(Struct, omit_defaults=True, gc=False):
    """What the gateway asked for, in an attempt that it made without us."""

    amount_minor: int | None = None
    currency: str | None = None
    merchant_id: str | None = None
    order_id: str | None = None
    method_fingerprint: str | None = None
    lookup: dict[str, str] | None = None
    sent_at: datetime | None = None
    idempotency_key: str | None = None
    metadata: dict[str, Any] | None = None
    # It went round the gate, which must learn of its payment even if no other attempt is ever reported.
    opens_payment: bool = False


class Evidence(Struct, omit_defaults=True, gc=False):
    transaction_id: str
    source: Source
    answer: Answer
    # Set by a source that could name another provider's transaction; such evidence is refused.
    provider: str | None = None
    # Lets the gateway tell us of an attempt that we have not heard of.
    payment_id: str | None = None
    # Of a call that we made: when it began, and the transaction's version then.
    began_at: datetime | None = None
    duration_ms: int | None = None
    version: int | None = None
    # The inquiry failed for a reason that is not the transaction's, so it is made again after this long.
    again_in_seconds: float | None = None
    # As for `provider`.
    kind: Kind | None = None
    attempt: Attempt | None = None
    # The merchant whose account it came from. It is refused for any other's transaction.
    merchant_id: str | None = None


def no_answer(reason: str) -> Answer:
    return Answer(Status.NO_ANSWER, reason=reason)
