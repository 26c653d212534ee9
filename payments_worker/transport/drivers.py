"""Opens the transport that the settings name."""

from queue import SimpleQueue
from time import monotonic
from typing import cast

from ..settings.connection import Connection
from .messages import Job, Operation, T, Transport


def open_transport(connection: Connection) -> Transport:
    # Imported here, so that commands and processes that make no calls start sooner.
    if connection.transport == "requests":
        from .requests_driver import RequestsTransport

        return RequestsTransport(connection)
    from .aiohttp_driver import AiohttpTransport

    return AiohttpTransport(connection)


def run(
    transport: Transport,
    operation: Operation[T],
    connect_seconds: float,
    read_seconds: float,
    deadline_seconds: float,
) -> T:
    """Run one operation and wait for what it returns or raises."""
    finished: SimpleQueue[Job] = SimpleQueue()
    transport.start(
        [Job(operation, connect_seconds, read_seconds, monotonic() + deadline_seconds)], finished.put
    )
    job = finished.get()
    if job.error is not None:
        raise job.error
    return cast(T, job.result)
