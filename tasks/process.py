"""What the tasks of one process share, and how it stops."""

import gc
import sys
from importlib import import_module

from celery import signals

from payments_worker.services.work.drains import Drains
from payments_worker.settings import ConfigurationError
from payments_worker.wiring import process_core

try:
    core = process_core()
except ConfigurationError as error:
    sys.exit(f"Error: {error}")

drains = Drains(core)


@signals.worker_init.connect
def _start(**_: object) -> None:
    # Loaded now, or the first inquiry would wait for it.
    import_module("payments_worker.transport.aiohttp_driver")
    # Batches make many short-lived objects; looking through the libraries' for garbage each time is waste.
    gc.freeze()
    gc.set_threshold(20_000)


@signals.worker_shutting_down.connect
def _stop_claiming(**_: object) -> None:
    drains.stop()


@signals.worker_shutdown.connect
def _close(**_: object) -> None:
    drains.close()
    core.close()
