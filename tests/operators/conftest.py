import json

import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from payments_worker.cli import context, main


class Operator:
    """Runs `payments-worker` in this process, on a world's database and clock."""

    def __init__(self, monkeypatch, world):
        self.world = world
        monkeypatch.setattr(context, "load_settings", lambda: self.world.settings)
        monkeypatch.setattr(context, "build_core", lambda _: self.world.core)
        # The runner's standard error is closed when the command ends.
        monkeypatch.setattr(context, "configure_logs", lambda _: None)

    def __call__(self, *arguments, status=0, stdin=None):
        with capture_logs():
            result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def listed(self, *arguments):
        return [each["transaction_id"] for each in self.json("list", *arguments)["transactions"]]


@pytest.fixture
def make_cli(monkeypatch, make_world):
    """Call it with settings. Its world is `cli.world`."""
    return lambda **settings: Operator(monkeypatch, make_world(**settings))


@pytest.fixture
def cli(monkeypatch, world):
    return Operator(monkeypatch, world)
