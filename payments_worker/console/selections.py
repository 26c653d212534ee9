"""What an action is about. It is fixed at the preview, so rows that arrive later are never touched."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice

import msgspec
from msgspec import Struct

from ..api.problems import Problem
from ..domain.model import State
from ..runtime.redis_link import KEY_PREFIX, RedisUnavailable
from ..services.core import Core
from ..services.operating import bulk
from ..store import cases, search
from ..store.search import OPEN, Filter

SELECTED_MAX = 100_000
KEPT_FOR = timedelta(minutes=30)

# A small selection travels in the form, and so needs no Redis. A large one would pass a proxy's body limit.
_IN_FORM_BYTES_MAX = 32 * 1024
_KEY = KEY_PREFIX + "console:selection:"
# Open ones come last, so that one which closes while we select is not taken twice.
_STANDINGS = (State.REVERSED, State.SUCCESS, State.FAILED, OPEN)
_TOO_MANY = (
    f"More than {SELECTED_MAX:,} match. Narrow the filter, or use the command line, which has no limit."
)


class Selection(Struct):
    # Transaction ids, by how they stood at the preview: open, or else their state.
    transactions: dict[str, list[str]] = {}
    cases: list[int] = []

    def __len__(self) -> int:
        return len(self.cases) + sum(map(len, self.transactions.values()))

    def ids(self) -> Iterator[str]:
        return chain.from_iterable(self.transactions.values())

    def unchanged(self, core: Core) -> Iterator[str]:
        """Those that stand as they did. Each batch is checked only when the caller reaches it."""
        for standing, ids in self.transactions.items():
            for start in range(0, len(ids), bulk.BATCH):
                batch = ids[start : start + bulk.BATCH]
                same = search.still_matching(core.database, Filter(states=(standing,)), batch)
                yield from (each for each in batch if each in same)


def of_transactions(core: Core, ids: Iterable[str]) -> Selection:
    selection = Selection()
    for each in search.load(core.database, list(dict.fromkeys(ids))):
        selection.transactions.setdefault(OPEN if each.is_open else each.state, []).append(each.id)
    return selection


def of_filter(core: Core, wanted: Filter) -> Selection:
    scope, selection = bulk.scope(wanted), Selection()
    if search.count(core.database, scope, most=SELECTED_MAX + 1) > SELECTED_MAX:
        raise Problem(413, _TOO_MANY)
    for standing in scope.states or _STANDINGS:
        with search.select(core.database, replace(scope, states=(standing,))) as found:
            if found.total:
                selection.transactions[standing] = list(islice(found.ids, SELECTED_MAX))
    return selection


def of_cases(core: Core, provider: str | None, reason: str | None) -> Sequence[cases.Case]:
    found = cases.list_open(core.database, provider=provider, reason=reason, most=SELECTED_MAX + 1)
    if len(found) > SELECTED_MAX:
        raise Problem(413, _TOO_MANY)
    return found


def keep(core: Core, selection: Selection) -> str:
    """Gives the text that the form carries to `recall`."""
    encoded = msgspec.json.encode(selection)
    if len(encoded) <= _IN_FORM_BYTES_MAX:
        return encoded.decode()
    handle = secrets.token_hex(16)
    try:
        with core.redis.use() as redis:
            redis.set(_KEY + handle, encoded, ex=KEPT_FOR)
    except RedisUnavailable:
        raise _needs_redis() from None
    return handle


def recall(core: Core, handle: str) -> Selection:
    try:
        return msgspec.json.decode(handle if handle.startswith("{") else _kept(core, handle), type=Selection)
    except msgspec.DecodeError:
        raise Problem(409, "This preview has expired, so nothing was done. Preview it again.") from None


def _kept(core: Core, handle: str) -> bytes:
    try:
        with core.redis.use() as redis:
            kept = redis.get(_KEY + handle)
    except RedisUnavailable:
        raise _needs_redis() from None
    return kept if isinstance(kept, bytes) else b""


def _needs_redis() -> Problem:
    detail = (
        "Redis is away, and so large a selection is kept there. Tick fewer rows, or use the command line."
    )
    return Problem(503, detail)
