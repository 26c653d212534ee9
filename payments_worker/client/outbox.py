"""What the hook still has to tell payments-worker, sent from a thread so that no checkout waits for it."""

import atexit
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

from payments_worker.client.errors import ApiError, NotAuthorized
from payments_worker.client.wire import Json, Request, to_json

ANSWERS, REPORTS = "/v1/answers", "/v1/timeouts/batch"

BYTES_MAX = 32 * 1024 * 1024
EXIT_SECONDS = 2.0
_BATCH_MAX = 500
_BATCH_BYTES_MAX = 512 * 1024
_GATHER_SECONDS = 0.1
_RETRY_SECONDS_MAX = 5.0
_IDLE_SECONDS = 10.0

log = logging.getLogger("payments_worker.client")
_outboxes: "weakref.WeakSet[Outbox]" = weakref.WeakSet()


class Outbox:
    def __init__(self, send: Callable[[Request], Json], seconds: float) -> None:
        self._send, self._seconds = send, seconds
        self._reset()
        _outboxes.add(self)

    def add(self, path: str, item: Json) -> None:
        """Never waits for the network. When full, it drops the oldest, and answers before reports."""
        text = to_json(item)
        with self._changed:
            self._is_closed = False
            self._waiting[path].append(text)
            self._bytes += len(text)
            while self._bytes > BYTES_MAX and (oldest := self._waiting[ANSWERS] or self._waiting[REPORTS]):
                self._bytes -= len(oldest.popleft())
                self._dropped += 1
            self._changed.notify_all()
        self._start()

    def flush(self, seconds: float) -> bool:
        """Send what waits now, and say whether all of it went within that time."""
        with self._changed:
            if self._bytes:
                self._hurry.set()
            return self._changed.wait_for(lambda: not self._bytes, seconds)

    def close(self, seconds: float) -> None:
        """Flush, and give up what is left."""
        if not self.flush(seconds):
            log.error("Answers or reports are given up, which payments-worker may never have got")
            with self._changed:
                self._is_closed = True
                for waiting in self._waiting.values():
                    self._bytes -= sum(map(len, waiting))
                    waiting.clear()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._hurry = threading.Event()
        # Answers go first: a report that knows of a later success is not sent again.
        self._waiting: dict[str, deque[str]] = {ANSWERS: deque(), REPORTS: deque()}
        # Of what waits and what is being sent.
        self._bytes = 0
        self._dropped = 0
        self._is_running = self._is_failing = self._is_closed = False

    def _start(self) -> None:
        with self._changed:
            if self._is_running:
                return
            try:
                threading.Thread(target=self._run, name="payments-worker-outbox", daemon=True).start()
                self._is_running = True
            except RuntimeError as error:
                log.error("No thread could be started to tell payments-worker: %s", error)

    def _run(self) -> None:
        pause = _GATHER_SECONDS
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._bytes, _IDLE_SECONDS):
                    self._is_running = False
                    return
            self._hurry.wait(pause)
            self._hurry.clear()
            pause = _GATHER_SECONDS if self._send_waiting() else min(2 * pause, _RETRY_SECONDS_MAX)

    def _send_waiting(self) -> bool:
        if self._dropped:
            log.error("%d answers or reports were dropped, as too many were waiting", self._dropped)
            self._dropped = 0
        for path, waiting in self._waiting.items():
            # Only what waits now, so that a stream of answers neither starves reports nor goes one by one.
            left = len(waiting)
            while left > 0 and (batch := self._take(waiting)):
                is_done = self._deliver(path, batch)
                with self._changed:
                    if not is_done and not self._is_closed:
                        waiting.extendleft(reversed(batch))
                        return False
                    self._bytes -= sum(map(len, batch))
                    self._changed.notify_all()
                left -= len(batch)
        return True

    def _take(self, waiting: deque[str]) -> list[str]:
        batch: list[str] = []
        room = _BATCH_BYTES_MAX
        with self._changed:
            while waiting and len(batch) < _BATCH_MAX and (len(waiting[0]) <= room or not batch):
                batch.append(waiting.popleft())
                room -= len(batch[-1])
        return batch

    def _deliver(self, path: str, batch: list[str]) -> bool:
        """False if it is worth another try."""
        try:
            log_refusals(self._send(Request("POST", path, self._seconds, f"[{','.join(batch)}]"))["results"])
        except Exception as error:
            if not isinstance(error, ApiError) or isinstance(error, NotAuthorized):
                if not self._is_failing:
                    log.warning("Answers and reports wait in memory until they can be sent: %s", error)
                self._is_failing = True
                return False
            log.error("%d answers or reports were refused at %s: %s", len(batch), path, error)
        self._is_failing = False
        return True


def log_refusals(results: list[Json]) -> None:
    if refused := [result for result in results if result["status"] >= 400]:
        log.warning("%d of %d were refused, first %r", len(refused), len(results), refused[0])


@atexit.register
def close_all(seconds: float = EXIT_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    for outbox in list(_outboxes):
        outbox.close(deadline - time.monotonic())


def _leave_to_parent() -> None:
    """A forked child has no thread, and may have inherited a lock that is held."""
    for outbox in list(_outboxes):
        outbox._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
