"""What routes share: reading a body within limits, waiting for a service, and replying."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

import msgspec
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from ..services import forms
from ..services.core import Core
from ..store.database import DatabaseUnavailable
from .problems import Problem

BODY_BYTES_MAX = 1024 * 1024
BATCH_BYTES_MAX = 16 * BODY_BYTES_MAX
# A frozen database gives no error, so the caller is told after this long.
_WAIT_SECONDS = 5
# A large batch that was cut off would be sent again, and cut off again.
_WAIT_SECONDS_PER_MIB = 2

T = TypeVar("T")
P = ParamSpec("P")


def core_of(request: Request) -> Core:
    core: Core = request.app.state.core
    return core


async def read_body(request: Request, bytes_max: int = BODY_BYTES_MAX) -> bytes:
    too_large = Problem(413, f"The body is larger than {bytes_max} bytes.")
    if int(request.headers.get("content-length", 0)) > bytes_max:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > bytes_max:
                raise too_large
    except ClientDisconnect:
        raise Problem(400, "The body was cut short.") from None
    return bytes(body)


async def read_json(request: Request) -> Any:
    return parse_json(await read_body(request))


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError as error:
        raise Problem(422, f"The body is not JSON: {error}") from None
    except RecursionError:
        raise Problem(422, "The body is nested too deeply.") from None


async def read_form(request: Request, form: type[forms.AnyForm]) -> forms.AnyForm:
    return forms.read_form(form, await read_json(request))


def with_trace(request: Request, fields: Any) -> Any:
    """The header stands in for the field of its name."""
    traceparent = request.headers.get("traceparent")
    return {"traceparent": traceparent} | fields if traceparent and isinstance(fields, dict) else fields


async def in_time(work: Awaitable[T], body_bytes: int = 0) -> T:
    seconds = _WAIT_SECONDS + body_bytes * _WAIT_SECONDS_PER_MIB // 2**20
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        raise DatabaseUnavailable(f"no answer within {seconds} s") from None


async def call(service: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Services block, so they run off the event loop."""
    return await in_time(asyncio.to_thread(service, *args, **kwargs))


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
