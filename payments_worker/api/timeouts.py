"""What the timeout hook tells us: timeouts, and the attempts that were answered."""

import asyncio

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from ..domain.model import State
from ..services.forms import BATCH_MAX, AnsweredForm, ReportForm
from ..services.inbound.intake import Receipt, Verdict, report_timeouts
from .access import Gateway
from .exchange import BATCH_BYTES_MAX, core_of, in_time, parse_json, read_body, read_json, reply, with_trace
from .openapi import described
from .problems import Problem

router = APIRouter(prefix="/v1", tags=["timeouts"])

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


@router.post("/timeouts", **described({202: ReportResult, 200: ReportResult}, 409, body=ReportForm))
async def report_timeout(request: Request, _: Gateway) -> Response:
    """Hand over a transaction that got no answer. 202 once it is committed; 200 if we had it already."""
    committed = request.app.state.reports.submit(with_trace(request, await read_json(request)))
    result = _result(await in_time(asyncio.wrap_future(committed)))
    if result.status >= 400:
        raise Problem(result.status, result.detail or "")
    return reply(result, result.status)


@router.post("/timeouts/batch", **described({200: BatchResult}, body=ReportForm, items_max=BATCH_MAX))
async def report_batch(request: Request, _: Gateway) -> Response:
    """Hand over many. Each gets a result, in order, and a bad one stops no other."""
    body = await read_body(request, BATCH_BYTES_MAX)
    reports = _batch(body, "reports")
    receipts = await in_time(asyncio.to_thread(report_timeouts, core_of(request), reports), len(body))
    return reply(BatchResult([_result(each) for each in receipts]))


@router.post("/answers", **described({200: BatchResult}, body=AnsweredForm, items_max=BATCH_MAX))
async def answers(request: Request, _: Gateway) -> Response:
    """Attempts that the provider did answer, so that a second charge beside a timeout is found."""
    body = await read_body(request, BATCH_BYTES_MAX)
    stored = [asyncio.wrap_future(request.app.state.answers.submit(each)) for each in _batch(body, "answers")]
    return reply(BatchResult([_result(each) for each in await in_time(asyncio.gather(*stored), len(body))]))


def _batch(body: bytes, what: str) -> list[object]:
    items = parse_json(body)
    if not isinstance(items, list):
        raise Problem(422, f"The body must be a JSON array of {what}.")
    if len(items) > BATCH_MAX:
        raise Problem(413, f"A batch holds at most {BATCH_MAX} {what}; this one has {len(items)}.")
    return items


def _result(receipt: Receipt) -> ReportResult:
    status = _STATUSES[receipt.verdict]
    return ReportResult(receipt.transaction_id, status, receipt.payment_id, receipt.state, receipt.detail)
