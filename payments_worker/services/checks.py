"""Whether the servers that we need are there."""

from ..runtime.redis_link import RedisUnavailable
from ..store.database import Database, DatabaseUnavailable
from .core import Core


def require_database(database: Database) -> None:
    # Alembic is slow to import, and most processes never need it.
    from ..store import migrations

    if not migrations.is_current(database):
        raise DatabaseUnavailable("our tables are out of date; run `payments-worker migrate`")
    if database.value("SHOW transaction_read_only") == "on":
        raise DatabaseUnavailable("PostgreSQL is read-only; point DATABASE_URL at the primary")


def redis_answers(core: Core) -> bool:
    try:
        with core.redis.use() as redis:
            return bool(redis.ping())
    except RedisUnavailable:
        return False
