"""Slots, deadlines and closing."""

import pytest

from payments_worker.domain.model import TimeoutType
from payments_worker.transport.drivers import run
from payments_worker.transport.messages import Request
from tests.support.waiting import wait_for
from tests.transport.peers import LONG, call, fetch, hang, http, say, start


def test_nothing_is_sent_past_the_deadline(transport, serve):
    peer = serve(hang, say(http()))

    def twice():
        return (yield from fetch(peer.url)), (yield from fetch(peer.url))

    _, second = run(transport, twice(), LONG, LONG, 0.2)

    assert second.timeout_type is TimeoutType.CONNECTION
    assert len(peer.requests) <= 1


def test_job_waiting_for_a_slot_ends_at_its_deadline_unsent(connect, serve):
    transport, peer = connect(max_in_flight=2), serve(hang)
    start(transport, peer.url, peer.url)
    wait_for(lambda: len(peer.requests) == 2)

    assert call(transport, peer.url, deadline=0.1).timeout_type is TimeoutType.CONNECTION
    assert peer.connections == 2


def test_slow_call_holds_up_no_other(connect, serve):
    slow, quick = serve(hang), serve(say(http()))
    finished = start(connect(max_in_flight=4), slow.url, *[quick.url] * 30)

    assert [finished.get(timeout=LONG).result.status for _ in range(30)] == [200] * 30
    assert finished.empty()


def test_close_finishes_every_job_once(transport, serve):
    peer = serve(hang)
    finished = start(transport, peer.url, peer.url)
    wait_for(lambda: len(peer.requests) == 2)

    transport.close()

    assert [job.result.timeout_type for job in finished.queue] == [TimeoutType.SOCKET] * 2
    assert call(transport, peer.url).timeout_type is TimeoutType.CONNECTION


def test_error_of_an_operation_reaches_its_caller(transport, serve):
    peer = serve(say(http(b"x")))

    def parse():
        return int((yield Request("GET", peer.url, {})).body)

    with pytest.raises(ValueError, match="invalid literal"):
        run(transport, parse(), LONG, LONG, LONG)
