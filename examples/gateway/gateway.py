"""A small payment gateway that pays through payments-worker. README.md says how to run it."""

import os

import books
import redis
from fastapi import FastAPI

import payments_worker

PROVIDER_URL = os.environ["PROVIDER_URL"]

client = payments_worker.Client(os.environ["PAYMENTS_WORKER_URL"], os.environ["PAYMENTS_WORKER_TOKEN"])
locks = redis.Redis.from_url(os.environ["REDIS_URL"])

app = FastAPI(exception_handlers=books.REFUSALS)
app.include_router(books.router)


@app.post("/payments/{payment_id}")
def pay(payment_id: str, order: books.Order) -> dict[str, str]:
    money = {"amount_minor": order.amount_minor, "currency": order.currency}
    request = {"card_token": order.card_token}
    try:
        with client.pay(
            payment_id=payment_id,
            provider="van_a",
            **money,
            method_fingerprint=order.card_token,
            request=request,
            fallback_id=books.fallback_id(payment_id),
            redis=locks,
            wait=1,
        ) as call:
            books.add_charge(call.transaction_id, payment_id, call.provider, order)
            charge = {"transaction_id": call.transaction_id, **money, "request": request}
            reply = call.post(f"{PROVIDER_URL}/transactions", json=charge, timeout=5).json()
            call.answered(reply.get("status"), code=reply.get("code"))
    except payments_worker.OutcomeUnknown:
        return books.end_charge(call.transaction_id, "TIMEOUT")
    return books.end_charge(call.transaction_id, call.state)
