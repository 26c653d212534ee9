"""The timeout hook, for gateways that publish to Celery."""

from functools import partial

import structlog

from payments_worker.runtime.batcher import Batcher
from payments_worker.services.forms import BadInput
from payments_worker.services.inbound.intake import Verdict, report_timeouts

from .base import request
from .process import core

log = structlog.get_logger()

_reports = Batcher(partial(report_timeouts, core))


@request
def report_timeout(**fields: object) -> dict[str, object]:
    # The sender does not wait for our answer, so refusing the whole report would lose its timeout.
    dropped = [name for name in ("request", "alternate_requests") if fields.pop(name, None) is not None]
    receipt = _reports.submit(fields).result()
    if receipt.verdict not in (Verdict.ACCEPTED, Verdict.REPEATED):
        log.error("report.refused", transaction_id=receipt.transaction_id, detail=receipt.detail)
        raise BadInput(receipt.detail)
    if dropped:
        cause = f"{', '.join(dropped)}: Flower shows a task's arguments, so send these over HTTP"
        log.error("request.dropped", transaction_id=receipt.transaction_id, cause=cause)
        raise BadInput(f"{cause}. The rest of the report is recorded")
    return {"transaction_id": receipt.transaction_id, "report": receipt.verdict.value}
