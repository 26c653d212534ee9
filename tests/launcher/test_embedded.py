import os
import signal
import socket
import subprocess
import sys

import psycopg2
import pytest
import redis

from payments_worker.launcher import programs
from payments_worker.launcher.embedded import EmbeddedError, Postgres, Redis, scratch_directory
from tests.support.servers import execute
from tests.support.waiting import wait_for


@pytest.fixture
def directory():
    with scratch_directory() as path:
        yield path


def test_postgres_keeps_its_data_and_address_through_a_crash_and_a_new_owner(directory):
    with Postgres(directory, durable=False) as server:
        url = server.url
        execute(url, "CREATE TABLE kept AS SELECT '결제' AS word")
        client = psycopg2.connect(url)
        os.kill(server.pid, signal.SIGKILL)
        server.start()
        client.close()
        assert execute(url, "SELECT word, length(word) FROM kept") == [("결제", 2)]
    with Postgres(directory):
        assert execute(url, "SELECT word, current_setting('fsync') FROM kept") == [("결제", "on")]


def test_redis_keeps_its_data_and_address_through_a_crash(directory):
    with Redis(directory) as server:
        url = server.url
        redis.Redis.from_url(url).set("kept", "yes")
        server.kill()
        server.start()
        assert redis.Redis.from_url(url).get("kept") == b"yes"


def test_a_saved_port_that_is_now_taken_is_replaced(directory):
    with Redis(directory) as first:
        redis.Redis.from_url(first.url).set("kept", "yes")
    with socket.create_server(("127.0.0.1", first.port)), Redis(directory) as second:
        assert redis.Redis.from_url(second.url).get("kept") == b"yes"


def test_both_servers_need_their_password(postgres_server, redis_server):
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        psycopg2.connect(postgres_server.url, password="wrong")
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(f"redis://127.0.0.1:{redis_server.port}").ping()


def test_passwords_and_data_are_owner_only(postgres_server, redis_server):
    private = [postgres_server.home / name for name in ("address.json", "server.log", "data")]
    assert [path.stat().st_mode & 0o077 for path in [*private, redis_server.home]] == [0, 0, 0, 0]


def test_a_directory_serves_one_owner_at_a_time(redis_server, redis_url):
    with pytest.raises(EmbeddedError, match="in use by another process"):
        Redis(redis_server.home.parent).start()
    assert redis.Redis.from_url(redis_url).ping()


def test_a_failed_start_shows_the_servers_own_reason(directory):
    server = Redis(directory)
    with (
        socket.create_server(("127.0.0.1", server.port)),
        pytest.raises(EmbeddedError, match="already in use"),
    ):
        server.start()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs PostgreSQL as another user")
def test_root_is_told_when_postgres_cannot_enter_the_directory(directory):
    directory.chmod(0o700)
    with pytest.raises(EmbeddedError, match="'nobody' cannot enter"):
        Postgres(directory).start()


OWNER = """
import signal, sys, time
from payments_worker.launcher.embedded import Postgres, Redis
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".
with Postgres(sys.argv[1], durable=False) as postgres, Redis(sys.argv[1]) as redis:
    print(postgres.pid, redis.pid, flush=True)
    time.sleep(120)
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_servers_do_not_outlive_their_owner(directory, ending):
    command = [sys.executable, "-c", OWNER, directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as owner:
        pids = owner.stdout.readline().split()
        running = [is_running(pid) for pid in pids]
        owner.send_signal(ending)
    assert running == [True, True]
    wait_for(lambda: not any(map(is_running, pids)))


def test_without_programs_or_rattler_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "cache_directory", lambda: tmp_path)
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(EmbeddedError, match=r"payments-worker\[embedded\]"):
        programs.find_program(programs.VALKEY)


def test_fixtures_start_empty(database_url, redis_url):
    assert execute(database_url, "SELECT count(*) FROM pg_stat_user_tables") == [(0,)]
    assert redis.Redis.from_url(redis_url).dbsize() == 0
