"""Draining one lane in one process: claim a batch, start its calls, record answers as they come."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

from ..transport.messages import Job, Transport

BATCH_MAX = 200
NAMED_MAX = 50
# While they keep coming, answers wait this long for company: a batch costs little more than one row.
_LINGER_SECONDS = 0.02
# A longer wait is left to a countdown task, which holds no thread.
WAIT_MAX_SECONDS = 2
_WAKE_PEERS_EVERY_SECONDS = 1
_POLL_SECONDS = 0.1
# An inquiry can simply be made again. A call that moves money gets most of a platform's usual 30 seconds.
_GRACE_SECONDS = 3
_MONEY_GRACE_SECONDS = 24


@dataclass(slots=True)
class Claim:
    jobs: list[Job] = field(default_factory=list)
    # If more is due, the seconds until it may be claimed.
    more_in_seconds: float | None = None


class WorkSource(Protocol):
    """Where a lane's work comes from, and where its answers go."""

    def claim(self, most: int) -> Claim: ...

    def record(self, jobs: list[Job]) -> dict[str, str]:
        """Gives what was learned, by transaction id."""

    def moves_money(self, job: Job) -> bool: ...

    def abandon(self, jobs: list[Job]) -> None:
        """The process is stopping, and these calls will get no answer."""

    def wake_peer(self) -> None: ...

    def rearm(self) -> None:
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


class Drain:
    """One task at a time drives it. The next takes over, so that each task's result names its own stretch."""

    def __init__(self, source: WorkSource, transport: Transport, slots: Slots) -> None:
        self._source, self._transport, self._slots = source, transport, slots
        self._driving = threading.Lock()
        self._next_in_line = threading.Lock()
        self._nudge = threading.Event()
        self._answers: deque[Job] = deque()
        self._unrecorded: dict[int, Job] = {}
        self._enough_answers = 1
        self._answers_last_turn = 0
        # On time.monotonic(); None when nothing is known to be due.
        self._claim_at: float | None = None
        self._woken = False
        self._wake_peer_at = 0.0
        self._stop_at: float | None = None

    def run(self) -> dict[str, object]:
        self._woken = True
        if not self._next_in_line.acquire(blocking=False):
            return {"handled": 0, "transactions": {}}
        self._nudge.set()
        with self._driving:
            self._next_in_line.release()
            return self._drive()

    def stop(self) -> None:
        """Claim no more, and give the calls that are under way a little time."""
        self._stop_at = self._stop_at or time.monotonic()
        self._nudge.set()

    def _drive(self) -> dict[str, object]:
        handled, named = 0, dict[str, str]()
        while True:
            self._nudge.clear()
            self._claim()
            if learned := self._record():
                handled += len(learned)
                if len(named) < NAMED_MAX:
                    named.update(list(learned.items())[: NAMED_MAX - len(named)])
            if self._next_in_line.locked() or self._is_finished():
                return {"handled": handled, "transactions": named}
            self._wait()

    def _claim(self) -> None:
        now = time.monotonic()
        if self._woken:
            self._woken, self._claim_at = False, now
        if self._stop_at is not None or self._claim_at is None or now < self._claim_at:
            return
        claim, slots = Claim(more_in_seconds=0), self._slots.take(BATCH_MAX)
        try:
            if slots:
                claim = self._source.claim(slots)
        finally:
            self._slots.give(slots - len(claim.jobs))
        self._claim_at = None if claim.more_in_seconds is None else now + claim.more_in_seconds
        if claim.jobs:
            self._unrecorded.update((id(job), job) for job in claim.jobs)
            self._transport.start(claim.jobs, self._done)
        # One message wakes one process, so a backlog must call the others in.
        if claim.more_in_seconds == 0 and now >= self._wake_peer_at:
            self._wake_peer_at = now + _WAKE_PEERS_EVERY_SECONDS
            self._source.wake_peer()

    def _done(self, job: Job) -> None:
        self._slots.give(1)
        self._answers.append(job)
        if len(self._answers) >= self._enough_answers and not self._nudge.is_set():
            self._nudge.set()

    def _record(self) -> dict[str, str]:
        jobs = [self._answers.popleft() for _ in range(min(len(self._answers), 2 * BATCH_MAX))]
        self._answers_last_turn = len(jobs)
        if not jobs:
            return {}
        try:
            learned = self._source.record(jobs)
        except Exception:
            # The database is away. What the provider said is kept for the next task.
            self._answers.extendleft(reversed(jobs))
            raise
        for job in jobs:
            self._unrecorded.pop(id(job), None)
        return learned

    def _is_finished(self) -> bool:
        if self._stop_at is not None:
            if self._unrecorded and not self._answers and self._grace_is_over(self._stop_at):
                self._source.abandon(list(self._unrecorded.values()))
                self._unrecorded.clear()
            if not self._unrecorded and (self._woken or self._claim_at is not None):
                self._source.wake_peer()
            return not self._unrecorded
        if self._unrecorded or self._woken or self._claim_at is not None:
            return False
        self._source.rearm()
        return True

    def _grace_is_over(self, stopped_at: float) -> bool:
        money = any(map(self._source.moves_money, self._unrecorded.values()))
        return time.monotonic() - stopped_at >= (_MONEY_GRACE_SECONDS if money else _GRACE_SECONDS)

    def _wait(self) -> None:
        timeout = _POLL_SECONDS if self._stop_at is not None else WAIT_MAX_SECONDS
        self._enough_answers = 1
        if self._claim_at is not None and self._stop_at is None:
            timeout = self._claim_at - time.monotonic()
            if timeout <= 0:
                self._enough_answers = min(BATCH_MAX, self._slots.count // 2) or 1
                if self._slots.free >= self._enough_answers:
                    return
                timeout = _LINGER_SECONDS
        elif self._answers_last_turn and len(self._unrecorded) > 1:
            self._enough_answers, timeout = min(BATCH_MAX, len(self._unrecorded)), _LINGER_SECONDS
        if len(self._answers) < self._enough_answers and not self._woken:
            self._nudge.wait(timeout)
