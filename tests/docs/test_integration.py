"""The gateway's page, and the README's snippet, against the real API."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import redis
from msgspec import structs

from payments_worker import Client, Conflict
from payments_worker.domain.events import EventType, PaymentData, TransactionData
from payments_worker.domain.model import PaymentState
from payments_worker.services.forms import AnsweredForm, EvidenceForm, ReportForm
from payments_worker.transport.webhooks import signed_headers
from tests.support import config
from tests.support.pages import DOCS, README, snippets
from tests.support.waiting import wait_for

PAGE = (DOCS / "integration.md").read_text()


@pytest.fixture
def gateway(served, terminal):
    terminal.export(
        PAYMENTS_WORKER_URL=served.url,
        PAYMENTS_WORKER_TOKEN=config.GATEWAY,
        EVENTS_SECRET=config.EVENTS_SECRET,
    )
    return terminal


def test_the_curl_commands_integrate_a_gateway(served, gateway):
    served.seed("p_8841:1")
    # The first sets the variables, which test_deployment.py uses.
    for script in snippets("integration.md", "sh")[1:]:
        gateway.shell(script)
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


def test_the_shell_signature_is_the_one_we_send(gateway):
    headers = signed_headers([config.EVENTS_SECRET], "evt_1", datetime.now(UTC), b'{"id": "evt_1"}')
    (function,) = [each for each in snippets("integration.md", "sh") if each.startswith("signature")]

    printed = gateway.shell(
        f"{function}signature evt_1 {headers['webhook-timestamp']}", stdin='{"id": "evt_1"}'
    )

    assert printed.strip() == headers["webhook-signature"]


def test_the_python_snippets_integrate_a_gateway(served, gateway, sandbox, redis_url):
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


def test_the_readmes_snippet_ends_a_lost_reply_as_a_success(served, sandbox, capsys):
    (snippet,) = snippets(README, "python")
    sandbox.script("p_8841:1", sends=["reset"])
    client = Client(served.url, config.GATEWAY, checkout_timeout=60)
    names = {"client": client, "provider_url": f"{sandbox.url}/transactions", "card_token": "tok"}
    for provider in served.providers:
        served.seed("p_8841:1", provider)

    with ThreadPoolExecutor() as customer:
        paying = customer.submit(exec, snippet.replace("wait=2", "wait=30"), names)
        wait_for(lambda: served.run(seconds=0) or paying.done(), timeout=60)
        paying.result()

    assert "SUCCESS" in capsys.readouterr().out.splitlines()
    with pytest.raises(Conflict):
        exec(snippet, names)
    assert sandbox.standing("p_8841:1") == len(sandbox.calls()) == 1


def test_the_page_names_every_field_and_event():
    names = [*ReportForm.model_fields, *EvidenceForm.model_fields, *AnsweredForm.model_fields, *EventType]
    names += [f"payment.{state}" for state in PaymentState]
    names += [each.name for data in (TransactionData, PaymentData) for each in structs.fields(data)]

    assert [name for name in names if f"`{name}`" not in PAGE] == []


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
