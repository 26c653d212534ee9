import json
import re
import shutil
import signal
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from payments_worker.launcher.embedded import free_port
from payments_worker.transport.webhooks import signed_headers
from tests.acceptance.processes import descendants, still_running, wait_for_output
from tests.docs.terminal import pointed
from tests.support import config
from tests.support.pages import EXAMPLE, ROOT, snippets
from tests.support.servers import execute
from tests.support.waiting import wait_for

FOLDER = ROOT / "examples" / "gateway"
TWINS = ("gateway", "async_gateway")


class Gateway:
    def __init__(self, system, sandbox):
        ports = {twin: free_port() for twin in TWINS}
        self.urls = {twin: f"http://127.0.0.1:{port}" for twin, port in ports.items()}
        self.system, self.url = system, self.urls["async_gateway"]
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
        # One after the other, as each creates the tables that they share.
        for twin, port in ports.items():
            system.spawn(twin, ["uvicorn", f"{twin}:app", "--app-dir", str(FOLDER), "--port", str(port)])
            wait_for_output(system, twin, "Uvicorn running")

    def pay(self, twin, payment_id):
        order = {"amount_minor": 4990, "currency": "EUR", "card_token": f"tok-{payment_id}"}
        reply = self.system.http.post(f"{self.urls[twin]}/payments/{payment_id}", json=order, timeout=60)
        return reply.json()["status"] if reply.ok else reply.status_code

    def push(self, event, secret=config.EVENTS_SECRET):
        body = json.dumps(event).encode()
        headers = signed_headers([secret], event["id"], datetime.now(UTC), body)
        return self.system.http.post(f"{self.url}/hooks/payments", body, headers=headers).status_code

    def charges(self):
        return dict(execute(self.system.database_url, "SELECT id, status FROM charges"))


def test_both_gateways_survive_impatient_customers_and_outages_of_the_provider_and_our_api(system, sandbox):
    gateway = Gateway(system, sandbox)
    system.start("api", "worker", "beat")

    def both(*names):
        """Each twin's answers, to payments of its own."""
        first, second = ([gateway.pay(twin, f"{twin}-{name}") for name in names] for twin in TWINS)
        assert first == second
        return first

    def script(name, **script):
        for twin in TWINS:
            sandbox.script(f"{twin}-{name}:1", **script)

    script("declined", decline="51")
    assert both("calm", "calm", "declined", "declined") == ["SUCCESS", 409, "FAILED", "SUCCESS"]
    script("impatient", sends=["reset"])
    with ThreadPoolExecutor(8) as customers:
        clicks = [customers.submit(gateway.pay, twin, f"{TWINS[0]}-impatient") for twin in TWINS * 4]
    assert [each.result() for each in clicks].count(409) == 7

    sandbox.configure(outage="error")
    assert both("unsent", "unsent") == ["TIMEOUT", 409]
    system.kill("api")
    assert both("unsent-unreported") == ["TIMEOUT"]
    sandbox.heal()
    script("unreported", sends=["reset"])
    script("unreported-declined", sends=["error_after"], decline="05")
    assert both("unreported", "unreported", "unreported-declined") == ["TIMEOUT", 503, "TIMEOUT"]
    assert both("offline", "offline", "calm") == ["SUCCESS", 503, 503]
    system.start("api")
    # The gate may not have heard of these yet.
    for twin in TWINS:
        gateway.pay(twin, f"{twin}-offline")

    wait_for(lambda: set(gateway.charges().values()) == {"SUCCESS", "FAILED"}, timeout=90)
    charges = gateway.charges()
    assert {name: sandbox.standing(name) for name in charges} == {
        name: int(status == "SUCCESS") for name, status in charges.items()
    }
    paid = [name.rpartition(":")[0] for name, status in charges.items() if status == "SUCCESS"]
    assert len(sandbox.movements()) == len(paid) == len(set(paid))
    surely = ("calm", "declined", "unreported", "offline")
    assert set(paid) >= {f"{twin}-{name}" for twin in TWINS for name in surely} | {f"{TWINS[0]}-impatient"}
    assert both("unreported", "offline") == [409, 409]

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
    for name in ("gateway.py", "books.py"):
        shutil.copy(FOLDER / name, ".")
    Path("payments-worker.toml").write_text(pointed((FOLDER / "payments-worker.toml").read_text(), ports))
    del system.environment["PAYMENTS_WORKER_CONFIG"]

    shell = system.spawn("example", ["sh", "-ec", pointed(start, ports) + "wait"])
    for greeting in ("payments-worker is up", "Uvicorn running", "Sandbox provider listening"):
        wait_for_output(system, "example", greeting)
    *paying, ask = pay.splitlines()
    # On a busy machine, the example's wait may end first.
    assert re.search('"status":"(SUCCESS|TIMEOUT)"', terminal.type("\n".join(paying)))
    wait_for(lambda: '"status":"SUCCESS"' in terminal.type(ask), timeout=60)
    assert "This payment is authorised" in terminal.type(paying[1])

    children = descendants(shell.pid)
    system.kill("example", signal.SIGTERM)
    wait_for(lambda: not still_running(children), timeout=60)
