"""The operator's page, followed line by line. test_deployment.py makes its task calls."""

import csv
import json
from datetime import timedelta
from pathlib import Path

import pytest

from payments_worker.services import restores
from tests.operators.conftest import Operator
from tests.rules.helpers import paid
from tests.support import config
from tests.support.pages import snippets

NAMES = [f"p_{8841 + number}:1" for number in range(4)]


def steps(heading):
    return snippets("operations.md", "sh", heading)


@pytest.fixture
def outage(served, terminal, monkeypatch):
    """van_a has not answered for two hours, and neither has the gateway."""
    terminal.cli = Operator(monkeypatch, served)
    terminal.addresses = {"http://127.0.0.1:8000": served.url}
    terminal.export(OPERATOR_TOKEN=config.OPERATOR)
    served.gateway_status = 503
    for name in NAMES:
        served.script(name, inquiries=("error",), repeat_last=True)
        served.report(name)
    served.clock.time += timedelta(hours=2)
    served.run(seconds=1)
    return served


def test_an_incident(outage, terminal):
    look, pause, recover, resolve, resend = steps("An incident")
    first, *rest = NAMES

    printed = terminal.type(look)
    assert [each for each in ("4 open, 4 focused", "no answer", '{"alerts":') if each not in printed] == []

    terminal.type(pause)
    outage.seed("meanwhile")
    outage.report("meanwhile")
    outage.run(seconds=1)
    assert outage.calls("meanwhile", "inquiry") == []

    outage.script(first)
    outage.seed(first)
    terminal.type(recover)
    outage.run(seconds=10)
    assert outage.state("meanwhile") == "SUCCESS"
    assert sorted(outage.cases()) == [(name, "focused") for name in rest]

    terminal.type(resolve)
    assert ([outage.state(name) for name in NAMES], outage.cases()) == (["SUCCESS"] + ["FAILED"] * 3, [])

    outage.gateway_status = 200
    record = terminal.type(resend)
    outage.run(seconds=1)
    assert len(outage.pushed) == len(outage.events())
    assert [each for each in ("their desk", "recovered", "4711", "is back") if each not in record] == []


def test_listing_and_exporting(outage, terminal):
    printed = terminal.type(*steps("Listing and exporting"))

    exported = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert sorted(each["transaction_id"] for each in exported) == NAMES
    assert [printed.count(name) >= 2 for name in NAMES] == [True] * 4
    with Path("month-end.csv").open(encoding="utf-8-sig") as file:
        assert sorted(row["transaction_id"] for row in csv.DictReader(file)) == NAMES


def test_resolving_and_then_closing_the_cases_of_late_successes(outage, terminal):
    outage.report("recent")

    terminal.type(*steps("Re-driving and resolving"))
    assert [outage.state(name) for name in [*NAMES, "recent"]] == ["SUCCESS", *["FAILED"] * 3, "TIMEOUT"]

    outage.tell(NAMES[1], "SUCCESS")
    cases = {each["reason"]: each["id"] for each in terminal.cli.json("cases")["cases"]}
    assert cases.keys() == {"late_success", "operator_overruled"}
    (script,) = steps("Cases")
    assert NAMES[1] in terminal.type(script.replace("close 17", f"close {cases['operator_overruled']}"))
    assert outage.cases() == []


def test_rolling_out(make_cli, terminal):
    terminal.cli = make_cli(providers={"van_a": {"mode": "observe"}})
    world = terminal.cli.world
    compare, look, switch, close = steps("Rolling out from observe to active")
    for name in ("p:1", "p:2"):
        world.seed(name)
        world.report(name, payment_id="p")
        world.run(minutes=1)

    assert "would reverse" in terminal.type(compare)
    assert "p:2" in terminal.type(look)
    assert world.van_a.ledger.standing("p:2") == 1

    terminal.type(switch)
    world.run(seconds=10)
    assert world.van_a.ledger.standing("p:2") == 0

    assert "REVERSED" in terminal.type(close)
    assert world.cases() == []


def test_releasing_what_the_brake_holds(make_cli, terminal):
    terminal.cli = make_cli(brake={"reversals": 1})
    world = terminal.cli.world
    for name in ("p:1", "q:1", "p:2", "q:2"):
        paid(world, name, payment_id=name[0])
    assert world.van_a.ledger.standing("q:2") == 1

    assert "q:2" in terminal.type(*steps("Releasing what is held"))
    world.run(seconds=10)

    assert world.van_a.ledger.standing("q:2") == 0


def test_resuming_after_a_restore(make_cli, terminal):
    terminal.cli = make_cli()
    world = terminal.cli.world
    paid(world, "p:1")
    restores.watch(world.core)
    world.core.database.run("UPDATE payments_worker.continuity SET mark = mark - 1")
    world.api.post("/v1/payments/p:1/cancel")
    world.run(seconds=10)

    assert "p:1" in terminal.type(*steps("After a restore"))
    world.run(seconds=10)

    assert world.van_a.ledger.standing("p:1") == 0
