"""Rules 17 and 18: what is held, the controls to ask about, and what has been let through against a limit."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from sqlalchemy import func, select

from ..domain.decision import Action, Lookup
from ..domain.machines import Hold
from ..domain.model import Kind
from .database import BY_INDEX, Database, to_json
from .schema import history, lookups, work

# For each look-up and rank.
CONTROLS_KEPT = 20

ADD_CONTROLS = """
    INSERT INTO payments_worker.controls (provider, account, kind, rank, at, transaction_id)
    SELECT each ->> 0, each ->> 1, each ->> 2, CAST(each ->> 3 AS smallint), :now, each ->> 4
    FROM json_array_elements(:controls) each"""

# After a miss, the time of the next question stays as it was planned. A look-up that was blind counts as
# having missed until the moment that it is found to work.
RECORD_ANSWERS = """
    INSERT INTO payments_worker.lookups AS stored (provider, account, kind, found_at, missed_at, blind_at)
    SELECT lookup ->> 0, lookup ->> 1, lookup ->> 2, max(began_at) FILTER (WHERE found),
        max(began_at) FILTER (WHERE NOT found), max(began_at) FILTER (WHERE is_blind)
    FROM json_to_recordset(:control_answers)
        AS given(lookup json, began_at timestamptz, found boolean, is_blind boolean)
    GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (provider, account, kind) DO UPDATE SET found_at = greatest(stored.found_at,
        excluded.found_at),
        missed_at = greatest(stored.missed_at, excluded.missed_at,
            CASE WHEN stored.blind_at > coalesce(stored.found_at, '-infinity')
                THEN excluded.found_at - interval '1 microsecond' END),
        blind_at = greatest(stored.blind_at, excluded.blind_at),
        ask_after = CASE WHEN excluded.found_at IS NULL THEN stored.ask_after END"""

_OF_LOOKUP = "provider = :provider AND account = :account AND kind = :kind"

# One that the look-up has found, or has had time to, goes before a later one that may not be visible yet.
_CONTROL = f"""{BY_INDEX}
SELECT t.id FROM generate_series(0, 2) ranks(rank), LATERAL (
    SELECT transaction_id, at FROM payments_worker.controls
    WHERE {_OF_LOOKUP} AND rank = ranks.rank ORDER BY at DESC LIMIT {CONTROLS_KEPT}) latest,
    LATERAL (SELECT id, decided_by, sent_at, state, contested, acknowledged FROM payments_worker.transactions
        WHERE id = transaction_id OFFSET 0) t
WHERE t.sent_at > :sent_after AND t.contested IS NULL AND t.acknowledged
    AND t.decided_by IS DISTINCT FROM 'operator' AND (t.state = 'SUCCESS' OR rank = 1)
    AND (rank < 2 OR :ours_too)
ORDER BY rank, coalesce(t.decided_by, 'inquiry') <> 'inquiry' AND t.sent_at > :visible_before, at DESC,
    t.id DESC
LIMIT 1"""

_GRANT = """SELECT pg_advisory_xact_lock(28794, hashtext(:provider));
WITH wanted AS (
    SELECT value AS transaction_id, ordinality, EXISTS (
        SELECT FROM payments_worker.allowances
        WHERE provider = :provider AND scope = :scope AND transaction_id = value) AS had_one
    FROM json_array_elements_text(:ids) WITH ORDINALITY
), added AS (
    INSERT INTO payments_worker.allowances (provider, scope, transaction_id, at)
    SELECT :provider, :scope, transaction_id, :now FROM wanted WHERE NOT had_one ORDER BY ordinality
    LIMIT greatest(0, :most - (SELECT count(*) FROM payments_worker.allowances
        WHERE provider = :provider AND scope = :scope AND at > :since))
    RETURNING transaction_id
)
SELECT transaction_id FROM wanted WHERE had_one UNION ALL SELECT transaction_id FROM added"""


class Group(Struct):
    """The transactions of one provider that wait for the same thing."""

    provider: str
    hold: Hold
    # Of not-founds.
    account: str | None
    kind: Kind | None
    count: int
    oldest_at: datetime

    @property
    def lookup(self) -> Lookup | None:
        return Lookup(self.provider, self.account or "", self.kind) if self.kind else None


class LookupState(Struct):
    found_at: datetime | None = None
    missed_at: datetime | None = None
    blind_at: datetime | None = None
    ask_after: datetime | None = None


def groups(database: Database) -> list[Group]:
    key = work.c.provider, work.c.hold, work.c.account, work.c.kind
    counts = func.count().label("count"), func.min(work.c.held_since).label("oldest_at")
    query = select(*key, *counts).where(work.c.hold.is_not(None)).group_by(*key).order_by(*key)
    return database.records(Group, query, by_index=True)


def members(
    database: Database, group: Group, held_by: datetime, most: int, *, as_shown: bool = False
) -> list[str]:
    """Those that have been held since `held_by` or longer, the longest first.

    `as_shown` leaves out those that were then still in a passing hold, which nobody is shown.
    """
    query = select(work.c.transaction_id).where(
        work.c.provider == group.provider,
        work.c.hold == group.hold.value,
        work.c.account == group.account,
        work.c.kind == (group.kind and group.kind.value),
        work.c.held_since <= held_by,
    )
    if as_shown:
        is_its = history.c.payment_id == work.c.payment_id, history.c.transaction_id == work.c.transaction_id
        held_later = select(history.c.id).where(
            *is_its, history.c.action == Action.HELD.value, history.c.at > held_by
        )
        query = query.where(~held_later.offset(0).exists())
    rows = database.run(
        query.order_by(work.c.held_since, work.c.transaction_id).limit(most), planning=BY_INDEX
    )
    return [transaction_id for (transaction_id,) in rows]


def state_of(database: Database, lookup: Lookup) -> LookupState:
    query = lookups.select().filter_by(
        provider=lookup.provider, account=lookup.account, kind=lookup.kind.value
    )
    return next(iter(database.records(LookupState, query)), LookupState())


def control(
    database: Database, lookup: Lookup, *, sent_after: datetime, visible_before: datetime, ours_too: bool
) -> str | None:
    found: str | None = database.value(
        _CONTROL, sent_after=sent_after, visible_before=visible_before, ours_too=ours_too, **lookup._asdict()
    )
    return found


def take_turn_to_ask(database: Database, lookup: Lookup, now: datetime, next_at: datetime) -> bool:
    rows = database.run(
        """INSERT INTO payments_worker.lookups AS stored (provider, account, kind, ask_after)
        VALUES (:provider, :account, :kind, :next_at)
        ON CONFLICT (provider, account, kind) DO UPDATE SET ask_after = :next_at
        WHERE stored.ask_after IS NULL OR stored.ask_after <= :now RETURNING 1""",
        now=now,
        next_at=next_at,
        **lookup._asdict(),
    )
    return bool(rows)


def forget_controls(database: Database, lookup: Lookup) -> None:
    database.run(f"DELETE FROM payments_worker.controls WHERE {_OF_LOOKUP}", **lookup._asdict())


def grant(
    database: Database,
    provider: str,
    scope: str,
    ids: Sequence[str],
    most: int,
    since: datetime,
    now: datetime,
) -> set[str]:
    """Those that may go ahead: at most `most` since then, and any that was allowed before."""
    rows = database.run(
        _GRANT, provider=provider, scope=scope, ids=to_json(ids), most=most, since=since, now=now
    )
    return {transaction_id for (transaction_id,) in rows}


def excuse(database: Database, provider: str, scope: str, ids: Sequence[str]) -> None:
    """A person has looked: these may go ahead, and the count starts again."""
    database.run(
        """SELECT pg_advisory_xact_lock(28794, hashtext(:provider));
        UPDATE payments_worker.allowances SET at = NULL
        WHERE provider = :provider AND scope = :scope AND at IS NOT NULL;
        INSERT INTO payments_worker.allowances (provider, scope, transaction_id)
        SELECT :provider, :scope, json_array_elements_text(:ids) ON CONFLICT DO NOTHING""",
        provider=provider,
        scope=scope,
        ids=to_json(ids),
    )


def prune(database: Database, counted_since: datetime) -> None:
    database.run(
        f"""DELETE FROM payments_worker.controls WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM (
                SELECT ctid, row_number() OVER (PARTITION BY provider, account, kind, rank ORDER BY at DESC)
                FROM payments_worker.controls) numbered
            WHERE row_number > {CONTROLS_KEPT}));
        DELETE FROM payments_worker.allowances WHERE (at IS NULL OR at < :since)
            AND NOT EXISTS (SELECT FROM payments_worker.work
                WHERE transaction_id = allowances.transaction_id)""",
        since=counted_since,
    )
