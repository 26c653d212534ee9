"""The timeout hook. HTTP, the Celery task, imports and the source poll all come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import structlog

from ...domain.commands import Report
from ...domain.decision import Outcome
from ...domain.model import OPERATIONS, Origin, State
from ..core import Core
from ..forms import BadInput, ReportForm, TransactionForm, is_storable, read_form
from ..policies import new_attempts_lack
from ..writing.apply import apply
from .evidence import apply_early

# Wide enough for a wrong time zone, which must not cost the gateway its report.
_FUTURE_MAX = timedelta(days=1)

log = structlog.get_logger()


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    REPEATED = "repeated"
    CONFLICT = "conflict"
    INVALID = "invalid"
    ERROR = "error"


_VERDICTS = {
    Outcome.APPLIED: Verdict.ACCEPTED,
    Outcome.REPEATED: Verdict.REPEATED,
    Outcome.CONFLICT: Verdict.CONFLICT,
    Outcome.REFUSED: Verdict.INVALID,
}


@dataclass(slots=True)
class Receipt:
    transaction_id: str | None
    verdict: Verdict = Verdict.INVALID
    detail: str | None = None
    payment_id: str | None = None
    state: State | None = None


def report_timeouts(
    core: Core,
    reports: Sequence[object],
    *,
    origin: Origin = Origin.REPORT,
    dry_run: bool = False,
    prepare: Callable[[Report], None] | None = None,
) -> list[Receipt]:
    """Check and commit each report, given as its JSON fields. A bad one stops no other."""
    now = core.clock.now()
    receipts, accepted = [], []
    for fields in reports:
        receipt = Receipt(named_id(fields))
        receipts.append(receipt)
        try:
            accepted.append((receipt, _read(core, fields, origin, now)))
        except BadInput as error:
            receipt.detail = str(error)
    if prepare:
        for _, report in accepted:
            prepare(report)
    # No lock: the gateway may still hold it, and a report must be taken while Redis is down.
    results = apply(core, (report for _, report in accepted), lock=False, dry_run=dry_run)
    for (receipt, _), result in zip(accepted, results, strict=True):
        receipt.verdict, receipt.detail = _VERDICTS.get(result.outcome, Verdict.ERROR), result.detail
        if transaction := result.transaction:
            receipt.payment_id, receipt.state = transaction.payment_id, transaction.state
    if not dry_run:
        apply_early(core, results)
    return receipts


def transaction_fields(core: Core, form: TransactionForm, provider: str | None) -> dict[str, Any]:
    """A form's fields as a command takes them, with its requests encrypted."""
    fields = dict(form.__dict__)
    request, alternates = fields.pop("request"), fields.pop("alternate_requests")
    if provider is not None:
        core.check_provider(provider)
    for name in alternates or ():
        core.check_provider(name, "alternate_requests")
    if form.renewal and form.kind in OPERATIONS:
        raise BadInput(f"renewal: a {form.kind} is not renewed")
    if (
        form.renewal
        and request is not None
        and provider
        and (lack := new_attempts_lack(core.adapters[provider]))
    ):
        raise BadInput(
            f"renewal: {provider} could not be asked about a new attempt ({lack}); leave renewal out"
        )
    if request is None and not alternates:
        return fields
    if not core.vault.key_ids:
        # Refusing would lose the timeout itself, which matters more than the chance to resend.
        log.error(
            "request.dropped", transaction_id=fields.get("transaction_id"), cause="secret_key is not set"
        )
        return fields
    if request is not None:
        fields["sealed_request"] = core.vault.seal(request)
    if alternates:
        fields["sealed_alternates"] = {name: core.vault.seal(each) for name, each in alternates.items()}
    return fields


def _read(core: Core, fields: object, origin: Origin, now: datetime) -> Report:
    if not isinstance(fields, dict):
        raise BadInput("a report must be a JSON object")
    form = read_form(ReportForm, fields)
    if form.sent_at > now + _FUTURE_MAX:
        raise BadInput("sent_at: is more than a day in the future")
    report = Report(origin=origin, **transaction_fields(core, form, form.provider))
    for key in core.adapters[form.provider].lookup_keys_for(report.kind):
        if key not in (form.lookup or ()):
            raise BadInput(f"lookup.{key}: the inquiry of {form.provider} needs it")
    return report


def named_id(fields: object) -> str | None:
    named = fields.get("transaction_id") if isinstance(fields, dict) else None
    return str(named)[:256] if isinstance(named, (str, int)) and is_storable(str(named)) else None
