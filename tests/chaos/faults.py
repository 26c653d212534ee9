"""Each fault yields at the moment from which work must resume, and then tidies up. It may yield a remark."""

import os
import signal
import time
from contextlib import contextmanager

import redis

from tests.support.waiting import wait_for

from .cluster import PARTS, WORKERS

OUTAGE_SECONDS = 5
# Long enough for every lease and lock of a frozen worker to pass to another.
LONG_FREEZE_SECONDS = 13
REFUSAL_MAX_SECONDS = 3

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


@fault
def upgrade(cluster):
    """First, so that the other faults meet the checkout's code."""
    cluster.use_release(None)
    for name in PARTS:
        cluster.stop(name)
        cluster.start(name)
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
    with redis.Redis.from_url(cluster.redis_url) as client:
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
