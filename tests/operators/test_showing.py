"""Amounts, unreadable rows, settlement runs and overrides, on the command line and in the console."""

import csv
import io

import pytest

from payments_worker.domain.policy import Mode
from payments_worker.services.checking import checks
from payments_worker.services.operating import operators
from payments_worker.services.settlement.undo import undo
from payments_worker.store.settlement.exceptions import Exceptions
from tests.console.visitors import Visitor, hidden_fields, reconcile_file, text_of
from tests.rules.helpers import paid
from tests.support import config


@pytest.fixture
def console(world):
    return Visitor(world).signed_in(config.OPERATOR)


def test_held_is_told_from_taken_and_returned(cli, world, console):
    world.seed("hold", captured=False)
    world.seed("debit", status="PROCESSING")
    for each in ("hold", "debit"):
        world.report(each)
    for each in ("part", "disputed"):
        paid(world, each)
    world.tell("part", "REVERSED", amount_minor=100)
    world.tell("disputed", "SUCCESS", disputed=True)
    world.van_a.befall("disputed", "open_dispute", world.seconds)
    world.run(minutes=11)
    wanted = {
        "hold": ["49.90 EUR held", "not captured"],
        "part": ["49.90 EUR taken, 1.00 EUR returned", "partly returned"],
        "disputed": ["contested"],
        "debit": ["pending"],
    }

    for name, phrases in wanted.items():
        texts = [cli("show", name).stdout.splitlines()[1], cli("list", "--reference", name).stdout]
        texts += [
            text_of(console.get("/payment", id=name)),
            text_of(console.get("/search", q=name, since="1d")),
        ]
        assert [(phrase, text) for phrase in phrases for text in texts if phrase not in text] == [], name
    (row,) = csv.DictReader(io.StringIO(cli("list", "--reference", "part", "--csv").stdout))
    assert [row[each] for each in ("paid_minor", "returned_minor", "paid", "returned")] == [
        "4990",
        "100",
        "49.90",
        "1.00",
    ]


def test_an_unreadable_row_is_named_wherever_it_is_asked_for_or_left_out(cli, world, console):
    for each in ("good", "p:1"):
        world.report(each, payment_id=each[0], order_id=f"order-{each}")
    world.core.database.run("UPDATE payments_worker.transactions SET kind = 'gift' WHERE id = 'p:1'")

    texts = [cli("show", each, status=1).stderr for each in ("p", "p:1", "order-p:1")]
    texts += [world.api.get(path).json()["detail"] for path in ("/v1/payments/p", "/v1/transactions/p:1")]
    texts += [text_of(console.get("/payment", id="p")), text_of(console.get("/search", q="p:1"))]

    assert [text for text in texts if "cannot be read" not in text or "'gift'" not in text] == []
    for form in ("table", "csv"):
        listed = cli("list", "--format", form, status=1)
        assert ("good" in listed.stdout, "show p:1" in listed.stderr) == (True, True)
    assert "cannot be read: p:1" in text_of(console.get("/search"))


def test_settlement_runs_show_as_under_way_interrupted_and_undone(cli, world, console, tmp_path, monkeypatch):
    world.report("t")

    def interrupt(*_):
        assert "Under way" in text_of(console.get("/settlement"))
        assert "interrupted" not in cli("status").stdout
        raise KeyboardInterrupt

    monkeypatch.setattr(Exceptions, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        reconcile_file(world, tmp_path, ["t,49.90,EUR,SUCCESS"])

    pages = [
        text_of(each) for each in (console.get("/"), console.get("/settlement"), console.get("/run", id=1))
    ]
    assert [each for each in (cli("status").stdout, *pages) if "was interrupted" not in each] == []
    assert "agrees with our records" not in pages[-1]

    undo(world.core, 1, "kim", "the wrong file")
    assert "run 1 of van_a (settlement.csv) was undone" in cli("status").stdout
    assert [
        "Undone" in text_of(each) for each in (console.get("/settlement"), console.get("/run", id=1))
    ] == [True] * 2


def switch(console, mode, page=None):
    page = page or console.get("/provider", name="van_a")
    return console.post("/mode", **hidden_fields(page), mode=mode, reason="a drill")


def test_paused_then_active_leaves_nothing_to_override_a_later_configuration(world, console, make_world):
    switch(console, "paused")
    assert "oncall switched it to paused" in text_of(console.get("/provider", name="van_a"))
    switch(console, "active")
    assert "It is active , as configured" in text_of(console.get("/provider", name="van_a"))

    deployed = make_world(providers={"van_a": {"mode": "paused"}})
    deployed.report("t")
    deployed.run(minutes=1)

    assert deployed.calls("t", "inquiry") == []


def test_an_override_is_shown_even_while_the_configuration_agrees_with_it(console, make_cli):
    switch(console, "observe")

    cli = make_cli(providers={"van_a": {"mode": "observe"}})
    viewer = Visitor(cli.world).signed_in(config.VIEWER)

    texts = [
        cli("status").stdout,
        cli("providers", "mode", "van_a").stdout,
        text_of(viewer.get("/provider", name="van_a")),
    ]
    texts += [each.detail for each in checks._providers(cli.world.core)]
    assert ["overrides the configuration" in each for each in texts] == [True] * 4
    assert "Observe switched" in text_of(viewer.get("/providers"))


def test_a_switch_does_not_undo_a_pause_that_came_after_the_page(world, console):
    page = console.get("/provider", name="van_a")
    operators.switch_mode(world.core, "van_a", Mode.PAUSED, "kim", "their desk asked")

    assert "kim has switched it to paused" in text_of(switch(console, "observe", page))
    assert world.api.get("/v1/routing").json()["providers"]["van_a"]["mode"] == "paused"
