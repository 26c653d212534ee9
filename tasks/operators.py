"""Tasks that operators call, with `celery call` or through Flower."""

from payments_worker.domain.decision import Outcome
from payments_worker.services import operators
from payments_worker.services.intake import BadInput

from .base import request
from .process import core


@request
def redrive(transaction_id: str, actor: str | None = None, reason: str | None = None) -> dict[str, object]:
    actor, reason = str(actor or "task call"), reason and str(reason)
    (change,) = operators.redrive(core, [str(transaction_id)], actor, reason)
    if change.outcome in (Outcome.UNKNOWN, Outcome.ERROR):
        raise BadInput(change.detail)
    return {"transaction_id": transaction_id, "outcome": str(change.outcome), "detail": change.detail}
