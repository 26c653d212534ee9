"""What the hook tells in the background."""

import subprocess
import sys

import pytest

from payments_worker import Client, OutcomeUnknown
from payments_worker.client import outbox
from tests.support.waiting import wait_for

MONEY = {"provider": "van_a", "amount_minor": 4990, "currency": "EUR"}
TAKEN = (200, {"results": []})


def answer(client, name, **fields):
    with client.watch(transaction_id=name, **{"payment_id": "p"} | fields, **MONEY) as call:
        call.answered()


def time_out(client, name):
    with pytest.raises(OutcomeUnknown), client.watch(transaction_id=name, **MONEY) as call:
        call.unknown("busy")


def told(api):
    return [each["transaction_id"] for seen in api.seen for each in seen.body]


def test_an_answer_is_told_without_its_request_and_only_if_it_could_be_a_duplicate(client, api):
    answer(client, "alone", payment_id=None)
    answer(client, "refund", kind="refund")
    answer(client, "p:2", order_id="o", request={"card": "tok"}, alternate_requests={"van_b": {}})

    wait_for(lambda: api.seen)

    ((sent,),) = (seen.body for seen in api.seen)
    assert sent.pop("sent_at")
    assert sent == {"transaction_id": "p:2", "payment_id": "p", "order_id": "o", **MONEY}


def test_checkouts_go_on_while_the_api_hangs_and_are_told_in_batches(api):
    api.script[:] = ["silence", TAKEN]
    client = Client(api.url, "t", timeout=600)
    answer(client, "first")
    wait_for(lambda: api.seen)

    for number in range(600):
        answer(client, str(number))
    api.stopping.set()

    assert client.flush(30)
    assert told(api) == ["first", "first", *map(str, range(600))]
    assert len(api.seen) <= 4


@pytest.mark.parametrize("fault", [(503, {}), (401, {})])
def test_what_could_not_be_sent_follows_when_the_api_returns_answers_first(client, api, fault):
    api.script[:] = [fault]
    time_out(client, "p:1")
    answer(client, "p:2")
    wait_for(lambda: any(seen.path == outbox.ANSWERS for seen in api.seen))
    taken = []
    api.script[:] = [lambda request: taken.append(request.path) or TAKEN]

    wait_for(lambda: len(taken) == 2)

    assert taken == [outbox.ANSWERS, outbox.REPORTS]


def test_what_the_api_refuses_is_logged_and_not_sent_again(client, api, caplog):
    api.script[:] = [(422, {"detail": "no such provider"})]
    time_out(client, "p:1")
    answer(client, "p:2")

    assert client.flush(30)
    assert [seen.path for seen in api.seen] == ["/v1/timeouts", outbox.ANSWERS]
    assert "refused at /v1/answers" in caplog.text


def test_when_it_is_full_the_oldest_answers_go_and_reports_stay(client, api, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "BYTES_MAX", 1000)
    monkeypatch.setattr(outbox.Outbox, "_start", lambda _: None)
    api.script[:] = [(503, {}), TAKEN]
    time_out(client, "report")
    api.seen.clear()
    for number in range(50):
        answer(client, str(number))
    monkeypatch.undo()
    answer(client, "last")

    assert client.flush(30)
    assert told(api)[-3:] == ["49", "last", "report"]
    assert len(told(api)) < 10
    assert "were dropped" in caplog.text


def test_a_parent_and_its_forked_child_each_tell_their_own_as_they_exit(api):
    script = f"""
import os, payments_worker
payments_worker.client.outbox._GATHER_SECONDS = 600
client = payments_worker.Client({api.url!r}, "t")
def answer(name):
    with client.watch(transaction_id=name, payment_id="p", **{MONEY!r}) as call:
        call.answered()
answer("parent")
os.wait() if os.fork() else answer("child")
"""
    subprocess.run([sys.executable, "-c", script], check=True)

    assert told(api) == ["child", "parent"]
