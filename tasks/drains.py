"""The countdown tasks. Each does whatever is due in its lane; its result names what it handled."""

from payments_worker.domain.model import Queue
from payments_worker.store.work import Lane

from .base import wakeup
from .process import core, drains


@wakeup
def inquire(provider: str, queue: str = Queue.INQUIRY) -> dict[str, object]:
    if provider not in core.adapters:
        return {"skipped": f"{provider} is not in this worker's configuration"}
    return drains.run(Lane(Queue(queue), provider))


@wakeup
def deliver() -> dict[str, object]:
    return drains.run(Lane(Queue.EVENTS, ""))
