"""What has become of a PaymentIntent's money. Refunds and disputes leave its own status as it was."""

from collections.abc import Sequence

from ...domain.evidence import Answer, Status
from ...transport.messages import Operation
from ..facts import TransactionFacts
from ..movements import after_disputes, after_returns
from .api import Api
from .objects import Charge, Dispute, Intent, Refund

# Before this API version, Stripe booked the uncaptured part of a partial capture as a refund.
_RELEASES_ARE_NO_REFUNDS_SINCE = "2025-03-31"


def charge_answer(api: Api, transaction: TransactionFacts, intent: Intent) -> Operation[Answer]:
    answer, charge = intent.answer(api.settings.decline_codes), intent.charge
    if intent.status == "canceled" and answer.status is Status.FAILED and transaction.is_being_reversed:
        return Answer(Status.REVERSED, provider_reference=intent.id)
    if not intent.is_captured or charge is None:
        return answer
    returns = []
    # A refund that has failed no longer counts in amount_refunded.
    if charge.amount_refunded > _released(api, charge) or transaction.returned_minor:
        refunds = yield from _refunds(api, intent, charge)
        returns += [each.as_return() for each in refunds if each.status == "succeeded" or each.has_failed]
    if charge.disputed:
        disputes = yield from api.list_all("disputes", Dispute, {"payment_intent": intent.id})
        answer = after_disputes(answer, {each.id: each.is_open for each in disputes})
        returns += [each.as_return(intent.id) for each in disputes if each.is_lost or each.status == "won"]
    return after_returns(answer, returns)


def refund_status(api: Api, intent: Intent) -> Operation[Status | None]:
    """REVERSED once all that was taken is refunded, PROCESSING while pending refunds make up the rest."""
    charge = intent.charge
    if charge is None or charge.amount_refunded < charge.amount_taken + _released(api, charge):
        return None
    refunds = yield from _refunds(api, intent, charge)
    if sum(refund.amount for refund in refunds if refund.status == "succeeded") >= charge.amount_taken:
        return Status.REVERSED
    if sum(refund.amount for refund in refunds if not refund.has_failed) >= charge.amount_taken:
        return Status.PROCESSING
    return None


def _released(api: Api, charge: Charge) -> int:
    """How much of `amount_refunded` was never captured."""
    is_old = api.settings.api_version < _RELEASES_ARE_NO_REFUNDS_SINCE
    is_booked = is_old or charge.amount_refunded > charge.amount_taken
    return max(charge.amount - charge.amount_taken, 0) if is_booked else 0


def _refunds(api: Api, intent: Intent, charge: Charge) -> Operation[Sequence[Refund]]:
    newest_first = yield from api.list_all("refunds", Refund, {"payment_intent": intent.id})
    starts_with_release = newest_first and newest_first[-1].amount == _released(api, charge)
    return newest_first[:-1] if starts_with_release else newest_first
