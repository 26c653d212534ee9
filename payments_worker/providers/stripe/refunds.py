"""Whether a charge's refunds have returned all of it."""

from collections.abc import Sequence

from ...domain.evidence import Status
from ...transport.messages import Operation
from .api import Api
from .objects import Charge, Intent, Refund

# Before this API version, Stripe booked the uncaptured part of a partial capture as a refund.
_RELEASES_ARE_NO_REFUNDS_SINCE = "2025-03-31"


def owed(api: Api, charge: Charge) -> int:
    """What the charge's refunds add up to once nothing is left of it."""
    is_old = api.settings.api_version < _RELEASES_ARE_NO_REFUNDS_SINCE
    return charge.amount if is_old or charge.amount_refunded > charge.amount_taken else charge.amount_taken


def coverage(refunds: Sequence[Refund], amount: int) -> Status | None:
    """REVERSED once the amount is refunded, PROCESSING while pending refunds make up the rest."""
    if sum(refund.amount for refund in refunds if refund.status == "succeeded") >= amount:
        return Status.REVERSED
    if sum(refund.amount for refund in refunds if not refund.has_failed) >= amount:
        return Status.PROCESSING
    return None


def refund_status(api: Api, intent: Intent) -> Operation[Status | None]:
    charge = intent.charge
    if charge is None or charge.amount_refunded < owed(api, charge):
        return None
    refunds = yield from api.list_all("refunds", Refund, {"payment_intent": intent.id})
    return coverage(refunds, owed(api, charge))
