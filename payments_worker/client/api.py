"""The gateway's client for the payments-worker API."""

import logging
import uuid
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from http import HTTPStatus
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import requests

from payments_worker.client import hook
from payments_worker.client.errors import InvalidRequest
from payments_worker.client.events import Feed
from payments_worker.client.http import Http, Json, segment
from payments_worker.client.routing import RoutingCache

if TYPE_CHECKING:
    from redis import Redis

BATCH_SIZE = 1000
BATCH_SECONDS = 60.0

log = logging.getLogger("payments_worker.client")


class Client:
    """Make one and share it between threads and forked workers.

    `timeout` bounds a whole call, in seconds. `checkout_timeout` does so for the two calls that a
    customer waits on and can do without: the hook's report and a refresh of `routing()`.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 10.0,
        checkout_timeout: float = 2.0,
        routing_ttl: float = 10.0,
    ) -> None:
        self._http = Http(url, token)
        self._timeout = timeout
        self._checkout_timeout = checkout_timeout
        self._routing = RoutingCache(
            lambda: self._http.call("GET", "/v1/routing", checkout_timeout), routing_ttl
        )

    def watch(
        self,
        *,
        transaction_id: str,
        provider: str,
        amount_minor: int,
        currency: str,
        session: requests.Session | None = None,
        redis: "Redis | None" = None,
        lock_seconds: int = 120,
        **fields: Any,
    ) -> AbstractContextManager[hook.ProviderCall]:
        """The timeout hook. A block that ends without the provider's answer is reported, and raises
        `OutcomeUnknown`. `fields` are the report's optional fields.

            with client.watch(transaction_id=..., provider=..., amount_minor=..., currency=...) as call:
                answer = call.post(url, json=charge).json()
        """
        report = {
            "transaction_id": transaction_id,
            "provider": provider,
            "amount_minor": amount_minor,
            "currency": currency,
            **_given(fields),
        }
        return hook.watch(
            report,
            lambda full: self._http.call("POST", "/v1/timeouts", self._checkout_timeout, full),
            session,
            redis,
            lock_seconds,
        )

    def report_timeout(self, **fields: Any) -> Json:
        """Hand over a transaction that got no answer. Safe to repeat."""
        return self._call("POST", "/v1/timeouts", _given(fields))

    def report_timeouts(self, reports: Iterable[Mapping[str, Any]]) -> list[Json]:
        """Hand over many, and return a result for each, in order. A refused report stops no other."""
        results: list[Json] = []
        remaining = map(_given, reports)
        while batch := list(islice(remaining, BATCH_SIZE)):
            results += self._report_batch(batch)
        if refused := [result for result in results if result["status"] >= 400]:
            log.warning("%d of %d reports were refused, first %r", len(refused), len(results), refused[0])
        return results

    def transaction(self, transaction_id: str) -> Json:
        return self._call("GET", f"/v1/transactions/{segment(transaction_id)}")

    def payment(self, payment_id: str) -> Json:
        return self._call("GET", f"/v1/payments/{segment(payment_id)}")

    def open_attempt(self, payment_id: str, *, idempotency_key: str | None = None, **fields: Any) -> Json:
        """Ask leave to try a payment. Raises `Conflict`, with the payment's `state`, if it is refused.

        Repeating the call with the same `idempotency_key` returns the same attempt.
        """
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        path = f"/v1/payments/{segment(payment_id)}/attempts"
        return self._call("POST", path, _given(fields), headers=headers)

    def evidence(self, **fields: Any) -> Json:
        """Pass on what the gateway learned itself: a provider's answer or webhook."""
        return self._call("POST", "/v1/evidence", _given(fields))

    def cancel(self, payment_id: str) -> Json:
        """Stop further attempts, and have any success reversed."""
        return self._call("POST", f"/v1/payments/{segment(payment_id)}/cancel")

    def events(self, after: str | int | None = None, *, limit: int = 1000) -> Feed:
        """The events after a cursor, up to the present, fetched `limit` at a time."""
        return Feed(lambda at: self._call("GET", "/v1/events", params={"after": at, "limit": limit}), after)

    def routing(self) -> Json:
        """Each provider's health, share and advised timeouts: cached, and stale while the API is down."""
        return self._routing.get()

    def post_call_counts(self, provider: str, calls: int) -> None:
        """Add to the count of all calls made to a provider, which timeout rates are measured against."""
        self._call("POST", "/v1/call-counts", {"provider": provider, "calls": calls}, retry=False)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, path: str, body: Any = None, **options: Any) -> Json:
        return self._http.call(method, path, self._timeout, body, **options)

    def _report_batch(self, batch: list[Json]) -> list[Json]:
        try:
            reply = self._http.call("POST", "/v1/timeouts/batch", max(self._timeout, BATCH_SECONDS), batch)
        except InvalidRequest as error:
            if error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise
            if len(batch) == 1:
                return [
                    {"transaction_id": batch[0].get("transaction_id"), "status": 422, "detail": str(error)}
                ]
            # Stored requests can take a full batch past the limit on body size.
            half = len(batch) // 2
            return self._report_batch(batch[:half]) + self._report_batch(batch[half:])
        return list(reply["results"])


def _given(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
