"""Names what went wrong with a provider call: above all, whether it may have arrived.

Errors are known by name, so that no library is loaded that the gateway does not use.
"""

import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, Literal

TimeoutType = Literal["connection", "read", "socket"]

_BEFORE_SENDING = {
    *("urllib3.NewConnectionError", "urllib3.ConnectTimeoutError", "urllib3.EmptyPoolError"),
    *("httpx.ConnectError", "httpx.ConnectTimeout", "httpx.PoolTimeout"),
    *("aiohttp.ClientConnectorError", "aiohttp.ConnectionTimeoutError"),
    "ssl.SSLCertVerificationError",
}
_TOO_SLOW = {"urllib3.ReadTimeoutError", "httpx.ReadTimeout", "aiohttp.SocketTimeoutError"}
_DEADLINES = {"builtins.TimeoutError", "asyncio.TimeoutError"}
_UNREADABLE = {"json.JSONDecodeError", "requests.JSONDecodeError", "aiohttp.ContentTypeError"}
_OF_A_CALL = {"requests.RequestException", "urllib3.HTTPError", "httpx.HTTPError", "aiohttp.ClientError"}


class NoAnswer(Exception):
    """Stops the block at a reply that does not say what happened. The hook makes it `OutcomeUnknown`."""


def is_answer(status: int) -> bool:
    return 200 <= status < 300 or (400 <= status < 500 and status != 408)


def status_of(response: Any) -> int:
    return int(response.status_code if hasattr(response, "status_code") else response.status)


def was_redirected(response: Any) -> bool:
    if hasattr(response, "history"):
        return bool(response.history)
    # urllib3 keeps redirects with its retries.
    return any(each.redirect_location for each in getattr(response.retries, "history", ()))


def spoils_answer(error: BaseException) -> bool:
    """Whether an error after a good status line means that the body was lost or unreadable."""
    if (status := _refused_status(error)) is not None:
        return not is_answer(status)
    is_bad_text = isinstance(error, UnicodeDecodeError)
    return is_bad_text or not class_names(error).isdisjoint(_OF_A_CALL | _UNREADABLE | _DEADLINES)


def timeout_type(error: BaseException) -> TimeoutType:
    """Return "connection" only when the request provably never left, "read" when the reply was too
    slow or of no use, and "socket" for everything else.

    The outer class proves nothing: `requests.ConnectionError` also stands for a body that stalled
    and for a connection closed after the request was sent.
    """
    own, causes = class_names(error), list(_wrapped(error))
    names = set().union(*map(class_names, causes))
    # A useless reply is no fault of the network, which "socket" measures.
    if isinstance(error, NoAnswer) or own & _UNREADABLE or _refused_status(error) or names & _TOO_SLOW:
        return "read"
    if names & _BEFORE_SENDING:
        # An SDK that wraps the error may have made other tries before it.
        return "connection" if own & _OF_A_CALL and not any(map(_after_a_try, causes)) else "socket"
    return "read" if own & _DEADLINES else "socket"


def class_names(value: object) -> set[str]:
    """Its class and each base, as PACKAGE.NAME. httpx2 is a fork with the same classes."""
    return {f"{_package(each.__module__)}.{each.__name__}" for each in type(value).__mro__}


def _package(module: str) -> str:
    return module.partition(".")[0].replace("httpx2", "httpx")


def _refused_status(error: Any) -> int | None:
    """The status, if the error comes from `raise_for_status`."""
    names = class_names(error)
    if names & {"requests.HTTPError", "httpx.HTTPStatusError"} and error.response is not None:
        return status_of(error.response)
    # aiohttp also raises this class, from another error, for a reply that is not HTTP.
    if "aiohttp.ClientResponseError" in names and not names & _UNREADABLE and error.__cause__ is None:
        return status_of(error)
    return None


def _wrapped(error: BaseException, depth: int = 8) -> Iterator[BaseException]:
    """The error and those packed inside it. `__context__` is left out: it may be another call's."""
    yield error
    inside = (*error.args, getattr(error, "reason", None), error.__cause__)
    for inner in {id(each): each for each in inside if isinstance(each, BaseException)}.values():
        if depth:
            yield from _wrapped(inner, depth - 1)


def _after_a_try(error: BaseException) -> bool:
    """Whether a redirect or a retry came first, in which case an earlier request may have arrived.

    No library records this on the error, so the traceback is the only witness. urllib3 tries again
    by calling `urlopen` from inside itself; httpx and aiohttp loop, and keep the earlier replies.
    """
    # A set, as a frame that raises the error again is listed twice.
    frames = {frame for frame, _ in traceback.walk_tb(error.__traceback__)}
    if class_names(error) & {"httpx.HTTPError", "aiohttp.ClientError"}:
        loops = [each.f_locals for each in frames if _is_send_loop(each)]
        return not loops or any(each.get("history", True) or _has_retried(each) for each in loops)
    calls = [(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in frames]
    opened = (calls.count((f"urllib3.{module}", "urlopen")) for module in ("connectionpool", "poolmanager"))
    return ("requests.sessions", "resolve_redirects") in calls or max(opened) > 1


def _is_send_loop(frame: FrameType) -> bool:
    place = (_package(frame.f_globals.get("__name__", "")), frame.f_code.co_name)
    return place in (("httpx", "_send_handling_redirects"), ("aiohttp", "_request"))


def _has_retried(loop: dict[str, Any]) -> bool:
    """aiohttp sends an idempotent method once more when a kept-alive connection closes."""
    return loop.get("method") in ("GET", "PUT", "DELETE") and not loop.get("retry_persistent_connection")
