import json
import os
import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest
import redis
import tomli_w
from msgspec import structs

from payments_worker.domain.events import EventType, PaymentData, TransactionData
from payments_worker.domain.model import PaymentState
from payments_worker.services.backlog import source
from payments_worker.services.forms import EvidenceForm, ReportForm
from payments_worker.settings.source import Source
from payments_worker.transport.webhooks import signed_headers
from tests.support import config
from tests.support.pages import DOCS, snippets
from tests.support.servers import execute

PAGE = (DOCS / "integration.md").read_text()


@pytest.fixture
def gateway_environment(served, monkeypatch):
    monkeypatch.setenv("PAYMENTS_WORKER_URL", served.url)
    monkeypatch.setenv("PAYMENTS_WORKER_TOKEN", config.GATEWAY)
    monkeypatch.setenv("EVENTS_SECRET", config.EVENTS_SECRET)


def shell(script, **options):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_curl_commands_integrate_a_gateway(served, gateway_environment):
    served.seed("p_8841:1")
    for script in snippets("integration.md", "sh"):
        shell(script)
        served.run(seconds=1)

    assert served.events("p_8841:1") == ["checking", "succeeded", "reversing", "reversed"]
    assert (served.van_a.ledger.standing("p_8841:1"), served.payment("p_9000").state) == (0, "authorised")
    (shown,) = map(json.loads, snippets("integration.md", "json"))
    real = served.pushed[shown["sequence"] - 1]
    assert (real["type"], real.keys(), real["data"].keys()) == (
        shown["type"],
        shown.keys(),
        shown["data"].keys(),
    )


def test_the_shell_signature_is_the_one_we_send(gateway_environment):
    headers = signed_headers([config.EVENTS_SECRET], "evt_1", datetime.now(UTC), b'{"id": "evt_1"}')
    (function,) = [each for each in snippets("integration.md", "sh") if each.startswith("signature")]

    printed = shell(f"{function}signature evt_1 {headers['webhook-timestamp']}", input='{"id": "evt_1"}')

    assert printed.strip() == headers["webhook-signature"]


def test_the_python_snippets_integrate_a_gateway(served, gateway_environment, sandbox, redis_url):
    page = {}
    # The sharing test runs the Celery snippet.
    exec("\n".join(each for each in snippets("integration.md", "python") if "send_task" not in each), page)
    order = {"transaction_id": "t-1", "amount_minor": 4990, "currency": "EUR"}
    sandbox.script("t-1", sends=["reset"])
    served.seed("t-1")

    assert page["charge"](f"{sandbox.url}/transactions", order, provider="van_a", **order) == "TIMEOUT"
    assert page["report"](datetime.now(UTC), provider="van_a", **order)["status"] in (200, 202)
    page["while_locked"](redis.Redis.from_url(redis_url), "t-1", lambda: served.tell("t-1", "SUCCESS"))
    assert served.state("t-1") == "TIMEOUT"
    served.run(seconds=2)

    body = json.dumps(served.pushed[-1]).encode()
    headers = signed_headers([config.EVENTS_SECRET], "evt_1", datetime.now(UTC), body)
    assert page["on_event"](body, headers)["type"] == "transaction.succeeded"


def test_the_pages_name_every_field_event_and_setting():
    names = [*ReportForm.model_fields, *EvidenceForm.model_fields, *EventType]
    names += [f"payment.{state}" for state in PaymentState]
    names += [each.name for data in (TransactionData, PaymentData) for each in structs.fields(data)]

    assert [name for name in names if f"`{name}`" not in PAGE] == []
    assert [
        name for name in Source.model_fields if f"`{name}`" not in (DOCS / "backlog.md").read_text()
    ] == []


def test_the_table_of_roles_is_true(world):
    table = [line.split("|")[1:5] for line in PAGE.splitlines() if re.match(r"\| `(GET|POST) ", line)]
    assert len(table) == 3
    for routes, *allowed in table:
        for method, path in re.findall(r"`(\w+) (\S+)`", routes):
            statuses = [
                world.api.request(method, path.format(id="x"), headers=config.bearer(token)).status_code
                for token in (config.GATEWAY, config.OPERATOR, config.VIEWER)
            ]
            assert [each != 403 for each in statuses] == ["yes" in each for each in allowed], path


def test_the_import_commands_run(world, tmp_path, database_url, redis_url):
    (tmp_path / "backlog.csv").write_text(snippets("backlog.md", "csv")[0])
    (tmp_path / "payments-worker.toml").write_text(tomli_w.dumps({"providers": world.settings.providers}))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "DATABASE_URL": database_url, "REDIS_URL": redis_url}

    printed = shell(snippets("backlog.md", "sh")[0], cwd=tmp_path, env=environment)

    assert re.findall(r"^(Would import|Imported) 2;", printed, re.M) == ["Would import", "Imported"]
    assert [world.transaction(name).amount_minor for name in ("t-1001", "t-1002")] == [4990, 12000]


def test_the_source_section_polls(make_world, database_url):
    execute(
        database_url,
        """CREATE TABLE charges AS SELECT 7 AS id, 'p' AS payment_id, 'van_a' AS provider,
        4990 AS amount_minor, 'EUR' AS currency,
        timestamptz '2027-01-04 08:59Z' AS sent_at, 'TIMEOUT' AS status""",
    )
    section = tomllib.loads(snippets("backlog.md", "toml")[0])["source"]
    world = make_world(source=section | {"url": database_url})

    assert source.poll(world.core, world.settings.source) == {"accepted": 1}
