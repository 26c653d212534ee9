"""The sandbox's page."""

import signal

import pytest

from payments_worker.launcher.embedded import free_port
from tests.acceptance.processes import wait_for_output
from tests.support.pages import snippets, words


def test_a_charge_loses_its_reply_and_the_money_moves(system, terminal):
    start, session = snippets("sandbox.md", "sh")
    port = str(free_port())
    terminal.addresses = {"8900": port}
    system.spawn("sandbox", [*words(start), "--port", port])
    wait_for_output(system, "sandbox", "listening")

    printed = terminal.shell(session.replace("# times out", '|| echo "curl gave $?"'))

    assert "curl gave 28" in printed
    assert "order-1,49.90,EUR,SUCCESS" in printed
    assert system.kill("sandbox", signal.SIGINT) == 0


@pytest.mark.parametrize("snippet", snippets("sandbox.md", "python"), ids=lambda _: "python")
def test_a_python_snippet_passes_its_own_assertions(snippet):
    assert "assert " in snippet
    exec(snippet, {})
