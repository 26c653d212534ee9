"""What operations and transports say to each other."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ..domain.model import TimeoutType

T = TypeVar("T")


@dataclass(slots=True, repr=False)
class Request:
    method: str
    # Complete and already percent-encoded: transports send it as it is.
    url: str
    headers: Mapping[str, str]
    body: bytes | None = None


@dataclass(slots=True, repr=False)
class Reply:
    status: int
    # Looked up without regard to case.
    headers: Mapping[str, str]
    body: bytes


class NoReply(Exception):
    """Thrown into an operation at its `yield` when a request gets no whole reply."""

    def __init__(self, timeout_type: TimeoutType, reason: str) -> None:
        super().__init__(reason)
        self.timeout_type = timeout_type
        self.reason = reason


# Does no I/O itself: `reply = yield Request(...)`, any number of times, then `return result`.
Operation = Generator[Request, Reply, T]


@dataclass(slots=True)
class Job:
    """An operation to run. The transport fills in the last three fields."""

    operation: Operation[Any]
    connect_seconds: float
    read_seconds: float
    # On time.monotonic(). Bounds the whole operation: past it, each request gets NoReply and is not sent.
    deadline: float
    # The caller's own, to know the job by when it comes back.
    subject: Any = None
    result: Any = None
    # What the operation raised, if it did not return.
    error: Exception | None = None
    duration_ms: int = 0


class Transport(Protocol):
    """The connections to one peer."""

    def start(self, jobs: Sequence[Job], done: Callable[[Job], None]) -> None:
        """Return at once. Call `done` exactly once for each job, from any thread, by its deadline."""

    def close(self) -> None: ...
