"""Everything that a client does, written once. `AsyncClient` awaits it, and `Client` runs it to its end."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic
from urllib.parse import urlencode

from payments_worker.client import fields as checks
from payments_worker.client.errors import InvalidRequest
from payments_worker.client.failures import class_names
from payments_worker.client.hook import Call, Pay, Watch, checked
from payments_worker.client.lock import TransactionLock
from payments_worker.client.outbox import REPORTS, Outbox, log_refusals
from payments_worker.client.provider_call import Declines, Sending
from payments_worker.client.routing import RoutingCache
from payments_worker.client.tracing import trace_headers
from payments_worker.client.wire import Json, Link, Request, given, segment, to_json

if TYPE_CHECKING:
    from redis import Redis

BATCH_SIZE = 1000
BATCH_SECONDS = 60.0
WAIT_SECONDS_MAX = 30


class Calls(Generic[Call]):
    def __init__(
        self,
        link: Link,
        outbox: Outbox,
        new_call: Callable[[Sending], Call],
        timeout: float,
        checkout_timeout: float,
        routing_ttl: float,
    ) -> None:
        self._link, self._outbox, self._new_call = link, outbox, new_call
        self._timeout, self._checkout_timeout = timeout, checkout_timeout
        self._routing = RoutingCache(link, checkout_timeout, routing_ttl)
        # Now, so that the first customer does not wait for the table to be read.
        checks.currencies()

    def pay(
        self,
        /,
        *,
        payment_id: str,
        amount_minor: int,
        currency: str,
        method_fingerprint: str,
        provider: str | None = None,
        fallback_id: str | None = None,
        wait: float = 0,
        declines: Declines = (),
        unknown_if: Callable[[Any], object] | None = None,
        session: Any = None,
        redis: "Redis | None" = None,
        lock_seconds: int = 120,
        **fields: Any,
    ) -> AbstractAsyncContextManager[Call]:
        """One attempt at a payment: ask the gate, run the block, and pass on its answer or its timeout.

        The block does not run if the gate refuses (`Conflict`) or cannot be asked (`Unavailable`).
        With `fallback_id` it runs under that transaction id while the gate cannot be asked: give one
        only if you know that no other attempt is open or paid. The rest is as for `watch`.
        """
        fields |= {"payment_id": payment_id, "amount_minor": amount_minor, "currency": currency}
        fields |= {"method_fingerprint": method_fingerprint, "provider": provider}
        report = checked(fields, checks.PAY, "payment_id", "method_fingerprint")
        if fallback_id is not None:
            checks.check({"transaction_id": fallback_id, "provider": provider}, checks.WATCH, "provider")
            if not checks.is_attempt(report):
                raise ValueError("fallback_id is only for a charge or a transfer")
            fallback_id = str(fallback_id)
        sending = _sending(report, session, declines, unknown_if)
        return Pay(self, sending, self._lock(redis, lock_seconds), _wait(wait), fallback_id=fallback_id)

    def watch(
        self,
        /,
        *,
        transaction_id: str,
        provider: str,
        amount_minor: int,
        currency: str,
        wait: float = 0,
        declines: Declines = (),
        unknown_if: Callable[[Any], object] | None = None,
        session: Any = None,
        redis: "Redis | None" = None,
        lock_seconds: int = 120,
        **fields: Any,
    ) -> AbstractAsyncContextManager[Call]:
        """The timeout hook. A block that ends without the provider's answer is reported, and raises
        `OutcomeUnknown`, unless we find within `wait` seconds that it succeeded.

        `declines` are the errors by which an SDK says that the provider refused. `unknown_if` picks out
        responses that look like answers and are none. `fields` are the report's optional fields.
        """
        fields |= {"transaction_id": transaction_id, "provider": provider}
        fields |= {"amount_minor": amount_minor, "currency": currency}
        report = checked(fields, checks.WATCH, "transaction_id", "provider")
        sending = _sending(report, session, declines, unknown_if)
        return Watch(self, sending, self._lock(redis, lock_seconds), _wait(wait))

    async def report_timeout(self, /, **fields: Any) -> Json:
        """Hand over a transaction that got no answer. Safe to repeat."""
        return await self._report(given(fields), self._timeout)

    async def report_timeouts(self, reports: Iterable[Mapping[str, Any]]) -> list[Json]:
        """Hand over many, and return a result for each, in order. A refused report stops no other."""
        results: list[Json] = []
        remaining = map(given, reports)
        while batch := list(islice(remaining, BATCH_SIZE)):
            results += await self._report_batch(batch)
        log_refusals(results)
        return results

    async def transaction(self, transaction_id: str) -> Json:
        return await self._get(f"/v1/transactions/{segment(transaction_id)}", self._timeout)

    async def outcome(self, transaction_id: str, *, wait: float = 5.0) -> Json:
        """The transaction, as soon as it is no longer open, or as it is after `wait` seconds."""
        return await self._outcome(transaction_id, _wait(wait), self._timeout)

    async def payment(self, payment_id: str) -> Json:
        return await self._get(f"/v1/payments/{segment(payment_id)}", self._timeout)

    async def open_attempt(
        self, /, payment_id: str, *, idempotency_key: str | None = None, **fields: Any
    ) -> Json:
        """Ask leave to try a payment. Raises `Conflict`, with the payment's `state`, if it is refused.

        Repeating the call with the same `idempotency_key` returns the same attempt, while it may be sent.
        """
        return await self._open_attempt(payment_id, given(fields), idempotency_key, self._timeout)

    async def evidence(self, /, **fields: Any) -> Json:
        """Pass on what the gateway learned itself: a provider's answer or webhook."""
        return await self._post("/v1/evidence", given(fields), self._timeout)

    async def cancel(self, payment_id: str) -> Json:
        """Stop further attempts, and have any success reversed."""
        return await self._link.call(
            Request("POST", f"/v1/payments/{segment(payment_id)}/cancel", self._timeout)
        )

    async def routing(self) -> Json:
        """Each provider's health, share and advised timeouts: cached, and stale while the API is down."""
        return await self._routing.get()

    async def post_call_counts(self, provider: str, calls: int) -> None:
        """Add to the count of all calls made to a provider, which timeout rates are measured against."""
        await self._post("/v1/call-counts", {"provider": provider, "calls": calls}, self._timeout, tries=1)

    async def _report(self, report: Json, seconds: float) -> Json:
        return await self._post("/v1/timeouts", report, seconds, headers=trace_headers())

    async def _events(self, after: str | int | None, limit: int) -> Json:
        return await self._get("/v1/events", self._timeout, after=after, limit=limit)

    async def _outcome(self, transaction_id: str, wait: float, seconds: float) -> Json:
        return await self._get(f"/v1/transactions/{segment(transaction_id)}", wait + seconds, wait=wait)

    async def _open_attempt(self, payment_id: str, fields: Json, key: str | None, seconds: float) -> Json:
        headers = {"Idempotency-Key": key or str(uuid.uuid4()), **trace_headers()}
        return await self._post(
            f"/v1/payments/{segment(payment_id)}/attempts", fields, seconds, headers=headers
        )

    async def _report_batch(self, batch: list[Json]) -> list[Json]:
        try:
            reply = await self._post(REPORTS, batch, max(self._timeout, BATCH_SECONDS))
        except InvalidRequest as error:
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise
            if len(batch) == 1:
                return [
                    {"transaction_id": batch[0].get("transaction_id"), "status": 422, "detail": str(error)}
                ]
            # Stored requests can take a full batch past the limit on body size.
            half = len(batch) // 2
            return await self._report_batch(batch[:half]) + await self._report_batch(batch[half:])
        return list(reply["results"])

    async def _get(self, path: str, seconds: float, **query: Any) -> Json:
        return await self._link.call(Request("GET", f"{path}?{urlencode(given(query))}".rstrip("?"), seconds))

    async def _post(self, path: str, body: Any, seconds: float, **options: Any) -> Json:
        return await self._link.call(Request("POST", path, seconds, to_json(body), **options))

    def _lock(self, redis: "Redis | None", seconds: int) -> TransactionLock | None:
        return None if redis is None else TransactionLock(self._link, redis, seconds)


def _sending(report: Json, session: Any, declines: Declines, unknown_if: Any) -> Sending:
    classes = declines if isinstance(declines, tuple) else (declines,)
    if not all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
        raise TypeError("declines must be an exception class, or a tuple of them")
    if unknown_if is not None and not callable(unknown_if):
        raise TypeError("unknown_if must be a function of the response")
    if "aiohttp.ClientSession" in class_names(session):
        raise TypeError(
            "session cannot be aiohttp's: make the call yourself, and give call.check its response"
        )
    return Sending(report, session, classes, unknown_if)


def _wait(seconds: float) -> float:
    if not 0 <= seconds <= WAIT_SECONDS_MAX:
        raise ValueError(f"wait must be from 0 to {WAIT_SECONDS_MAX} seconds")
    return float(seconds)
