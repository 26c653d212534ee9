"""What PortOne sends, and what it means. Amounts are in ISO 4217 minor units."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass
from ..cancels import Cancel, returns_of
from ..declines import declined
from ..deposits import awaited_deposit, never_deposited, redeposits
from ..facts import TransactionFacts
from ..movements import after_disputes, after_returns

_CANCEL_STATUSES = {"SUCCEEDED": Status.SUCCESS, "FAILED": Status.FAILED}
# A deposit made just in time takes a while to reach PortOne, which never marks an account as expired.
_DEPOSIT_LAG = timedelta(hours=1)


class Error(Struct):
    type: str


class Cancellation(Struct, rename="camel"):
    id: str
    status: str
    total_amount: int
    reason: str = ""
    trigger: str | None = None

    @property
    def outcome(self) -> Status:
        return _CANCEL_STATUSES.get(self.status, Status.PROCESSING)


class Cancelled(Struct):
    cancellation: Cancellation


class Closed(Struct, rename="camel"):
    closed_at: str


class Amount(Struct):
    total: int


class Failure(Struct, rename="camel"):
    pg_code: str | None = None


class Channel(Struct):
    type: str


class Method(Struct, rename="camel"):
    type: str | None = None
    expired_at: Annotated[datetime, Meta(tz=True)] | None = None


class Dispute(Struct, rename="camel"):
    status: str
    created_at: str


class Payment(Struct, rename="camel"):
    id: str
    transaction_id: str
    status: str
    amount: Amount
    currency: str
    paid_at: str | None = None
    channel: Channel | None = None
    method: Method | None = None
    failure: Failure | None = None
    cancellations: list[Cancellation] = []
    disputes: list[Dispute] = []

    @property
    def cancels(self) -> list[Cancel]:
        return [
            Cancel(
                each.id,
                each.reason,
                each.outcome,
                each.total_amount,
                self.currency,
                self.transaction_id,
                is_chargeback=each.trigger == "CHARGEBACK",
            )
            for each in self.cancellations
        ]

    @property
    def is_being_cancelled(self) -> bool:
        return any(each.outcome is Status.PROCESSING for each in self.cancellations)

    @property
    def is_virtual_account(self) -> bool:
        return self.method is not None and self.method.type == "PaymentMethodVirtualAccount"

    def answer(self, charge: TransactionFacts, overrides: Mapping[str, DeclineClass]) -> Answer:
        reference = self.transaction_id
        match self.status:
            case "CANCELLED" if self.is_virtual_account and not self.paid_at:
                return never_deposited(charge, reference, self.status)
            case "PAID" | "PARTIAL_CANCELLED" | "CANCELLED":
                return self._paid(charge)
            case "VIRTUAL_ACCOUNT_ISSUED":
                due_at = self.method.expired_at if self.method else None
                has_expired = due_at is not None and due_at < datetime.now(UTC) - _DEPOSIT_LAG
                return awaited_deposit(charge, reference, self.status, due_at, has_expired=has_expired)
            case "READY" | "PAY_PENDING":
                # On a channel with manual approval, it stays READY until it is confirmed.
                awaits_send = self.status == "READY"
                return Answer(Status.PROCESSING, None, None, reference, self.status, awaits_send=awaits_send)
            case "FAILED":
                # The code is the underlying gateway's own: only the user's table can class it.
                code = self.failure.pg_code if self.failure else None
                return declined(code, overrides, table={}, provider_reference=reference)
        return no_answer("a status that we do not know")

    def success(self) -> Answer:
        return Answer(Status.SUCCESS, self.amount.total, self.currency, self.transaction_id, captured=True)

    def _paid(self, charge: TransactionFacts) -> Answer:
        # A dispute need not have an id.
        disputes = {each.created_at: each.status != "RESOLVED" for each in self.disputes}
        is_funded = self.is_virtual_account and self.status == "PAID"
        returns = redeposits(charge, self.transaction_id) if is_funded else returns_of(self.cancels)
        is_emptied = self.status == "CANCELLED" and not self.is_being_cancelled
        return after_returns(after_disputes(self.success(), disputes), returns, is_emptied=is_emptied)


class WebhookData(Struct, rename="camel"):
    payment_id: str | None = None


class Webhook(Struct):
    data: WebhookData | None = None
    # Where version 2024-01-01 has it.
    payment_id: str | None = None
