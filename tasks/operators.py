"""Tasks that operators call, with `celery call` or through Flower."""

from payments_worker.services.forms import BadInput, Form, Reference, read_form
from payments_worker.services.operating import bulk, filters, operators

from .base import request
from .process import core


class _Named(Form):
    transaction_id: Reference


class _Manner(Form):
    dry_run: bool


@request
def redrive(transaction_id: str, actor: str | None = None, reason: str | None = None) -> dict[str, object]:
    named = read_form(_Named, {"transaction_id": transaction_id})
    signed = _signature(actor, reason)
    (result,) = bulk.redrive(core, [named.transaction_id], signed.actor, signed.reason).results
    if result.outcome in bulk.FAILURES:
        raise BadInput(result.detail)
    return result.document()


@request
def redrive_matching(
    *, actor: str | None = None, reason: str | None = None, dry_run: bool = False, **conditions: object
) -> dict[str, object]:
    """The conditions are those of `payments-worker redrive`: provider, state, since, queue and so on."""
    manner = read_form(_Manner, {"dry_run": dry_run})
    signed = _signature(actor, reason)
    wanted = filters.read_filter(core, **conditions)
    return bulk.redrive(core, wanted, signed.actor, signed.reason, dry_run=manner.dry_run).document()


def _signature(actor: str | None, reason: str | None) -> operators.Signature:
    return read_form(operators.Signature, {"actor": actor or "task call", "reason": reason or None})
