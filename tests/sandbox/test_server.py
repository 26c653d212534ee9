"""The sandbox over real HTTP."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from click.testing import CliRunner
from standardwebhooks import Webhook

from payments_worker.cli.sandbox import sandbox as sandbox_command
from payments_worker.sandbox import SandboxError, SandboxServer
from tests.support.waiting import wait_for

SECRET = "whsec_c2FuZGJveC10ZXN0LXNlY3JldC0wMTIzNDU2Nzg5"
ORDER = {"transaction_id": "p/1:1", "amount_minor": 4990, "currency": "EUR"}
ID, ENCODED = "p/1:1", "p%2F1%3A1"


def send(url, timeout=10):
    return requests.post(f"{url}/transactions", json=ORDER, headers={"Idempotency-Key": ID}, timeout=timeout)


def control(sandbox, method, route, body=None):
    return requests.request(method, f"{sandbox.url}/_sandbox/{route}", json=body, timeout=10)


def test_a_lost_reply_really_times_out_and_the_money_has_moved(sandbox, sandbox_b):
    sandbox.script(ID, sends=["reply_lost"])
    with pytest.raises(requests.ReadTimeout):
        send(sandbox.url, timeout=(10, 0.1))
    wait_for(lambda: sandbox.standing(ID))
    assert requests.get(f"{sandbox.url}/transactions/{ENCODED}").json()["status"] == "SUCCESS"
    assert [call.kind for call in sandbox.calls(ID)] == ["send", "inquiry"]
    assert sandbox_b.status(ID) == "NOT_FOUND"


def test_a_reset_closes_the_connection_without_a_reply(sandbox, caplog):
    sandbox.script(ID, sends=["reset"])
    with pytest.raises(requests.ConnectionError):
        send(sandbox.url)
    assert sandbox.standing(ID) == 1
    assert caplog.records == []


def test_concurrent_sends_under_one_key_charge_once(sandbox):
    with ThreadPoolExecutor(10) as pool:
        references = {reply.json()["provider_reference"] for reply in pool.map(send, [sandbox.url] * 10)}
    assert references == {movement.provider_reference for movement in sandbox.movements()}
    assert len(references) == 1


def test_stopping_ends_calls_that_hang_and_leaves_the_ledger_readable():
    with ThreadPoolExecutor(1) as pool:
        with SandboxServer(faults={"reply_lost": 1}) as sandbox:
            call = pool.submit(send, sandbox.url)
            wait_for(sandbox.calls)
        assert isinstance(call.exception(), requests.ConnectionError)
    assert sandbox.statuses() == {ID: "SUCCESS"}


@pytest.fixture
def receiver():
    """Verifies callbacks, and refuses the first."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received.append(Webhook(SECRET).verify(body, dict(self.headers))["status"])
            self.send_response_only(500 if len(server.received) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_a_late_landing_calls_back_by_itself_until_acknowledged(sandbox, receiver):
    sandbox.configure(callback_url=receiver.url, callback_secret=SECRET, callback_retry_seconds=[0.01] * 5)
    sandbox.configure(hang_seconds=0)
    sandbox.script(ID, sends=["lands_late"], late_seconds=0.05)
    with pytest.raises(requests.ConnectionError):
        send(sandbox.url)
    wait_for(lambda: receiver.received == ["SUCCESS", "SUCCESS"])
    sandbox.call_back(ID)
    wait_for(lambda: len(sandbox.deliveries(ID)) == 3)
    assert sorted(delivery.reply_status for delivery in sandbox.deliveries(ID)) == [204, 204, 500]


def test_the_api_key_guards_the_protocol_and_the_controls(sandbox):
    sandbox.configure(api_key="sk_1")
    for path, status in [("/transactions/t", 404), ("/_sandbox/ledger", 200)]:
        replies = [
            requests.get(sandbox.url + path, headers=headers)
            for headers in ({}, {"Authorization": "Bearer é"}, {"Authorization": "Bearer sk_1"})
        ]
        assert [reply.status_code for reply in replies] == [401, 401, status]


def test_control_routes_steer_the_provider_and_read_its_books(sandbox):
    seeds = [{**ORDER, "status": "PROCESSING"}, {**ORDER, "transaction_id": "no", "status": "FAILED"}]
    assert control(sandbox, "POST", "ledger", seeds).status_code == 204
    control(sandbox, "PUT", f"transactions/{ENCODED}/script", {"sends": ["error"]})
    assert send(sandbox.url).status_code == 503
    control(sandbox, "PATCH", "faults", {"inquiry_html": 1})
    assert requests.get(f"{sandbox.url}/transactions/no").headers["Content-Type"] == "text/html"
    control(sandbox, "PATCH", "settings", {"outage": "rate_limit"})
    assert send(sandbox.url).headers["Retry-After"] == "1"
    control(sandbox, "POST", f"transactions/{ENCODED}/finish")
    control(sandbox, "POST", "heal")
    assert requests.get(f"{sandbox.url}/transactions/no").json()["code"] == "05"

    account = control(sandbox, "GET", f"transactions/{ENCODED}").json()
    assert (account["standing"], [call["fault"] for call in account["calls"]]) == (
        1,
        ["error", "rate_limited"],
    )
    assert control(sandbox, "GET", "ledger").json()["statuses"] == {ID: "SUCCESS", "no": "FAILED"}
    assert len(control(sandbox, "GET", "calls").json()["calls"]) == 4
    assert control(sandbox, "GET", "settlement.csv").text == sandbox.settlement_csv()
    assert f"{ID},49.90,EUR,SUCCESS" in sandbox.settlement_csv()
    assert ID not in control(sandbox, "GET", "settlement.csv?date=2001-01-01").text


def test_bulk_seeding_may_be_larger_than_a_send(sandbox):
    seeds = [{**ORDER, "transaction_id": f"{number:0>1000}"} for number in range(1100)]
    assert control(sandbox, "POST", "ledger", seeds).status_code == 204
    assert len(sandbox.statuses()) == 1100
    assert requests.post(f"{sandbox.url}/transactions", json=seeds).status_code == 413


@pytest.mark.parametrize(
    ("method", "route", "body", "named"),
    [
        ("PATCH", "faults", {"reply_lots": 0.1}, "reply_lots"),
        ("PATCH", "faults", {"slow": 0.6, "error": 0.6}, "cannot total over 1"),
        ("PATCH", "settings", {"callback_url": "http://127.0.0.1/x"}, "callback_secret"),
        ("PATCH", "settings", {"callback_secret": "whsec_"}, "callback_secret"),
        ("PUT", "transactions/t/script", {"sends": ["refused"]}, "sends[0]"),
        ("POST", "ledger", [ORDER, {**ORDER, "amount_minor": -1}], "[1].amount_minor"),
        ("POST", "transactions/t/callback", None, "not in the ledger"),
        ("GET", "settlement.csv?date=today", None, "date"),
    ],
)
def test_a_bad_control_call_names_the_cause_and_changes_nothing(sandbox, method, route, body, named):
    reply = control(sandbox, method, route, body)
    assert reply.status_code == 422
    assert named in reply.json()["error"]
    assert sandbox.statuses() == {}


def test_a_taken_port_is_explained(sandbox):
    with pytest.raises(SandboxError, match="Choose another host or port"):
        SandboxServer(port=int(sandbox.url.rpartition(":")[2]))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--fault", "typo=1"], "typo"),
        (["--fault", "slow=2"], "slow"),
        (["--fault", "slow=often"], "often"),
        (["--host", "0.0.0.0"], "needs an API key"),
    ],
)
def test_the_command_refuses_bad_options(arguments, named):
    result = CliRunner().invoke(sandbox_command, ["--port", "0", *arguments])
    assert result.exit_code != 0
    assert named in result.stderr


def test_the_command_serves_its_faults_and_stops_cleanly():
    program = "from payments_worker.cli.sandbox import sandbox; sandbox()"
    options = ["--port", "0", "--fault", "decline=1", "--fault", "decline_codes=43"]
    with subprocess.Popen(
        [sys.executable, "-c", program, *options], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert send(process.stdout.readline().split()[-1]).json()["code"] == "43"
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_callback_that_nothing_answers_is_tried_again(sandbox, receiver):
    receiver.shutdown()
    receiver.server_close()
    sandbox.configure(callback_url=receiver.url, callback_secret=SECRET, callback_retry_seconds=[0.01])
    sandbox.seed(ID, 4990, "EUR")
    wait_for(lambda: [delivery.reply_status for delivery in sandbox.deliveries()] == [None, None])
