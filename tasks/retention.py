"""Beat's pruning."""

from payments_worker.services.work import retention

from .base import every, housekeeping
from .process import core


@housekeeping
def prune() -> dict[str, int]:
    return retention.prune(core)


every(retention.EVERY.total_seconds(), prune)
