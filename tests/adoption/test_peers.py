"""RabbitMQ as the broker, PgBouncer before PostgreSQL, and Mailpit for alerts. Run with `pytest -m peers`."""

import os
import shutil
import socket
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg2
import pytest
import redis
from celery import Celery

from payments_worker.launcher.embedded import free_port, scratch_directory
from payments_worker.runtime.wakeups import COUNTDOWN_MAX_SECONDS
from payments_worker.services.checking import reach
from payments_worker.services.monitoring import watch
from payments_worker.settings import Settings
from tests.support import config
from tests.support.proxy import Proxy
from tests.support.servers import execute
from tests.support.waiting import wait_for
from tests.transport.test_tls import pem  # noqa: F401

pytestmark = [pytest.mark.peers, pytest.mark.timeout(400)]

# One scheduler that does not spin, and loopback only.
ERLANG_OPTIONS = "+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}"


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not on PATH")


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=5):
        return True


class RabbitMQ:
    def __init__(self, system, *lines):
        self.system, self.port, epmd_port = system, free_port(), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"
        home = system.directory / "rabbitmq"
        home.mkdir()
        (home / "rabbitmq.conf").write_text(
            "\n".join([f"listeners.tcp.only = 127.0.0.1:{self.port}", *lines, ""])
        )
        variables = {
            "HOME": home,
            "ERL_EPMD_PORT": epmd_port,
            "RABBITMQ_NODENAME": "peers@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONFIG_FILE": home / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": home / "plugins",
            "RABBITMQ_MNESIA_BASE": home / "data",
            "RABBITMQ_LOG_BASE": home / "log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": ERLANG_OPTIONS,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
        }
        self.command = ["env", *(f"{name}={value}" for name, value in variables.items())]
        self.command.append(program("rabbitmq-server"))
        # Left to itself, Erlang would start a port mapper that outlives the test.
        system.spawn("epmd", [program("epmd"), "-port", str(epmd_port), "-address", "127.0.0.1"])
        wait_for(lambda: listens(epmd_port))

    def start(self):
        self.system.spawn("rabbitmq", self.command)
        wait_for(lambda: listens(self.port), timeout=150)


def test_rabbitmq_carries_tasks_countdowns_ticks_and_flower_and_may_restart(system, sandbox):
    rabbit = RabbitMQ(system)
    rabbit.start()
    system.environment["BROKER_URL"] = rabbit.url
    system.configure(providers={"van_a": config.provider(sandbox.url)})

    def state(name):
        return system.transaction(name).get("state")

    def flower(method, path, **options):
        login = ("oncall", config.OPERATOR)
        return system.http.request(method, system.flower_url + path, auth=login, timeout=60, **options).json()

    # With no beat, only countdowns can bring the second and third inquiry. The worker runs as documented.
    system.spawn("worker", ["celery", "-A", "payments_worker", "worker"])
    system.start("api", "flower")
    wait_for(lambda: " ready." in system.log("worker"), timeout=90)
    sandbox.seed("counted", 4990, "EUR", script={"inquiries": ["error", "error"]})
    system.report("counted")
    system.wait_for_state("counted", "SUCCESS", timeout=60)

    # A worker holds a countdown for each coming second, and must still be handed what is due now.
    with Celery(broker=rabbit.url, set_as_current=False) as app:
        for _ in range(COUNTDOWN_MAX_SECONDS):
            app.send_task("payments_worker.inquire", ["van_a"], queue="payments.inquiry", countdown=300)
    sandbox.seed("urgent", 4990, "EUR")
    system.report("urgent")
    system.wait_for_state("urgent", "SUCCESS", timeout=30)

    def redrives():
        return sum(each["action"] == "redriven" for each in system.transaction("counted")["history"])

    called = system.run(
        *["celery", "-A", "payments_worker", "call", "payments_worker.redrive", "--args"], '["counted"]'
    )
    assert called.returncode == 0, called.stderr
    flower("POST", "/api/task/async-apply/payments_worker.redrive", json={"args": ["counted"]})
    wait_for(lambda: redrives() == 2, timeout=60)
    wait_for(lambda: called.stdout.strip() in flower("GET", "/api/tasks"), timeout=60)
    assert wait_for(lambda: flower("GET", "/api/workers?refresh=1"), timeout=60)

    # A report needs no broker, and beat's sweep finds it once the broker is back.
    system.start("beat")
    wait_for(lambda: execute(system.database_url, "SELECT 1 FROM payments_worker.heartbeats"), timeout=60)
    system.kill("rabbitmq")
    wait_for(lambda: not listens(rabbit.port))
    sandbox.seed_many(
        {"transaction_id": each, "amount_minor": 4990, "currency": "EUR"} for each in ("a", "b")
    )
    assert system.report("a").status_code == 202
    rabbit.start()
    with Celery("gateway", broker=rabbit.url, set_as_current=False) as theirs:
        theirs.send_task("payments_worker.report_timeout", kwargs=system.fields("b"), queue="payments.intake")
    wait_for(lambda: state("a") == state("b") == "SUCCESS", timeout=120)

    assert not redis.Redis.from_url(system.redis_url).keys("_kombu*")


def test_work_resumes_after_a_proxy_before_rabbitmq_has_gone_silent(system, sandbox):
    rabbit = RabbitMQ(system)
    rabbit.start()
    with Proxy(rabbit.port) as proxy:
        system.environment["BROKER_URL"] = proxy.before(rabbit.url)
        system.configure(providers={"van_a": config.provider(sandbox.url)}).start("api", "worker", "beat")
        for name in ("before", "after"):
            sandbox.seed(name, 4990, "EUR")
            system.report(name)
            system.wait_for_state(name, "SUCCESS", timeout=60)
            proxy.silence()


def test_rabbitmqs_certificate_is_verified(system, pem):  # noqa: F811
    port = free_port()
    files = {"certfile": pem.certificate, "keyfile": pem.key, "cacertfile": pem.certificate}
    options = [f"ssl_options.{name} = {path}" for name, path in files.items()]
    RabbitMQ(system, f"listeners.ssl.only = 127.0.0.1:{port}", *options).start()
    wait_for(lambda: listens(port))

    def connects(host, query=""):
        settings = Settings(broker_url=f"amqps://guest:guest@{host}:{port}//?{query}")
        return next(reach.broker(SimpleNamespace(settings=settings))).level == "ok"

    assert connects("127.0.0.1", f"ssl_ca_certs={pem.certificate}")
    assert connects("127.0.0.1", "ssl_cert_reqs=none")
    assert not connects("127.0.0.1")
    assert not connects("localhost", f"ssl_ca_certs={pem.certificate}")


def test_an_alert_reaches_a_mail_server(system, make_world):
    smtp, web = free_port(), free_port()
    (system.directory / "logins").write_text("alerts:s3cret\n")
    addresses = ["--smtp", f"127.0.0.1:{smtp}", "--listen", f"127.0.0.1:{web}"]
    login = ["--smtp-auth-file", "logins", "--smtp-auth-allow-insecure"]
    offline = ["--disable-version-check", "--smtp-disable-rdns"]
    system.spawn("mailpit", [program("mailpit"), *addresses, *login, *offline, "--database", "mail.db"])
    wait_for(lambda: listens(smtp) and listens(web))
    address = f"mailto://alerts:s3cret@127.0.0.1:{smtp}?from=worker@example.com&to=ops@example.com"
    world = make_world(alerts={"teams": {"ops": address}})
    for number in range(10):
        world.report(f"t{number}", timeout_type="connection")

    watch.watch(world.core)

    (mail,) = system.http.get(f"http://127.0.0.1:{web}/api/v1/messages").json()["messages"]
    assert (mail["Subject"], mail["Username"]) == ("[FIRING] connection_timeouts at van_a", "alerts")
    assert [each["Address"] for each in mail["To"]] == ["ops@example.com"]
    assert "Connection timeouts in the last" in mail["Snippet"]


def test_pgbouncer_in_transaction_mode_serves_migrate_workers_and_the_source(system, sandbox):
    direct, port = urlsplit(system.database_url), free_port()
    pooled = system.database_url.replace(f":{direct.port}/", f":{port}/")
    execute(system.database_url, "CREATE TABLE charges AS SELECT 'polled' AS id, now() AS sent_at")
    query = """SELECT id AS transaction_id, 'van_a' AS provider, 4990 AS amount_minor, 'EUR' AS currency,
        sent_at FROM charges"""
    system.configure(
        providers={"van_a": config.provider(sandbox.url)},
        source={"url": pooled, "query": query, "every": "1s"},
    )
    execute(system.database_url, "DROP SCHEMA payments_worker CASCADE")
    system.environment["DATABASE_URL"] = pooled

    def answers():
        with suppress(psycopg2.OperationalError):
            return execute(pooled, "SELECT 1")

    with scratch_directory() as home:
        (home / "users").write_text(f'"{direct.username}" "{direct.password}"\n')
        # One server connection, so that whatever a session kept would reach every other client.
        (home / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={direct.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {home}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
        system.spawn("pgbouncer", [program("pgbouncer"), *as_user, str(home / "pgbouncer.ini")])
        wait_for(answers)
    session = """SELECT name, setting FROM pg_settings
        WHERE name !~ '^(application_name|plpgsql)' UNION ALL
        SELECT 'advisory locks', count(*)::text FROM pg_locks WHERE locktype = 'advisory'"""
    before = execute(pooled, session)

    migrated = system.run("payments-worker", "migrate")
    assert migrated.returncode == 0, migrated.stderr
    system.start("api", "worker", "worker-2", "beat")
    names = [f"t-{n}" for n in range(300)]
    sandbox.seed_many(
        {"transaction_id": each, "amount_minor": 4990, "currency": "EUR"} for each in [*names, "polled"]
    )
    system.request("POST", "/v1/timeouts/batch", json=[system.fields(each) for each in names])

    def succeeded():
        return [
            each["data"]["transaction_id"] for each in system.events() if each["type"].endswith("succeeded")
        ]

    wait_for(lambda: len(succeeded()) > len(names), timeout=120)
    assert sorted(succeeded()) == sorted(sandbox.statuses())
    assert execute(pooled, session) == before
