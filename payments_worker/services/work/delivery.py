"""Rule 11: pushing each payment's events to the gateway, in order, until it has them."""

import time
from datetime import datetime

import msgspec
import structlog

from ...domain.cases import CaseReason, NewCase
from ...domain.intents import WRITE_MARGIN
from ...domain.model import Queue
from ...domain.monitoring.breaker import BreakerState, breaker_state
from ...runtime.drain import WAIT_MAX_SECONDS, Claim
from ...runtime.wakeups import Wakeup
from ...settings.values import reveal
from ...store import deliveries
from ...store.deliveries import FailedDelivery, Turn
from ...store.events import StoredEvent, envelope
from ...transport.messages import Job, NoReply, Operation, Request
from ...transport.traced import traced
from ...transport.webhooks import signed_headers
from ..core import Core
from .admission import past_breaker
from .gateway_breaker import GATEWAY, GatewayBreaker

log = structlog.get_logger()


class Deliveries:
    def __init__(self, core: Core) -> None:
        self._core, self._settings = core, core.settings.events
        self._secrets = reveal(self._settings.secret)
        self._breaker = GatewayBreaker(core)

    def claim(self, most: int) -> Claim:
        if self._settings.url is None:
            return Claim()
        now, connect, read = (
            self._core.clock.now(),
            self._settings.connect_timeout,
            self._settings.read_timeout,
        )
        deadline = time.monotonic() + (connect + read).total_seconds()
        turns, more_in_seconds = self._take_turns(most, now, now + connect + read + WRITE_MARGIN)
        timing = (connect.total_seconds(), read.total_seconds(), deadline)
        jobs = []
        for turn in turns:
            push = self._push(turn, self._settings.url, now)
            push = traced(push, turn.traceparent, "event", payment_id=turn.delivery.payment_id)
            jobs.append(Job(push, *timing, turn))
        return Claim(jobs, more_in_seconds)

    def record(self, jobs: list[Job]) -> dict[str, str]:
        now = self._core.clock.now()
        rows, failed, cases, learned = [], [], [], {}
        taken = newly_refused = 0
        for job in jobs:
            turn: Turn = job.subject
            delivered, error = job.result or (0, type(job.error).__name__)
            delivery = msgspec.structs.replace(turn.delivery, due_at=now, last_error=error)
            taken += delivered > 0
            newly_refused += not (delivered or delivery.failures) and error is not None
            delivery.next_sequence += delivered
            delivery.failures = 0 if delivered else delivery.failures
            if error and (stuck := turn.events[delivered]).created_at + self._settings.retry_for <= now:
                failed.append(FailedDelivery(stuck.payment_id, stuck.sequence, error))
                cases.append(_undeliverable(stuck, error))
                delivery.next_sequence += 1
            elif error:
                delays = self._settings.retry_delays
                delivery.due_at += delays[min(delivery.failures, len(delays) - 1)]
                delivery.failures += 1
                log.warning("event.not_delivered", payment_id=delivery.payment_id, error=error)
            elif not turn.events:
                # Pruned before they could be sent again.
                delivery.next_sequence += 1
            rows.append(delivery)
            learned[delivery.payment_id] = error or "delivered"
        self._breaker.note_pushes(taken, newly_refused, now)
        if first_due_at := deliveries.record(self._core.database, rows, failed, cases, now):
            self._wake(first_due_at, now)
        return learned

    def moves_money(self, job: Job) -> bool:
        return False

    def abandon(self, jobs: list[Job]) -> None:
        rows = [job.subject.delivery for job in jobs]
        deliveries.record(self._core.database, rows, [], [], self._core.clock.now())
        self.wake_another_worker()

    def wake_another_worker(self) -> None:
        now = self._core.clock.now()
        self._wake(now, now)

    def schedule_wakeup(self) -> None:
        now = self._core.clock.now()
        if self._settings.url and (due_at := deliveries.first_due(self._core.database, now)):
            self._wake(due_at, now)

    def _take_turns(self, most: int, now: datetime, lease: datetime) -> tuple[list[Turn], float | None]:
        """Also gives the seconds until more may be taken, if more is due."""
        database, allowed, wait_seconds, turns = self._core.database, most, None, []
        if breaker := self._breaker.current(now):
            if not (due := deliveries.count_due(database, most, now)):
                return [], None
            allowed, wait_seconds = past_breaker(self._core, GATEWAY, due, breaker, now)
        if allowed and breaker_state(breaker, now) is BreakerState.OPEN:
            # So that a crowd of bad events cannot hide a gateway that is well.
            turns = deliveries.claim(database, 1, now, lease, freshest=True)
        if allowed > len(turns):
            turns += deliveries.claim(database, allowed - len(turns), now, lease)
        if wait_seconds is not None:
            return turns, min(wait_seconds, WAIT_MAX_SECONDS)
        return turns, 0 if len(turns) == most else None

    def _push(self, turn: Turn, url: str, now: datetime) -> Operation[tuple[int, str | None]]:
        """Gives how many were delivered, and why the next was not."""
        for delivered, event in enumerate(turn.events):
            message = envelope(event)
            body = msgspec.json.encode(message)
            headers = signed_headers(self._secrets, message.id, now, body)
            headers["content-type"] = "application/json"
            try:
                reply = yield Request("POST", url, headers, body)
            except NoReply as error:
                return delivered, error.reason
            if not 200 <= reply.status < 300:
                return delivered, f"HTTP {reply.status}"
        return len(turn.events), None

    def _wake(self, at: datetime, now: datetime) -> None:
        self._core.waker.wake([Wakeup.at(Queue.EVENTS, "", at, now)], now)


def _undeliverable(event: StoredEvent, error: str) -> NewCase:
    data = msgspec.json.decode(event.data)
    return NewCase(
        reason=CaseReason.EVENT_UNDELIVERABLE,
        transaction_id=data.get("transaction_id"),
        payment_id=event.payment_id,
        provider=data.get("provider"),
        detail=f"The gateway never took {event.type} ({error}). It is still in the feed.",
    )
