"""What both example gateways share: their tables, and the routes that read them and apply events."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Annotated, Any

import psycopg2
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from psycopg2.extras import RealDictCursor
from pydantic import BaseModel

import payments_worker

SCHEMA = """
CREATE TABLE IF NOT EXISTS payments (id text PRIMARY KEY);
CREATE TABLE IF NOT EXISTS charges (
    id text PRIMARY KEY,
    payment_id text NOT NULL,
    provider text NOT NULL,
    amount_minor bigint NOT NULL,
    currency text NOT NULL,
    status text NOT NULL DEFAULT 'PENDING',
    sent_at timestamptz NOT NULL DEFAULT now(),
    last_sequence integer NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS charges_unknown ON charges (sent_at) WHERE status IN ('PENDING', 'TIMEOUT');
CREATE TABLE IF NOT EXISTS events_seen (id text PRIMARY KEY)
"""

STATUS_AFTER = {
    "transaction.succeeded": "SUCCESS",
    "transaction.failed": "FAILED",
    "transaction.reversing": "REVERSING",
    "transaction.reversed": "REVERSED",
}


class Order(BaseModel):
    amount_minor: int
    currency: str
    card_token: str


@contextmanager
def database() -> Iterator[RealDictCursor]:
    with closing(psycopg2.connect(os.environ["DATABASE_URL"])) as connection, connection:
        yield connection.cursor(cursor_factory=RealDictCursor)


def fallback_id(payment_id: str) -> str | None:
    """Only a payment's first click may go ahead while payments-worker is down."""
    with database() as sql:
        sql.execute("INSERT INTO payments VALUES (%s) ON CONFLICT DO NOTHING", (payment_id,))
        return f"{payment_id}:1" if sql.rowcount else None


def add_charge(transaction_id: str, payment_id: str, provider: str, order: Order) -> None:
    """Before the call: if this process dies in the middle of it, [source] finds the row."""
    with database() as sql:
        sql.execute(
            "INSERT INTO charges VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
            (transaction_id, payment_id, provider, order.amount_minor, order.currency),
        )


def end_charge(transaction_id: str, status: str) -> dict[str, str]:
    with database() as sql:
        # An event may have brought the outcome already.
        sql.execute(
            "UPDATE charges SET status = %s WHERE id = %s AND status = 'PENDING'", (status, transaction_id)
        )
    return {"transaction_id": transaction_id, "status": status}


@asynccontextmanager
async def create_tables(_: FastAPI) -> AsyncIterator[None]:
    with database() as sql:
        sql.execute(SCHEMA)
    yield


router = APIRouter(lifespan=create_tables)

# In each of these cases, `pay` has sent nothing.
REFUSALS: dict[Any, Any] = {
    payments_worker.Conflict: lambda _, error: JSONResponse(f"This payment is {error.state}.", 409),
    payments_worker.TransactionBusy: lambda _, error: JSONResponse("This payment is being sent.", 409),
    payments_worker.InvalidRequest: lambda _, error: JSONResponse(str(error), 422),
    payments_worker.Unavailable: lambda _, error: JSONResponse("Try again in a moment.", 503),
}


@router.get("/payments/{payment_id}")
def show(payment_id: str) -> list[dict[str, Any]]:
    with database() as sql:
        sql.execute("SELECT id, status FROM charges WHERE payment_id = %s ORDER BY sent_at", (payment_id,))
        return list(sql.fetchall())


async def verified_event(request: Request) -> dict[str, Any]:
    try:
        body = await request.body()
        return payments_worker.verify_event(body, request.headers, os.environ["EVENTS_SECRET"])
    except payments_worker.InvalidEvent:
        raise HTTPException(401) from None


@router.post("/hooks/payments", status_code=204)
def receive(event: Annotated[dict[str, Any], Depends(verified_event)]) -> None:
    # One database transaction, so that an event is marked as seen only if it took effect.
    with database() as sql:
        sql.execute("INSERT INTO events_seen VALUES (%s) ON CONFLICT DO NOTHING", (event["id"],))
        if sql.rowcount and event["type"] in STATUS_AFTER:
            # An operator may send an old event again, after later ones have arrived.
            sql.execute(
                """UPDATE charges SET status = %(status)s, last_sequence = %(sequence)s
                WHERE id = %(id)s AND last_sequence < %(sequence)s""",
                {
                    "id": event["data"]["transaction_id"],
                    "status": STATUS_AFTER[event["type"]],
                    "sequence": event["sequence"],
                },
            )
