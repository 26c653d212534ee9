"""A lane's owner, and the tasks that collect from it."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from unittest.mock import Mock

import pytest

from payments_worker.runtime import drain
from payments_worker.runtime.drain import Claim, Drain, LaneWork, Slots


class Lane:
    """Each claim finds one job, and the test says when it is answered."""

    def __init__(self):
        self.work, self.started, self.recorded = Mock(LaneWork), SimpleQueue(), SimpleQueue()
        self.work.claim.side_effect = [Claim([name]) for name in ("a", "b")]
        self.work.record.side_effect = self.record
        self.failures = []
        self.drain = Drain(self.work, self, Slots(10))

    def start(self, jobs, done):
        self.started.put(lambda: done(*jobs))

    def record(self, jobs):
        if self.failures:
            raise self.failures.pop()
        self.recorded.put(jobs)
        return dict.fromkeys(jobs, "learned")


def test_each_task_collects_what_was_handled_until_the_next_came():
    lane = Lane()
    with ThreadPoolExecutor(2) as tasks:
        first = tasks.submit(lane.drain.run)
        answer_a = lane.started.get(timeout=10)
        second = tasks.submit(lane.drain.run)
        assert first.result(10) == {"handled": 0, "transactions": {}}

        lane.started.get(timeout=10)()
        answer_a()

        assert second.result(10) == {"handled": 2, "transactions": {"a": "learned", "b": "learned"}}
    lane.work.schedule_wakeup.assert_called_once()


def test_answers_outlive_a_failed_write_and_need_no_further_task(monkeypatch):
    monkeypatch.setattr(drain, "_RETRY_SECONDS", 0.01)
    lane = Lane()
    lane.failures += [ConnectionError(), ConnectionError()]
    with ThreadPoolExecutor(1) as tasks:
        task = tasks.submit(lane.drain.run)
        lane.started.get(timeout=10)()

        with pytest.raises(ConnectionError):
            task.result(10)

    assert lane.recorded.get(timeout=10) == ["a"]
