"""Fixtures for real PostgreSQL and Redis. Under xdist, each worker has servers of its own."""

import uuid
from contextlib import closing

import psycopg2
import pytest
import redis

from payments_worker.launcher.embedded import Postgres, Redis, scratch_directory
from payments_worker.store import migrations
from payments_worker.store.database import Database


@pytest.fixture(scope="session")
def postgres_server():
    with scratch_directory() as directory, Postgres(directory, durable=False) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with scratch_directory() as directory, Redis(directory) as server:
        yield server


@pytest.fixture(scope="session")
def migrated_template(postgres_server):
    """Copying it takes a fraction of the time of migrating."""
    execute(postgres_server.url, "CREATE DATABASE migrated")
    with closing(Database(postgres_server.url_of("migrated"))) as database:
        migrations.migrate(database)
    return "migrated"


@pytest.fixture
def database_url(postgres_server, request):
    """A new database: empty, unless a `World` is going to migrate it anyway."""
    name, has_world = f"test_{uuid.uuid4().hex}", "make_world" in request.fixturenames
    template = request.getfixturevalue("migrated_template") if has_world else "template1"
    execute(postgres_server.url, f"CREATE DATABASE {name} TEMPLATE {template}")
    yield postgres_server.url_of(name)
    execute(postgres_server.url, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis."""
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


def execute(url, statement):
    """Runs one statement outside a transaction, and returns its rows if it has any."""
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None
