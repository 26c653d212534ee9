"""Celery's consumer, made to survive a crash of Redis."""

from contextlib import suppress

from celery.worker.consumer import Consumer


class ReconnectingConsumer(Consumer):
    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # Celery 5.7 closes a broken connection twice. If the worker holds countdown tasks, the second close
        # tries to put them back through a transport that is gone, and that would end the worker.
        with suppress(AttributeError):
            super().on_connection_error_after_connected(exc)
