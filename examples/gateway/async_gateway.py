"""gateway.py, on asyncio. The books block, so they are kept on threads."""

import os
from asyncio import to_thread

import books
import redis
from fastapi import FastAPI

import payments_worker

PROVIDER_URL = os.environ["PROVIDER_URL"]

client = payments_worker.AsyncClient(os.environ["PAYMENTS_WORKER_URL"], os.environ["PAYMENTS_WORKER_TOKEN"])
locks = redis.Redis.from_url(os.environ["REDIS_URL"])

app = FastAPI(exception_handlers=books.REFUSALS)
app.include_router(books.router)


@app.post("/payments/{payment_id}")
async def pay(payment_id: str, order: books.Order) -> dict[str, str]:
    money = {"amount_minor": order.amount_minor, "currency": order.currency}
    request = {"card_token": order.card_token}
    try:
        async with client.pay(
            payment_id=payment_id,
            provider="van_a",
            **money,
            method_fingerprint=order.card_token,
            request=request,
            fallback_id=await to_thread(books.fallback_id, payment_id),
            redis=locks,
            wait=1,
        ) as call:
            await to_thread(books.add_charge, call.transaction_id, payment_id, call.provider, order)
            charge = {"transaction_id": call.transaction_id, **money, "request": request}
            reply = (await call.post(f"{PROVIDER_URL}/transactions", json=charge, timeout=5)).json()
            call.answered(reply.get("status"), code=reply.get("code"))
    except payments_worker.OutcomeUnknown:
        return await to_thread(books.end_charge, call.transaction_id, "TIMEOUT")
    return await to_thread(books.end_charge, call.transaction_id, call.state)
