"""Connections through the faults that managed servers have."""

from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from sqlalchemy import func, select

from payments_worker.launcher.embedded import Postgres, free_port, scratch_directory
from payments_worker.store import deadlines
from payments_worker.store.database import BY_INDEX, Database, DatabaseUnavailable
from tests.support.failover import standby_of, switch_over
from tests.support.proxy import Proxy
from tests.support.servers import execute


@pytest.fixture
def proxied(database_url, monkeypatch):
    monkeypatch.setattr(deadlines, "_ASK_AFTER_SECONDS", 0)
    monkeypatch.setattr(deadlines, "_MARGIN_SECONDS", 1)
    with (
        Proxy(urlsplit(database_url).port) as proxy,
        closing(Database(proxy.before(database_url))) as database,
    ):
        database.value("SELECT 1")
        yield proxy, database


def test_a_core_statement_has_the_deadline_and_goes_in_one_message(world):
    asked = select(func.current_query(), func.current_setting("enable_seqscan"))

    ((message, scans),) = world.core.database.run(asked, timeout_seconds=7, planning=BY_INDEX)

    assert "statement_timeout = 7000" in message
    assert scans == "off"


def test_a_silent_connection_is_cut_long_before_the_deadline_and_replaced(proxied):
    proxy, database = proxied
    proxy.silence()

    with pytest.raises(DatabaseUnavailable, match="went silent"):
        database.value("SELECT 1", timeout_seconds=3600)

    assert database.value("SELECT 2") == 2


def test_silence_ends_at_the_deadline_when_the_server_cannot_be_asked(proxied):
    proxy, database = proxied
    proxy.silence()
    proxy.target = free_port()

    with pytest.raises(DatabaseUnavailable, match="went silent"):
        database.value("SELECT 1", timeout_seconds=1)


def test_a_slow_statement_is_left_to_finish(proxied):
    assert proxied[1].value("SELECT 1 FROM pg_sleep(2.5)") == 1


def test_after_a_failover_writes_reach_the_new_primary():
    with ExitStack() as stack:
        old = stack.enter_context(Postgres(stack.enter_context(scratch_directory()), durable=False))
        execute(old.url, "CREATE TABLE notes (note text)")
        new = stack.enter_context(standby_of(old, stack.enter_context(scratch_directory())))
        switch_over(old, new)
        proxy = stack.enter_context(Proxy(old.port))
        behind_proxy = stack.enter_context(closing(Database(proxy.before(old.url))))
        both = old.url.replace(f":{old.port}/", f":{old.port},127.0.0.1:{new.port}/")

        stack.enter_context(closing(Database(both))).run("INSERT INTO notes VALUES ('both')")
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            behind_proxy.run("INSERT INTO notes VALUES ('early')")
        proxy.target = new.port
        behind_proxy.run("INSERT INTO notes VALUES ('proxy')")

        assert execute(new.url, "TABLE notes") == [("both",), ("proxy",)]
