"""Drives operations on the process's one event loop, and holds each to its deadline."""

import asyncio
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

import uvloop

from ..domain.model import TimeoutType
from ..settings.connection import Connection
from .messages import DONE, Blocking, Deadline, Job, NoReply, Pause, Reply, Request, Step

REPLY_BYTES_MAX = 10_000_000
USER_AGENT = "payments-worker"

_log = logging.getLogger(__name__)
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_loops_lock = threading.Lock()


def _process_loop() -> asyncio.AbstractEventLoop:
    """Kept by process id, because a forked child does not inherit the thread."""
    with _loops_lock:
        if (pid := os.getpid()) not in _loops:
            _loops[pid] = uvloop.new_event_loop()
            threading.Thread(target=_loops[pid].run_forever, name="transport", daemon=True).start()
        return _loops[pid]


def check_size(size: int) -> None:
    if size > REPLY_BYTES_MAX:
        raise NoReply(TimeoutType.SOCKET, f"the reply is larger than {REPLY_BYTES_MAX // 1_000_000} MB")


class Call:
    """The clock of one request. One timer serves all its phases: moving the expiry is only an assignment."""

    __slots__ = ("_expires_at", "_task", "_timer", "job", "may_have_left")
    _timer: asyncio.TimerHandle

    def __init__(self, job: Job, task: asyncio.Task[Any]) -> None:
        self.job = job
        self.may_have_left = False
        self._task = task
        self._expires_at = job.deadline
        self._arm()

    def allow(self, seconds: float) -> None:
        self._expires_at = min(self.job.deadline, monotonic() + seconds)

    def connected(self) -> None:
        """To be called before the first byte of the request is written."""
        self.may_have_left = True
        self.allow(self.job.read_seconds)

    def end(self) -> None:
        self._timer.cancel()
        # The task's context may hold this call, and a cycle for every request would keep the collector busy.
        del self._task

    def failure(self, timeout_type: TimeoutType, cause: str) -> NoReply:
        if self.may_have_left:
            return NoReply(timeout_type, f"no whole reply ({cause})")
        return NoReply(TimeoutType.CONNECTION, f"could not connect ({cause})")

    def _arm(self) -> None:
        # No later phase can expire sooner than its own allowance from now. The loop counts in milliseconds.
        wait = min(self._expires_at - monotonic(), self.job.connect_seconds, self.job.read_seconds)
        self._timer = self._task.get_loop().call_later(wait + 0.001, self._check)

    def _check(self) -> None:
        if monotonic() >= self._expires_at:
            self._task.cancel()
        else:
            self._arm()


class LoopTransport(ABC):
    """All of a transport except the exchange of one request for one reply."""

    def __init__(self, connection: Connection) -> None:
        self._loop = _process_loop()
        self._slots = asyncio.Semaphore(connection.max_in_flight)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    @abstractmethod
    async def _exchange(self, request: Request, call: Call) -> Reply:
        """Send the request at most once. Cancelled when the call runs out of time."""

    @abstractmethod
    async def _disconnect(self) -> None: ...

    def start(self, jobs: Sequence[Job], done: Callable[[Job], None]) -> None:
        self._loop.call_soon_threadsafe(self._spawn, tuple(jobs), done)

    def close(self) -> None:
        """Jobs still running get NoReply, and are done by the time this returns."""
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()

    def _spawn(self, jobs: Sequence[Job], done: Callable[[Job], None]) -> None:
        for job in jobs:
            self._loop.create_task(self._run(job, done))

    async def _run(self, job: Job, done: Callable[[Job], None]) -> None:
        task: asyncio.Task[Any] = asyncio.current_task()  # type: ignore[assignment]
        self._tasks.add(task)
        began = monotonic()
        operation = job.operation
        try:
            step = next(operation)
            while True:
                outcome = await self._attempt(step, job, task)
                step = operation.throw(outcome) if isinstance(outcome, NoReply) else operation.send(outcome)
        except StopIteration as stop:
            job.result = stop.value
        except Exception as error:
            job.error = error
        job.duration_ms = int((monotonic() - began) * 1000)
        self._tasks.remove(task)
        try:
            done(job)
        except Exception:
            _log.exception("transport.done_failed")

    async def _attempt(self, step: Step, job: Job, task: asyncio.Task[Any]) -> Reply | NoReply:
        if self._closed or monotonic() >= job.deadline:
            cause = "shutting down" if self._closed else "out of time"
            return NoReply(TimeoutType.CONNECTION, f"not sent ({cause})")
        call = Call(job, task)
        try:
            if isinstance(step, Request):
                async with self._slots:
                    call.allow(job.connect_seconds)
                    return await self._exchange(step, call)
            if isinstance(step, Pause):
                return await asyncio.sleep(step.seconds, DONE)
            return await self._on_thread(step, call)
        except asyncio.CancelledError:
            task.uncancel()
            if self._closed:
                failure = call.failure(TimeoutType.SOCKET, "shutting down")
            else:
                failure = call.failure(TimeoutType.READ, "timed out")
            failure.may_still_leave = call.may_have_left and isinstance(step, Blocking)
            return failure
        except NoReply as error:
            return error
        except Exception as error:
            # Libraries' messages quote addresses and headers, which can hold credentials.
            return call.failure(TimeoutType.SOCKET, type(error).__name__)
        finally:
            call.end()

    async def _on_thread(self, step: Blocking, call: Call) -> Reply | NoReply:
        """A thread cannot be stopped. One that overruns keeps its slot, so that they cannot pile up."""
        deadline = Deadline(call.job.connect_seconds, call.job.read_seconds, call.job.deadline)
        ended: asyncio.Future[Reply | NoReply] = self._loop.create_future()

        def end(outcome: Reply | NoReply) -> None:
            self._slots.release()
            if not ended.done():
                ended.set_result(outcome)

        def work() -> None:
            outcome: Reply | NoReply = DONE
            try:
                outcome = step.run(deadline)
            finally:
                self._loop.call_soon_threadsafe(end, outcome)

        await self._slots.acquire()
        try:
            # A daemon, as a pool's thread that hangs would keep the process from exiting.
            threading.Thread(target=work, name="blocking", daemon=True).start()
        except RuntimeError:
            self._slots.release()
            raise
        call.may_have_left = step.reaches_peer
        return await ended

    async def _close(self) -> None:
        self._closed = True
        running = list(self._tasks)
        for task in running:
            task.cancel()
        await asyncio.gather(*running)
        await self._disconnect()
