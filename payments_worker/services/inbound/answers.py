"""Attempts that the provider answered. One matters only if another attempt at its payment timed out."""

from collections.abc import Sequence
from datetime import timedelta

from ...domain.decision import Outcome
from ...domain.evidence import Answer, Attempt, Evidence, Status
from ...domain.model import Source
from ...store import states
from ..core import Core
from ..forms import AnsweredForm, BadInput, read_form
from .checkout import answer_of
from .evidence import receive
from .intake import Receipt, Verdict, named_id

# The other attempt may still be in flight, or wait for its report to be sent again or polled.
WAIT_FOR_REPORT = timedelta(minutes=10)

_VERDICTS = {Outcome.CONFLICT: Verdict.CONFLICT, Outcome.ERROR: Verdict.ERROR}


def take_answers(core: Core, answers: Sequence[object]) -> list[Receipt]:
    """Check and store each, given as its JSON fields. A bad one stops no other."""
    receipts, read = [Receipt(named_id(each)) for each in answers], []
    for receipt, fields in zip(receipts, answers, strict=True):
        try:
            read.append((receipt, _evidence(core, read_form(AnsweredForm, fields))))
            receipt.verdict = Verdict.ACCEPTED
        except BadInput as error:
            receipt.detail = str(error)
    if news := _without_stale_hints(core, read):
        results = receive(core, [each for _, each in news], WAIT_FOR_REPORT)
        for (receipt, _), result in zip(news, results, strict=True):
            if result.outcome in _VERDICTS:
                receipt.verdict, receipt.detail = _VERDICTS[result.outcome], result.detail
    return receipts


def _without_stale_hints(core: Core, read: list[tuple[Receipt, Evidence]]) -> list[tuple[Receipt, Evidence]]:
    """Where the gateway has passed the answer on itself, a hint would only cost the provider an inquiry."""
    hinted = {each.transaction_id for _, each in read if each.answer.status is Status.HINT}
    closed = states.closed_among(core.database, hinted) if hinted else {}
    return [
        (receipt, each)
        for receipt, each in read
        if each.answer.status is not Status.HINT or closed.get(each.transaction_id) is not Source.GATEWAY
    ]


def _evidence(core: Core, form: AnsweredForm) -> Evidence:
    core.check_provider(form.provider)
    return Evidence(
        form.transaction_id,
        Source.GATEWAY,
        answer_of(core, form.provider, form.answer) if form.answer else Answer(Status.HINT),
        form.provider,
        form.payment_id,
        kind=form.kind,
        attempt=Attempt(**{name: getattr(form, name) for name in Attempt.__struct_fields__}),
    )
