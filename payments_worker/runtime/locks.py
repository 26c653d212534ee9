"""python-redis-lock's locks on transaction ids, taken and released a batch at a time.

The keys, their values and the release script are the library's own, so a gateway that holds
`redis_lock.Lock(redis, "txn:" + transaction_id)` holds us off, and one that waits for it is woken.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_urlsafe

import msgspec
import redis_lock

from .redis_link import RedisLink, RedisUnavailable

_SIGNAL_MILLISECONDS = 1000

# Each takes the ids as one JSON argument, and returns those whose lock someone else has.
_ACQUIRE = """
local taken = {}
for _, id in ipairs(cjson.decode(ARGV[1])) do
    if not redis.call("set", "lock:txn:" .. id, ARGV[2], "NX", "EX", ARGV[3]) then taken[#taken + 1] = id end
end
return taken
"""
_PEEK = """
local taken = {}
for _, id in ipairs(cjson.decode(ARGV[1])) do
    if redis.call("exists", "lock:txn:" .. id) == 1 then taken[#taken + 1] = id end
end
return taken
"""
_RELEASE = f"""
local function unlock(KEYS, ARGV) {redis_lock.UNLOCK_SCRIPT.decode()} end
local owner = {{ARGV[2], "{_SIGNAL_MILLISECONDS}"}}
for _, id in ipairs(cjson.decode(ARGV[1])) do
    unlock({{"lock:txn:" .. id, "lock-signal:txn:" .. id}}, owner)
end
"""


@dataclass(frozen=True, slots=True)
class Acquisition:
    owner: str
    # The ids asked for whose lock someone else has.
    refused: frozenset[str]


class Locks:
    def __init__(self, link: RedisLink) -> None:
        self._link = link
        self._acquire, self._peek, self._release = map(
            link.client.register_script, (_ACQUIRE, _PEEK, _RELEASE)
        )

    def acquire(self, transaction_ids: Collection[str], seconds: float) -> Acquisition:
        """Never waits. Raises RedisUnavailable."""
        owner = token_urlsafe(12)
        with self._link.use():
            taken = self._acquire(args=(msgspec.json.encode(transaction_ids), owner, math.ceil(seconds)))
        return Acquisition(owner, frozenset(each.decode() for each in taken))

    def held_by_others(self, transaction_ids: Collection[str]) -> frozenset[str]:
        with suppress(RedisUnavailable), self._link.use():
            return frozenset(
                each.decode() for each in self._peek(args=(msgspec.json.encode(transaction_ids),))
            )
        return frozenset()

    def release(self, transaction_ids: Collection[str], acquisition: Acquisition) -> None:
        """Only our own are released. If Redis is away, they expire."""
        with suppress(RedisUnavailable), self._link.use():
            self._release(args=(msgspec.json.encode(transaction_ids), acquisition.owner))
