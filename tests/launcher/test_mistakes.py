"""A newcomer's mistakes get advice, and no traceback."""

import socket

import pytest
from click.testing import CliRunner
from sqlalchemy import make_url

from payments_worker.cli import main
from payments_worker.launcher import programs
from payments_worker.launcher.embedded import free_port
from tests.support.servers import execute


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **environment):
        done = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)
        assert done.exit_code
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("migrate --since 0001", "add --sql"),
        ("migrate --sql --since nonsense", "alembic_version"),
        ("show nothing", "`payments-worker list`"),
        ("cases close 9 --reason done", "`payments-worker cases --list`"),
        ("list -o /dev/null/all.csv", "Name another path"),
    ],
)
def test_a_wrong_argument(world, database_url, redis_url, refusal, command, advice):
    assert advice in refusal(*command.split(), DATABASE_URL=database_url, REDIS_URL=redis_url)


def test_a_database_that_is_away(refusal):
    assert "Check DATABASE_URL" in refusal("migrate", DATABASE_URL=f"postgres://127.0.0.1:{free_port()}/x")


def test_a_role_that_may_not_create_our_tables(database_url, refusal):
    execute(database_url, "CREATE ROLE powerless LOGIN PASSWORD 'word'")
    url = make_url(database_url).set(username="powerless", password="word").render_as_string(False)

    assert "Grant that to the role" in refusal("migrate", DATABASE_URL=url)


def test_a_port_that_is_in_use(world, refusal, monkeypatch):
    monkeypatch.setattr("payments_worker.cli.context.open_core", lambda log_level: world.core)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Set --port or PORT" in refusal("api", "--port", str(taken.getsockname()[1]))


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "cache_directory", lambda: tmp_path / "file" / "cache")

    with pytest.raises(programs.EmbeddedError, match="XDG_CACHE_HOME"):
        programs.find_program(programs.VALKEY)
