"""Stripe's conventions: form encoding, headers and lists."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

from ...settings.values import reveal
from ...transport.messages import Operation, Request
from ..payloads import FORM, read_as
from ..replies import Unanswered
from .objects import Listing, Movement, PastEvent
from .settings import StripeSettings

M = TypeVar("M", bound=Movement)
Listed = TypeVar("Listed", bound=Movement | PastEvent)

PAGE_SIZE = 100


class Api:
    def __init__(self, settings: StripeSettings, account: str | None = None) -> None:
        self.settings = settings
        self._url = settings.base_url.rstrip("/") + "/v1"
        self._headers = {
            "Authorization": f"Bearer {reveal(settings.api_key)[0]}",
            "Stripe-Version": settings.api_version,
        }
        if account := account or settings.account:
            self._headers["Stripe-Account"] = account

    def get(self, path: str, query: Mapping[str, Any]) -> Request:
        encoded = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        return Request("GET", f"{self._url}/{path}?{encoded}".removesuffix("?"), self._headers)

    def post(self, path: str, key: str, form: Mapping[str, object]) -> Request:
        headers = {**self._headers, "Content-Type": FORM, "Idempotency-Key": key}
        return Request("POST", f"{self._url}/{path}", headers, urlencode(form).encode())

    def list_all(self, path: str, shape: type[Listed], query: Mapping[str, Any]) -> Operation[list[Listed]]:
        items: list[Listed] = []
        for _ in range(self.settings.list_pages_max):
            after = items[-1].id if items else None
            reply = yield self.get(path, {**query, "limit": PAGE_SIZE, "starting_after": after})
            if reply.status == 400 and "created[gte]" in query:
                # Stand-ins such as localstripe have no date filter. The whole list proves as much.
                query = {name: value for name, value in query.items() if not name.startswith("created")}
                continue
            page = read_as(reply, Listing[shape])  # type: ignore[valid-type]
            items += page.data
            if not page.has_more:
                return items
        raise Unanswered(f"more {path} to read than list_pages_max allows; narrow them with lookup")


def form_fields(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Nested parameters under the names that Stripe's own libraries give them."""
    if isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from form_fields(inner, f"{name}[{key}]" if name else str(key))
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)
