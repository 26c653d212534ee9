"""What an action is about. It is fixed at the preview, so rows that arrive later are never touched."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from itertools import islice

import msgspec
from msgspec import Struct

from ..api.problems import Problem
from ..runtime.redis_link import KEY_PREFIX, RedisUnavailable
from ..services.core import Core
from ..services.operating import bulk, casework
from ..store import cases, search
from ..store.search import Filter, Seen

SELECTED_MAX = 100_000
KEPT_FOR = timedelta(minutes=30)

# A small selection travels in the form, and so needs no Redis. A large one would pass a proxy's body limit.
_IN_FORM_BYTES_MAX = 32 * 1024
_KEY = KEY_PREFIX + "console:selection:"
_TOO_MANY = (
    f"More than {SELECTED_MAX:,} match. Narrow the filter, or use the command line, which has no limit."
)


class Selection(Struct, forbid_unknown_fields=True):
    # Rule 20: each with the version of its transaction at the preview, which a case may lack.
    transactions: list[Seen] = []
    cases: list[int] = []
    case_versions: dict[int, int] = {}
    # It is all that a filter found, and the preview lists only the first few.
    unseen: bool = False

    def __len__(self) -> int:
        return len(self.cases) + len(self.transactions)


def of_transactions(core: Core, ids: Iterable[str]) -> Selection:
    return Selection(
        [Seen(each.id, each.version) for each in search.load(core.database, list(dict.fromkeys(ids)))]
    )


def of_filter(core: Core, wanted: Filter) -> Selection:
    scope = bulk.scope(wanted)
    if search.count(core.database, scope, most=SELECTED_MAX + 1) > SELECTED_MAX:
        raise Problem(413, _TOO_MANY)
    with search.select(core.database, scope) as found:
        return Selection(list(islice(found, SELECTED_MAX)), unseen=scope.case_reason is None)


def of_cases(core: Core, ids: Iterable[int]) -> Selection:
    named = sorted({*ids})
    return Selection(cases=named, case_versions=casework.versions_of(core, named))


def of_group(core: Core, provider: str | None, reason: str | None) -> Selection:
    found = cases.list_open(core.database, provider=provider, reason=reason, most=SELECTED_MAX + 1)
    if len(found) > SELECTED_MAX:
        raise Problem(413, _TOO_MANY)
    return of_cases(core, (each.id for each in found))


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
