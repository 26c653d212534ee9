"""examples/iso8583: the contract suite, its README's command, and the rules."""

import importlib
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import closing

import pytest
from click.testing import CliRunner

from payments_worker.cli import main
from tests.support.pages import ROOT

FOLDER = ROOT / "examples/iso8583"
SETTINGS = (FOLDER / "payments-worker.toml").read_text()


@pytest.fixture
def switch(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    with closing(importlib.import_module("switch_double").Switch()) as switch:
        yield switch


def test_it_passes_the_contract_suite():
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-c", os.devnull]

    finished = subprocess.run(
        [*command, "-p", "no:cacheprovider", "test_switch.py"], cwd=FOLDER, capture_output=True, text=True
    )

    assert finished.returncode == 0, finished.stdout
    assert "9 passed" in finished.stdout


def test_it_can_be_tried_as_the_readme_shows(switch, tmp_path):
    switch.approve(switch.transaction("order-1"))
    (tmp_path / "config.toml").write_text(SETTINGS.replace("tcp://127.0.0.1:8583", switch.url))
    command = re.search("payments-worker (providers try .*)", (FOLDER / "README.md").read_text())[1]

    result = CliRunner().invoke(
        main, shlex.split(command), env={"PAYMENTS_WORKER_CONFIG": str(tmp_path / "config.toml")}
    )

    assert result.output.startswith("Read as SUCCESS\n  amount: 49.90 EUR"), result.output


def test_a_purchase_that_succeeds_late_is_found_and_reversed(switch, make_world):
    section = tomllib.loads(SETTINGS)["providers"]["switch"]
    world = make_world(providers={"switch": section | {"base_url": switch.url, "late_success": "reverse"}})
    purchase = switch.transaction("t1")
    world.report("t1", provider="switch", lookup=purchase.lookup)
    world.run(minutes=30)
    assert world.state("t1") == "FAILED"

    switch.approve(purchase)
    world.run(hours=2)

    assert (world.state("t1"), switch.paid_minor(purchase)) == ("REVERSED", 0)
