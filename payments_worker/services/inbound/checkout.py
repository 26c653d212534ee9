"""What the gateway asks of a payment, and tells of its attempts."""

from collections.abc import Sequence

from ...domain.commands import Cancel, OpenAttempt
from ...domain.evidence import Answer, Attempt, Evidence, Status
from ...domain.model import Source
from ..core import Core
from ..forms import AnswerForm, AttemptForm, EvidenceForm
from ..writing.apply import apply
from ..writing.changes import Result
from .evidence import apply_early
from .intake import transaction_fields


def attempt_of(core: Core, payment_id: str, form: AttemptForm, opening_key: str | None = None) -> OpenAttempt:
    fields = transaction_fields(core, form, form.provider)
    return OpenAttempt(payment_id=payment_id, opening_key=opening_key, **fields)


def ask(core: Core, requests: Sequence[OpenAttempt | Cancel]) -> list[Result]:
    results = apply(core, requests)
    apply_early(core, results)
    return results


def gateway_evidence(core: Core, form: EvidenceForm) -> Evidence:
    core.check_provider(form.provider)
    attempt = (
        Attempt(merchant_id=form.merchant_id, order_id=form.order_id)
        if form.merchant_id or form.order_id
        else None
    )
    return Evidence(
        form.transaction_id,
        Source.GATEWAY,
        answer_of(core, form.provider, form),
        form.provider,
        form.payment_id,
        kind=form.kind,
        attempt=attempt,
    )


def answer_of(core: Core, provider: str, form: AnswerForm) -> Answer:
    if form.status == Status.FAILED and form.decline_class is None:
        answer = core.adapters[provider].read_decline(form.code, form.advice_code)
    else:
        answer = Answer(Status(form.status), code=form.code, decline_class=form.decline_class)
    answer.amount_minor, answer.currency = form.amount_minor, form.currency
    answer.provider_reference, answer.captured = form.provider_reference, form.captured
    answer.paid_minor, answer.returned_minor, answer.disputed = (
        form.paid_minor,
        form.returned_minor,
        form.disputed,
    )
    return answer
