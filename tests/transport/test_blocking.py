"""Blocking steps: on threads, under the job's deadline."""

import threading

import pytest

from payments_worker.domain.evidence import Answer, NoAnswerCause, Status
from payments_worker.domain.model import TimeoutType
from payments_worker.providers.replies import Unanswered, guarded
from payments_worker.transport.drivers import run
from payments_worker.transport.messages import NoReply, Pause, blocking
from tests.support.waiting import wait_for
from tests.transport.peers import LONG

PAID = Answer(Status.SUCCESS, 1, "EUR")


def answer_of(transport, call, deadline=LONG):
    return run(transport, guarded(blocking(call)), LONG, LONG, deadline)


@pytest.fixture
def stuck():
    """A call that ignores its deadline, until it is let go."""

    def stuck(deadline):
        stuck.deadlines.append(deadline)
        stuck.let_go.wait(LONG)
        return PAID

    stuck.deadlines, stuck.let_go = [], threading.Event()
    yield stuck
    stuck.let_go.set()


def test_a_call_that_overruns_is_no_answer_and_holds_up_no_other(transport, stuck):
    answer = answer_of(transport, stuck, deadline=0.3)

    assert (answer.status, answer.timeout_type) == (Status.NO_ANSWER, TimeoutType.READ)
    assert answer.may_still_leave
    assert answer_of(transport, lambda _: PAID) == PAID
    with pytest.raises(TimeoutError):
        wait_for(lambda: stuck.deadlines)[0].read_timeout()


def test_an_overrunning_call_keeps_its_slot_and_what_waited_never_runs(connect, stuck):
    transport, ran = connect(max_in_flight=1), []
    answer_of(transport, stuck, deadline=0.3)

    assert answer_of(transport, ran.append, deadline=0.05).timeout_type is TimeoutType.CONNECTION
    stuck.let_go.set()
    assert (answer_of(transport, lambda _: PAID), ran) == (PAID, [])


@pytest.mark.parametrize(
    ("error", "timeout_type", "reason"),
    [
        (NoReply(TimeoutType.CONNECTION, "refused"), TimeoutType.CONNECTION, "refused"),
        (TimeoutError("secret"), TimeoutType.READ, "no whole reply (TimeoutError)"),
        (ConnectionRefusedError("secret"), TimeoutType.SOCKET, "no whole reply (ConnectionRefusedError)"),
        (Unanswered("not ours"), None, "not ours"),
        (KeyError("secret"), None, "the call failed (KeyError)"),
    ],
)
def test_what_a_call_raises_is_no_answer(transport, error, timeout_type, reason):
    def call(_):
        raise error

    answer = answer_of(transport, call)

    assert (answer.status, answer.timeout_type, answer.reason) == (Status.NO_ANSWER, timeout_type, reason)
    assert answer.cause is not NoAnswerCause.OUR_REQUEST
    assert not answer.may_still_leave


def test_a_pause_ends_at_the_deadline_with_nothing_sent(transport):
    def wait():
        yield Pause(LONG)

    assert run(transport, guarded(wait()), LONG, LONG, 0.05).timeout_type is TimeoutType.CONNECTION
