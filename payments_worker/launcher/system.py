"""Brings the whole system up, for `up` and the demo."""

import os
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import requests
from kombu.exceptions import KombuError
from redis import RedisError

from ..providers.registry import load_providers
from ..runtime.broker import create_app
from ..settings import Settings
from ..store import migrations
from ..store.database import Database
from . import parts
from .embedded import Postgres, Redis
from .listeners import listeners, refuse_taken, web_addresses
from .supervision import Supervisor, supervised

READY_TIMEOUT_SECONDS = 120


@contextmanager
def embedded_servers(directory: Path, durable: bool = True) -> Iterator[dict[str, str]]:
    """Gives their addresses, by setting. This process and its children use them, whatever else is set."""
    with Postgres(directory, durable) as postgres, Redis(directory) as redis:
        urls = {"database_url": postgres.url, "redis_url": redis.url, "broker_url": redis.url}
        os.environ.update({f"PAYMENTS_WORKER_{name.upper()}": url for name, url in urls.items()})
        yield urls


def refuse_unusable(settings: Settings, flower: bool) -> None:
    """What would stop a part is better said before any has started."""
    load_providers(settings)
    for name, (host, port) in listeners(settings, flower).items():
        refuse_taken(name, host, port)


@contextmanager
def running(settings: Settings, inquiry_workers: int, flower: bool, output: BinaryIO) -> Iterator[Supervisor]:
    """Migrates, and starts every part. They read the same file and environment as `settings` came from."""
    database_url, _ = settings.url("database_url"), settings.url("redis_url")
    with closing(Database(database_url)) as database:
        migrations.migrate(database)
    with supervised(parts.commands(inquiry_workers, flower), output) as supervisor:
        yield supervisor


def wait_until_ready(supervisor: Supervisor, settings: Settings, flower: bool) -> list[str]:
    """Gives the parts that have not answered in time. Raises if one exits."""
    deadline = time.monotonic() + READY_TIMEOUT_SECONDS
    paths = {"api": "/readyz", "flower": "/healthcheck"}
    probes = {name: url + paths[name] for name, url in web_addresses(settings, flower).items()}
    waiting = set(supervisor.names) - {"beat"}
    while waiting and time.monotonic() < deadline:
        time.sleep(0.2)
        supervisor.check(starting=True)
        waiting -= {name for name in waiting & probes.keys() if _answers(probes[name])}
        if workers := waiting - probes.keys():
            waiting -= _workers_answering(settings, workers)
    return sorted(waiting)


def _answers(url: str) -> bool:
    with suppress(requests.RequestException), requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=5).ok
    return False


def _workers_answering(settings: Settings, names: Collection[str]) -> set[str]:
    nodes = [f"{name}@{socket.gethostname()}" for name in names]
    with suppress(KombuError, RedisError, OSError), create_app(settings, publish_only=True) as app:
        replies = app.control.ping(nodes, timeout=0.5) or []
        return {node.partition("@")[0] for reply in replies for node in reply}
    return set()
