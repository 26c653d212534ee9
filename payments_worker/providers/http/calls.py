"""Builds one mapped call's request, each value escaped for where it lands."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from ...settings import ConfigurationError
from ...transport.messages import Request
from ..facts import TransactionFacts
from ..payloads import FORM, encode_json
from ..replies import Unanswered, segment
from .mapping import CallMapping, HttpSettings
from .templates import IDENTIFIERS, Render, Stored, Templates, as_text, split_template


def encode_form(fields: Mapping[str, Any]) -> bytes:
    return urlencode({name: as_text(value) for name, value in fields.items() if value is not None}).encode()


def shared_lookups(settings: HttpSettings) -> set[str]:
    return {f"lookup.{key}" for key in settings.shared_lookup_keys + settings.account_lookup_keys}


class RequestBuilder:
    def __init__(self, name: str, call: CallMapping, settings: HttpSettings) -> None:
        templates = Templates(settings)
        self._method = call.method
        self._base_url = settings.base_url.rstrip("/")
        self._path = _path(f"{name}.path", call.path, templates)
        self._query = {
            key: templates.text(f"{name}.query.{key}", str(value)) for key, value in call.query.items()
        }
        # A header that every call carries, such as a trace id, does not say what a call is about.
        everywhere = Templates(settings)
        self._headers = _headers("headers", settings.headers, everywhere)
        self._headers |= _headers(f"{name}.headers", call.headers, templates)

        has_body = call.body is not None or call.body_from_request
        self._body = templates.tree(f"{name}.body", call.body or {}) if has_body else None
        self._from_request = call.body_from_request
        self._encode = encode_json if call.encoding == "json" else encode_form
        if has_body:
            content_type = "application/json" if call.encoding == "json" else FORM
            self._headers.setdefault("Content-Type", lambda *_: content_type)

        self.naming = templates.used
        self.required = templates.used | everywhere.used
        self.placeholders = (
            self.required | templates.optional | ({"request"} if self._from_request else set())
        )
        self.header_names = set(self._headers)
        _check(name, call, self.placeholders, self.required - shared_lookups(settings))

    def build(self, transaction: TransactionFacts, request: Stored) -> Request:
        url = self._base_url + self._path(transaction, request)
        if self._query:
            query = {name: render(transaction, request) for name, render in self._query.items()}
            url += "?" + urlencode(query, quote_via=quote)
        headers = {name: render(transaction, request) for name, render in self._headers.items()}
        if self._body is None:
            return Request(self._method, url, headers)
        fields = self._body(transaction, request)
        if self._from_request:
            fields = _merged(request or {}, fields)
        return Request(self._method, url, headers, self._encode(fields))


def _merged(stored: Any, mapped: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(mapped, dict)):
        return mapped
    return stored | {name: _merged(stored.get(name), value) for name, value in mapped.items()}


def _path(key: str, template: str, templates: Templates) -> Render:
    shape = "".join(literal + ("x" if name else "") for literal, name, _ in split_template(key, template))
    if not re.fullmatch(r"/[\w\-.~%!$&'()*+,;=:@/]*", shape, re.ASCII) or {".", ".."} & set(shape.split("/")):
        raise ConfigurationError(
            f"{key}: write a percent-encoded path that starts with /; parameters go in query"
        )
    return templates.text(key, template, segment)


def _headers(key: str, headers: Mapping[str, str], templates: Templates) -> dict[str, Render]:
    for name, template in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or not template.isprintable():
            raise ConfigurationError(f"{key}.{name}: not a legal header name and value")
    # Names are compared in one case, so that a call's header replaces a shared one.
    return {name.title(): templates.text(f"{key}.{name}", text, _in_header) for name, text in headers.items()}


def _in_header(value: str) -> str:
    if not value.isprintable():
        raise Unanswered("not sent: a value with a control character cannot go in a header")
    return value


def _check(name: str, call: CallMapping, placeholders: set[str], identifying: set[str]) -> None:
    groups = {placeholder.partition(".")[0] for placeholder in placeholders}
    if call.method == "GET" and (call.body is not None or call.body_from_request):
        raise ConfigurationError(f"{name}.body: a GET has no body; use query, or another method")
    if name != "send" and "request" in groups:
        raise ConfigurationError(
            f"{name}: only send has the stored request; put what this call needs in lookup"
        )
    if not any(each in IDENTIFIERS or each.startswith("lookup.") for each in identifying):
        raise ConfigurationError(
            f"{name}: nothing in it says which transaction it is about; "
            "use {transaction_id}, {idempotency_key} or {lookup.NAME}"
        )
