"""From `init` to Ctrl-C on real processes, as the deployment, integration and operations pages say."""

import json
import os
import signal
import tomllib
from pathlib import Path

import tomli_w

from tests.acceptance.processes import descendants, still_running, wait_for_output
from tests.docs.terminal import pointed
from tests.support import config
from tests.support.pages import command_lines, snippets, words
from tests.support.waiting import wait_for


def test_a_first_day(system, sandbox, terminal):
    terminal.addresses = {
        "postgresql://payments@db.example/gateway": system.database_url,
        "redis://redis.example/0": system.redis_url,
        "http://127.0.0.1:8000": system.url,
        "http://127.0.0.1:5555": system.flower_url,
        "http://127.0.0.1:8900": sandbox.url,
        # `check` needs something to connect to. test_integration.py takes the events.
        "http://127.0.0.1:8080": sandbox.url,
    }
    terminal.type("payments-worker init")
    path = Path("payments-worker.toml")
    texts = [path.read_text(), *snippets("integration.md", "toml")]
    schedule = {"inquiry_delays": ["0s"], "focus_after": "1s", "focused_delays": ["1h"], "sweep_every": "1s"}
    own = {"port": system.port, "flower": {"port": system.flower_port}, "schedule": schedule}
    settings = config.merged(*(tomllib.loads(pointed(each, terminal.addresses)) for each in texts), own)
    terminal.type(*snippets("integration.md", "sh", "Before you start"))
    terminal.export(OPERATOR_TOKEN=settings["tokens"]["operator"]["oncall"])
    assert os.environ["EVENTS_SECRET"] == settings["events"]["secret"]
    path.write_text(tomli_w.dumps(settings))

    *preparations, up = command_lines(snippets("deployment.md", "sh")[0])
    terminal.type("\n".join(preparations))
    system.environment = dict(os.environ)
    system.spawn("up", words(up))
    wait_for_output(system, "up", "payments-worker is up")

    def transaction():
        token = os.environ["PAYMENTS_WORKER_TOKEN"]
        return system.request("GET", "/v1/transactions/p_8841:1", token).json()

    def actors():
        return [each["actor"] for each in transaction()["history"] if "actor" in each]

    terminal.shell(*snippets("integration.md", "sh", "Over HTTP"))
    wait_for(lambda: transaction()["focused"], timeout=60)
    calls = command_lines(*snippets("operations.md", "sh", "By task call"))
    for number, call in enumerate(calls, 1):
        printed = terminal.type(call)
        wait_for(lambda number=number: len(actors()) == len(sandbox.calls("p_8841:1")) - 1 == number, 60)
    assert actors() == ["kim", "kim", "oncall"]
    page = f"{system.flower_url}/task/{json.loads(printed)['task-id']}"
    login = ("oncall", os.environ["OPERATOR_TOKEN"])
    wait_for(lambda: "applied" in system.http.get(page, auth=login, timeout=30).text, timeout=60)

    children = descendants(system.processes["up"].pid)
    assert system.kill("up", signal.SIGINT) == 0
    wait_for(lambda: not still_running(children), timeout=60)
