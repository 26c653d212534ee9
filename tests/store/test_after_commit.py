"""Nothing that follows a commit may look like a commit that failed."""

from unittest.mock import Mock

from payments_worker.store import writes
from payments_worker.store.database import DatabaseUnavailable

RESENDING = {"van_a": {"idempotency_window": "24h"}}


def report_unsent(world, name):
    return world.report(
        name, timeout_type="connection", idempotency_key=name, request={"card_token": "tok_1"}
    )


def test_a_failure_after_the_commit_changes_no_result(make_world, monkeypatch):
    world = make_world(providers=RESENDING)
    monkeypatch.setattr(world.core.waker, "wake", Mock(side_effect=RuntimeError("can't start new thread")))

    assert report_unsent(world, "t").verdict == "accepted"
    world.record(world.call(world.claim()))

    assert world.state("t") == "SUCCESS"
    assert world.calls("t", "send") == [0]


def test_a_committed_call_leaves_though_the_rest_of_its_batch_is_not_written(make_world, monkeypatch):
    world = make_world(providers=RESENDING)
    for name in ("a", "b"):
        report_unsent(world, name)
    troubles, write = iter([ValueError("halve it"), None, DatabaseUnavailable()]), writes.write

    def write_only_the_first_half(*arguments):
        if trouble := next(troubles, None):
            raise trouble
        write(*arguments)

    monkeypatch.setattr(writes, "write", write_only_the_first_half)
    world.record(world.call(world.claim()))

    assert sorted(map(world.state, "ab")) == ["SUCCESS", "TIMEOUT"]
