"""Evidence that is brought to us: providers' callbacks, and what the gateway learned itself."""

import asyncio
from typing import Any

import structlog
from fastapi import APIRouter, Request, Response
from limits import RateLimitItemPerSecond
from msgspec import Struct

from ..domain.decision import Outcome
from ..domain.evidence import Evidence
from ..domain.model import PaymentState, State
from ..providers.adapter import BadSignature, UnreadableCallback
from ..runtime.batcher import Batcher
from ..services.forms import BATCH_MAX, EvidenceForm
from ..services.inbound.callbacks import read_callback
from ..services.inbound.checkout import gateway_evidence
from ..services.writing.changes import Result
from .access import Gateway
from .exchange import call, core_of, in_time, read_body, read_form, reply
from .openapi import described, raw_content
from .problems import Problem

# For each provider or account, and API process. A callback counts once for each answer in it.
CALLBACK_RATE_MAX = RateLimitItemPerSecond(2000)

router = APIRouter(prefix="/v1", tags=["evidence"])
log = structlog.get_logger()


class EvidenceResult(Struct):
    transaction_id: str
    # False while it waits for its report, or for the transaction's lock.
    applied: bool
    state: State | None = None
    payment_state: PaymentState | None = None


_CALLBACK: dict[str, Any] = {
    "response_class": Response,
    "openapi_extra": {
        "requestBody": {"description": "In the provider's format.", "content": raw_content("*/*")}
    },
    **described({200: "*/*"}, 400, 401, 404, 408, 413, 429, 503, token=False),
}


@router.post("/callbacks/{provider}", **_CALLBACK)
async def callback(request: Request, provider: str) -> Response:
    """A provider's callback. It is acknowledged only once it is stored."""
    return await _take_callback(request, provider, None)


@router.post("/callbacks/{provider}/{merchant_id:path}", **_CALLBACK)
async def account_callback(request: Request, provider: str, merchant_id: str) -> Response:
    """A callback for one merchant's own account. It counts only for that merchant's transactions."""
    return await _take_callback(request, provider, merchant_id)


async def _take_callback(request: Request, provider: str, merchant_id: str | None) -> Response:
    core = core_of(request)
    if provider not in core.adapters:
        raise Problem(404, "No provider has that name.")
    if core.adapters[provider].settings.per_merchant == (merchant_id is None):
        ending = "/MERCHANT_ID" if merchant_id is None else ""
        raise Problem(404, f"This provider's callbacks go to /v1/callbacks/{provider}{ending}.")
    body = await read_body(request)
    if merchant_id is not None:
        # Brings the accounts up to date.
        await call(lambda: core.policies.current(core.clock.now()))
    try:
        evidence, read = read_callback(core, provider, request.headers, body, merchant_id)
    except BadSignature:
        log.warning("callback.bad_signature", provider=provider)
        raise Problem(401, "The signature is missing or wrong.") from None
    except UnreadableCallback as error:
        raise Problem(400, f"The callback cannot be read: {error}") from None
    if not evidence:
        log.info("callback.not_about_us", provider=provider)
    if len(evidence) > BATCH_MAX:
        raise Problem(413, f"A callback holds at most {BATCH_MAX} items; this one has {len(evidence)}.")
    # After the signature, so that strangers cannot use up a signing provider's rate.
    if not request.app.state.limiter.hit(
        CALLBACK_RATE_MAX, "callback", provider, merchant_id or "", cost=len(evidence) or 1
    ):
        raise Problem(429, f"More than {CALLBACK_RATE_MAX.amount} callbacks a second.", {"Retry-After": "1"})
    await _store(request, evidence)
    return Response(read.acknowledgement, media_type=read.acknowledgement_type)


@router.post("/evidence", **described({202: EvidenceResult}, 409, body=EvidenceForm))
async def evidence(request: Request, _: Gateway) -> Response:
    """What the gateway learned itself: a provider's reply to an attempt, or a webhook that it verified."""
    form = await read_form(request, EvidenceForm)
    (change,) = await _store(request, [gateway_evidence(core_of(request), form)])
    if change.outcome is Outcome.CONFLICT:
        raise Problem(409, change.detail or "")
    result = EvidenceResult(form.transaction_id, applied=False)
    if change.decision and change.transaction:
        result = EvidenceResult(
            form.transaction_id, True, change.transaction.state, change.decision.payment.state
        )
    return reply(result, 202)


async def _store(request: Request, evidence: list[Evidence]) -> list[Result]:
    batcher: Batcher[Evidence, Result] = request.app.state.evidence
    stored = [asyncio.wrap_future(batcher.submit(each)) for each in evidence]
    return await in_time(asyncio.gather(*stored))
