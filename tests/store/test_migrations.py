import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import DBAPIError

from payments_worker.store import migrations
from payments_worker.store.database import Database
from tests.support.servers import execute

TABLES = (
    "SELECT schemaname, tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema)' ORDER BY 2"
)


def test_machines_may_migrate_at_once_and_touch_only_our_schema(system):
    del system.environment["PAYMENTS_WORKER_CONFIG"]
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: system.run("payments-worker", "migrate"), range(2)))

    assert [each.returncode for each in runs] == [0, 0], runs
    assert {schema for schema, _ in execute(system.database_url, TABLES)} == {"payments_worker"}


def test_the_printed_ddl_builds_a_current_schema(database_url):
    ddl = io.StringIO()
    migrations.print_sql(ddl)

    execute(database_url, ddl.getvalue())

    assert migrations.is_current(Database(database_url))


def test_history_and_events_cannot_be_rewritten(world):
    world.report("t")
    for table in ("history", "events"):
        with pytest.raises(DBAPIError, match="append-only"):
            world.core.database.run(f"UPDATE payments_worker.{table} SET payment_id = 'other'")


def test_a_newer_releases_schema_is_left_as_it_is(world, database_url):
    execute(database_url, "UPDATE payments_worker.alembic_version SET version_num = '9999'")

    migrations.migrate(world.core.database)

    assert execute(database_url, "SELECT version_num FROM payments_worker.alembic_version") == [("9999",)]
