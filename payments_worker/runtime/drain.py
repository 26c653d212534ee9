"""Draining one lane in one process: claim a batch, start its calls, record answers as they come."""

import math
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Protocol

import structlog

from ..transport.messages import Job, Transport

BATCH_MAX = 200
NAMED_MAX = 50
# While they keep coming, answers wait this long for company: a batch costs little more than one row.
_LINGER_SECONDS = 0.02
# A longer wait is left to a countdown task, which holds no thread.
WAIT_MAX_SECONDS = 2
_WAKE_OTHERS_EVERY_SECONDS = 1
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1
# An inquiry can simply be made again. A call that moves money gets most of a platform's usual 30 seconds.
_GRACE_SECONDS = 3
_MONEY_GRACE_SECONDS = 24

log = structlog.get_logger()


@dataclass(slots=True)
class Claim:
    jobs: list[Job] = field(default_factory=list)
    # If more is due, the seconds until it may be claimed.
    more_in_seconds: float | None = None


class LaneWork(Protocol):
    """Where a lane's work comes from, and where its answers go."""

    def claim(self, most: int) -> Claim: ...

    def record(self, jobs: list[Job]) -> dict[str, str]:
        """Gives what was learned, by transaction id."""

    def moves_money(self, job: Job) -> bool: ...

    def abandon(self, jobs: list[Job]) -> None:
        """The process is stopping, and these calls will get no answer."""

    def wake_another_worker(self) -> None: ...

    def schedule_wakeup(self) -> None:
        """See that the next work to fall due has a wake-up."""


class Slots:
    """One peer's max_in_flight, shared by its lanes."""

    def __init__(self, count: int) -> None:
        self.count = self.free = count
        self._lock = threading.Lock()

    def take(self, most: int) -> int:
        with self._lock:
            taken = min(most, self.free)
            self.free -= taken
            return taken

    def give(self, count: int) -> None:
        with self._lock:
            self.free += count


class _Result(Future[dict[str, object]]):
    """What was handled from one task's arrival until the next one's, or until nothing was left."""

    def __init__(self) -> None:
        super().__init__()
        self._handled, self._named = 0, dict[str, str]()

    def add(self, learned: dict[str, str]) -> None:
        self._handled += len(learned)
        self._named.update(islice(learned.items(), NAMED_MAX - len(self._named)))

    def finish(self) -> None:
        if not self.done():
            self.set_result({"handled": self._handled, "transactions": self._named})


class _Mailbox:
    """All that other threads touch of a lane."""

    def __init__(self) -> None:
        # None only ends the owner's wait. A SimpleQueue is safe in a signal handler.
        self.tasks: SimpleQueue[_Result | None] = SimpleQueue()
        self.answers: deque[Job] = deque()
        self.stopped_at: float | None = None
        self._enough_answers = math.inf

    def add_answer(self, job: Job) -> None:
        self.answers.append(job)
        if len(self.answers) >= self._enough_answers:
            self._enough_answers = math.inf
            self.tasks.put(None)

    def wait(self, seconds: float | None, enough_answers: float) -> list[_Result]:
        """Until the time is up, a task has come, or that many answers have. Gives the tasks."""
        self._enough_answers, arrived = enough_answers, []
        if seconds != 0 and len(self.answers) < enough_answers:
            with suppress(Empty):
                arrived.append(self.tasks.get(timeout=seconds))
        self._enough_answers = math.inf
        while not self.tasks.empty():
            arrived.append(self.tasks.get())
        return [each for each in arrived if each]


class Drain:
    """A lane has one thread, its owner, that does all its work. Tasks wake it, and collect what it did."""

    def __init__(self, work: LaneWork, transport: Transport, slots: Slots) -> None:
        self._mailbox = _Mailbox()
        self._owner = _Owner(work, transport, slots, self._mailbox)
        threading.Thread(target=self._owner.run, name="drain", daemon=True).start()

    def run(self) -> dict[str, object]:
        """Raises what kept the owner from claiming or recording."""
        result = _Result()
        self._mailbox.tasks.put(result)
        return result.result()

    def stop(self) -> None:
        """Claim no more, and give the calls that are under way a little time."""
        self._mailbox.stopped_at = self._mailbox.stopped_at or time.monotonic()
        self._mailbox.tasks.put(None)

    def join(self) -> None:
        """After `stop`. The task that met a failure has left, and the owner may still hold answers."""
        self._owner.is_idle.wait(_MONEY_GRACE_SECONDS)


class _Owner:
    def __init__(self, work: LaneWork, transport: Transport, slots: Slots, mailbox: _Mailbox) -> None:
        self._work, self._transport, self._slots, self._mailbox = work, transport, slots, mailbox
        self._result = _Result()
        self._unrecorded: dict[int, Job] = {}
        # On time.monotonic(); None when nothing is known to be due.
        self._claim_at: float | None = None
        self._wake_others_at = 0.0
        self.is_idle = threading.Event()

    def run(self) -> None:
        while True:
            self.is_idle.set()
            if self._wait(None, math.inf):
                self.is_idle.clear()
                self._drain()
                self._result.finish()

    def _drain(self) -> None:
        while True:
            try:
                self._claim()
                recorded = self._record()
                if self._is_finished():
                    return
                self._wait(*self._next_wait(recorded))
            except Exception as error:
                # Mostly the database is away. What providers have said is kept, and tried again.
                if self._result.done():
                    log.warning("drain.postponed", error=type(error).__name__, held=len(self._unrecorded))
                else:
                    self._result.set_exception(error)
                if not self._unrecorded or self._grace_is_over():
                    return
                self._wait(_RETRY_SECONDS, math.inf)

    def _wait(self, seconds: float | None, enough_answers: float) -> bool:
        """Gives whether a task came."""
        results = self._mailbox.wait(seconds, enough_answers)
        for result in results:
            self._result.finish()
            self._result, self._claim_at = result, time.monotonic()
        return bool(results)

    def _claim(self) -> None:
        now = time.monotonic()
        if self._mailbox.stopped_at or self._claim_at is None or now < self._claim_at:
            return
        claim, slots = Claim(more_in_seconds=0), self._slots.take(BATCH_MAX)
        try:
            if slots:
                claim = self._work.claim(slots)
        finally:
            self._slots.give(slots - len(claim.jobs))
        self._claim_at = None if claim.more_in_seconds is None else now + claim.more_in_seconds
        if claim.jobs:
            self._unrecorded.update((id(job), job) for job in claim.jobs)
            self._transport.start(claim.jobs, self._done)
        # One message wakes one process, so a backlog must call the others in.
        if claim.more_in_seconds == 0 and now >= self._wake_others_at:
            # The broker may hand the first call back to us, and then has the next for someone else.
            is_first = now > self._wake_others_at + _WAKE_OTHERS_EVERY_SECONDS
            self._wake_others_at = now + (_POLL_SECONDS if is_first else _WAKE_OTHERS_EVERY_SECONDS)
            self._work.wake_another_worker()

    def _done(self, job: Job) -> None:
        """Runs on the transport's thread."""
        self._slots.give(1)
        self._mailbox.add_answer(job)

    def _record(self) -> int:
        answers = self._mailbox.answers
        jobs = [answers.popleft() for _ in range(min(len(answers), 2 * BATCH_MAX))]
        if jobs:
            try:
                self._result.add(self._work.record(jobs))
            except Exception:
                answers.extendleft(reversed(jobs))
                raise
        for job in jobs:
            self._unrecorded.pop(id(job), None)
        return len(jobs)

    def _is_finished(self) -> bool:
        if self._mailbox.stopped_at:
            if self._unrecorded and not self._mailbox.answers and self._grace_is_over():
                self._work.abandon(list(self._unrecorded.values()))
                self._unrecorded.clear()
            if not self._unrecorded and self._claim_at is not None:
                self._work.wake_another_worker()
            return not self._unrecorded
        if self._unrecorded or self._claim_at is not None:
            return False
        self._work.schedule_wakeup()
        return True

    def _grace_is_over(self) -> bool:
        if (stopped_at := self._mailbox.stopped_at) is None:
            return False
        money = any(map(self._work.moves_money, self._unrecorded.values()))
        return time.monotonic() - stopped_at >= (_MONEY_GRACE_SECONDS if money else _GRACE_SECONDS)

    def _next_wait(self, recorded: int) -> tuple[float, int]:
        """The seconds, and how many answers cut them short."""
        is_stopping = self._mailbox.stopped_at is not None
        if self._claim_at is not None and not is_stopping:
            if (seconds := self._claim_at - time.monotonic()) > 0:
                return seconds, 1
            batch = min(BATCH_MAX, self._slots.count // 2) or 1
            return 0 if self._slots.free >= batch else _LINGER_SECONDS, batch
        if recorded and len(self._unrecorded) > 1:
            return _LINGER_SECONDS, min(BATCH_MAX, len(self._unrecorded))
        return _POLL_SECONDS if is_stopping else WAIT_MAX_SECONDS, 1
