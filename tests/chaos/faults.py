"""Each fault yields at the moment from which work must resume, and then tidies up. It may yield a remark."""

import os
import resource
import signal
import time
from contextlib import ExitStack, contextmanager

import redis

from payments_worker.launcher.embedded import free_port
from tests.support import failover
from tests.support.waiting import wait_for

from .cluster import PARTS, WORKERS

OUTAGE_SECONDS = 5
# Long enough for every lease and lock of a frozen worker to pass to another.
LONG_FREEZE_SECONDS = 13
REFUSAL_MAX_SECONDS = 3
REPLICA_SECONDS = 45
# Three for each turn of two seconds, over two outages.
PROBES_MAX = 3 * (OUTAGE_SECONDS + 1)

FAULTS = {}


def fault(function):
    FAULTS[function.__name__.replace("_", "-")] = contextmanager(function)


def _killed(cluster, *names):
    cluster.stop(*names, how=signal.SIGKILL)
    cluster.start(*names)
    yield


def _frozen(cluster, seconds, *names):
    cluster.signal(signal.SIGSTOP, *names)
    time.sleep(seconds)
    cluster.signal(signal.SIGCONT, *names)
    yield


def _refusals(cluster):
    """Reports for the length of an outage. Each must get its 503 quickly."""
    slowest, until = 0, time.monotonic() + OUTAGE_SECONDS
    while (began := time.monotonic()) < until:
        status = cluster.report("refused").status_code
        assert status == 503, f"a report got {status} while PostgreSQL was away"
        slowest = max(slowest, time.monotonic() - began)
        time.sleep(0.25)
    assert slowest <= REFUSAL_MAX_SECONDS, f"a 503 took {slowest:.1f} s"
    return f"slowest 503: {slowest:.2f} s"


def _acceptances(cluster, seconds):
    """Reports for the length of a fault that must not touch them."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        status = cluster.report(f"never-sent-{time.monotonic_ns()}", provider="van_b").status_code
        assert status == 202, f"a report got {status}"
        time.sleep(0.5)


@fault
def upgrade(cluster):
    """First, so that the other faults meet the checkout's code."""
    knows_formats = cluster.sql("SELECT version_num >= '0006' FROM payments_worker.alembic_version")[0][0]
    cluster.use_release(None)
    cluster.restart(*(name for name in PARTS if name != "api"))
    if not knows_formats:
        cluster.report("upgraded", provider="van_b")
        wait_for(
            lambda: cluster.sql("SELECT format FROM payments_worker.payments WHERE id = 'upgraded'")[0][0]
        )
        status = cluster.request("POST", "/v1/payments/upgraded/cancel").status_code
        assert status == 503, f"the old API answered {status} about a payment that a new worker had written"
    cluster.restart("api")
    yield "`migrate`, then one process at a time"


@fault
def kill_one_worker(cluster):
    cluster.stop("inquiry-1", how=signal.SIGKILL)
    yield "the other takes over"
    cluster.start("inquiry-1")


@fault
def kill_workers(cluster):
    yield from _killed(cluster, *WORKERS)


@fault
def kill_api(cluster):
    yield from _killed(cluster, "api")


@fault
def kill_beat(cluster):
    yield from _killed(cluster, "beat")


@fault
def freeze_one_worker(cluster):
    yield from _frozen(cluster, LONG_FREEZE_SECONDS, "inquiry-2")


@fault
def freeze_workers(cluster):
    yield from _frozen(cluster, LONG_FREEZE_SECONDS, *WORKERS)


@fault
def freeze_api(cluster):
    yield from _frozen(cluster, OUTAGE_SECONDS, "api")


@fault
def freeze_beat(cluster):
    yield from _frozen(cluster, OUTAGE_SECONDS, "beat")


@fault
def two_beats(cluster):
    cluster.start("beat-2")
    time.sleep(2 * OUTAGE_SECONDS)
    yield "with both running"
    cluster.stop("beat-2")


@fault
def empty_redis(cluster):
    with redis.Redis.from_url(cluster.redis.url) as client:
        client.flushall()
    yield


@fault
def freeze_redis(cluster):
    os.kill(cluster.redis.pid, signal.SIGSTOP)
    time.sleep(2 * OUTAGE_SECONDS)
    os.kill(cluster.redis.pid, signal.SIGCONT)
    yield


@fault
def restart_redis(cluster):
    cluster.redis.kill()
    time.sleep(OUTAGE_SECONDS)
    cluster.redis.start()
    yield


@fault
def silent_redis_proxy(cluster):
    cluster.redis_proxy.silence()
    _acceptances(cluster, OUTAGE_SECONDS)
    yield f"{OUTAGE_SECONDS} s after it fell silent"


@fault
def redis_replica(cluster):
    with redis.Redis.from_url(cluster.redis.url) as client:
        client.replicaof("127.0.0.1", free_port())
        _acceptances(cluster, REPLICA_SECONDS)
        assert cluster.http.get(f"{cluster.url}/readyz").json()["redis"] == "unavailable"
        assert cluster.firing() & {"broker_unreachable", "sweep_silent"} == {"broker_unreachable"}
        client.replicaof("NO", "ONE")
    yield f"for {REPLICA_SECONDS} s"


@fault
def sentinel_failover(cluster):
    """Every process is moved to a master of its own with a sentinel, and afterwards back."""
    with ExitStack() as stack:
        master = stack.enter_context(failover.ConfiguredRedis(cluster.new_directory()))
        replica = stack.enter_context(failover.replica_of(master, cluster.new_directory()))
        sentinel = stack.enter_context(failover.Sentinel(cluster.new_directory(), master))
        _move_redis(cluster, sentinel.url_of(master))
        sentinel.wait_for_replica()
        master.kill()
        wait_for(lambda: sentinel.master_port() == replica.port, 60)
        yield "from the promotion"
        _move_redis(cluster, cluster.redis_url)


def _move_redis(cluster, url):
    cluster.stop(*PARTS)
    cluster.environment["REDIS_URL"] = url
    cluster.start(*PARTS)


@fault
def silent_postgres_proxy(cluster):
    cluster.postgres_proxy.silence()
    time.sleep(OUTAGE_SECONDS)
    yield f"{OUTAGE_SECONDS} s after it fell silent"
    _acceptances(cluster, 2)


@fault
def promote_standby(cluster):
    standby = cluster.stack.enter_context(failover.standby_of(cluster.postgres, cluster.new_directory()))
    failover.switch_over(cluster.postgres, standby)
    demoted, cluster.postgres = cluster.postgres, standby
    remark = _refusals(cluster)
    assert not cluster._answers(f"{cluster.url}/readyz")
    cluster.postgres_proxy.target = standby.port
    yield remark
    demoted.stop()


@fault
def full_log_disk(cluster):
    def limit_files(size):
        for process in cluster.processes.values():
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(0)
    _acceptances(cluster, OUTAGE_SECONDS)
    yield "while it is still full"
    limit_files(resource.RLIM_INFINITY)


@fault
def crash_postgres(cluster):
    cluster.postgres.kill()
    wait_for(lambda: not cluster._answers(f"{cluster.url}/readyz"))
    remark = _refusals(cluster)
    cluster.postgres.start()
    yield remark


@fault
def read_only_postgres(cluster):
    def make_read_only(value):
        cluster.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        cluster.sql("SELECT pg_reload_conf()")
        wait_for(lambda: cluster.sql("SHOW default_transaction_read_only") == [(value,)])

    make_read_only("on")
    remark = _refusals(cluster)
    make_read_only("off")
    yield remark


@fault
def endpoint_down(cluster):
    cluster.endpoint.__exit__()
    time.sleep(OUTAGE_SECONDS)
    cluster.endpoint.__enter__()
    yield


@fault
def endpoint_401(cluster):
    cluster.endpoint.refusal, began = 401, time.monotonic()
    wait_for(lambda: "events_stalled" in cluster.firing(), 60)
    cluster.endpoint.refusal = None
    yield f"`events_stalled` after {time.monotonic() - began:.0f} s"


@fault
def endpoint_503(cluster):
    cluster.endpoint.refusal = 503
    time.sleep(2 * OUTAGE_SECONDS)
    before = cluster.endpoint.refused
    time.sleep(2 * OUTAGE_SECONDS)
    pushes = cluster.endpoint.refused - before
    ((waiting,),) = cluster.sql("SELECT count(*) FROM payments_worker.deliveries")
    assert pushes <= PROBES_MAX, f"it got {pushes} pushes"
    cluster.endpoint.refusal = None
    yield f"{pushes} pushes in {2 * OUTAGE_SECONDS} s, with {waiting} waiting"


def _skewed(cluster, seconds):
    cluster.stop(*WORKERS)
    cluster.start(*WORKERS, skew_seconds=seconds)
    time.sleep(OUTAGE_SECONDS)
    yield f"with every worker {seconds:+} s off"
    cluster.stop(*WORKERS)
    cluster.start(*WORKERS)


@fault
def clock_ahead(cluster):
    yield from _skewed(cluster, 3600)


@fault
def clock_behind(cluster):
    yield from _skewed(cluster, -3600)
