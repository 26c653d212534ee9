"""What every benchmark stands on: durable servers, the provider, and the product's real processes."""

import random
import resource
import subprocess
import sys
import time
import tomllib
import uuid
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psutil
import psycopg2
import redis

from payments_worker.launcher.embedded import Postgres, Redis, free_port, scratch_directory
from payments_worker.services.inbound.intake import report_timeouts
from payments_worker.settings import Settings
from payments_worker.telemetry.logs import configure_logs
from payments_worker.wiring import build_core
from tests.support import config
from tests.support.servers import execute
from tests.support.system import System
from tests.support.waiting import wait_for

ROOT = Path(__file__).parent.parent
DEFAULT_SCHEDULE = {
    "inquiry_delays": ["0s", "30s", "1m", "2m", "5m"],
    "focused_delays": ["5m", "15m", "1h", "6h"],
    "sweep_every": "5s",
}

# Linux counts the parent's size into a child's peak memory, so a small process stands between.
METER = """
import resource, subprocess, sys, time
began = time.monotonic()
status = subprocess.call(sys.argv[1:])
print(time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def expect(found, wanted, what):
    if found != wanted:
        raise RuntimeError(f"{what}: wanted {wanted!r}, found {found!r}")


def transaction_ids(count, *, mixed=False, prefix="t"):
    """In no order, as real ids are. Mixed ones need 1 to 5 inquiries, and a fifth of them fail."""
    rng = random.Random(f"{prefix}{count}")
    for _ in range(count):
        fate = f"{rng.randint(1, 5)}{rng.choice('SSSSF')}" if mixed else "1S"
        yield f"{prefix}{rng.getrandbits(64):016x}-{fate}"


class Rig(System):
    def __init__(self, *args):
        super().__init__(*args)
        self.environment["PYTHONPATH"] = str(ROOT)

    def configure(self, **settings):
        return super().configure(**config.merged({"schedule": DEFAULT_SCHEDULE}, settings))

    def start_provider(self, latency_seconds, name="provider"):
        port = free_port()
        self.spawn(name, [sys.executable, "-m", "benchmarks.provider", str(port), str(latency_seconds)])
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: self._answers(f"{url}/stats"))
        return url

    def stats(self, provider_url):
        return self.http.get(f"{provider_url}/stats", timeout=30).json()

    def sql(self, statement):
        return execute(self.database_url, statement)

    def count(self, rows):
        return self.sql(f"SELECT count(*) FROM payments_worker.{rows}")[0][0]

    def command(self, *arguments):
        """Runs `payments-worker`, which must succeed. Gives its output, seconds and peak megabytes."""
        done = subprocess.run(
            [sys.executable, "-c", METER, "payments-worker", *map(str, arguments)],
            env=self.environment,
            cwd=self.directory,
            capture_output=True,
            text=True,
        )
        expect(done.returncode, 0, f"{done.stdout[-1000:]}{done.stderr[-1000:]}exit status")
        seconds, kibibytes = map(float, done.stderr.split()[-2:])
        return done.stdout, seconds, kibibytes * 1024 / 1e6

    @contextmanager
    def counter(self):
        """Reads one number often. A new connection each time would take CPU from what is measured."""
        with closing(psycopg2.connect(self.database_url)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            yield lambda statement: (cursor.execute(statement), cursor.fetchone()[0])[1]

    @contextmanager
    def core(self, **overrides):
        configure_logs("error")
        values = tomllib.loads((self.directory / "config.toml").read_text()) | overrides
        settings = Settings(**values, database_url=self.database_url, redis_url=self.redis_url)
        with closing(build_core(settings)) as core:
            yield core

    def load_backlog(self, ids, **fields):
        """Through the real intake. The "still checking" events are not pushed: the peers have none."""
        ids = list(ids)
        with self.core(events={}) as core:
            for start in range(0, len(ids), 1000):
                now = datetime.now(UTC)
                report_timeouts(
                    core, [config.report_fields(i, now, **fields) for i in ids[start : start + 1000]]
                )

    def settle(self):
        """So that no run pays for its own loading."""
        self.sql("VACUUM ANALYZE")
        self.sql("CHECKPOINT")

    def family(self, name):
        process = psutil.Process(self.processes[name].pid)
        return [process, *process.children(recursive=True)]

    def megabytes(self, name):
        return max(each.memory_info().rss for each in self.family(name)) / 1e6


def cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:4]) for each in processes if each.is_running())


def steady_rate(done, total, seconds_max=300):
    """Per second, from 10% done to 90%, which leaves out start-up and the last stragglers."""
    deadline, samples = time.monotonic() + seconds_max, []
    while not samples or samples[-1][1] < total:
        if time.monotonic() > deadline:
            raise TimeoutError(f"only {samples[-1][1]} of {total} were done")
        time.sleep(0.25)
        samples.append((time.monotonic(), done()))
    first, last = (next(each for each in samples if each[1] >= total * part) for part in (0.1, 0.9))
    return (last[1] - first[1]) / (last[0] - first[0])


def percentile(values, part):
    return sorted(values)[min(int(len(values) * part), len(values) - 1)]


class Servers:
    def __init__(self, directory, postgres, redis_server):
        self.directory, self.postgres, self.redis = directory, postgres, redis_server

    @contextmanager
    def rig(self):
        """A new database and an empty Redis."""
        name = f"bench_{uuid.uuid4().hex}"
        execute(self.postgres.url, f"CREATE DATABASE {name}")
        redis.Redis.from_url(self.redis.url).flushall()
        (self.directory / name).mkdir()
        rig = Rig(self.directory / name, self.postgres.url_of(name), self.redis.url)
        try:
            yield rig
        except Exception:
            for process in rig.processes:
                print(f"--- {process}\n{rig.log(process)[-3000:]}", file=sys.stderr)
            raise
        finally:
            for process in list(rig.processes):
                rig.kill(process)
            execute(self.postgres.url, f"DROP DATABASE {name} WITH (FORCE)")

    def processes(self, server):
        process = psutil.Process(server.pid)
        return [process, *process.children(recursive=True)]


@contextmanager
def servers():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        directory = stack.enter_context(scratch_directory())
        # As a server with this much data would be set up. Every contender gets the same.
        postgres = stack.enter_context(Postgres(directory, shared_buffers="4GB", max_wal_size="8GB"))
        if execute(
            postgres.url, "SELECT current_setting('fsync'), current_setting('synchronous_commit')"
        ) != [("on", "on")]:
            raise RuntimeError("PostgreSQL is not durable")
        yield Servers(directory, postgres, stack.enter_context(Redis(directory)))
