"""What a deployment needs: process files, secrets from files, a probe, and logs that may fail."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from payments_worker.cli import main
from payments_worker.launcher import parts
from payments_worker.services.monitoring.watch import Watchdog
from payments_worker.settings import ConfigurationError, load_settings
from tests.support import config
from tests.support.pages import ROOT
from tests.support.waiting import wait_for

COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
WORKERS = {name: parts.worker_command(name) for name in parts.WORKER_QUEUES}


def test_init_adds_the_process_files_to_a_configuration_that_is_there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["init", "--procfile"]).exit_code == 0
    configuration = Path("payments-worker.toml").read_text()

    assert CliRunner().invoke(main, ["init", "--supervisord"]).exit_code == 0

    assert Path("payments-worker.toml").read_text() == configuration
    for name in ("Procfile", "supervisord.conf"):
        assert Path(name).read_text() == (ROOT / name).read_text()
    assert "Procfile exists" in CliRunner().invoke(main, ["init", "--procfile"]).stderr


def test_secrets_come_from_files_unless_the_environment_has_them(tmp_path, monkeypatch):
    (tmp_path / "..data").mkdir()
    (tmp_path / "database_url").write_bytes(b"postgres://db.example/x\r\n")
    (tmp_path / "PAYMENTS_WORKER_TOKENS__GATEWAY").write_text('["new", "old"]\n')
    (tmp_path / "PAYMENTS_WORKER_SECRET_KEY").write_text("from the file")
    monkeypatch.delenv("DATABASE_URL", raising=False)
    monkeypatch.setenv("PAYMENTS_WORKER_SECRET_KEY", "from the environment")
    monkeypatch.setenv("PAYMENTS_WORKER_SECRETS_DIR", str(tmp_path))

    settings = load_settings()

    assert settings.url("database_url") == "postgres://db.example/x"
    assert [token for token, _, _ in settings.tokens.holders()] == ["new", "old"]
    assert settings.secret_key[0].get_secret_value() == "from the environment"
    monkeypatch.setenv("PAYMENTS_WORKER_SECRETS_DIR", str(tmp_path / "missing"))
    with pytest.raises(ConfigurationError, match=r"cannot read .*missing"):
        load_settings()


def test_the_probe_passes_without_the_broker_and_fails_on_a_hung_worker(make_world, tmp_path):
    alive = tmp_path / "alive"
    probe = COMPOSE["inquiry"]["healthcheck"]["test"].replace("/tmp/alive", str(alive))
    watchdog = Watchdog(make_world(alive_file=alive, schedule={"sweep_every": "50ms"}).core)
    worker = SimpleNamespace(has_broker=False, is_hung=False)

    def passes():
        return subprocess.run(probe, shell=True, capture_output=True).returncode == 0

    def stays_untouched():
        os.utime(alive, (0, 0))
        time.sleep(0.2)
        return not passes()

    assert not passes()
    watchdog.start([], worker)
    try:
        wait_for(passes)
        worker.is_hung = True
        wait_for(stays_untouched)
    finally:
        watchdog.stop()


def test_compose_runs_the_same_workers_as_up():
    assert {name: shlex.split(COMPOSE[name]["command"]) for name in WORKERS} == WORKERS


@pytest.mark.skipif(not shutil.which("helm"), reason="helm is not installed")
def test_the_chart_runs_the_same_workers_as_up_after_a_migration():
    rendered = subprocess.check_output(["helm", "template", "x", ROOT / "deploy/chart", "--set", "image=x:1"])
    objects = {each["metadata"]["name"]: each for each in yaml.safe_load_all(rendered) if each}

    pods = {name: objects[f"x-{name}"]["spec"]["template"]["spec"] for name in WORKERS}
    assert {name: pod["containers"][0]["command"] for name, pod in pods.items()} == WORKERS
    assert objects["x-migrate"]["metadata"]["annotations"]["helm.sh/hook"] == "pre-install,pre-upgrade"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("worker --pool=solo", "the solo pool cannot be used"),
        ("worker -P prefork", "the prefork pool cannot be used"),
        ("worker --autoscale 8,2", "--autoscale cannot be used"),
        ("-b redis://127.0.0.1:1 beat", "set BROKER_URL"),
    ],
)
def test_a_celery_option_that_cannot_work_is_refused(system, arguments, reason):
    system.write_configuration()

    done = system.run("celery", "-A", "payments_worker", *arguments.split())

    assert done.returncode == 1
    assert reason in done.stderr


def test_a_full_log_disk_loses_only_log_lines(system, sandbox):
    system.configure(providers={"van_a": config.provider(sandbox.url, idempotency_window="24h")})
    for name, command in (("api", ["payments_worker", "api"]), ("worker", [*parts.CELERY, "worker"])):
        system.spawn(name, ["sh", "-c", 'exec "$@" >/dev/full 2>&1', "sh", sys.executable, "-m", *command])
    wait_for(lambda: system._answers(f"{system.url}/readyz"), 60)

    report = system.report(
        "t", timeout_type="connection", idempotency_key="t", request={"card_token": "tok_1"}
    )

    assert report.status_code == 202
    system.wait_for_state("t", "SUCCESS", 60)
    assert sandbox.standing("t") == 1
