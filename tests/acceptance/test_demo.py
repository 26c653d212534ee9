"""The demo, and the audit that it rests on."""

import re
import signal
import sys
from pathlib import Path

import pytest

from payments_worker.demo.audit import audit
from tests.acceptance.processes import descendants, still_running, wait_for_output
from tests.support.servers import execute
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(400)

# In place of the storm, money moves that nobody is told of.
CHEATED_DEMO = """
from payments_worker.cli import main
from payments_worker.demo.storm import Progress, Storm

def cheat(storm, show):
    storm._stage.providers["van_a"].seed("unreported", 100, "EUR")
    return Progress(0, 0, {})

Storm.run = cheat
main(["demo"])
"""


def record(transaction_id, state, payment_id=None, **amounts):
    names = {"transaction_id": transaction_id, "payment_id": payment_id or transaction_id}
    paid, returned = {"SUCCESS": (100, 0), "REVERSED": (100, 100)}.get(state, (0, 0))
    return (
        names
        | {"provider": "van_a", "state": state, "paid_minor": paid, "returned_minor": returned}
        | amounts
    )


def test_the_demo_puts_every_story_right_and_keeps_running_until_ctrl_c(system):
    demo = system.spawn("demo", ["payments-worker", "demo", "--keep"])
    wait_for_output(system, "demo", "payments-worker show")
    output = system.log("demo")
    figures = {label: int(count) for label, count in re.findall(r"(?m)^(\w.*?)  +(\d+)\b", output)}

    assert "schedule is compressed" in output
    assert figures["Phantom successes found"] >= 101
    assert figures["Resent with the same key"] >= 10
    assert figures["Compensated through another provider"] == 9
    assert figures["Late duplicates reversed"] == 3
    assert figures["Closed from a settlement file"] == 1
    assert figures["Lost captures found"] == figures["Charges refunded in part"] == 5
    assert figures["Debits returned by the bank"] == 3
    assert "`lookup_blind` fires" in output
    assert figures["Double charges left"] == figures["Differences from the ledgers"] == 0
    url, *login = re.search(r"Flower +(\S+) +user (\S+), password (\S+)", output).groups()
    assert system.http.get(url, auth=tuple(login), timeout=30).ok
    assert system.http.get(re.search(r"Console +(\S+)", output)[1], timeout=30).ok
    # DATABASE_URL named this database.
    assert execute(system.database_url, "SELECT to_regnamespace('payments_worker')") == [(None,)]

    children = descendants(demo.pid)
    assert system.kill("demo", signal.SIGINT) == 0
    wait_for(lambda: not still_running(children), 60)
    assert not Path(re.search(r"Logs +(\S+)", output)[1]).parent.exists()


def test_the_demo_fails_on_a_difference(system):
    demo = system.spawn("demo", [sys.executable, "-c", CHEATED_DEMO])

    assert demo.wait(timeout=300) == 1
    assert "unreported: recorded nothing, ledger SUCCESS" in system.log("demo")


@pytest.mark.parametrize(
    ("state", "status", "agrees"),
    [
        ("SUCCESS", "SUCCESS", True),
        ("FAILED", None, True),
        ("FAILED", "SUCCESS", False),
        ("SUCCESS", None, False),
        ("TIMEOUT", "FAILED", False),
        ("REVERSED", "SUCCESS", False),
        ("REVERSED", "RETURNED", True),
    ],
)
def test_the_audit_compares_each_state_with_the_ledger(sandbox, state, status, agrees):
    if status:
        sandbox.seed("t-1", 100, "EUR", status=status)

    assert audit([record("t-1", state)], {"van_a": sandbox}).is_clean is agrees


@pytest.mark.parametrize("wrong", [{"paid_minor": 99}, {"returned_minor": 0}, {"captured": False}])
def test_the_audit_compares_amounts_too(sandbox, wrong):
    sandbox.seed("t-1", 100, "EUR")
    sandbox.befall("t-1", "refund", amount_minor=30)
    right = record("t-1", "SUCCESS", returned_minor=30)

    assert audit([right], {"van_a": sandbox}).is_clean
    assert not audit([right | wrong], {"van_a": sandbox}).is_clean


def test_the_audit_finds_a_payment_paid_twice_under_one_id_or_two(sandbox):
    for transaction_id, key in [("a", "1"), ("a", "2"), ("b:1", "3"), ("b:2", "4")]:
        sandbox.seed(transaction_id, 100, "EUR", idempotency_key=key)
    records = [
        record("a", "SUCCESS", paid_minor=200),
        record("b:1", "SUCCESS", "b"),
        record("b:2", "SUCCESS", "b"),
    ]

    assert audit(records, {"van_a": sandbox}) == ([], ["a", "b"])
