"""Beat's tasks."""

from payments_worker.domain.model import Queue
from payments_worker.runtime.wakeups import Wakeup
from payments_worker.services.inbound import evidence
from payments_worker.services.work import sweep as sweeping

from .base import every, housekeeping
from .process import core


@housekeeping
def sweep() -> dict[str, int]:
    return sweeping.sweep(core)


@housekeeping
def apply_inbox() -> int:
    core.waker.woken(Wakeup(Queue.MAINTENANCE))
    return evidence.apply_waiting(core)


every(sweeping.sweep_every(core).total_seconds(), sweep)
