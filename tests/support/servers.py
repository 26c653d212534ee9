"""Fixtures for real PostgreSQL and Redis. Under xdist, each worker has servers of its own."""

import uuid
from contextlib import closing

import psycopg2
import pytest
import redis

from payments_worker.launcher.embedded import Postgres, Redis, scratch_directory


@pytest.fixture(scope="session")
def postgres_server():
    with scratch_directory() as directory, Postgres(directory, durable=False) as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with scratch_directory() as directory, Redis(directory) as server:
        yield server


@pytest.fixture
def database_url(postgres_server):
    """A new, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    execute(postgres_server.url, f"CREATE DATABASE {name}")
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
