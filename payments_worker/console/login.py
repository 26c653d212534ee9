"""Signing in with a token, and signing out."""

import secrets
from contextlib import suppress

import structlog
from fastapi import Request, Response
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.routing import Route

from ..runtime.redis_link import KEY_PREFIX, RedisLink, RedisUnavailable
from .links import ROOT, link, within_console
from .rendering import render
from .sessions import LIFETIME, ROLES
from .visit import SESSION_COOKIE, Visit, action, call, read_own_form, see

TRIES = RateLimitItemPerMinute(20)

_FORM_COOKIE = "payments_worker_login"

log = structlog.get_logger()


class LoginLimit:
    """Tries from one address, over all processes; without Redis, in each process."""

    def __init__(self, redis: RedisLink) -> None:
        self._redis = redis
        pool = redis.client.connection_pool
        shared = RedisStorage("redis://", connection_pool=pool, key_prefix=KEY_PREFIX + "console")
        self._shared = FixedWindowRateLimiter(shared)
        self._own = FixedWindowRateLimiter(MemoryStorage())

    def allows(self, address: str) -> bool:
        with suppress(RedisUnavailable), self._redis.use():
            return self._shared.hit(TRIES, address)
        return self._own.hit(TRIES, address)


async def show_form(request: Request) -> Response:
    return _form(request, request.query_params.get("next"))


async def sign_in(request: Request) -> Response:
    state, address = request.app.state, request.client.host if request.client else ""
    form = await read_own_form(request, request.cookies.get(_FORM_COOKIE, ""))
    wanted, token = form.get("next"), form.get("token", "").strip()
    if not await call(state.login_limit.allows, address):
        response = _form(request, wanted, 429, "Too many tries from your address. Wait a minute.")
        response.headers["Retry-After"] = str(TRIES.get_expiry())
        return response
    caller = state.tokens.caller(token)
    if caller is None or caller.role not in ROLES:
        log.warning("console.sign_in_refused", address=address)
        return _form(request, wanted, 401, "That is not an operator's or a viewer's token.")
    response = see(within_console(wanted))
    _set_cookie(request, response, SESSION_COOKIE, await call(state.sessions.begin, token))
    log.info("console.signed_in", actor=caller.name, role=caller.role, address=address)
    return response


def sign_out(visit: Visit) -> Response:
    visit.request.app.state.sessions.end(visit.session)
    response = see(link("/login"))
    response.delete_cookie(SESSION_COOKIE, ROOT)
    return response


def _form(request: Request, wanted: str | None, status: int = 200, error: str | None = None) -> Response:
    # Kept if there is one, so that a second tab does not spoil the first one's form.
    kept = request.cookies.get(_FORM_COOKIE, "")
    csrf = kept if kept.isascii() and kept.isalnum() else secrets.token_hex(16)
    response = render("login.html", status, csrf=csrf, next=within_console(wanted), error=error)
    _set_cookie(request, response, _FORM_COOKIE, csrf)
    return response


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # Lax, so that a link in an alert opens without a new login. No GET changes anything.
    seconds = int(LIFETIME.total_seconds())
    response.set_cookie(
        name, value, seconds, path=ROOT, secure=_is_tls(request), httponly=True, samesite="lax"
    )


def _is_tls(request: Request) -> bool:
    """Anyone's word is taken, as it only makes the cookie stricter. The browser's needs no proxy setting."""
    claims = (request.url.scheme, request.headers.get("x-forwarded-proto"), request.headers.get("origin"))
    return any(claim and claim.lower().startswith("https") for claim in claims)


ROUTES = [
    Route("/login", show_form, methods=["GET"]),
    Route("/login", sign_in, methods=["POST"]),
    action("/logout", sign_out, viewers_too=True),
]
