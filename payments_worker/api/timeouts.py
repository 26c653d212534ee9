"""The timeout hook."""

import asyncio

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from ..domain.model import State
from ..services.forms import BATCH_MAX, ReportForm
from ..services.inbound.intake import Receipt, Verdict, report_timeouts
from .access import Gateway
from .exchange import BATCH_BYTES_MAX, core_of, in_time, parse_json, read_body, read_json, reply
from .openapi import described
from .problems import Problem

router = APIRouter(prefix="/v1/timeouts", tags=["timeouts"])

_STATUSES = {
    Verdict.ACCEPTED: 202,
    Verdict.REPEATED: 200,
    Verdict.CONFLICT: 409,
    Verdict.INVALID: 422,
    Verdict.ERROR: 500,
}


class ReportResult(Struct, omit_defaults=True):
    transaction_id: str | None
    # The HTTP status that this report gets by itself.
    status: int
    payment_id: str | None = None
    state: State | None = None
    detail: str | None = None


class BatchResult(Struct):
    results: list[ReportResult]


@router.post("", **described({202: ReportResult, 200: ReportResult}, 409, body=ReportForm))
async def report_timeout(request: Request, _: Gateway) -> Response:
    """Hand over a transaction that got no answer. 202 once it is committed; 200 if we had it already."""
    committed = request.app.state.reports.submit(await read_json(request))
    result = _result(await in_time(asyncio.wrap_future(committed)))
    if result.status >= 400:
        raise Problem(result.status, result.detail or "")
    return reply(result, result.status)


@router.post("/batch", **described({200: BatchResult}, body=ReportForm, items_max=BATCH_MAX))
async def report_batch(request: Request, _: Gateway) -> Response:
    """Hand over many. Each gets a result, in order, and a bad one stops no other."""
    body = await read_body(request, BATCH_BYTES_MAX)
    reports = parse_json(body)
    if not isinstance(reports, list):
        raise Problem(422, "The body must be a JSON array of reports.")
    if len(reports) > BATCH_MAX:
        raise Problem(413, f"A batch holds at most {BATCH_MAX} reports; this one has {len(reports)}.")
    receipts = await in_time(asyncio.to_thread(report_timeouts, core_of(request), reports), len(body))
    return reply(BatchResult([_result(each) for each in receipts]))


def _result(receipt: Receipt) -> ReportResult:
    status = _STATUSES[receipt.verdict]
    return ReportResult(receipt.transaction_id, status, receipt.payment_id, receipt.state, receipt.detail)
