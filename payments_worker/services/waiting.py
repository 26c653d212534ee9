"""Waiting for transactions to close. All who wait share one thread, one subscription and one query."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress

from ..runtime.closings import Listener
from ..runtime.redis_link import RedisUnavailable
from ..store import states
from ..store.database import DatabaseUnavailable
from .core import Core

POLL_SECONDS = 1.0
# How long a newcomer can wait for its first look, which finds a closing that came just before it did.
_TURN_SECONDS = 0.02


class Waiters:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lock = threading.Lock()
        self._waiting: dict[str, set[Future[None]]] = {}
        self._newcomers: set[str] = set()
        self._is_running = False

    @contextmanager
    def closing_of(self, transaction_id: str) -> Iterator[Future[None]]:
        """Gives a future that is done once the transaction is no longer open."""
        closed: Future[None] = Future()
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._run, name="waiters", daemon=True).start()
                self._is_running = True
            self._waiting.setdefault(transaction_id, set()).add(closed)
            self._newcomers.add(transaction_id)
        try:
            yield closed
        finally:
            with self._lock:
                self._waiting.get(transaction_id, set()).discard(closed)
                if not self._waiting.get(transaction_id):
                    self._waiting.pop(transaction_id, None)

    def _run(self) -> None:
        try:
            with closing(Listener(self._core.redis)) as listener:
                self._serve(listener)
        except BaseException:
            self._is_running = False
            raise

    def _serve(self, listener: Listener) -> None:
        poll_at = time.monotonic() + POLL_SECONDS
        while True:
            try:
                announced = listener.listen(_TURN_SECONDS)
            except RedisUnavailable:
                announced = []
                time.sleep(_TURN_SECONDS)
            self._wake(announced or ())
            with self._lock:
                if not self._waiting:
                    self._is_running = False
                    return
                unseen, self._newcomers = self._newcomers, set()
                if announced is None or time.monotonic() >= poll_at:
                    unseen, poll_at = set(self._waiting), time.monotonic() + POLL_SECONDS
            if unseen:
                with suppress(DatabaseUnavailable):
                    self._wake(states.closed_among(self._core.database, unseen))

    def _wake(self, transaction_ids: Iterable[str]) -> None:
        with self._lock:
            woken = [closed for each in transaction_ids for closed in self._waiting.pop(each, ())]
        for closed in woken:
            if closed.set_running_or_notify_cancel():
                closed.set_result(None)
