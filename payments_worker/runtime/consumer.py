"""Celery's consumer, made to survive a crash of Redis, and to say how it is doing."""

import time
from contextlib import suppress
from typing import Any

from celery.app.utils import filter_hidden_settings
from celery.worker.consumer import Consumer

# Well past the broker's timeouts, which are all that may hold up the event loop.
_HUNG_AFTER_SECONDS = 30


class ReconnectingConsumer(Consumer):
    class Blueprint(Consumer.Blueprint):  # type: ignore[valid-type, misc]
        def info(self, parent: Any) -> Any:
            # Flower shows this, and Celery leaves the sentinels' password in it.
            return filter_hidden_settings(super().info(parent))

    # On time.monotonic(), when the event loop last turned. None while there is no connection to the broker.
    _turned_at: float | None = None

    @property
    def has_broker(self) -> bool:
        return self._turned_at is not None

    @property
    def is_hung(self) -> bool:
        turned_at = self._turned_at
        return turned_at is not None and time.monotonic() - turned_at > _HUNG_AFTER_SECONDS

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        self._note_turn()
        # Celery cancels this with the connection's other timers.
        hub.call_repeatedly(1, self._note_turn)

    def on_close(self) -> None:
        if not self.has_broker:
            # A replica takes every connection and refuses its first command, which Celery retries at once.
            time.sleep(1)
        self._turned_at = None
        super().on_close()

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # Celery 5.7 closes a broken connection twice. If the worker holds countdown tasks, the second close
        # tries to put them back through a transport that is gone, and that would end the worker.
        with suppress(AttributeError):
            super().on_connection_error_after_connected(exc)

    def _note_turn(self) -> None:
        self._turned_at = time.monotonic()
