"""Beat's tasks."""

from datetime import timedelta

from payments_worker.services.backlog import source
from payments_worker.services.settlement import pull
from payments_worker.services.work import retention
from payments_worker.services.work import sweep as sweeping

from .base import every, housekeeping
from .process import core


@housekeeping
def sweep() -> dict[str, int]:
    return sweeping.sweep(core)


@housekeeping
def apply_inbox() -> dict[str, int]:
    return sweeping.follow_up(core)


@housekeeping
def poll_source() -> dict[str, int]:
    return source.poll(core, core.settings.source) if core.settings.source else {}


@housekeeping
def pull_settlements() -> dict[str, list[str]]:
    return pull.pull_due(core)


@housekeeping
def prune() -> dict[str, int]:
    return retention.prune(core)


every(sweeping.sweep_every(core), sweep)
every(timedelta(minutes=5), pull_settlements)
every(retention.EVERY, prune)
if core.settings.source:
    every(core.settings.source.every, poll_source)
