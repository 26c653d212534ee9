"""Errors, as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..services.forms import BadInput
from ..store.database import DatabaseUnavailable
from ..store.payments import Unreadable

MEDIA_TYPE = "application/problem+json"

log = structlog.get_logger()


class ProblemDocument(msgspec.Struct):
    type: str
    title: str
    status: int
    detail: str


class Problem(Exception):
    def __init__(
        self, status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object
    ) -> None:
        super().__init__(detail)
        self.status, self.detail, self.headers, self.members = status, detail, headers, members

    def response(self) -> Response:
        document = ProblemDocument("about:blank", HTTPStatus(self.status).phrase, self.status, self.detail)
        # A detail may quote the name of a field, which may hold a lone surrogate.
        document.detail = document.detail.encode(errors="backslashreplace").decode()
        body = msgspec.json.encode(msgspec.structs.asdict(document) | self.members)
        return Response(body, self.status, self.headers, MEDIA_TYPE)


def answer_errors_as_problems(app: FastAPI) -> None:
    ours = (Problem, BadInput, DatabaseUnavailable, Unreadable)
    for kind in (*ours, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(_request: Request, error: Exception) -> Response:
    return _as_problem(error).response()


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case BadInput():
            return Problem(422, str(error))
        case RequestValidationError():
            causes = (
                f"{each['loc'][-1]}: {each['msg'].removeprefix('Value error, ')}" for each in error.errors()
            )
            return Problem(422, "; ".join(causes))
        case HTTPException():
            return Problem(error.status_code, error.detail, error.headers)
        case Unreadable():
            return Problem(500, str(error))
        case DatabaseUnavailable():
            log.warning("request.unavailable", cause=str(error))
            detail = "The database is not available, so nothing is acknowledged. Send the same request again."
            return Problem(503, detail, {"Retry-After": "1"})
    return Problem(500, "Something went wrong on our side. It is safe to send the same request again.")
