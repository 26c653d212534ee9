"""One request for a page: who asks, what they sent, and the checks that every page shares."""

import asyncio
import hmac
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.routing import Route

from ..api.exchange import core_of, in_time, read_body
from ..api.problems import Problem
from ..services.core import Core
from ..settings.values import describe_errors
from .links import link
from .rendering import render
from .sessions import Session

SESSION_COOKIE = "payments_worker_session"

# Threads of our own, and few, so that no search or bulk action can crowd out the gateway's reports.
_READERS = ThreadPoolExecutor(4, "console-page")
_ACTORS = ThreadPoolExecutor(3, "console-action")

A = TypeVar("A")
T = TypeVar("T")
FormT = TypeVar("FormT", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    core: Core
    session: Session
    # The query of a GET, or the form of a POST.
    fields: QueryParams

    def read(self, form: type[FormT], **given: object) -> FormT:
        """A field that was left blank counts as absent."""
        filled = {name: value.strip() for name, value in self.fields.items() if value.strip()}
        try:
            return form.model_validate(filled | given)
        except ValidationError as error:
            raise Problem(422, describe_errors(error)) from None

    def show(self, template: str, status: int = 200, /, **values: object) -> Response:
        return render(template, status, session=self.session, now=self.core.clock.now(), **values)


Handler = Callable[[Visit], Response]


def page(path: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        session = await _session_of(request)
        if session is None:
            wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
            return see(link("/login", next=wanted))
        return await call(handler, Visit(request, core_of(request), session, request.query_params))

    return Route(path, endpoint, methods=["GET"])


def action(path: str, handler: Handler, *, viewers_too: bool = False) -> Route:
    async def endpoint(request: Request) -> Response:
        session = await _session_of(request)
        if session is None:
            raise Problem(401, "Your session has ended, so nothing was done. Sign in and try again.")
        form = await read_own_form(request, session.csrf)
        if not (session.may_act or viewers_too):
            raise Problem(403, "A viewer can look but not act. Sign in with an operator's token.")
        # No deadline here: giving up would not stop the work, only hide its result.
        visit = Visit(request, core_of(request), session, form)
        return await asyncio.wrap_future(_ACTORS.submit(handler, visit))

    return Route(path, endpoint, methods=["POST"])


async def call(work: Callable[[A], T], argument: A) -> T:
    return await in_time(asyncio.wrap_future(_READERS.submit(work, argument)))


async def read_own_form(request: Request, csrf: str) -> QueryParams:
    """The posted fields, provided that one of our own pages sent them."""
    form = QueryParams(await read_body(request))
    is_from_here = request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")
    if not (csrf and is_from_here and hmac.compare_digest(form.get("csrf", "").encode(), csrf.encode())):
        raise Problem(
            403, "This form is out of date or came from another site. Reload the page and try again."
        )
    return form


def see(address: str) -> Response:
    return RedirectResponse(address, 303)


async def _session_of(request: Request) -> Session | None:
    cookie = request.cookies.get(SESSION_COOKIE)
    session: Session | None = await call(request.app.state.sessions.find, cookie) if cookie else None
    # For the error pages, which keep the navigation.
    request.state.session = session
    return session
