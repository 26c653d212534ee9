"""Names what went wrong with a `requests` call: above all, whether it may have arrived."""

import ssl
import traceback
from collections.abc import Iterator
from typing import Literal

from urllib3.exceptions import ConnectTimeoutError, NewConnectionError, ReadTimeoutError

TimeoutType = Literal["connection", "read", "socket"]

_BEFORE_SENDING = (NewConnectionError, ConnectTimeoutError, ssl.SSLCertVerificationError)


def timeout_type(error: BaseException) -> TimeoutType:
    """Return "connection" only when the request provably never left, "read" when the reply was too
    slow, and "socket" for everything else.

    The outer class proves nothing: `requests.ConnectionError` also stands for a body that stalled
    and for a connection closed after the request was sent.
    """
    causes = list(_wrapped(error))
    if any(isinstance(cause, ReadTimeoutError) for cause in causes):
        return "read"
    if any(isinstance(cause, _BEFORE_SENDING) for cause in causes) and not any(map(_after_a_try, causes)):
        return "connection"
    return "socket"


def _wrapped(error: BaseException) -> Iterator[BaseException]:
    """The error and those packed inside it. `__context__` is left out: it may be another call's."""
    yield error
    for inner in (*error.args, getattr(error, "reason", None)):
        if isinstance(inner, BaseException) and inner is not error:
            yield from _wrapped(inner)


def _after_a_try(error: BaseException) -> bool:
    """Whether a redirect or a retry came first, in which case an earlier request may have arrived.

    Neither library records this on the error, so the traceback is the only witness: urllib3
    retries by calling `urlopen` again from inside itself.
    """
    calls = [
        (frame.f_globals.get("__name__"), frame.f_code.co_name)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    redirected = ("requests.sessions", "resolve_redirects") in calls
    return redirected or calls.count(("urllib3.connectionpool", "urlopen")) > 1
