"""The locks and the broker, on real servers with TLS, sentinels and replicas."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest
import redis
from pydantic import ValidationError
from structlog.testing import CapturingLogger

from payments_worker.domain.model import Queue
from payments_worker.launcher.embedded import free_port, scratch_directory
from payments_worker.runtime.broker import create_app
from payments_worker.runtime.wakeups import Wakeup
from payments_worker.services.checking import checks, reach
from payments_worker.settings import Settings
from payments_worker.wiring import build_core
from tests.support.failover import ConfiguredRedis, Sentinel, replica_of, tls_lines
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for
from tests.transport.test_tls import pem  # noqa: F401

NO_DATABASE = "postgres://127.0.0.1:1/unused"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def directory(stack):
    return lambda: stack.enter_context(scratch_directory())


def works(url):
    """For the locks, and for the broker."""
    with closing(build_core(Settings(database_url=NO_DATABASE, redis_url=url))) as core:
        return checks.redis_answers(core), next(reach.broker(core)).level == "ok"


def test_tls_is_verified_unless_either_spelling_turns_that_off(stack, directory, pem):  # noqa: F811
    port = free_port()
    server = stack.enter_context(ConfiguredRedis(directory(), *tls_lines(port, pem)))
    url, trusted = f"rediss://:{server.password}@127.0.0.1:{port}/0", f"ssl_ca_certs={pem.certificate}"

    for working in (
        trusted,
        f"{trusted}&ssl_cert_reqs=CERT_REQUIRED",
        "ssl_cert_reqs=CERT_NONE",
        "ssl_cert_reqs=none",
    ):
        assert works(f"{url}?{working}") == (True, True), working
    assert works(url) == (False, False)
    assert works(f"{url.replace('127.0.0.1', 'localhost')}?{trusted}") == (False, False)


def test_sentinels_lead_to_the_master(stack, directory):
    master = stack.enter_context(ConfiguredRedis(directory()))
    sentinel = stack.enter_context(Sentinel(directory(), master))

    assert works(sentinel.url_of(master)) == (True, True)
    assert works(sentinel.url_of(master).replace("=main", "=other")) == (False, False)


def test_a_worker_does_not_give_away_the_sentinels_password(stack, directory, system):
    master = stack.enter_context(ConfiguredRedis(directory()))
    sentinel = stack.enter_context(Sentinel(directory(), master))
    system.environment["REDIS_URL"] = url = sentinel.url_of(master)
    system.configure().start("worker")

    with create_app(Settings(redis_url=url), publish_only=True) as app:
        inspect = app.control.inspect(timeout=20, limit=1)
        shown = f"{inspect.stats()} {inspect.conf()} {system.log('worker')}"

    assert shown.count("sentinel_kwargs") == 2
    assert sentinel.password not in shown
    assert master.password not in shown


def test_sentinels_and_their_master_may_speak_tls(stack, directory, pem):  # noqa: F811
    ports = free_port(), free_port()
    master = stack.enter_context(ConfiguredRedis(directory(), *tls_lines(ports[0], pem)))
    sentinel = stack.enter_context(
        Sentinel(directory(), master, *tls_lines(ports[1], pem), master_port=ports[0])
    )
    query = f"master_name=main&sentinel_password={sentinel.password}"
    url = f"sentinels://:{master.password}@127.0.0.1:{ports[1]}/0?{query}"

    assert works(f"{url}&ssl_ca_certs={pem.certificate}") == (True, True)
    assert works(url) == (False, False)


def test_connections_to_a_replica_are_left_when_the_address_moves_on(stack, directory, monkeypatch):
    master = stack.enter_context(ConfiguredRedis(directory()))
    proxy = stack.enter_context(Proxy(stack.enter_context(replica_of(master, directory())).port))
    url = master.url.replace(f":{master.port}/", f":{proxy.port}/")
    core = stack.enter_context(closing(build_core(Settings(database_url=NO_DATABASE, redis_url=url))))
    client = stack.enter_context(redis.Redis.from_url(master.url))

    def is_woken():
        core.waker.wake([Wakeup(Queue.EVENTS)], datetime.now(UTC), merge=False)
        return client.llen(Queue.EVENTS)

    monkeypatch.setattr("payments_worker.runtime.wakeups.log", log := CapturingLogger())
    wait_for(lambda: is_woken() or "wakeup.not_sent" in str(log.calls))
    assert not checks.redis_answers(core)

    proxy.target = master.port
    wait_for(lambda: is_woken() and checks.redis_answers(core))


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("sentinel://one,two/0", "master_name=NAME"),
        ("rediss://host?ssl_cert_reqs=maybe", "required, optional or none"),
        ("redis://host?ssl_cert_reqs=required", "need rediss://"),
        ("sentinel://one:port/0?master_name=main", "port is not a number"),
    ],
)
def test_a_bad_address_is_explained(url, advice):
    for name in ("redis_url", "broker_url"):
        with pytest.raises(ValidationError, match=advice):
            Settings(**{name: url})
