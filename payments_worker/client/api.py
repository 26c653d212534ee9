"""The gateway's client for code that blocks."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from payments_worker.client.calls import Calls
from payments_worker.client.events import Feed
from payments_worker.client.outbox import Outbox
from payments_worker.client.provider_call import ProviderCall
from payments_worker.client.requests_link import RequestsLink
from payments_worker.client.wire import Address, Link, T

P = ParamSpec("P")
AnyClient = TypeVar("AnyClient", bound="Client")
_Calls = Calls[ProviderCall]


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Over a link that blocks, a coroutine never suspends: its first step runs it to the end."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a blocking call was suspended")


class _Block(AbstractContextManager[ProviderCall]):
    def __init__(self, hook: AbstractAsyncContextManager[ProviderCall]) -> None:
        self._hook = hook

    def __enter__(self) -> ProviderCall:
        return _finish(self._hook.__aenter__())

    def __exit__(self, *raised: Any) -> bool | None:
        return _finish(self._hook.__aexit__(*raised))


def _blocking(
    method: Callable[Concatenate[_Calls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(client._calls, *args, **kwargs))

    return call


def _blocking_hook(
    method: Callable[Concatenate[_Calls, P], AbstractAsyncContextManager[ProviderCall]],
) -> Callable[Concatenate["Client", P], AbstractContextManager[ProviderCall]]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[ProviderCall]:
        return _Block(method(client._calls, *args, **kwargs))

    return call


class Client:
    """Make one and share it between threads and forked workers.

    `timeout` bounds a whole call, in seconds. `checkout_timeout` does so for those that a customer
    waits on: the calls that `pay` and `watch` make, and a refresh of `routing()`.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 10.0,
        checkout_timeout: float = 2.0,
        routing_ttl: float = 10.0,
    ) -> None:
        link, outbox = self._connect(Address(url, token), timeout)
        self._calls = Calls(link, outbox, ProviderCall, timeout, checkout_timeout, routing_ttl)

    pay = _blocking_hook(_Calls.pay)
    watch = _blocking_hook(_Calls.watch)
    report_timeout = _blocking(_Calls.report_timeout)
    report_timeouts = _blocking(_Calls.report_timeouts)
    transaction = _blocking(_Calls.transaction)
    outcome = _blocking(_Calls.outcome)
    payment = _blocking(_Calls.payment)
    open_attempt = _blocking(_Calls.open_attempt)
    evidence = _blocking(_Calls.evidence)
    cancel = _blocking(_Calls.cancel)
    routing = _blocking(_Calls.routing)
    post_call_counts = _blocking(_Calls.post_call_counts)

    def events(self, after: str | int | None = None, *, limit: int = 1000) -> Feed:
        """The events after a cursor, up to the present, fetched `limit` at a time."""
        return Feed(lambda at: _finish(self._calls._events(at, limit)), after)

    def flush(self, seconds: float = 2.0) -> bool:
        """Send what the hook has left to the background. False if some still waits after that long."""
        return self._calls._outbox.flush(seconds)

    def close(self) -> None:
        self._calls._outbox.close(self._calls._checkout_timeout)
        _finish(self._calls._link.close())

    def __enter__(self: AnyClient) -> AnyClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self, address: Address, timeout: float) -> tuple[Link, Outbox]:
        link = RequestsLink(address)
        return link, Outbox(link.send, timeout)
