"""Whether we can work: the servers, and the settings that will cause trouble later."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from ...runtime.redis_link import KEY_PREFIX, RedisUnavailable
from ...store import inspection, modes
from ...store.database import Database, DatabaseUnavailable
from ..core import Core
from ..monitoring import backlogs, notifications
from ..operating import accounts
from ..operating.operators import describe_override
from . import reach, timeout_chain
from .findings import Finding, Level


def require_database(database: Database) -> None:
    # Alembic is slow to import, and most processes never need it.
    from ...store import migrations

    if not migrations.is_current(database):
        raise DatabaseUnavailable("our tables are out of date; run `payments-worker migrate`")
    if inspection.is_read_only(database):
        # After a failover, only new connections reach the new primary.
        database.close()
        raise DatabaseUnavailable("PostgreSQL is read-only; point DATABASE_URL at the primary")


def redis_answers(core: Core) -> bool:
    """A replica answers a ping, and gives no lock."""
    try:
        with core.redis.use() as redis:
            return bool(redis.set(f"{KEY_PREFIX}probe", 1, ex=1))
    except RedisUnavailable:
        return False


def run_checks(core: Core) -> Iterator[Finding]:
    for check in CHECKS:
        # The check of PostgreSQL has said so already.
        with suppress(DatabaseUnavailable):
            yield from check(core)


def _postgresql(core: Core) -> Iterator[Finding]:
    try:
        require_database(core.database)
    except DatabaseUnavailable as error:
        advice = "" if ";" in str(error) else "; start it, or correct DATABASE_URL"
        yield Finding("postgresql", Level.FAILED, f"{error}{advice}. Checks of the stored data were skipped.")
        return
    yield Finding("postgresql", Level.OK, "Writable, and our tables are up to date.")
    for name in inspection.durability_switched_off(core.database):
        detail = f"{name} is off, so a crash can lose reports that we acknowledged. Turn it on."
        yield Finding("postgresql", Level.WARNING, detail)


def _redis(core: Core) -> Iterator[Finding]:
    if redis_answers(core):
        yield Finding("redis", Level.OK, "Answers.")
    else:
        detail = "No answer, or it takes no writes. Start it, or correct REDIS_URL, its password and its TLS."
        yield Finding("redis", Level.FAILED, detail)


def _tokens(core: Core) -> Iterator[Finding]:
    tokens = core.settings.tokens
    if not tokens.gateway:
        detail = "There is no gateway token, so every report over HTTP gets 401. Set tokens.gateway."
        yield Finding("tokens", Level.WARNING, detail)
    if not any(tokens.operator.values()):
        detail = "There is no operator token, so nobody can log in to Flower. Set tokens.operator."
        yield Finding("tokens", Level.WARNING, detail)


def _secret_key(core: Core) -> Iterator[Finding]:
    senders = [
        name
        for name, adapter in core.adapters.items()
        if adapter.settings.idempotency_window or adapter.settings.compensate_with
    ]
    if senders and not core.vault.key_ids:
        detail = f"No request can be stored, so nothing is resent or compensated for {', '.join(senders)}."
        yield Finding("secret_key", Level.WARNING, f"{detail} Set secret_key.")


def _stored_requests(core: Core) -> Iterator[Finding]:
    counts, key_ids = inspection.stored_requests_by_key(core.database), core.vault.key_ids
    if lost := sum(count for key_id, count in counts.items() if key_id not in key_ids):
        detail = f"Stored requests under a key that is no longer configured: {lost:,}. They cannot be sent."
        yield Finding("secret_key", Level.WARNING, f"{detail} Put the old key back, second in secret_key.")
    for place, key_id in enumerate(key_ids[1:], 2):
        use = f"is needed by {counts[key_id]:,} of the" if key_id in counts else "is needed by no"
        yield Finding("secret_key", Level.OK, f"Key {place} {use} stored requests.")


def _accounts(core: Core) -> Iterator[Finding]:
    found = accounts.listed(core)
    if problems := [each.problem for each in found if each.problem]:
        detail = f"Accounts that cannot be used: {len(problems):,}. The first: {problems[0]}."
        yield Finding("accounts", Level.WARNING, f"{detail} `payments-worker accounts list` shows them all.")
    if older := accounts.count_under_older_keys(core):
        detail = f"Accounts under a key that is not the first: {older:,}."
        yield Finding("secret_key", Level.WARNING, f"{detail} Run `payments-worker accounts reseal`.")
    if not core.vault.key_ids and any(each.settings.per_merchant for each in core.adapters.values()):
        yield Finding("secret_key", Level.WARNING, "No merchant's account can be stored. Set secret_key.")


def _providers(core: Core) -> Iterator[Finding]:
    if not core.adapters:
        detail = "None is configured, so every report is refused. Add a [providers.NAME] section."
        yield Finding("providers", Level.WARNING, detail)
    for name, load in backlogs.current(core).items():
        if name not in core.adapters:
            detail = (
                f"It is not configured, yet has unfinished work ({load.open:,} open) that nobody will do."
            )
            yield Finding(f"providers.{name}", Level.WARNING, f"{detail} Put its section back.")
    for name, override in modes.overrides(core.database).items():
        if adapter := core.adapters.get(name):
            detail = describe_override(name, override, adapter.settings.mode)
            yield Finding(f"providers.{name}", Level.WARNING, detail)


# In the order shown.
CHECKS: list[Callable[[Core], Iterable[Finding]]] = [
    _postgresql,
    _redis,
    reach.broker,
    reach.providers,
    reach.event_endpoint,
    _tokens,
    _secret_key,
    _stored_requests,
    _accounts,
    _providers,
    timeout_chain.check_chains,
    notifications.check_teams,
]
