"""Payments, their attempts, and their transactions."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from msgspec import Struct

from ..domain.commands import Cancel, OpenAttempt
from ..domain.model import OPEN_STATES, PaymentState, State, Transaction
from ..domain.payment_state import next_action
from ..domain.policy import ProviderPolicy
from ..services import views
from ..services.forms import AttemptForm, Reference, Text, read_form
from ..services.inbound import checkout
from ..services.views import PaymentView, TransactionDetail
from ..services.writing.changes import Result
from .access import AnyRole, Gateway, GatewayOrOperator
from .exchange import call, core_of, in_time, read_json, reply, with_trace
from .openapi import described
from .problems import Problem, ProblemDocument

WAIT_SECONDS_MAX = 30

router = APIRouter(prefix="/v1", tags=["payments"])

Wait = Annotated[
    float, Query(ge=0, allow_inf_nan=False, description=f"Seconds. We wait at most {WAIT_SECONDS_MAX}.")
]


class Timeouts(Struct):
    connect_seconds: float
    read_seconds: float

    @classmethod
    def of(cls, policy: ProviderPolicy, attempt: Transaction) -> "Timeouts":
        return cls(policy.connect_timeout.total_seconds(), policy.read_timeout_of(attempt).total_seconds())


class Attempt(Struct):
    transaction_id: str
    idempotency_key: str
    provider: str
    timeouts: Timeouts
    payment_id: str
    attempt: int
    state: State


class RefusedAttempt(ProblemDocument):
    state: PaymentState
    next_action: str


@router.post(
    "/payments/{payment_id:path}/attempts",
    **described({201: Attempt, 409: RefusedAttempt}, 404, body=AttemptForm),
)
async def open_attempt(
    request: Request,
    payment_id: Reference,
    _: Gateway,
    idempotency_key: Annotated[Text | None, Header()] = None,
) -> Response:
    """Ask before each send. 409 means: do not send, and `state` says why."""
    form = read_form(AttemptForm, with_trace(request, await read_json(request)))
    change = await _ask(request, checkout.attempt_of(core_of(request), payment_id, form, idempotency_key))
    decision, attempt = change.decision, change.transaction
    if decision is None:
        raise Problem(500, change.detail or "")
    if attempt is None:
        payment = decision.payment
        raise Problem(409, change.detail or "", state=payment.state, next_action=next_action(payment))
    timeouts = Timeouts.of(decision.policy.of(attempt), attempt)
    names = (attempt.id, attempt.idempotency_key, attempt.provider)
    return reply(Attempt(*names, timeouts, payment_id, attempt.attempt, attempt.state), 201)


@router.post("/payments/{payment_id:path}/cancel", **described({200: PaymentView}, 403, 404, 422))
async def cancel(request: Request, payment_id: Reference, caller: GatewayOrOperator) -> Response:
    """No more resends or attempts, and any success is reversed. Accepted before a report."""
    actor = caller.name if caller.role == "operator" else None
    change = await _ask(request, Cancel(payment_id, actor))
    if change.decision is None:
        raise Problem(500, change.detail or "")
    return reply(views.payment_view(change.decision.payment))


@router.get("/payments/{payment_id:path}", **described({200: PaymentView}, 404, 422))
async def payment(request: Request, payment_id: Reference, _: AnyRole) -> Response:
    found = await call(views.find_payment, core_of(request), payment_id)
    if found is None:
        raise Problem(404, f"There is no payment {payment_id}.")
    return reply(views.payment_view(found))


@router.get("/transactions/{transaction_id:path}", **described({200: TransactionDetail}, 404, 422))
async def transaction(request: Request, transaction_id: Reference, _: AnyRole, wait: Wait = 0) -> Response:
    """With `wait`, it answers as soon as the transaction is no longer open, or after that many seconds."""
    found = await _find(request, transaction_id)
    if wait and found.state in OPEN_STATES:
        with request.app.state.waiters.closing_of(transaction_id) as closed:
            await asyncio.wait([asyncio.wrap_future(closed)], timeout=min(wait, WAIT_SECONDS_MAX))
        found = await _find(request, transaction_id)
    return reply(found)


async def _find(request: Request, transaction_id: str) -> TransactionDetail:
    found = await call(views.find_transaction, core_of(request), transaction_id)
    if found is None:
        raise Problem(404, f"There is no transaction {transaction_id}.")
    return found


async def _ask(request: Request, command: OpenAttempt | Cancel) -> Result:
    change: Result = await in_time(asyncio.wrap_future(request.app.state.checkout.submit(command)))
    return change
