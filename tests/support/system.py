"""The product as users run it: real processes, started by their documented commands."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
import requests
import tomli_w

from payments_worker.launcher.embedded import free_port
from payments_worker.store import migrations
from payments_worker.store.database import Database

from . import config
from .waiting import wait_for

FAST_SCHEDULE = {
    "inquiry_delays": ["0s", "500ms", "500ms", "1s", "1s"],
    "focused_delays": ["1s"],
    "sweep_every": "500ms",
}

COMMANDS = {
    "api": "payments-worker api",
    "worker": "celery -A payments_worker worker --without-mingle --without-gossip",
    "beat": "celery -A payments_worker beat",
    "flower": "celery -A payments_worker flower",
}


class System:
    def __init__(self, directory, database_url, redis_url):
        self.directory, self.database_url, self.redis_url = directory, database_url, redis_url
        self.port, self.flower_port = free_port(), free_port()
        self.url, self.flower_url = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{self.flower_port}"
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DATABASE_URL": database_url,
            "REDIS_URL": redis_url,
            "PORT": str(self.port),
            "PAYMENTS_WORKER_CONFIG": str(directory / "config.toml"),
            "C_FORCE_ROOT": "1",
            "PYTHONUNBUFFERED": "1",
        }
        self.processes = {}
        self.http = requests.Session()
        self.http.trust_env = False

    def write_configuration(self, **settings):
        """On a compressed schedule."""
        base = {"schedule": FAST_SCHEDULE, "flower": {"port": self.flower_port}}
        (self.directory / "config.toml").write_text(tomli_w.dumps(config.merged(config.BASE, base, settings)))

    def configure(self, **settings):
        """Writes the configuration, and migrates."""
        self.write_configuration(**settings)
        database = Database(self.database_url)
        migrations.migrate(database)
        database.close()
        return self

    def start(self, *names):
        """Each of api, worker, beat and flower; "worker-2" is a second worker."""
        for name in names:
            kind = name.partition("-")[0]
            self.spawn(name, COMMANDS[kind].split() + (["-n", f"{name}@%h"] if kind == "worker" else []))
        for name in names:
            if name == "api":
                wait_for(lambda: self._answers(f"{self.url}/readyz"), timeout=60)
            elif name == "flower":
                wait_for(lambda: self._answers(f"{self.flower_url}/healthcheck"), timeout=60)
            elif name.startswith("worker"):
                wait_for(lambda name=name: " ready." in self.log(name), timeout=60)
        return self

    def spawn(self, name, command):
        with (self.directory / f"{name}.log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self.directory,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]

    def kill(self, name, how=signal.SIGKILL):
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, how)
        return process.wait(timeout=40)

    def log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def run(self, *command, **options):
        return subprocess.run(
            command,
            env=self.environment,
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )

    def cli(self, *arguments):
        """Runs `payments-worker ... --json`, which must succeed."""
        done = self.run("payments-worker", *arguments, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def request(self, method, path, token=config.GATEWAY, **options):
        return self.http.request(method, self.url + path, headers=config.bearer(token), timeout=30, **options)

    def fields(self, transaction_id, **fields):
        return config.report_fields(transaction_id, datetime.now(UTC), **fields)

    def report(self, transaction_id, **fields):
        return self.request("POST", "/v1/timeouts", json=self.fields(transaction_id, **fields))

    def transaction(self, transaction_id):
        return self.request("GET", f"/v1/transactions/{transaction_id}").json()

    def wait_for_state(self, transaction_id, state, timeout=30):
        wait_for(lambda: self.transaction(transaction_id).get("state") == state, timeout=timeout)

    def events(self):
        found, cursor = [], ""
        while (page := self.request("GET", "/v1/events", params={"after": cursor}).json())["events"]:
            found, cursor = found + page["events"], page["next"]
        return found

    def _answers(self, url):
        with suppress(requests.ConnectionError):
            return self.http.get(url, timeout=10).ok
        return False


@pytest.fixture
def system(tmp_path, database_url, redis_url):
    """Not started: call `configure(providers=...)` and then `start(...)`."""
    running = System(tmp_path, database_url, redis_url)
    yield running
    for name in list(running.processes):
        running.kill(name)
    for log in tmp_path.glob("*.log"):
        print(f"--- {log.name}\n{log.read_text()[-4000:]}")
