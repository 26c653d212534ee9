"""What goes to the payments-worker API and what comes back, whichever library carries it."""

import json
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime, timezone
from http import HTTPStatus
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlsplit

from payments_worker.client import errors

Json = dict[str, Any]
T = TypeVar("T")

_REFUSALS: dict[int, type[errors.ApiError]] = {
    400: errors.InvalidRequest,
    401: errors.NotAuthorized,
    403: errors.NotAuthorized,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.InvalidRequest,
    422: errors.InvalidRequest,
}


class Address:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("url must be the API's address, such as http://127.0.0.1:8000")
        token = (token or "").strip()
        if not token or not token.isascii() or not token.isprintable():
            raise ValueError("token must be one of the `gateway` tokens in the [tokens] configuration")
        self.url = url.rstrip("/")
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}


@dataclass(repr=False)
class Request:
    method: str
    # Percent-encoded, with its query.
    path: str
    seconds: float
    body: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    # A kept-alive connection can close just as we use it; a fresh one usually works.
    tries: int = 2


class Link(Protocol):
    """All the waiting that the client does. A blocking link never suspends, so it needs no event loop."""

    async def call(self, request: Request) -> Json:
        """Return the reply within the request's seconds in all, or raise a `ClientError`."""

    async def result(self, future: Future[T], seconds: float) -> T:
        """Wait for another thread, or raise the `TimeoutError` of `concurrent.futures`."""

    async def close(self) -> None: ...


def running() -> Future[Any]:
    """A future that no waiter can cancel."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def segment(identifier: str) -> str:
    """An id as exactly one path segment."""
    # Even percent-encoded, these are normalised into a step along the path.
    if identifier in ("", ".", ".."):
        raise ValueError(f"{identifier!r} cannot be used as an id")
    return quote(identifier, safe="")


def given(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def to_json(body: Any) -> str:
    return json.dumps(body, default=_instant, allow_nan=False)


def _instant(value: object) -> str:
    if not isinstance(value, datetime):
        raise TypeError(
            f"a {type(value).__name__} cannot be sent as JSON; use text, or an integer of minor units"
        )
    if value.utcoffset() is None:
        raise ValueError(f"the time {value} has no zone; use datetime.now(UTC) or set its tzinfo")
    return value.astimezone(timezone.utc).isoformat()


def too_slow(request: Request) -> errors.Unavailable:
    return errors.Unavailable(f"payments-worker did not answer within {request.seconds:g} s")


def unreachable(error: Exception) -> errors.Unavailable:
    return errors.Unavailable(f"payments-worker could not be reached: {error}")


def read_reply(status: int, body: bytes) -> Json:
    try:
        document = json.loads(body)
    except ValueError:
        document = None
    if not isinstance(document, dict):
        if status == HTTPStatus.NO_CONTENT:
            return {}
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise errors.InvalidRequest("the request is too large for a proxy before the API", status)
        # A proxy's page says nothing about our records: its 404 is not "no such payment".
        raise errors.Unavailable(f"the reply (HTTP {status}) is not the API's; check the url and any proxy")
    if 200 <= status < 300:
        return document
    message = f"payments-worker answered {status}: {document.get('detail') or document.get('title', '')}"
    if status in (408, 429) or not 400 <= status < 500:
        raise errors.Unavailable(message)
    raise _REFUSALS.get(status, errors.ApiError)(message, status, document)
