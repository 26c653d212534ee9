"""Brings the whole system up, for `up` and the demo."""

import os
import signal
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
from .programs import LaunchError
from .supervision import Supervisor, supervised

READY_TIMEOUT_SECONDS = 120


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C or SIGTERM raises KeyboardInterrupt, once: a second must not cut the shutdown short."""
    signals = (signal.SIGINT, signal.SIGTERM)

    def interrupt(*_: object) -> None:
        for each in signals:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    previous = {each: signal.signal(each, interrupt) for each in signals}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


@contextmanager
def embedded_servers(directory: Path, durable: bool = True) -> Iterator[dict[str, str]]:
    """Gives their addresses, by setting. This process and its children use them, whatever else is set."""
    with Postgres(directory, durable) as postgres, Redis(directory) as redis:
        urls = {"database_url": postgres.url, "redis_url": redis.url, "broker_url": redis.url}
        os.environ.update({f"PAYMENTS_WORKER_{name.upper()}": url for name, url in urls.items()})
        yield urls


def web_addresses(settings: Settings, flower: bool) -> dict[str, str]:
    return {name: _url(*listener) for name, listener in _listeners(settings, flower).items()}


def refuse_unusable(settings: Settings, flower: bool) -> None:
    """What would stop a part is better said before any has started."""
    load_providers(settings)
    for name, (host, port) in _listeners(settings, flower).items():
        remedy = "Set PORT" if name == "api" else "Pass --no-flower, or set flower.port"
        try:
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise LaunchError(
                f"The {name} process cannot listen on {host}, port {port}: {cause}. {remedy} to a free port."
            ) from None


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


def _listeners(settings: Settings, flower: bool) -> dict[str, tuple[str, int]]:
    listeners = {"api": (settings.host, settings.port)}
    return listeners | ({"flower": (settings.flower.host, settings.flower.port)} if flower else {})


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
