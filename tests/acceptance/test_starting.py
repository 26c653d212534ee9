"""Each documented way to start the system, and to stop it."""

import configparser
import json
import os
import re
import shlex
import shutil
import signal
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

from payments_worker.cli import main
from payments_worker.launcher import parts
from payments_worker.launcher.embedded import free_port
from payments_worker.launcher.programs import LaunchError
from payments_worker.launcher.supervision import supervised
from payments_worker.providers.registry import load_providers
from payments_worker.settings import load_settings
from payments_worker.settings.embedded import embedded_home
from tests.acceptance.processes import descendants, still_running, wait_for_output
from tests.support import config
from tests.support.servers import execute
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
PATIENCE = 90

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def newcomer(system, monkeypatch):
    """In an empty directory, with no server's address in the environment."""
    monkeypatch.chdir(system.directory)
    monkeypatch.setenv("XDG_DATA_HOME", str(system.directory / "data"))
    for name in ("DATABASE_URL", "REDIS_URL", "PAYMENTS_WORKER_CONFIG"):
        monkeypatch.delenv(name, raising=False)
        del system.environment[name]
    for name, value in {"PORT": system.port, "PAYMENTS_WORKER_FLOWER__PORT": system.flower_port}.items():
        monkeypatch.setenv(name, str(value))
    system.environment |= {
        name: os.environ[name] for name in ("XDG_DATA_HOME", "PAYMENTS_WORKER_FLOWER__PORT")
    }
    yield system
    shutil.rmtree(embedded_home(Path("payments-worker.toml")), ignore_errors=True)


def invoke(*arguments):
    return CliRunner().invoke(main, arguments)


def test_init_writes_a_private_valid_configuration_with_fresh_secrets(newcomer):
    assert invoke("init").exit_code == invoke("init", "other.toml").exit_code == 0

    first, second = Path("payments-worker.toml"), Path("other.toml")
    assert first.stat().st_mode & 0o777 == 0o600
    assert list(load_providers(load_settings())) == ["sandbox"]
    secrets = re.findall(r'"(whsec_\S+|[0-9a-f]{64})"', first.read_text() + second.read_text())
    assert len(set(secrets)) == 12


def test_every_commented_setting_in_the_example_is_valid(newcomer):
    invoke("init")
    path = Path("payments-worker.toml")
    path.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", path.read_text()))

    assert load_providers(load_settings())["sandbox"].settings.rate_limit == "100/s"


def test_init_never_overwrites(newcomer):
    Path("payments-worker.toml").write_text("mine")

    result = invoke("init")

    assert (result.exit_code, Path("payments-worker.toml").read_text()) == (1, "mine")
    assert "exists" in result.output


def test_up_needs_the_servers_addresses(newcomer):
    result = invoke("up")

    assert result.exit_code == 1
    assert "DATABASE_URL is not set" in result.output


@pytest.mark.parametrize(("port", "remedy"), [("port", "Set PORT"), ("flower_port", "--no-flower")])
def test_up_names_a_port_that_is_in_use(newcomer, port, remedy):
    with socket.create_server(("127.0.0.1", getattr(newcomer, port))):
        result = invoke("up", "--embedded")

    assert result.exit_code == 1
    assert f"port {getattr(newcomer, port)}" in result.output
    assert remedy in result.output


def test_a_part_that_cannot_start_is_named_with_its_last_output(tmp_path):
    with (
        (tmp_path / "log").open("wb") as log,
        supervised({"api": ["payments_worker", "api", "--port", "100%"]}, log) as supervisor,
        pytest.raises(LaunchError, match=r"(?s)api process could not start.*'100%' is not a valid"),
    ):
        wait_for(lambda: supervisor.check(starting=True), PATIENCE)


def test_a_newcomers_first_report_is_resolved_and_outlives_kill_9_of_up(newcomer, sandbox):
    system = newcomer
    steps = invoke("init").output
    path = Path("payments-worker.toml")
    path.write_text(path.read_text().replace("http://127.0.0.1:8900", sandbox.url))
    curls = steps[steps.index("  curl") : steps.rindex("  payments-worker show")]
    curls = curls.replace("127.0.0.1:8900", sandbox.url).replace("127.0.0.1:8000", system.url)

    def state():
        return system.cli("show", "order-1")["state"]

    up = system.spawn("up", ["payments-worker", "up", "--embedded", "--workers", "2", "--no-flower"])
    wait_for_output(system, "up", "payments-worker is up")
    system.run("sh", "-ec", curls.replace("curl ", "curl --fail --noproxy '*' "), check=True)
    wait_for(lambda: state() == "SUCCESS", PATIENCE)
    children = descendants(up.pid)
    workers = [pid for pid, command in children.items() if "-Q payments.inquiry" in command]
    assert len(workers) == 2
    assert not any("flower" in command.split() for command in children.values())

    system.kill("up", signal.SIGKILL)
    wait_for(lambda: not still_running(children), PATIENCE)
    assert "DATABASE_URL is not set" in invoke("migrate").output

    up = system.spawn("up", ["sh", "-c", "exec payments-worker up --embedded 2> logs"])
    wait_for_output(system, "up", "payments-worker is up")
    assert state() == "SUCCESS"
    children = descendants(up.pid)
    assert system.kill("up", signal.SIGTERM) == 0
    wait_for(lambda: not still_running(children), PATIENCE)
    lines = [json.loads(line) for line in Path("logs").read_text().splitlines()]
    assert sum(line["event"].endswith(" ready.") for line in lines) == 3


def test_a_part_that_is_killed_is_started_again(tmp_path):
    sandbox = ["payments_worker", "sandbox", "--port", str(free_port())]
    with (tmp_path / "log").open("wb") as log, supervised({"sandbox": sandbox}, log) as supervisor:
        first = wait_for(lambda: supervisor.check() or supervisor.pids.get("sandbox"), PATIENCE)
        os.kill(first, signal.SIGKILL)

        wait_for(lambda: supervisor.check() or supervisor.pids.get("sandbox", first) != first, PATIENCE)

    assert not still_running(supervisor.pids.values())


def test_the_process_files_run_the_same_celery_commands_as_up():
    def celery(commands):
        lines = [shlex.split(re.sub(r" -n \S+", "", each)) for each in commands]
        return sorted(each for each in lines if each[0] == "celery")

    supervisord = configparser.ConfigParser(interpolation=None)
    supervisord.read(ROOT / "supervisord.conf")
    expected = celery(map(" ".join, parts.commands().values()))

    assert celery(each["command"] for each in supervisord.values() if "command" in each) == expected
    assert (
        celery(line.partition(": ")[2] for line in (ROOT / "Procfile").read_text().splitlines()) == expected
    )


@pytest.mark.parametrize("manager", ["honcho", "supervisord"])
def test_a_process_manager_runs_the_whole_system(system, sandbox, manager):
    """The transaction can end only on the focused queue, which it reaches only through beat's sweep."""
    schedule = {"inquiry_delays": ["0s"], "focus_after": "1s"}
    system.configure(providers={"van_a": config.provider(sandbox.url)}, schedule=schedule)
    execute(system.database_url, "DROP SCHEMA payments_worker CASCADE")
    system.environment["PAYMENTS_WORKER_HOST"] = "127.0.0.1"
    for name in ("Procfile", "supervisord.conf"):
        shutil.copy(ROOT / name, system.directory)
    if manager == "honcho":
        system.run("honcho", "start", "release", check=True)
        command = ["honcho", "start", "web", "inquiry", "focused", "general", "beat", "flower"]
    else:
        command = ["supervisord", "-c", "supervisord.conf"]
    process = system.spawn("manager", command)
    try:
        wait_for(lambda: system._answers(f"{system.url}/readyz"), PATIENCE)
        sandbox.seed("t-1", 4990, "EUR", script={"inquiries": ["error"]})
        system.report("t-1")
        system.wait_for_state("t-1", "SUCCESS", PATIENCE)
        assert "transaction.focused" in [each["type"] for each in system.events()]
        wait_for(lambda: system._answers(f"{system.flower_url}/healthcheck"), PATIENCE)
    finally:
        children = descendants(process.pid)
        system.kill("manager", signal.SIGTERM)
    wait_for(lambda: not still_running(children), PATIENCE)
