"""Builds the parts from the settings."""

import threading
from typing import TYPE_CHECKING

from .providers.registry import load_providers
from .runtime.locks import Locks
from .runtime.redis_link import RedisLink
from .runtime.throttle import Throttle
from .runtime.wakeups import CeleryWaker, Waker
from .services.accounts import Accounts
from .services.core import Core
from .services.policies import Policies
from .services.tokens import SharedTokens
from .services.vault import Vault
from .settings import Settings, load_settings
from .settings.values import reveal
from .store.clock import Clock, DatabaseClock
from .store.database import Database

if TYPE_CHECKING:
    from celery import Celery

_lock = threading.Lock()
_core: Core | None = None


def build_core(settings: Settings, *, clock: Clock | None = None, waker: Waker | None = None) -> Core:
    """Connects to nothing yet. The clock and the waker can be replaced, to run on simulated time."""
    database = Database(settings.url("database_url"))
    redis = RedisLink(settings.url("redis_url"))
    vault = Vault(reveal(settings.secret_key))
    adapters = load_providers(settings, SharedTokens(redis, vault))
    accounts = Accounts(settings, adapters, database, vault)
    return Core(
        settings=settings,
        adapters=adapters,
        database=database,
        clock=clock or DatabaseClock(database),
        policies=Policies(settings, adapters, database, accounts),
        vault=vault,
        accounts=accounts,
        redis=redis,
        locks=Locks(redis),
        throttle=Throttle(redis),
        waker=waker or CeleryWaker(redis, lambda: _publisher(settings)),
    )


def process_core() -> Core:
    """This process's one Core, from its configuration file and environment."""
    global _core
    with _lock:
        _core = _core or build_core(load_settings())
        return _core


def _publisher(settings: Settings) -> "Celery":
    # Imported here, as commands that wake nobody start faster without Celery.
    from .runtime.broker import create_app

    return create_app(settings, publish_only=True)
