"""A small payment gateway that hands its timeouts to payments-worker. README.md says how to run it."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from typing import Annotated, Any

import psycopg2
import redis
from fastapi import Depends, FastAPI, HTTPException, Request
from psycopg2.extras import RealDictCursor
from pydantic import BaseModel, Field

import payments_worker

PROVIDER = "van_a"
PROVIDER_URL = os.environ["PROVIDER_URL"]

SCHEMA = """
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

client = payments_worker.Client(
    os.environ["PAYMENTS_WORKER_URL"], os.environ["PAYMENTS_WORKER_TOKEN"], timeout=3
)
locks = redis.Redis.from_url(os.environ["REDIS_URL"])


@contextmanager
def database() -> Iterator[RealDictCursor]:
    with closing(psycopg2.connect(os.environ["DATABASE_URL"])) as connection, connection:
        yield connection.cursor(cursor_factory=RealDictCursor)


@asynccontextmanager
async def create_tables(_: FastAPI) -> AsyncIterator[None]:
    with database() as sql:
        sql.execute(SCHEMA)
    yield


app = FastAPI(lifespan=create_tables)


class Order(BaseModel):
    amount_minor: int = Field(gt=0)
    currency: str = Field(pattern="^[A-Z]{3}$")
    card_token: str


@app.post("/payments/{payment_id}")
def pay(payment_id: str, order: Order) -> dict[str, str]:
    money = {"provider": PROVIDER, "amount_minor": order.amount_minor, "currency": order.currency}
    transaction_id = open_attempt(payment_id, order.card_token, money)
    charge = {"transaction_id": transaction_id, **money}
    # The row comes first: if this process dies in mid-call, [source] finds it.
    with database() as sql:
        sql.execute(
            """INSERT INTO charges VALUES (%(transaction_id)s, %(payment_id)s, %(provider)s,
            %(amount_minor)s, %(currency)s) ON CONFLICT DO NOTHING""",
            charge | {"payment_id": payment_id},
        )
        if not sql.rowcount:
            raise HTTPException(409, "This payment has been tried already. Try again later.")
    status = send(payment_id, charge, {"card_token": order.card_token})
    with database() as sql:
        # An event may have brought the outcome already.
        sql.execute(
            "UPDATE charges SET status = %s WHERE id = %s AND status = 'PENDING'",
            (status, transaction_id),
        )
    return {"transaction_id": transaction_id, "status": status}


def open_attempt(payment_id: str, card_token: str, money: dict[str, Any]) -> str:
    try:
        return str(client.open_attempt(payment_id, method_fingerprint=card_token, **money)["transaction_id"])
    except payments_worker.Conflict as refusal:
        raise HTTPException(409, f"This payment is {refusal.state}.") from None
    except payments_worker.InvalidRequest as error:
        raise HTTPException(422, str(error)) from None
    except payments_worker.Unavailable:
        # A first attempt needs nobody's leave, and the table's key refuses it if it is not the first.
        return f"{payment_id}:1"


def send(payment_id: str, charge: dict[str, Any], request: dict[str, str]) -> str:
    try:
        with client.watch(**charge, payment_id=payment_id, request=request, redis=locks) as call:
            answer = call.post(
                f"{PROVIDER_URL}/transactions",
                json={name: charge[name] for name in ("transaction_id", "amount_minor", "currency")}
                | {"request": request},
                headers={"Idempotency-Key": charge["transaction_id"]},
                timeout=(3, 5),
            ).json()
            if answer.get("status") not in ("SUCCESS", "FAILED"):
                call.unknown("the provider has no result yet")
    except (payments_worker.OutcomeUnknown, payments_worker.TransactionBusy):
        return "TIMEOUT"
    # If this is lost, payments-worker asks the provider once the attempt has lapsed.
    with suppress(payments_worker.Unavailable):
        client.evidence(**answer, provider=PROVIDER, payment_id=payment_id)
    return str(answer["status"])


@app.get("/payments/{payment_id}")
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


@app.post("/hooks/payments", status_code=204)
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
