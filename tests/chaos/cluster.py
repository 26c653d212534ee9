"""The parts that `up` runs, with nothing to restart them, on servers of their own."""

import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from payments_worker.demo.endpoint import EventEndpoint
from payments_worker.launcher import parts
from payments_worker.launcher.embedded import Postgres, Redis, scratch_directory
from payments_worker.sandbox import SandboxServer
from tests.support import config
from tests.support.pages import ROOT
from tests.support.proxy import Proxy
from tests.support.servers import execute
from tests.support.system import System
from tests.support.waiting import wait_for

CONNECT_SECONDS, READ_SECONDS, SWEEP_SECONDS = 1, 2, 5
PARTS = parts.commands(inquiry_workers=2, flower=False)
WORKERS = [name for name, command in PARTS.items() if "worker" in command]

_TIMEOUTS = {"connect_timeout": f"{CONNECT_SECONDS}s", "read_timeout": f"{READ_SECONDS}s"}
_PROVIDER = _TIMEOUTS | {
    "not_found_after": "4s",
    "idempotency_window": "24h",
    "resend_after": "1s",
    "resend_limit": 3,
    # Timeouts that grew with measured latency would move the deadline that resuming is judged by.
    "timeouts": {"measured_factor_max": 1},
}
_SCHEDULE = {
    "inquiry_delays": ["0s", "1s", "1s", "2s", "2s"],
    "focus_after": "15s",
    "focused_delays": ["2s"],
    "recheck_delays": ["5s", "5s"],
    "sweep_every": f"{SWEEP_SECONDS}s",
}
# An earlier release may not know these. The load reverses more duplicates than the brake allows.
_CHECKOUT_ONLY = {"alerts": {"events_stalled": {"after": "10s"}}, "brake": {"reversals": 100_000}}


class Endpoint(EventEndpoint):
    # While this is set, it is the answer to every event.
    refusal, refused = None, 0

    def _receive(self, body, headers):
        self.refused += bool(self.refusal)
        return self.refusal or super()._receive(body, headers)


class Cluster(System):
    def __init__(self, directory, stack, providers, endpoint):
        """The processes reach PostgreSQL and Redis through proxies, and the checks reach them directly."""
        self.stack, self.providers, self.endpoint = stack, providers, endpoint
        self.postgres = stack.enter_context(Postgres(self.new_directory()))
        self.redis = stack.enter_context(Redis(self.new_directory()))
        self.postgres_proxy = stack.enter_context(Proxy(self.postgres.port))
        self.redis_proxy = stack.enter_context(Proxy(self.redis.port))
        urls = self.postgres_proxy.before(self.postgres.url), self.redis_proxy.before(self.redis.url)
        super().__init__(directory, *urls)
        for name in [
            name
            for name in self.environment
            if name.startswith(("PAYMENTS_WORKER_", "CELERY_", "BROKER_URL"))
        ]:
            del self.environment[name]
        self.environment["PAYMENTS_WORKER_CONFIG"] = str(directory / "config.toml")

    def new_directory(self):
        return self.stack.enter_context(scratch_directory())

    def restart(self, *names):
        for name in names:
            self.stop(name)
            self.start(name)

    def start(self, *names, skew_seconds=0):
        """Returns once they are ready. "beat-2" is a second beat."""
        skewed = [str(Path(__file__).with_name("skewed.py")), str(skew_seconds)]
        for name in names:
            if (log := self.directory / f"{name}.log").exists():
                log.rename(log.with_name(f"{name}.{log.stat().st_ino}.log"))
            command = PARTS["beat" if name.startswith("beat") else name]
            self.spawn(name, [sys.executable, "-P", *(skewed if skew_seconds else ["-m"]), *command])
        swept_at = self.swept_at()
        for name in names:
            if name == "api":
                wait_for(lambda: self._answers(f"{self.url}/readyz"), 120)
            elif name in WORKERS:
                wait_for(lambda name=name: " ready." in self.log(name), 120)
            else:
                wait_for(lambda: self.swept_at() != swept_at, 120)

    def stop(self, *names, how=signal.SIGTERM):
        self.signal(how, *names)
        for name in names:
            self.processes[name].wait(timeout=30)
            del self.processes[name]

    def signal(self, how, *names):
        for name in names:
            self.processes[name].send_signal(how)

    def use_release(self, revision):
        """Processes that start from now on run that commit's code; with None, the checkout's."""
        self.environment.pop("PYTHONPATH", None)
        urls = {name: provider.url for name, provider in self.providers.items()}
        self.write_configuration(
            schedule=_SCHEDULE,
            events={
                "url": self.endpoint.url,
                "secret": config.EVENTS_SECRET,
                "retry_delays": ["1s"],
                **_TIMEOUTS,
            },
            providers={
                "van_a": config.provider(urls["van_a"], compensate_with=["van_b"], **_PROVIDER),
                "van_b": config.provider(urls["van_b"], **_PROVIDER),
            },
            **({} if revision else _CHECKOUT_ONLY),
        )
        if revision:
            tree = self.directory / "release"
            tree.mkdir()
            archive = subprocess.check_output(
                ["git", "archive", revision, "payments_worker", "tasks"], cwd=ROOT
            )
            subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
            (tree / "tasks").rename(tree / "payments_worker_tasks")
            self.environment["PYTHONPATH"] = str(tree)
        self.run("payments-worker", "migrate", check=True)

    def sql(self, statement):
        return execute(self.postgres.url, statement)

    def firing(self):
        return {each["rule"] for each in self.request("GET", "/v1/alerts").json()["alerts"]}

    def swept_at(self):
        return self.sql("SELECT at FROM payments_worker.heartbeats WHERE name = 'sweep'")


@contextmanager
def running_cluster(logs, revision=None):
    with ExitStack() as stack:
        providers = {
            name: stack.enter_context(SandboxServer(latency_seconds=0.2)) for name in ("van_a", "van_b")
        }
        endpoint = stack.enter_context(Endpoint(config.EVENTS_SECRET))
        cluster = Cluster(logs, stack, providers, endpoint)
        for name, provider in providers.items():
            url = f"{cluster.url}/v1/callbacks/{name}"
            provider.configure(callback_url=url, callback_secret=config.CALLBACK_SECRET)
        try:
            cluster.use_release(revision)
            cluster.start(*PARTS)
            yield cluster
        finally:
            cluster.stop(*cluster.processes, how=signal.SIGKILL)
