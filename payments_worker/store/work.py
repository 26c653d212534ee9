"""The work table: claiming what is due, and finding out what will be."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from ..domain.model import Payment, Queue
from . import payments
from .database import BY_INDEX, Database, to_json


class Lane(NamedTuple):
    """Work that is drained together, and apart from all other work."""

    queue: Queue
    provider: str


_IS_DUE = "queue = :queue AND due_at <= :now AND (leased_until IS NULL OR leased_until <= :now)"
_CLAIMABLE = f"payments_worker.work WHERE provider = :provider AND {_IS_DUE}"


def _claiming(rows: str) -> str:
    # A lease lost in a crash costs one repeated question, so a claim does not wait for the disk.
    return f"""{BY_INDEX} SET LOCAL synchronous_commit = off;
    WITH wanted AS (
        UPDATE payments_worker.work SET leased_until = :leased_until
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM {rows} LIMIT :most FOR UPDATE SKIP LOCKED))
        RETURNING transaction_id, payment_id
    )
    SELECT (SELECT json_object_agg(transaction_id, payment_id)::text FROM wanted),
    {payments.PAYMENTS_WANTED}"""


_CLAIM = _claiming(f"{_CLAIMABLE} ORDER BY due_at")
_CLAIM_LATEST = _claiming(f"{_CLAIMABLE} ORDER BY due_at DESC")
# The empty suffix keeps the planner from walking a whole lane to find a few ids.
_CLAIM_AMONG = _claiming(
    f"""payments_worker.work WHERE transaction_id = ANY(CAST(:among AS text[]))
    AND provider || '' = :provider AND {_IS_DUE} ORDER BY due_at DESC"""
)

# No index covers leases, so that a claim touches none. They are found among the longest overdue rows.
LEASES_LOOKED_AT = 5000

_decode_owners = msgspec.json.Decoder(dict[str, str]).decode


def claim(
    database: Database, lane: Lane, most: int, now: datetime, leased_until: datetime
) -> dict[str, Payment]:
    """Lease the longest overdue work, and give each transaction's payment by the transaction's id."""
    return _claim(database, _CLAIM, most=most, now=now, leased_until=leased_until, **lane._asdict())


def claim_latest(
    database: Database, lane: Lane, among: list[str] | None, now: datetime, leased_until: datetime
) -> dict[str, Payment]:
    """Lease the one that fell due last, of the whole lane or of those named."""
    sql = _CLAIM_LATEST if among is None else _CLAIM_AMONG
    return _claim(database, sql, most=1, among=among, now=now, leased_until=leased_until, **lane._asdict())


def _claim(database: Database, sql: str, **parameters: Any) -> dict[str, Payment]:
    (row,) = database.run(sql, **parameters)
    loaded, unreadable = payments.assemble(row[1], row[2])
    if unreadable:
        payments.set_aside(database, unreadable, parameters["now"])
    return {
        claimed: loaded[owner] for claimed, owner in _decode_owners(row[0] or "{}").items() if owner in loaded
    }


def count_due(database: Database, lane: Lane, most: int, now: datetime) -> int:
    sql = f"{BY_INDEX} SELECT count(*) FROM (SELECT FROM {_CLAIMABLE} ORDER BY due_at LIMIT :most) due"
    return int(database.value(sql, most=most, now=now, **lane._asdict()))


def put_back(database: Database, leases: dict[str, datetime], until: datetime) -> None:
    """Cut our leases short. The work is due again at `until`, and nothing of it is spent."""
    database.run(
        f"""{BY_INDEX}
        UPDATE payments_worker.work SET leased_until = :until FROM json_each_text(:leases) given
        WHERE transaction_id = given.key AND leased_until = CAST(given.value AS timestamptz)""",
        leases=to_json(dict(sorted(leases.items()))),
        until=until,
    )


def next_due_at(database: Database, lane: Lane, after: datetime) -> datetime | None:
    due_at: datetime | None = database.value(
        f"""{BY_INDEX} SELECT min(due_at) FROM payments_worker.work
        WHERE provider = :provider AND queue = :queue AND due_at > :after""",
        after=after,
        **lane._asdict(),
    )
    return due_at


def first_due(database: Database, lanes: Collection[Lane], now: datetime) -> dict[Lane, datetime]:
    """When each lane's earliest work that nobody holds is, or was, due."""
    rows = database.run(
        f"""{BY_INDEX}
        SELECT lane.queue, lane.provider, first.due_at
        FROM json_to_recordset(:lanes) AS lane(queue text, provider text), LATERAL (
            SELECT due_at FROM payments_worker.work
            WHERE provider = lane.provider AND queue = lane.queue AND due_at IS NOT NULL
                AND (leased_until IS NULL OR leased_until <= :now)
            ORDER BY due_at LIMIT 1) first""",
        lanes=to_json([lane._asdict() for lane in lanes]),
        now=now,
    )
    return {Lane(Queue(queue), provider): due_at for queue, provider, due_at in rows}


def lease_ends(
    database: Database, lanes: Collection[Lane], now: datetime, until: datetime
) -> list[tuple[Lane, datetime]]:
    """The seconds, up to `until`, by which leases run out that nobody has given back."""
    rows = database.run(
        f"""{BY_INDEX}
        SELECT lane.queue, lane.provider, max(leased_until)
        FROM json_to_recordset(:lanes) AS lane(queue text, provider text), LATERAL (
            SELECT leased_until FROM payments_worker.work
            WHERE provider = lane.provider AND queue = lane.queue AND due_at <= :now
            ORDER BY due_at LIMIT {LEASES_LOOKED_AT}) overdue
        WHERE leased_until > :now AND leased_until <= :until
        GROUP BY 1, 2, ceil(extract(epoch FROM leased_until))""",
        lanes=to_json([lane._asdict() for lane in lanes]),
        now=now,
        until=until,
    )
    return [(Lane(Queue(queue), provider), at) for queue, provider, at in rows]


def to_review(database: Database, most: int, now: datetime) -> list[str]:
    rows = database.run(
        f"""{BY_INDEX} SELECT transaction_id FROM payments_worker.work WHERE review_at <= :now
        ORDER BY review_at LIMIT :most""",
        most=most,
        now=now,
    )
    return [transaction_id for (transaction_id,) in rows]


def postpone_review(database: Database, transaction_ids: Collection[str], until: datetime) -> None:
    """Move rows that could not be reviewed out of the way of those behind them."""
    database.run(
        f"""{BY_INDEX} UPDATE payments_worker.work SET review_at = :until
        WHERE transaction_id = ANY(:ids) AND review_at < :until""",
        ids=sorted(transaction_ids),
        until=until,
    )
