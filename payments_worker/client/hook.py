"""The timeout hook: wraps the gateway's own provider call, and tells payments-worker how it ended."""

import asyncio
import json
import logging
import time
from contextlib import suppress
from datetime import datetime, timezone
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from payments_worker.client import fields
from payments_worker.client.errors import ApiError, ClientError, OutcomeUnknown, Unavailable
from payments_worker.client.failures import NoAnswer, TimeoutType, timeout_type
from payments_worker.client.lock import TransactionLock
from payments_worker.client.outbox import ANSWERS, REPORTS, log_refusals
from payments_worker.client.provider_call import BaseCall, Sending
from payments_worker.client.wire import Json, given, to_json

if TYPE_CHECKING:
    from payments_worker.client.calls import Calls

Call = TypeVar("Call", bound=BaseCall)

log = logging.getLogger("payments_worker.client")


def checked(given_fields: Json, checks: dict[str, fields.Check], *required: str) -> Json:
    """Find a faulty report before the money moves, not during the first outage."""
    # A copy, so that the stored request is the one sent even if the block changes it afterwards.
    report: Json = json.loads(to_json(given(given_fields)))
    fields.check(report, checks, "amount_minor", "currency", *required)
    return report


class Watch(Generic[Call]):
    def __init__(
        self, calls: "Calls[Call]", sending: Sending, lock: TransactionLock | None, wait: float
    ) -> None:
        self._calls, self._sending, self._lock, self._wait = calls, sending, lock, wait

    async def __aenter__(self) -> Call:
        self._call = self._calls._new_call(self._sending)
        if self._lock:
            await self._lock.acquire(self._call.transaction_id)
        self._sent_at, self._started = datetime.now(timezone.utc), time.monotonic()
        return self._call

    async def __aexit__(
        self, _: type[BaseException] | None, raised: BaseException | None, __: TracebackType | None
    ) -> bool:
        if self._lock:
            self._lock.let_go()
        call, doubts = self._call, self._call._doubts(raised)
        known = self._known()
        if doubts:
            call.state = None
            known["duration_ms"] = round((time.monotonic() - self._started) * 1000)
            known["timeout_type"] = _type(doubts, call._answered)
        # A task that is cancelled must end at once, and may be unable to wait for anything.
        if isinstance(raised, asyncio.CancelledError | GeneratorExit):
            self._tell_later(known)
            return False
        try:
            # Before we tell, or the answer to our first inquiry would be put back.
            if self._lock:
                await self._lock.released()
            if not doubts:
                await self._pass_on(known)
                return False
            unknown = await self._report(known, doubts[0])
        except BaseException:
            self._tell_later(known)
            raise
        if raised is not None and not isinstance(raised, Exception):
            # A worker told to exit in mid-call must still exit.
            return False
        if self._wait and unknown.reported:
            with suppress(ClientError):
                unknown.outcome = await self._calls._outcome(
                    call.transaction_id, self._wait, self._calls._checkout_timeout
                )
        if not unknown.outcome or not _stands(unknown.outcome):
            raise unknown from doubts[0]
        call.state, call.outcome = "SUCCESS", unknown.outcome
        return True

    def _known(self) -> Json:
        key = self._call._keys.certain(self._call._stated_key)
        return given(self._sending.report | {"idempotency_key": key, "sent_at": self._sent_at.isoformat()})

    async def _pass_on(self, known: Json) -> None:
        self._tell_later(known)

    def _tell_later(self, known: Json) -> None:
        if "timeout_type" in known:
            self._calls._outbox.add(REPORTS, known)
        elif self._may_matter(known):
            self._calls._outbox.add(ANSWERS, self._answered(known))

    def _may_matter(self, known: Json) -> bool:
        """Another attempt at this payment may have timed out, in this process or any other."""
        return "payment_id" in known and fields.is_attempt(known)

    def _answered(self, known: Json) -> Json:
        return given(fields.only(known, fields.ANSWERED) | {"answer": self._call._answer})

    async def _report(self, report: Json, doubt: BaseException) -> OutcomeUnknown:
        # Only the class of a foreign error is quoted: its text may hold a URL with the provider's key.
        reason = str(doubt) if isinstance(doubt, NoAnswer) else type(doubt).__name__
        message = f"the outcome of transaction {report['transaction_id']!r} is unknown ({reason})"
        try:
            await self._calls._report(report, self._calls._checkout_timeout)
        except Exception as error:
            if not isinstance(error, ApiError) or error.status in (401, 403):
                self._tell_later(report)
            message += f" and it was NOT reported: {error}. Keep it as TIMEOUT and report it again"
            essentials = {name: report[name] for name in ("provider", "amount_minor", "currency", "sent_at")}
            log.error("%s: %s", message, essentials)
            return OutcomeUnknown(message, report, error)
        return OutcomeUnknown(f"{message}; payments-worker has the report and will send an event", report)


class Pay(Watch[Call]):
    """A watch that asks the gate first, and whose answer is passed on before the block returns."""

    def __init__(self, *watch: Any, fallback_id: str | None) -> None:
        super().__init__(*watch)
        self._fallback_id = fallback_id
        self._is_gated = True

    async def __aenter__(self) -> Call:
        sending, report = self._sending, self._sending.report
        asked = fields.only(report, fields.ATTEMPT)
        if not report.get("renewal"):
            # It goes with a report instead. Held by the gate, it could be sent though we never sent it.
            asked.pop("request", None)
        try:
            attempt = await self._calls._open_attempt(
                str(report["payment_id"]), asked, None, self._calls._checkout_timeout
            )
        except Unavailable as error:
            if self._fallback_id is None:
                raise
            log.warning("%r is sent without leave: %s", self._fallback_id, error)
            self._is_gated = False
            sending.key = report["transaction_id"] = self._fallback_id
        else:
            report |= {name: attempt[name] for name in ("transaction_id", "provider")}
            sending.key = attempt["idempotency_key"]
            sending.timeout = (attempt["timeouts"]["connect_seconds"], attempt["timeouts"]["read_seconds"])
        return await super().__aenter__()

    def _known(self) -> Json:
        known = super()._known()
        if "idempotency_key" not in known:
            # The gate would take its own key for sent, and a resend under it could pay twice.
            known.pop("request", None)
        return known

    async def _pass_on(self, known: Json) -> None:
        # At once, so that the gate is open to a customer who tries another card.
        if self._is_gated:
            with suppress(Exception):
                told = await self._calls._post(
                    ANSWERS, [self._answered(known)], self._calls._checkout_timeout
                )
                return log_refusals(told["results"])
        return self._tell_later(known)

    def _may_matter(self, known: Json) -> bool:
        return True

    def _answered(self, known: Json) -> Json:
        # The gate has to learn of a payment that went round it, or it would allow a second attempt.
        return super()._answered(known) | {"opens_payment": True}


def _type(doubts: list[BaseException], answered: bool) -> TimeoutType:
    """The type is "connection" only if every try in the block provably never left."""
    for doubt in doubts:
        if (kind := timeout_type(doubt)) != "connection":
            return kind
    return "socket" if answered else "connection"


def _stands(transaction: Json) -> bool:
    is_in_doubt = transaction.get("reversal_reason") or transaction.get("contested")
    return transaction.get("state") == "SUCCESS" and not is_in_doubt
