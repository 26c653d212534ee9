"""Which idempotency key went to the provider. A resend under any other key would pay twice."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from payments_worker.client import fields

HEADER = "Idempotency-Key"


class SentKeys:
    def __init__(self) -> None:
        # None stands for a request that had no key.
        self._seen: set[str | None] = set()

    def see(self, carrier: Any, *asked: Mapping[str, Any] | None) -> None:
        """Note the key of the request behind a response or an error, or else of the headers asked for."""
        sent = _request_headers(carrier)
        layers = asked if sent is None else (sent,)
        if layers:
            self._seen.add(key_in(*layers))

    def certain(self, stated: str | None) -> str | None:
        """The one key that every request had, if we can tell."""
        if stated is not None:
            # A provider may take its key in the body, or want the header quoted.
            return stated if self._seen <= {None, stated, f'"{stated}"', stated.strip('"')} else None
        key = next(iter(self._seen)) if len(self._seen) == 1 else None
        # A key that the API would refuse must not cost us the report.
        return None if fields.REPORT["idempotency_key"](key) else key


def key_in(*layers: Mapping[str, Any] | None) -> str | None:
    """Later layers win, as a call's headers do over its session's."""
    headers = {name.lower(): value for layer in layers for name, value in dict(layer or {}).items()}
    key = headers.get(HEADER.lower())
    return key if isinstance(key, str) else None


def _request_headers(carrier: Any) -> Mapping[str, Any] | None:
    # requests and httpx use the first name, and aiohttp the second. httpx raises if it has no request.
    for name in ("request", "request_info"):
        with suppress(AttributeError, RuntimeError):
            if isinstance(headers := getattr(carrier, name).headers, Mapping):
                return headers
    return None
