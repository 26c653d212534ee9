"""What the hook gives its block: a way to make the provider call, and to say what came of it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import requests

from payments_worker.client import failures, fields, keys
from payments_worker.client.errors import InvalidRequest
from payments_worker.client.failures import NoAnswer
from payments_worker.client.wire import Json, given

PROVIDER_TIMEOUT_SECONDS = (3.0, 20.0)

Response = TypeVar("Response")
Declines = type[BaseException] | tuple[type[BaseException], ...]


@dataclass(repr=False)
class Sending:
    """How one transaction is to be sent, and how its replies are to be read."""

    # The fields of its report, as far as they are known.
    report: Json
    session: Any
    declines: Declines
    unknown_if: Callable[[Any], object] | None
    # The key that `pay` was given, to attach.
    key: str | None = None
    timeout: tuple[float, float] = PROVIDER_TIMEOUT_SECONDS


class BaseCall:
    """The outcome is unknown until this has seen an answer."""

    def __init__(self, sending: Sending) -> None:
        self._sending = sending
        self._keys = keys.SentKeys()
        self._stated_key: str | None = sending.report.get("idempotency_key")
        self._answered = False
        self._answer: Json | None = None
        self._failures: list[BaseException] = []
        self.transaction_id = str(sending.report["transaction_id"])
        self.provider = str(sending.report["provider"])
        # Seconds to connect and to read.
        self.timeout = sending.timeout
        # What `answered` was told, or SUCCESS when the hook's `wait` found one.
        self.state: str | None = None
        # The transaction as payments-worker has it, when the hook's `wait` found a success.
        self.outcome: Json | None = None

    @property
    def idempotency_key(self) -> str | None:
        """The key to send. Under `pay`, reading it is your word that you will."""
        self._stated_key = self._sending.key or self._stated_key
        return self._stated_key

    def check(self, response: Response) -> Response:
        """Hand over a response of requests, httpx, aiohttp or urllib3, from a call that you made yourself."""
        self._keys.see(response)
        if failures.was_redirected(response):
            self.unknown("the provider redirected the call")
        if not failures.is_answer(status := failures.status_of(response)):
            self.unknown(f"the provider answered HTTP {status}")
        if self._sending.unknown_if and self._sending.unknown_if(response):
            self.unknown(f"the provider's HTTP {status} does not say what happened")
        self._answered = True
        return response

    def answered(self, status: str | None = None, **evidence: Any) -> None:
        """Say that the provider answered, and if you can, what: SUCCESS, FAILED or PROCESSING.

        `evidence` is `code`, `provider_reference` and the like. The amount is the one asked for unless
        you give another. What payments-worker would refuse ends the block as unknown.
        """
        if status is not None or evidence:
            asked = {name: self._sending.report[name] for name in ("amount_minor", "currency")}
            answer = asked | {name: value for name, value in given(evidence).items() if value != ""}
            answer["status"] = status
            try:
                fields.check(answer, fields.ANSWER, "status")
            except InvalidRequest as error:
                self.unknown(f"call.answered() got a bad {error}")
            self._answer, self.state = answer, status
        self._answered = True

    def unknown(self, reason: str) -> NoReturn:
        """End the block as unknown, for a reply such as "in progress" that only you can recognise."""
        self._failures.append(NoAnswer(reason))
        raise self._failures[-1]

    @contextmanager
    def _trying(self, options: Json, *, is_httpx: bool) -> Iterator[Json]:
        """Gives the options with our defaults. A failure is remembered, so that no `except` can hide it."""
        connect, read = self.timeout
        if is_httpx:
            options = {"timeout": (connect, read, read, connect), "follow_redirects": False, **options}
        else:
            options = {"timeout": (connect, read), "allow_redirects": False, **options}
        if self._sending.key and keys.key_in(options.get("headers")) is None:
            options["headers"] = {**dict(options.get("headers") or {}), keys.HEADER: self.idempotency_key}
        try:
            yield options
        except NoAnswer:
            raise
        except Exception as error:
            self._failures.append(error)
            self._keys.see(error, getattr(self._sending.session, "headers", None), options.get("headers"))
            raise

    def _doubts(self, raised: BaseException | None) -> list[BaseException]:
        """Why the outcome is unknown, now that the block has ended. Empty when the provider answered."""
        self._keys.see(raised)
        if isinstance(raised, self._sending.declines):
            if self._answer is None:
                self.answered("FAILED")
        elif raised is not None and (not self._answered or failures.spoils_answer(raised)):
            return [*self._failures, raised]
        if self._answered or self._failures:
            return self._failures
        return [
            NoAnswer("the hook saw no answer; use call.post(...), call.check(response) or call.answered()")
        ]


class ProviderCall(BaseCall):
    def post(self, url: str, **options: Any) -> requests.Response:
        return self.request("POST", url, **options)

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        """As `requests.request`, but with a timeout and without redirects unless you say otherwise."""
        session = self._sending.session
        with self._trying(options, is_httpx="httpx.Client" in failures.class_names(session)) as full:
            response: requests.Response = (session or requests).request(method, url, **full)
            return self.check(response)


class AsyncProviderCall(BaseCall):
    def __init__(self, sending: Sending, request: Callable[..., Awaitable[Any]]) -> None:
        super().__init__(sending)
        self._request = sending.session.request if sending.session else request

    async def post(self, url: str, **options: Any) -> Any:
        return await self.request("POST", url, **options)

    async def request(self, method: str, url: str, **options: Any) -> Any:
        """As `httpx.AsyncClient.request`, with a timeout and without redirects unless you say otherwise."""
        with self._trying(options, is_httpx=True) as full:
            return self.check(await self._request(method, url, **full))
