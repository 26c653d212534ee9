"""What PortOne sends, and what it means. Amounts are in ISO 4217 minor units."""

from collections.abc import Mapping

from msgspec import Struct

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import DeclineClass
from ..cancels import Cancel
from ..declines import declined

_CANCEL_STATUSES = {"SUCCEEDED": Status.SUCCESS, "FAILED": Status.FAILED}


class Error(Struct):
    type: str


class Cancellation(Struct, rename="camel"):
    id: str
    status: str
    total_amount: int
    reason: str = ""

    @property
    def outcome(self) -> Status:
        return _CANCEL_STATUSES.get(self.status, Status.PROCESSING)


class Cancelled(Struct):
    cancellation: Cancellation


class Amount(Struct):
    total: int


class Failure(Struct, rename="camel"):
    pg_code: str | None = None


class Channel(Struct):
    type: str


class Payment(Struct, rename="camel"):
    id: str
    transaction_id: str
    status: str
    amount: Amount
    currency: str
    channel: Channel | None = None
    failure: Failure | None = None
    cancellations: list[Cancellation] = []

    @property
    def cancels(self) -> list[Cancel]:
        return [Cancel(c.id, c.reason, c.outcome, c.total_amount, self.currency) for c in self.cancellations]

    @property
    def is_being_cancelled(self) -> bool:
        return any(each.outcome is Status.PROCESSING for each in self.cancellations)

    def answer(self, overrides: Mapping[str, DeclineClass]) -> Answer:
        reference = self.transaction_id
        match self.status:
            case "CANCELLED" if not self.is_being_cancelled:
                return Answer(Status.REVERSED, provider_reference=reference)
            case "PAID" | "PARTIAL_CANCELLED" | "CANCELLED":
                return Answer(Status.SUCCESS, self.amount.total, self.currency, reference, captured=True)
            case "READY" | "PAY_PENDING" | "VIRTUAL_ACCOUNT_ISSUED":
                return Answer(Status.PROCESSING, provider_reference=reference, code=self.status)
            case "FAILED":
                # The code is the underlying gateway's own: only the user's table can class it.
                code = self.failure.pg_code if self.failure else None
                return declined(code, overrides, table={}, provider_reference=reference)
        return no_answer("a status that we do not know")


class WebhookData(Struct, rename="camel"):
    payment_id: str | None = None


class Webhook(Struct):
    data: WebhookData | None = None
    # Where version 2024-01-01 has it.
    payment_id: str | None = None
