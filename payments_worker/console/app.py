"""Mounts the console on the API, with its headers and its error pages."""

import structlog
from fastapi import FastAPI, Request, Response
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..api.problems import Problem
from ..services.forms import BadInput
from ..store.database import DatabaseUnavailable
from ..store.payments import Unreadable
from . import actions, holds, login, overview, payments, providers, queues, settlement
from .links import ROOT, link
from .rendering import compile_templates, render
from .sessions import Sessions
from .visit import see

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}

_TITLES = {401: "Signed out", 403: "Not allowed", 404: "Not found", 500: "Something went wrong"}

log = structlog.get_logger()


def mount_console(api: FastAPI) -> None:
    parts = (login, overview, payments, queues, actions, settlement, providers, holds)
    static = Mount("/static", StaticFiles(packages=[("payments_worker.console", "static")]))
    errors = (Problem, BadInput, DatabaseUnavailable, Unreadable, HTTPException, Exception)
    console = Starlette(
        routes=[static, *(route for part in parts for route in part.ROUTES)],
        exception_handlers=dict.fromkeys(errors, _error_page),
    )
    # Such a redirect names a scheme, which behind a TLS proxy would be the wrong one.
    console.router.redirect_slashes = False
    console.state.core = core = api.state.core
    console.state.tokens = api.state.tokens
    console.state.sessions = Sessions(core)
    console.state.login_limit = login.LoginLimit(core.redis)
    compile_templates()
    for path in ("/", ROOT):
        api.add_route(path, _to_overview, include_in_schema=False)
    api.mount(ROOT, _with_headers(console))


async def _to_overview(_request: Request) -> Response:
    return see(link("/"))


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Pages hold payments. Static files are checked each time, so an upgrade shows at once.
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped


async def _error_page(request: Request, error: Exception) -> Response:
    shared = {"session": getattr(request.state, "session", None), "was_action": request.method == "POST"}
    match error:
        case DatabaseUnavailable():
            log.warning("console.unavailable", cause=str(error))
            return render("unavailable.html", 503, **shared)
        case Unreadable():
            return render("error.html", 500, title="This payment cannot be read", detail=error, **shared)
        case Problem():
            status, detail = error.status, error.detail
        case BadInput():
            status, detail = 422, str(error)
        case HTTPException():
            status, detail = error.status_code, "The console has no such page."
        case _:
            status, detail = 500, "The fault is on our side. The API's log has the cause."
    return render(
        "error.html", status, title=_TITLES.get(status, "That cannot be done"), detail=detail, **shared
    )
