"""The timeout hook: wraps the gateway's own provider call, and reports it unless it got an answer."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import requests

from payments_worker.client.errors import OutcomeUnknown
from payments_worker.client.http import Json, to_json
from payments_worker.client.keys import SentKeys
from payments_worker.client.lock import transaction_lock
from payments_worker.client.timeouts import TimeoutType, timeout_type

if TYPE_CHECKING:
    from redis import Redis

PROVIDER_TIMEOUT_SECONDS = (3.0, 20.0)

_OPTIONAL_FIELDS = {
    *("payment_id", "kind", "merchant_id", "order_id", "idempotency_key", "segment", "lookup"),
    *("provider_reference", "request", "alternate_requests", "original_transaction_id", "metadata"),
    *("method_fingerprint", "renewal"),
}
_TEXT_FIELDS = ("transaction_id", "provider", "currency", "payment_id", "merchant_id", "order_id")

log = logging.getLogger("payments_worker.client")


class NoAnswer(Exception):
    """Stops the block at a reply that does not say what happened. The hook makes it `OutcomeUnknown`."""


class ProviderCall:
    """What `Client.watch` gives its block. The outcome is unknown until this has seen an answer."""

    def __init__(self, session: requests.Session | None) -> None:
        self._request = session.request if session else requests.request
        self._session_headers = session.headers if session else None
        self._keys = SentKeys()
        self._answered = False
        self._failures: list[BaseException] = []

    def post(self, url: str, **options: Any) -> requests.Response:
        return self.request("POST", url, **options)

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        """As `requests.request`, but with a timeout and without redirects unless you say otherwise."""
        defaults: dict[str, Any] = {"timeout": PROVIDER_TIMEOUT_SECONDS, "allow_redirects": False}
        try:
            return self.check(self._request(method, url, **defaults | options))
        except Exception as error:
            # Remembered, so that an `except` inside the block cannot hide it.
            self._failures.append(error)
            if not isinstance(error, NoAnswer):
                self._keys.see(error, self._session_headers, options.get("headers"))
            raise

    def check(self, response: requests.Response) -> requests.Response:
        """Hand over the response to a call that you made yourself."""
        self._keys.see(response)
        if response.history:
            self.unknown("the provider redirected the call")
        if not _is_answer(response.status_code):
            self.unknown(f"the provider answered HTTP {response.status_code}")
        self._answered = True
        return response

    def unknown(self, reason: str) -> None:
        """End the block as unknown, for a reply such as "in progress" that only you can recognise."""
        self._failures.append(NoAnswer(reason))
        raise self._failures[-1]

    def _doubts(self, raised: BaseException | None) -> list[BaseException]:
        """Why the outcome is unknown. Empty when the provider answered."""
        if raised is not None and (not self._answered or _spoils_answer(raised)):
            return [*self._failures, raised]
        if self._answered or self._failures:
            return self._failures
        return [NoAnswer("the hook saw no response; use call.post(...) or call.check(response)")]


@contextmanager
def watch(
    fields: Json,
    send_report: Callable[[Json], object],
    session: requests.Session | None,
    redis: "Redis | None",
    lock_seconds: int,
) -> Iterator[ProviderCall]:
    report = _checked(fields)
    call = ProviderCall(session)
    raised: BaseException | None = None
    # The lock is released before the report, or our first inquiry's answer would be put back.
    with nullcontext() if redis is None else transaction_lock(redis, report["transaction_id"], lock_seconds):
        sent_at, started = datetime.now(UTC), time.monotonic()
        try:
            yield call
        except BaseException as error:
            if not call._doubts(error):
                raise
            raised = error
        duration_ms = round((time.monotonic() - started) * 1000)
    if doubts := call._doubts(raised):
        report |= {"sent_at": sent_at.isoformat(), "duration_ms": duration_ms}
        report["timeout_type"] = _type(doubts, call._answered)
        call._keys.see(raised)
        if key := call._keys.certain(report.pop("idempotency_key", None)):
            report["idempotency_key"] = key
        unknown = _report(report, send_report, doubts[0])
        if raised is not None and not isinstance(raised, Exception):
            # A worker told to exit in mid-call must still exit.
            raise raised
        raise unknown from doubts[0]


def _checked(fields: Json) -> Json:
    """Find a faulty report before the money moves, not during the first outage."""
    if strange := fields.keys() - _OPTIONAL_FIELDS - {*_TEXT_FIELDS, "amount_minor"}:
        raise TypeError(f"watch() does not take {', '.join(sorted(strange))}")
    if type(fields["amount_minor"]) is not int:
        raise TypeError("amount_minor must be an integer of minor units, such as 4990 for 49.90 EUR")
    for name in _TEXT_FIELDS:
        if name in fields and not (isinstance(fields[name], str) and fields[name]):
            raise TypeError(f"{name} must be text, and not empty")
    # A copy, so that the stored request is the one sent even if the block changes it afterwards.
    return dict(json.loads(to_json(fields)))


def _is_answer(status: int) -> bool:
    return 200 <= status < 300 or (400 <= status < 500 and status != 408)


def _spoils_answer(error: BaseException) -> bool:
    """Whether an error after a good status line means that the body was lost or unreadable."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return not _is_answer(error.response.status_code)
    return isinstance(error, requests.RequestException | json.JSONDecodeError)


def _type(doubts: list[BaseException], answered: bool) -> TimeoutType:
    """The type is "connection" only if every try in the block provably never left."""
    for doubt in doubts:
        # A useless reply is no fault of the network, which "socket" measures.
        if isinstance(doubt, NoAnswer | requests.HTTPError | json.JSONDecodeError | requests.JSONDecodeError):
            return "read"
        if (kind := timeout_type(doubt)) != "connection":
            return kind
    return "socket" if answered else "connection"


def _report(report: Json, send_report: Callable[[Json], object], doubt: BaseException) -> OutcomeUnknown:
    # Only the class of a foreign error is quoted: its text may hold a URL with the provider's key.
    reason = str(doubt) if isinstance(doubt, NoAnswer) else type(doubt).__name__
    message = f"the outcome of transaction {report['transaction_id']!r} is unknown ({reason})"
    try:
        send_report(report)
    except Exception as error:
        message += f" and it was NOT reported: {error}. Keep it as TIMEOUT and report it again"
        essentials = {name: report[name] for name in ("provider", "amount_minor", "currency", "sent_at")}
        log.error("%s: %s", message, essentials)
        return OutcomeUnknown(message, report, error)
    return OutcomeUnknown(f"{message}; payments-worker has the report and will send an event", report)
