"""Noticing that PostgreSQL has lost commits, by a restore or a failover. It then no longer knows all that we
have sent, so every provider is only observed until a person has looked.

The database keeps a mark that only grows, and Redis is told of it after each commit. A database that is
behind Redis has therefore gone back. One that was loaded from a dump shows that by itself.
"""

from contextlib import suppress
from datetime import UTC, datetime
from typing import cast

import structlog

from ..runtime.redis_link import KEY_PREFIX, RedisUnavailable
from ..store import continuity
from ..store.continuity import Continuity
from ..store.database import DatabaseUnavailable
from .core import Core

# By the database's id, so that a new database is not held to an old one's mark.
_MARKS = KEY_PREFIX + "marks"

log = structlog.get_logger()


def check(core: Core) -> None:
    """Before money moves. Raises RedisUnavailable."""
    _compare(core, _marks(core))


def note_progress(core: Core) -> None:
    """After intents are committed, and before their calls leave. Those must leave even if this fails."""
    with suppress(RedisUnavailable, DatabaseUnavailable):
        _raise_mark(core, always=True)


def watch(core: Core) -> None:
    """Every few seconds, for all else that is written."""
    try:
        _raise_mark(core, always=False)
    except RedisUnavailable:
        _compare(core, {})


def look(core: Core) -> Continuity | None:
    """For a reader, who may come before any worker has started."""
    try:
        check(core)
    except RedisUnavailable:
        _compare(core, {})
    return continuity.read(core.database)


def describe(restored_at: datetime) -> str:
    return (
        "The database has been restored, or has lost commits, as was noticed at "
        f"{restored_at.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z. It may not know what was sent since its backup, "
        "so every provider is only observed, and we move no money. Follow the runbook, then run "
        "`payments-worker resume --reason WHY`."
    )


def _marks(core: Core) -> dict[str, int]:
    """Read before the database's, which can then only be ahead."""
    with core.redis.use() as redis:
        found = cast(list[tuple[bytes, float]], redis.zrange(_MARKS, 0, -1, withscores=True))
    return {name.decode(): int(mark) for name, mark in found}


def _compare(core: Core, marks: dict[str, int]) -> Continuity | None:
    stored = continuity.read(core.database)
    if stored and (stored.was_loaded or stored.mark < marks.get(stored.id, 0)):
        now = core.clock.now()
        if continuity.note_restore(core.database, marks.get(stored.id, 0), now):
            log.error("database.restored")
        core.policies.refresh(now)
    return stored


def _raise_mark(core: Core, *, always: bool) -> None:
    marks = _marks(core)
    stored = _compare(core, marks)
    if stored and not always and not stored.has_new_events and stored.mark == marks.get(stored.id):
        return
    if raised := continuity.raise_mark(core.database, marks.get(stored.id, 0) if stored else 0):
        with core.redis.use() as redis:
            redis.zadd(_MARKS, dict([raised]), gt=True)
