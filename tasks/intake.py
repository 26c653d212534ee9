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
    for name in ("request", "alternate_requests"):
        if fields.get(name) is not None:
            raise _refused(fields.get("transaction_id"), f"{name}: Flower would show it; report over HTTP")
    receipt = _reports.submit(fields).result()
    if receipt.verdict not in (Verdict.ACCEPTED, Verdict.REPEATED):
        raise _refused(receipt.transaction_id, receipt.detail)
    return {"transaction_id": receipt.transaction_id, "report": receipt.verdict.value}


def _refused(transaction_id: object, detail: str | None) -> BadInput:
    log.error("report.refused", transaction_id=transaction_id, detail=detail)
    return BadInput(detail)
