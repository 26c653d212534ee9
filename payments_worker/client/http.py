"""One call to the payments-worker API: credentials, a total deadline, and problems as exceptions."""

import json
import os
import threading
from concurrent.futures import Future
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from payments_worker.client import errors

Json = dict[str, Any]

_REFUSALS: dict[int, type[errors.ApiError]] = {
    400: errors.InvalidRequest,
    401: errors.NotAuthorized,
    403: errors.NotAuthorized,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.InvalidRequest,
    422: errors.InvalidRequest,
}


class Http:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("url must be the API's address, such as http://127.0.0.1:8000")
        token = (token or "").strip()
        if not token or not token.isascii() or not token.isprintable():
            raise ValueError("token must be one of the `gateway` tokens in the [tokens] configuration")
        self._url = url.rstrip("/")
        self._token = token
        self._sessions: dict[int, requests.Session] = {}

    def call(
        self, method: str, path: str, seconds: float, body: Any = None, *, retry: bool = True, **options: Any
    ) -> Json:
        """Return the reply within `seconds` in all, or raise a `ClientError`."""
        if body is not None:
            options["data"] = to_json(body).encode()
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        options |= {"timeout": seconds, "allow_redirects": False}
        reply: Future[requests.Response] = Future()

        def send() -> None:
            try:
                reply.set_result(self._send(method, path, retry, options))
            except Exception as error:
                reply.set_exception(error)

        # requests has no total deadline: a slow resolver or a dripping reply would hold the caller.
        threading.Thread(target=send, name="payments-worker-call", daemon=True).start()
        try:
            response = reply.result(seconds)
        except (TimeoutError, requests.Timeout) as error:
            raise errors.Unavailable(f"payments-worker did not answer within {seconds:g} s") from error
        except requests.RequestException as error:
            raise errors.Unavailable(f"payments-worker could not be reached: {error}") from error
        return _document(response)

    def close(self) -> None:
        self._session().close()

    def _send(self, method: str, path: str, retry: bool, options: dict[str, Any]) -> requests.Response:
        try:
            return self._session().request(method, self._url + path, **options)
        except requests.ConnectionError:
            if not retry:
                raise
        # A kept-alive connection can close just as we use it; a fresh one usually works.
        return self._session().request(method, self._url + path, **options)

    def _session(self) -> requests.Session:
        # A forked web worker that shared its parent's sockets would read another process's replies.
        pid = os.getpid()
        if pid not in self._sessions:
            session = requests.Session()
            # As `auth`, because a netrc entry replaces a plain Authorization header.
            session.auth = self._authorize
            self._sessions[pid] = session
        return self._sessions[pid]

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def segment(identifier: str) -> str:
    """An id as exactly one path segment."""
    # Even percent-encoded, these are normalised into a step along the path.
    if identifier in ("", ".", ".."):
        raise ValueError(f"{identifier!r} cannot be used as an id")
    return quote(identifier, safe="")


def to_json(body: Any) -> str:
    return json.dumps(body, default=_instant, allow_nan=False)


def _instant(value: object) -> str:
    if not isinstance(value, datetime):
        raise TypeError(
            f"a {type(value).__name__} cannot be sent as JSON; use text, or an integer of minor units"
        )
    if value.utcoffset() is None:
        raise ValueError(f"the time {value} has no zone; use datetime.now(UTC) or set its tzinfo")
    return value.astimezone(UTC).isoformat()


def _document(response: requests.Response) -> Json:
    status = response.status_code
    try:
        document = response.json()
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
