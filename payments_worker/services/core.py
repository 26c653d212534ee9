"""The parts that every service works with. wiring.py builds them."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..providers.adapter import Adapter
from ..runtime.locks import Locks
from ..runtime.redis_link import RedisLink
from ..runtime.throttle import Throttle
from ..runtime.wakeups import Waker
from ..settings import Settings
from ..store.clock import Clock
from ..store.database import Database
from .accounts import Accounts
from .forms import BadInput
from .policies import Policies
from .vault import Vault


@dataclass(frozen=True, slots=True)
class Core:
    settings: Settings
    adapters: Mapping[str, Adapter]
    database: Database
    clock: Clock
    policies: Policies
    vault: Vault
    accounts: Accounts
    redis: RedisLink
    locks: Locks
    throttle: Throttle
    waker: Waker

    def check_provider(self, name: str, field: str = "provider") -> None:
        if name not in self.adapters:
            known = ", ".join(self.adapters)
            raise BadInput(f"{field}: {name} is not a configured provider; those are: {known}")

    def close(self) -> None:
        self.waker.close()
        self.redis.client.close()
        self.database.close()
