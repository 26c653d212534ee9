"""Celery countdown tasks that wake the workers. Any of them may be lost: the sweep makes that good."""

import math
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol

import structlog

from ..domain.model import Queue
from .redis_link import KEY_PREFIX, RedisLink, RedisUnavailable

if TYPE_CHECKING:
    from collections.abc import Callable

    from celery import Celery
    from kombu import Connection

# Longer waits rely on the sweep alone. This covers the five-minute inquiry and its jitter.
COUNTDOWN_MAX_SECONDS = 340
# How long a wake-up whose message was lost can swallow later ones.
_MERGE_SECONDS = 2
# A task costs more than the report that it is for, so a stream of reports shares them.
_REST_SECONDS = 0.04

log = structlog.get_logger()


class Wakeup(NamedTuple):
    queue: Queue
    # Empty on the queues that serve no single provider.
    provider: str = ""
    # The second since the epoch at which to wake, or 0 for at once.
    second: int = 0

    @classmethod
    def at(cls, queue: Queue, provider: str, due_at: datetime, now: datetime) -> "Wakeup":
        """Countdowns are rounded up to the second, so that they can be merged."""
        return cls(queue, provider, math.ceil(due_at.timestamp()) if due_at > now else 0)

    @property
    def merge_key(self) -> str:
        return f"{KEY_PREFIX}wake:{self.queue}:{self.provider}:{self.second}"


class Waker(Protocol):
    def wake(self, wakeups: Iterable[Wakeup], now: datetime, *, merge: bool = True) -> None:
        """Never blocks, and never fails."""

    def woken(self, wakeup: Wakeup) -> None:
        """Call before claiming: work committed from here on needs a message of its own."""

    def close(self) -> None: ...


class CeleryWaker:
    """Publishes from a thread of its own, so that a sick broker delays no report and no answer."""

    def __init__(self, link: RedisLink, open_app: "Callable[[], Celery]") -> None:
        self._link = link
        self._open_app = open_app
        self._changed = threading.Condition()
        # Each with its countdown, and whether it may be merged.
        self._waiting: dict[Wakeup, tuple[float, bool]] = {}
        self._thread: threading.Thread | None = None
        self._closed = False

    def wake(self, wakeups: Iterable[Wakeup], now: datetime, *, merge: bool = True) -> None:
        seconds = now.timestamp()
        soon = [each for each in wakeups if each.second - seconds <= COUNTDOWN_MAX_SECONDS]
        if not soon:
            return
        with self._changed:
            for wakeup in soon:
                if not merge or wakeup not in self._waiting:
                    self._waiting[wakeup] = (max(wakeup.second - seconds, 0), merge)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="wakeups", daemon=True)
                self._thread.start()
            self._changed.notify()

    def woken(self, wakeup: Wakeup) -> None:
        with suppress(RedisUnavailable), self._link.use() as redis:
            redis.delete(wakeup.merge_key)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join(timeout=3)

    def _run(self) -> None:
        app = self._open_app()
        connection = app.connection_for_write()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                batch, self._waiting = self._waiting, {}
            if not batch:
                return
            self._publish(app, connection, batch)
            time.sleep(_REST_SECONDS)

    def _publish(
        self, app: "Celery", connection: "Connection", batch: dict[Wakeup, tuple[float, bool]]
    ) -> None:
        unsent = self._unmerged(batch)
        try:
            while unsent:
                wakeup = unsent[-1]
                name = _TASKS[wakeup.queue]
                args = (wakeup.provider, wakeup.queue.value) if wakeup.provider else ()
                countdown = batch[wakeup][0] or None
                app.send_task(
                    name,
                    args,
                    queue=wakeup.queue.value,
                    countdown=countdown,
                    retry=False,
                    connection=connection,
                )
                unsent.pop()
        except Exception as error:
            log.warning("wakeup.not_sent", count=len(unsent), error=type(error).__name__)
            # It may lead to a server that has become a replica, and would go on refusing.
            with suppress(Exception):
                connection.collect()
            with suppress(RedisUnavailable), self._link.use() as redis:
                redis.delete(*(each.merge_key for each in unsent))

    def _unmerged(self, batch: dict[Wakeup, tuple[float, bool]]) -> list[Wakeup]:
        """Those that no message already stands for, the most urgent last."""
        wakeups = sorted(batch, key=lambda each: -each.second)
        with (
            suppress(RedisUnavailable),
            self._link.use() as redis,
            redis.pipeline(transaction=False) as pipeline,
        ):
            for wakeup in wakeups:
                pipeline.set(wakeup.merge_key, 1, nx=True, ex=int(batch[wakeup][0]) + _MERGE_SECONDS)
            firsts = pipeline.execute()
            return [each for each, first in zip(wakeups, firsts, strict=True) if first or not batch[each][1]]
        # Countdowns that cannot be merged would flood the broker, so they are left to the sweep.
        return [each for each in wakeups if not each.second]


_TASKS = {
    Queue.INQUIRY: "payments_worker.inquire",
    Queue.FOCUSED: "payments_worker.inquire",
    Queue.EVENTS: "payments_worker.deliver",
    Queue.MAINTENANCE: "payments_worker.apply_inbox",
}
