"""Builds one mapped call's request, each value escaped for where it lands."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from ...settings import ConfigurationError
from ...transport.messages import Request
from ..payloads import FORM, encode_json
from ..replies import Unanswered, segment
from .mapping import HttpSettings, StepMapping
from .templates import Given, Render, Templates, as_text, split_template


def encode_form(fields: Mapping[str, Any]) -> bytes:
    return urlencode({name: as_text(value) for name, value in fields.items() if value is not None}).encode()


class RequestBuilder:
    def __init__(self, name: str, call: StepMapping, settings: HttpSettings) -> None:
        templates = Templates(settings)
        self._method = call.method
        self._base_url = settings.base_url.rstrip("/")
        self._path = _path(f"{name}.path", call.path, templates)
        self.has_fixed_path = not templates.naming
        self._query = {
            key: templates.text(f"{name}.query.{key}", str(value)) for key, value in call.query.items()
        }
        # A header that every call carries, such as a trace id, does not say what a call is about.
        everywhere = Templates(settings)
        self._headers = _headers("headers", settings.headers, everywhere)
        self._headers |= _headers(f"{name}.headers", call.headers, templates)

        has_body = call.body is not None or call.body_from_request
        if has_body and call.method == "GET":
            raise ConfigurationError(f"{name}.body: a GET has no body; use query, or another method")
        self._body = templates.tree(f"{name}.body", call.body or {}) if has_body else None
        self._from_request = call.body_from_request
        self._encode = encode_json if call.encoding == "json" else encode_form
        if has_body:
            content_type = "application/json" if call.encoding == "json" else FORM
            self._headers.setdefault("Content-Type", lambda _: content_type)

        self.naming = templates.naming
        self.naming_anywhere = templates.naming | everywhere.naming
        self.required = templates.required | everywhere.required
        self.placeholders = templates.used | everywhere.used | ({"request"} if self._from_request else set())
        self.header_names = set(self._headers)

    def build(self, given: Given) -> Request:
        url = self._base_url + self._path(given)
        if self._query:
            query = {name: render(given) for name, render in self._query.items()}
            url += "?" + urlencode(query, quote_via=quote)
        headers = {name: render(given) for name, render in self._headers.items()}
        if self._body is None:
            return Request(self._method, url, headers)
        fields = self._body(given)
        if self._from_request:
            fields = _merged(given.request or {}, fields)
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
