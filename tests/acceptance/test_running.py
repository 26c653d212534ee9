"""One API, two workers and Flower. Beat is never started, so only countdown tasks can wake the workers."""

import json
import socket
import uuid
from contextlib import ExitStack
from itertools import pairwise

import pytest
import redis
from celery import Celery

from payments_worker.demo.endpoint import EventEndpoint
from payments_worker.sandbox import SandboxServer
from tests.support import config
from tests.support.servers import execute
from tests.support.system import System
from tests.support.waiting import wait_for

PATIENCE = 60
LOGIN = ("oncall", config.OPERATOR)
PROVIDERS = {
    "van_a": {},
    "aiohttp": {"transport": "aiohttp", "read_timeout": "2s"},
    "requests": {"transport": "requests", "read_timeout": "2s"},
    "narrow": {"max_in_flight": 2},
    "limited": {"rate_limit": "10/s", "max_in_flight": 2},
    "busy": {},
    "patient": {"schedule": {"inquiry_delays": ["0s", "1h"]}},
}


@pytest.fixture(scope="module")
def providers():
    with ExitStack() as stack:
        yield {name: stack.enter_context(SandboxServer()) for name in PROVIDERS}


@pytest.fixture(scope="module")
def endpoint():
    with EventEndpoint(config.EVENTS_SECRET) as listening:
        yield listening


@pytest.fixture(scope="module")
def system(tmp_path_factory, postgres_server, redis_server, providers, endpoint):
    database = f"test_{uuid.uuid4().hex}"
    execute(postgres_server.url, f"CREATE DATABASE {database}")
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    running = System(tmp_path_factory.mktemp("system"), postgres_server.url_of(database), redis_server.url)
    running.configure(
        providers={name: config.provider(providers[name].url, **each) for name, each in PROVIDERS.items()},
        events={"url": endpoint.url, "secret": config.EVENTS_SECRET},
    )
    try:
        running.start("api", "worker", "worker-2", "flower")
        # Flower hears only of tasks that run after it has subscribed.
        wait_for(lambda: len(flower(running, "/api/workers?status=1").json()) == 2, PATIENCE)
        yield running
    finally:
        for name in list(running.processes):
            running.kill(name)


def flower(system, path, method="GET", auth=LOGIN, **options):
    return system.http.request(method, system.flower_url + path, auth=auth, timeout=30, **options)


def settle(system, providers, provider, ids):
    """Reports charges that succeeded, and waits until that is known. Gives the times of the inquiries."""
    providers[provider].seed_many(
        {"transaction_id": each, "amount_minor": 4990, "currency": "EUR"} for each in ids
    )
    system.request(
        "POST", "/v1/timeouts/batch", json=[system.fields(each, provider=provider) for each in ids]
    )
    for each in ids:
        system.wait_for_state(each, "SUCCESS", PATIENCE)
    return [call.at for call in providers[provider].calls(kind="inquiry")]


def most_within(times, seconds):
    return max(sum(start <= each < start + seconds for each in times) for start in times)


def test_countdown_tasks_carry_the_inquiries_without_beat(system, providers):
    providers["van_a"].script("slow", inquiries=["processing"] * 3)

    settle(system, providers, "van_a", ["slow"])

    times = [call.at for call in providers["van_a"].calls("slow")]
    assert len(times) == 4
    assert all(later - earlier >= 0.5 for earlier, later in pairwise(times))
    tasks = flower(system, "/api/tasks?taskname=payments_worker.inquire").json().values()
    assert any(task["eta"] for task in tasks)


@pytest.mark.parametrize("transport", ["aiohttp", "requests"])
def test_each_transport_outlasts_a_provider_that_gives_no_answer(system, providers, transport):
    faults = ["reply_lost", "reset", "garbage", "html", "error"]
    for fault in faults:
        providers[transport].script(f"{transport}-{fault}", inquiries=[fault])

    times = settle(system, providers, transport, [f"{transport}-{fault}" for fault in faults])

    assert len(times) >= 2 * len(faults)


def test_max_in_flight_bounds_each_workers_calls(system, providers):
    providers["narrow"].configure(latency_seconds=0.3)

    times = settle(system, providers, "narrow", [f"narrow-{number}" for number in range(16)])

    assert most_within(times, 0.29) <= 2 * 2


def test_two_workers_share_one_rate_limit(system, providers):
    # Two slots keep one worker under the limit. Two workers that did not share it would reach 19 a second.
    providers["limited"].configure(latency_seconds=0.21)

    times = settle(system, providers, "limited", [f"limited-{number}" for number in range(41)])

    # The 41st call belongs to the fifth second. A late start of the first may hide part of one.
    assert times[-1] - times[0] >= 3
    tasks = flower(system, "/api/tasks?taskname=payments_worker.inquire").json().values()
    assert len({task["worker"] for task in tasks if "limited-" in (task["result"] or "")}) == 2


def test_retry_after_holds_back_every_call_to_that_provider(system, providers):
    busy = providers["busy"]
    busy.configure(retry_after_seconds=3)
    busy.script("refused", inquiries=["rate_limited"])
    system.report("refused", provider="busy")
    wait_for(
        lambda: any(each["source"] == "inquiry" for each in system.transaction("refused")["history"]),
        PATIENCE,
    )

    first, *later = settle(system, providers, "busy", ["bystander"])

    assert min(later) - first >= 3


def test_events_are_pushed_signed_and_in_order(system, providers, endpoint):
    """The endpoint keeps only what `verify_event` accepts."""

    def about_it(events):
        return [each for each in events if each["data"]["transaction_id"] == "told"]

    settle(system, providers, "van_a", ["told"])

    wait_for(lambda: len(about_it(endpoint.events())) == 2, PATIENCE)
    pushed = about_it(endpoint.events())
    assert [each["type"] for each in pushed] == ["transaction.checking", "transaction.succeeded"]
    assert pushed == about_it(system.events())


def test_a_gateway_reports_from_its_own_celery_app(system, providers):
    providers["van_a"].seed("by-task", 4990, "EUR")

    with Celery("gateway", broker=system.redis_url, set_as_current=False) as app:
        app.send_task(
            "payments_worker.report_timeout", kwargs=system.fields("by-task"), queue="payments.intake"
        )

    system.wait_for_state("by-task", "SUCCESS", PATIENCE)


def test_a_task_that_carries_a_request_loses_the_request_and_not_the_timeout(system, providers):
    providers["van_a"].seed("with-request", 4990, "EUR")
    fields = system.fields("with-request", timeout_type="connection", request={"card": "tok_4242"})

    with Celery("gateway", broker=system.redis_url, set_as_current=False) as app:
        app.send_task("payments_worker.report_timeout", kwargs=fields, queue="payments.intake")

    system.wait_for_state("with-request", "SUCCESS", PATIENCE)
    logs = system.log("worker") + system.log("worker-2")
    assert ('"request.dropped"' in logs, "tok_4242" in logs) == (True, False)


@pytest.mark.parametrize("way", ["celery", "flower"])
def test_an_operator_redrives_by_task_call(system, providers, way):
    patient, transaction_id = providers["patient"], f"stuck-{way}"
    patient.seed(transaction_id, 4990, "EUR", status="PROCESSING")
    system.report(transaction_id, provider="patient")
    system.wait_for_state(transaction_id, "PROCESSING", PATIENCE)
    patient.finish(transaction_id)
    arguments = [transaction_id, "dana", "the customer rang"]

    if way == "celery":
        system.run(
            "celery",
            "-A",
            "payments_worker",
            "call",
            "payments_worker.redrive",
            "--args",
            json.dumps(arguments),
            check=True,
        )
    else:
        flower(
            system, "/api/task/async-apply/payments_worker.redrive", "POST", json={"args": arguments}
        ).raise_for_status()

    system.wait_for_state(transaction_id, "SUCCESS", PATIENCE)
    assert "dana" in [each.get("actor") for each in system.transaction(transaction_id)["history"]]


@pytest.mark.parametrize("path", ["/", "/tasks", "/api/tasks"])
def test_flower_lets_only_operators_in(system, path):
    logins = [None, ("oncall", "wrong"), ("support", config.VIEWER), LOGIN]

    assert [flower(system, path, auth=login).status_code for login in logins] == [401, 401, 401, 200]


def test_flower_and_the_api_listen_on_loopback_only(system):
    for port in (system.flower_port, system.port):
        # On Linux this address is ours too, and a listener on every interface would answer there.
        with pytest.raises((ConnectionRefusedError, TimeoutError)):
            socket.create_connection(("127.0.0.2", port), timeout=1)


def test_flowers_search_finds_the_task_that_handled_a_transaction(system, providers):
    def search(text):
        page = {"draw": 1, "start": 0, "length": 50, "order[0][column]": 0, "order[0][dir]": "asc"}
        query = page | {"columns[0][data]": "name", "search[value]": text}
        return flower(system, "/tasks/datatable", "POST", data=query).json()["data"]

    settle(system, providers, "van_a", ["p_8841:1"])

    tasks = wait_for(
        lambda: [each for each in search("p_8841:1") if each["name"] == "payments_worker.inquire"], PATIENCE
    )
    assert "now SUCCESS" in tasks[0]["result"]
    assert search("p_8842:1") == []
