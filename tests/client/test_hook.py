import pickle
import socket
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import redis
import redis_lock
import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from payments_worker import Client, InvalidRequest, OutcomeUnknown, TransactionBusy, Unavailable
from payments_worker.client import lock
from tests.support.waiting import wait_for

CHARGE = {"transaction_id": "p_1:1", "provider": "van_a", "amount_minor": 4990, "currency": "EUR"}
APPROVED = (200, {"status": "SUCCESS"})


def charge(client, url, timeout=10, **options):
    with client.watch(**CHARGE | options) as call:
        return call.post(url, json={}, timeout=timeout).json()


def unknown(client, block, **options):
    with pytest.raises(OutcomeUnknown) as caught, client.watch(**CHARGE | options) as call:
        block(call)
    return caught.value


@pytest.fixture
def store(redis_url, monkeypatch):
    monkeypatch.setattr(lock, "REDIS_WAIT_SECONDS", 10)
    with redis.Redis.from_url(redis_url) as client:
        yield client


@pytest.mark.parametrize("status", [200, 402])
def test_an_approval_or_decline_is_not_reported(client, api, serve, status):
    assert charge(client, serve((status, {"code": "51"})).url) == {"code": "51"}
    assert api.seen == []


@pytest.mark.parametrize("own_call", [False, True])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("silence", "read"),
        ("stall_body", "read"),
        ("hang_up", "socket"),
        ("reset", "socket"),
        ("garbage", "socket"),
        ("cut_body", "socket"),
        ("cut_headers", "read"),
        ((502, {}), "read"),
        ((408, {}), "read"),
        ((200, b"<html>Maintenance</html>"), "read"),
    ],
)
def test_every_lost_answer_is_reported_with_its_type(client, api, serve, fault, expected, own_call):
    url, timeout = serve(fault).url, (10, 0.1 if fault in ("silence", "stall_body") else 10)

    def block(call):
        (
            call.check(requests.post(url, timeout=timeout)) if own_call else call.post(url, timeout=timeout)
        ).json()

    error = unknown(client, block)

    assert (error.reported, error.timeout_type) == (True, expected)
    assert [(seen.path, seen.body) for seen in api.seen] == [("/v1/timeouts", error.report)]


def test_a_report_that_was_kept_can_be_sent_later(client, api, serve):
    kept = unknown(Client(serve((503, {})).url, "gateway-token"), lambda call: call.unknown("busy")).report

    client.report_timeout(**kept)

    assert [seen.body for seen in api.seen] == [kept]


def test_the_report_has_the_fields_and_the_time_of_sending(client, api, serve):
    url, before = serve("silence").url, datetime.now(UTC)

    unknown(client, lambda call: call.post(url, timeout=0.05), payment_id="p_1", request={"token": "t"})

    report = api.seen[0].body
    assert before <= datetime.fromisoformat(report.pop("sent_at")) <= datetime.now(UTC)
    assert report.pop("duration_ms") >= 50
    assert report == CHARGE | {"payment_id": "p_1", "request": {"token": "t"}, "timeout_type": "read"}


@pytest.mark.parametrize("fault", ["reset", "cut_body", (502, {})])
@pytest.mark.parametrize(
    ("stated", "sent", "reported"),
    [
        (None, [None], None),
        (None, ["k"], "k"),
        (None, ["k", "k"], "k"),
        (None, ["k", "other"], None),
        (None, [None, "k"], None),
        (None, ["k" * 301], None),
        ("k", [None], "k"),
        ("k", ['"k"'], "k"),
        ("k", ["other"], None),
    ],
)
def test_only_a_key_known_to_be_sent_is_reported(client, serve, fault, stated, sent, reported):
    url = serve(fault).url

    def block(call):
        for key in sent:
            with suppress(Exception):
                call.post(url, headers={"idempotency-key": key} if key else {})

    assert unknown(client, block, idempotency_key=stated).report.get("idempotency_key") == reported


@pytest.mark.parametrize("fault", ["reset", (502, {})])
def test_the_key_is_seen_on_a_session_and_on_a_call_of_ones_own(client, serve, fault):
    url, session = serve(fault).url, requests.Session()
    session.headers["Idempotency-Key"] = "k"
    for block in (lambda call: call.post(url), lambda call: call.check(session.post(url))):
        assert unknown(client, block, session=session).report["idempotency_key"] == "k"


def test_a_refused_connection_was_never_sent(client, closed_url):
    assert unknown(client, lambda call: call.post(closed_url)).timeout_type == "connection"


def test_a_connection_that_times_out_was_never_sent(client, idle_socket, closed_url):
    idle_socket.listen(0)
    with ExitStack() as queued:
        with suppress(TimeoutError):
            while True:
                queued.enter_context(socket.create_connection(idle_socket.getsockname(), 0.1))
        error = unknown(client, lambda call: call.post(closed_url, timeout=0.1))
    assert isinstance(error.__cause__, requests.ConnectTimeout)
    assert error.timeout_type == "connection"


def test_a_refusal_after_a_redirect_may_have_been_sent(client, serve, closed_url):
    url = serve((307, b"", {"Location": closed_url})).url
    assert unknown(client, lambda call: call.check(requests.post(url))).timeout_type == "socket"
    assert "HTTP 307" in str(unknown(client, lambda call: call.post(url)))


def test_a_refusal_after_the_sessions_own_retry_may_have_been_sent(client, idle_socket, closed_url):
    def take_one_and_go_down():
        with idle_socket.accept()[0] as connection:
            connection.recv(65536)
            idle_socket.close()

    idle_socket.listen()
    threading.Thread(target=take_one_and_go_down, daemon=True).start()
    session = requests.Session()
    session.mount("http://", HTTPAdapter(max_retries=Retry(1, allowed_methods=None)))

    error = unknown(client, lambda call: call.post(closed_url), session=session)

    assert "refused" in str(error.__cause__)
    assert error.timeout_type == "socket"


def test_a_response_that_was_never_handed_over_is_unknown(client, serve):
    url = serve((500, {})).url
    assert "call.check(response)" in str(unknown(client, lambda call: requests.post(url)))


def test_a_failure_swallowed_inside_the_block_is_still_reported(client, serve):
    url = serve("reset", (409, {})).url

    def retry(call):
        with suppress(Exception):
            call.post(url)
        call.post(url)

    assert unknown(client, retry).timeout_type == "socket"


def test_the_gateways_own_error_after_an_answer_passes_through(client, api, serve):
    with pytest.raises(requests.HTTPError), client.watch(**CHARGE) as call:
        call.post(serve((402, {})).url).raise_for_status()
    assert api.seen == []


def test_a_worker_told_to_exit_in_mid_call_reports_and_exits(client, api):
    with pytest.raises(SystemExit), client.watch(**CHARGE):
        raise SystemExit
    assert api.seen[0].body["timeout_type"] == "socket"


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"amount_minor": 49.9}, "amount_minor"),
        ({"paymentid": "p"}, "paymentid"),
        ({"kind": "payment"}, "kind"),
        ({"currency": "EURO"}, "currency"),
        ({"request": {"a": Decimal(1)}}, "Decimal"),
        ({"wait": 31}, "wait"),
        ({"declines": [KeyError]}, "declines"),
        ({"unknown_if": "PROVIDER_ERROR"}, "unknown_if"),
    ],
)
def test_a_faulty_report_is_refused_before_money_moves(client, serve, mistake, named):
    provider = serve(APPROVED)
    with pytest.raises((InvalidRequest, TypeError, ValueError), match=named):
        charge(client, provider.url, **mistake)
    assert provider.seen == []


@pytest.mark.parametrize("fault", ["silence", "drip", "reset", (503, {}), (200, b"<html>")])
def test_a_sick_api_neither_holds_checkout_nor_fails_silently(serve, closed_url, caplog, fault):
    client = Client(serve(fault).url, "gateway-token", checkout_timeout=0.15)

    error = unknown(client, lambda call: call.post(closed_url + "?key=SECRET"), request={"pan": "SECRET"})

    assert not error.reported
    assert isinstance(error.report_error, Unavailable)
    assert "'p_1:1'" in caplog.text
    assert "NOT reported" in caplog.text
    assert "SECRET" not in caplog.text + repr(error)
    assert not pickle.loads(pickle.dumps(error)).reported


def test_the_lock_covers_the_call_and_is_released_before_the_report(serve, store):
    lives = []

    def noting_the_lock(step):
        return lambda _: lives.append(store.ttl("lock:txn:p_1:1")) or step

    client = Client(serve(noting_the_lock((202, {}))).url, "gateway-token")
    url = serve(noting_the_lock("reset")).url

    unknown(client, lambda call: call.post(url), redis=store, lock_seconds=30)

    assert 0 < lives[0] <= 30
    assert lives[1] == -2


def test_a_locked_transaction_is_not_sent(client, api, serve, store):
    provider = serve(APPROVED)
    with redis_lock.Lock(store, "txn:p_1:1", expire=30), pytest.raises(TransactionBusy):
        charge(client, provider.url, redis=store)
    assert provider.seen == api.seen == []


def test_a_vanished_lock_does_not_spoil_an_answer(client, serve, store):
    provider = serve(lambda _: store.flushall() and APPROVED)
    assert charge(client, provider.url, redis=store) == APPROVED[1]


def test_a_lock_granted_too_late_is_released(client, serve, store, monkeypatch):
    monkeypatch.setattr(lock, "REDIS_WAIT_SECONDS", 0.05)
    store.client_pause(10_000, all=False)
    assert charge(client, serve(APPROVED).url, redis=store) == APPROVED[1]
    store.client_unpause()
    wait_for(lambda: store.exists("lock-signal:txn:p_1:1"))
    assert not store.exists("lock:txn:p_1:1")


@pytest.mark.parametrize("frozen", [False, True])
def test_a_sick_redis_does_not_stop_checkout(client, serve, idle_socket, caplog, frozen):
    if frozen:
        idle_socket.listen()
    sick = redis.Redis.from_url(f"redis://127.0.0.1:{idle_socket.getsockname()[1]}", socket_timeout=None)
    assert charge(client, serve(APPROVED).url, redis=sick) == APPROVED[1]
    assert "sent without one" in caplog.text
