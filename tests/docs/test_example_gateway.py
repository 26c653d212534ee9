import json
import shutil
import signal
import tomllib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import requests

from payments_worker.launcher.embedded import free_port
from payments_worker.transport.webhooks import signed_headers
from tests.acceptance.processes import descendants, still_running, wait_for_output
from tests.docs.terminal import pointed
from tests.support import config
from tests.support.pages import EXAMPLE, ROOT, snippets
from tests.support.servers import execute
from tests.support.waiting import wait_for

FOLDER = ROOT / "examples" / "gateway"


class Gateway:
    def __init__(self, system, sandbox):
        port = free_port()
        self.system, self.url = system, f"http://127.0.0.1:{port}"
        here = {
            "events": {"url": f"{self.url}/hooks/payments", "secret": config.EVENTS_SECRET},
            "providers": {"van_a": {"base_url": sandbox.url, "resend_after": "1s"}},
            "source": {"url": system.database_url, "every": "500ms"},
            "schedule": {"focus_after": "5s"},
        }
        here["providers"]["van_a"]["not_found_after"] = "4s"
        system.configure(**config.merged(tomllib.loads((FOLDER / "payments-worker.toml").read_text()), here))
        own = {"PAYMENTS_WORKER_URL": system.url, "PAYMENTS_WORKER_TOKEN": config.GATEWAY}
        system.environment |= own | {"PROVIDER_URL": sandbox.url, "EVENTS_SECRET": config.EVENTS_SECRET}
        system.spawn("gateway", ["uvicorn", "gateway:app", "--app-dir", str(FOLDER), "--port", str(port)])

    def is_up(self):
        with suppress(requests.ConnectionError):
            return self.system.http.get(f"{self.url}/payments/none", timeout=30).ok

    def pay(self, payment_id):
        order = {"amount_minor": 4990, "currency": "EUR", "card_token": f"tok-{payment_id}"}
        reply = self.system.http.post(f"{self.url}/payments/{payment_id}", json=order, timeout=60)
        return reply.json()["status"] if reply.ok else reply.status_code

    def push(self, event, secret=config.EVENTS_SECRET):
        body = json.dumps(event).encode()
        headers = signed_headers([secret], event["id"], datetime.now(UTC), body)
        return self.system.http.post(f"{self.url}/hooks/payments", body, headers=headers).status_code

    def charges(self):
        return dict(execute(self.system.database_url, "SELECT id, status FROM charges"))


def test_the_gateway_survives_an_outage_of_the_provider_and_one_of_our_api(system, sandbox):
    gateway = Gateway(system, sandbox)
    system.start("api", "worker", "beat")
    wait_for(gateway.is_up, timeout=60)
    sandbox.script("declined:1", decline="51")
    assert [gateway.pay(name) for name in ("calm", "calm", "declined")] == ["SUCCESS", 409, "FAILED"]

    sandbox.configure(outage="error")
    assert [gateway.pay("unsent") for _ in range(2)] == ["TIMEOUT", 409]
    system.kill("api")
    assert gateway.pay("unsent-unreported") == "TIMEOUT"
    sandbox.heal()
    sandbox.script("unreported:1", sends=["reset"])
    sandbox.script("unreported-declined:1", sends=["error_after"], decline="05")
    names = ("unreported", "unreported", "unreported-declined", "offline")
    assert [gateway.pay(name) for name in names] == ["TIMEOUT", 409, "TIMEOUT", "SUCCESS"]
    system.start("api")

    wait_for(lambda: set(gateway.charges().values()) == {"SUCCESS", "FAILED"}, timeout=90)
    charges = gateway.charges()
    assert {name: sandbox.standing(name) for name in charges} == {
        name: int(status == "SUCCESS") for name, status in charges.items()
    }
    assert {name for name, status in charges.items() if status == "FAILED"} == {
        "declined:1",
        "unreported-declined:1",
        "unsent-unreported:1",
    }
    assert len(sandbox.movements()) == len(charges) - 3 == 4
    assert gateway.pay("unreported") == 409

    told = next(each for each in system.events() if each["type"] == "transaction.succeeded")
    wait_for(lambda: (told["id"],) in execute(system.database_url, "SELECT id FROM events_seen"))
    altered = told | {"type": "transaction.failed", "sequence": 99}
    assert gateway.push(altered) == 204
    assert gateway.push(altered | {"id": "evt_forged"}, config.CALLBACK_SECRET) == 401
    assert gateway.charges() == charges


def test_the_examples_readme_runs(system, terminal):
    ports = {"8000": str(system.port), "8080": str(free_port()), "8900": str(free_port())}
    terminal.addresses = ports
    start, pay = snippets(EXAMPLE, "sh")
    start = start.replace("payments-worker sandbox", "payments-worker sandbox --port 8900")
    shutil.copy(FOLDER / "gateway.py", ".")
    Path("payments-worker.toml").write_text(pointed((FOLDER / "payments-worker.toml").read_text(), ports))
    del system.environment["PAYMENTS_WORKER_CONFIG"]

    shell = system.spawn("example", ["sh", "-ec", pointed(start, ports) + "wait"])
    for greeting in ("payments-worker is up", "Uvicorn running", "Sandbox provider listening"):
        wait_for_output(system, "example", greeting)
    *paying, ask = pay.splitlines()
    assert '"status":"TIMEOUT"' in terminal.type("\n".join(paying))
    wait_for(lambda: '"status":"SUCCESS"' in terminal.type(ask), timeout=60)
    assert "This payment is authorised" in terminal.type(paying[1])

    children = descendants(shell.pid)
    system.kill("example", signal.SIGTERM)
    wait_for(lambda: not still_running(children), timeout=60)
