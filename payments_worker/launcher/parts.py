"""The processes of a running system. Procfile and supervisord.conf list the same ones."""

from ..domain.model import Queue

CELERY = ("celery", "--quiet", "-A", "payments_worker")

# Inquiries can keep a process busy for minutes, so reports, events and the sweep are served elsewhere.
WORKER_QUEUES = {
    "inquiry": (Queue.INQUIRY,),
    "focused": (Queue.FOCUSED,),
    "general": (Queue.INTAKE, Queue.EVENTS, Queue.MAINTENANCE),
}


def worker_command(name: str) -> list[str]:
    """The name is a kind of worker, perhaps with a number: "inquiry-2"."""
    queues = ",".join(WORKER_QUEUES[name.partition("-")[0]])
    return [*CELERY, "worker", "-Q", queues, "-n", f"{name}@%h", "--without-gossip", "--without-mingle"]


def commands(inquiry_workers: int = 1, flower: bool = True) -> dict[str, list[str]]:
    """By name. The first word of each is a Python module."""
    workers = [*(f"inquiry-{number}" for number in range(1, inquiry_workers + 1)), "focused", "general"]
    return {
        "api": ["payments_worker", "api"],
        **{name: worker_command(name) for name in workers},
        "beat": [*CELERY, "beat"],
        **({"flower": [*CELERY, "flower"]} if flower else {}),
    }
