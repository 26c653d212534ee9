"""The watch: roll up the measures, judge the providers, fire and clear alerts."""

import threading
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import partial
from typing import Protocol

import structlog

from ...store import alerts, heartbeats, measures
from ...store.database import DatabaseUnavailable
from .. import restores
from ..core import Core
from ..work.sweep import sweep_every
from . import assessment, conditions, liveness, notifications

_REPEAT_EVERY_MAX = timedelta(seconds=15)
_PRUNE_EVERY = timedelta(minutes=10)
_ALERTS_KEPT = timedelta(days=90)

log = structlog.get_logger()


def watch(core: Core, unless_within: timedelta | None = None) -> dict[str, int]:
    """One pass. Any number of processes may ask for it; one does it."""
    database, now, every = core.database, core.clock.now(), sweep_every(core)
    if not heartbeats.take_turn(database, "watch", now, unless_within or every / 2):
        return {}
    while measures.roll_up(database) and core.clock.now() < now + every / 2:
        pass
    restores.watch(core)
    assessment.assess(core, now)
    core.policies.refresh(now)
    holding = conditions.holding(core, now)
    for rule, provider, all_clear in alerts.reconcile(
        database, holding, notifications.destinations(core), now
    ):
        log.warning("alert.cleared" if all_clear else "alert.fired", rule=rule, provider=provider or None)
    notifications.plan_repeats(core, now)
    if heartbeats.take_turn(database, "prune_measures", now, _PRUNE_EVERY):
        measures.prune(database, now)
        alerts.prune(database, now - _ALERTS_KEPT)
    return {"firing": len(holding), "notifications": notifications.deliver(core)}


class Worker(Protocol):
    @property
    def has_broker(self) -> bool: ...

    @property
    def is_hung(self) -> bool: ...


class Watchdog:
    """Runs in the API and in each worker, so that the watch outlives beat and can tell of its death."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._stopped = threading.Event()

    def start(self, queues: Collection[str] = (), worker: Worker | None = None) -> None:
        core = self._core
        # Apart, so that a slow alert address or database cannot make this process look silent.
        jobs: list[Callable[[], object]] = [
            partial(self._beat, queues, worker),
            partial(watch, core, 1.5 * sweep_every(core)),
        ]
        if worker and (alive_file := core.settings.alive_file):
            # A restart would not bring PostgreSQL or the broker back, so their loss does not count.
            jobs.append(lambda: None if worker.is_hung else alive_file.touch())
        for job in jobs:
            threading.Thread(target=self._repeat, args=(job,), name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _beat(self, queues: Collection[str], worker: Worker | None) -> None:
        if not (worker and worker.is_hung):
            liveness.beat(self._core, queues, has_broker=worker is None or worker.has_broker)

    def _repeat(self, job: Callable[[], object]) -> None:
        every = min(sweep_every(self._core), liveness.silent_after(self._core) / 4, _REPEAT_EVERY_MAX)
        while not self._stopped.is_set():
            try:
                job()
            except DatabaseUnavailable as error:
                log.debug("watchdog.postponed", cause=str(error))
            except Exception as error:
                log.error("watchdog.failed", exc_info=error)
            self._stopped.wait(every.total_seconds())
