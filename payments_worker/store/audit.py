"""What operators did, and what observe mode kept us from doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
from msgspec import Struct

from ..domain.decision import Action
from .database import Database
from .schema import operator_actions
from .search import SCAN_SECONDS

RECORD = """INSERT INTO payments_worker.operator_actions (at, actor, action, subject, reason)
    VALUES (:now, :actor, :action, :subject, :reason)"""
_SINCE = "(CAST(:since AS timestamptz) IS NULL OR at >= :since)"

# The history has no index for this: it is asked during a roll-out, and would cost every decision.
_OBSERVED = f"""
WITH found AS MATERIALIZED (
    SELECT at, transaction_id, provider, amount_minor, currency, h.reason AS action, t.state
    FROM payments_worker.history h JOIN payments_worker.transactions t ON t.id = h.transaction_id
    WHERE h.action = '{Action.OBSERVED}' AND {_SINCE}
        AND (CAST(:provider AS text) IS NULL OR provider = :provider)
)
SELECT json_build_object(
    'groups', ARRAY(SELECT g FROM (
        SELECT provider, action, count(*) FROM found GROUP BY 1, 2 ORDER BY 1, 2) g),
    'observed', ARRAY(SELECT found FROM found ORDER BY at DESC, transaction_id LIMIT :most))::text
"""


class OperatorAction(Struct):
    at: datetime
    actor: str
    action: str
    subject: str
    reason: str


class Observation(Struct):
    at: datetime
    transaction_id: str
    provider: str
    amount_minor: int
    currency: str
    action: str
    # As it is now.
    state: str


class ObservationGroup(Struct):
    provider: str
    action: str
    count: int


class Observations(Struct):
    groups: list[ObservationGroup]
    observed: list[Observation]


def record(
    database: Database, now: datetime, actor: str, action: str, subject: str, reason: str | None
) -> None:
    database.run(RECORD, now=now, actor=actor, action=action, subject=subject, reason=reason or "")


@contextmanager
def under_way(
    database: Database, now: datetime, actor: str, action: str, subject: str, reason: str | None
) -> Iterator[list[str]]:
    """Records a long action before it starts. The caller adds notes, which replace "not finished"."""
    action_id = database.value(
        f"{RECORD} RETURNING id",
        now=now,
        actor=actor,
        action=action,
        subject=f"{subject}; not finished",
        reason=reason or "",
    )
    notes = [subject]
    yield notes
    database.run(operator_actions.update().filter_by(id=action_id).values(subject="; ".join(notes)))


def actions(
    database: Database, *, actor: str | None, since: datetime | None, most: int
) -> list[OperatorAction]:
    """Newest first."""
    rows = database.run(
        f"""SELECT at, actor, action, subject, reason FROM payments_worker.operator_actions
        WHERE {_SINCE} AND (CAST(:actor AS text) IS NULL OR actor = :actor) ORDER BY id DESC LIMIT :most""",
        actor=actor,
        since=since,
        most=most,
    )
    return [OperatorAction(*row) for row in rows]


def observed(database: Database, *, provider: str | None, since: datetime | None, most: int) -> Observations:
    text = database.value(_OBSERVED, timeout_seconds=SCAN_SECONDS, provider=provider, since=since, most=most)
    return msgspec.json.decode(text, type=Observations)
