"""The watch, and each worker's heartbeat."""

from celery import signals

from payments_worker.celery import app
from payments_worker.runtime.consumer import ReconnectingConsumer
from payments_worker.services.monitoring import watch as watching
from payments_worker.services.work.sweep import sweep_every

from .base import every, housekeeping
from .process import core

_watchdog = watching.Watchdog(core)


@housekeeping
def watch() -> dict[str, int]:
    return watching.watch(core)


every(sweep_every(core), watch)


@signals.worker_ready.connect
def _start(sender: ReconnectingConsumer, **_: object) -> None:
    _watchdog.start(list(app.amqp.queues.consume_from), sender)


@signals.worker_shutting_down.connect
def _stop(**_: object) -> None:
    _watchdog.stop()
