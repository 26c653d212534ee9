"""What operations and transports say to each other."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Protocol, TypeVar, cast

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
        # The call could not be stopped.
        self.may_still_leave = False
        self.timeout_type = timeout_type
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Deadline:
    """The time that a blocking call has. Once it is up, asking for a timeout raises TimeoutError."""

    connect_seconds: float
    read_seconds: float
    # On time.monotonic().
    at: float

    def connect_timeout(self) -> float:
        return self._at_most(self.connect_seconds)

    def read_timeout(self) -> float:
        return self._at_most(self.read_seconds)

    def _at_most(self, seconds: float) -> float:
        if (left := self.at - monotonic()) <= 0:
            raise TimeoutError
        return min(seconds, left)


# What a step that is not a request gets back.
DONE = Reply(200, {}, b"")


@dataclass(slots=True, repr=False)
class Blocking:
    """A function to run on a thread of its own. Yield it through `blocking`."""

    call: Callable[[Deadline], Any]
    # False for work of our own, which says nothing about the peer.
    reaches_peer: bool
    result: Any = None
    error: Exception | None = None

    def run(self, deadline: Deadline) -> Reply | NoReply:
        try:
            self.result = self.call(deadline)
        except NoReply as error:
            return error
        except OSError as error:
            # The message may quote an address or a credential.
            timeout_type = TimeoutType.READ if isinstance(error, TimeoutError) else TimeoutType.SOCKET
            return NoReply(timeout_type, f"no whole reply ({type(error).__name__})")
        except Exception as error:
            self.error = error
        return DONE


@dataclass(frozen=True, slots=True)
class Pause:
    seconds: float


Step = Request | Blocking | Pause

# Does no I/O itself: `reply = yield Request(...)`, any number of times, then `return result`.
Operation = Generator[Step, Reply, T]


def blocking(call: Callable[[Deadline], T], *, reaches_peer: bool = True) -> Operation[T]:
    """Gives what the function returns, or raises what it raises."""
    step = Blocking(call, reaches_peer)
    yield step
    if step.error:
        raise step.error
    return cast(T, step.result)


def reaches_peer(step: Step) -> bool:
    return isinstance(step, Request) or (isinstance(step, Blocking) and step.reaches_peer)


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
