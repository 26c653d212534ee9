"""Alerts, and the messages owed about them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from ..domain.monitoring.alerts import Alert, Condition, Team
from ..domain.monitoring.repeats import SUMMED, Message, MessageKind, Told
from .database import Database, to_json


class Notification(Struct):
    id: int
    kind: MessageKind
    summary: str
    destination: str
    created_at: datetime
    failures: int
    alert: Alert


_ALERTS = """SELECT id, rule, nullif(provider, '') AS provider, team, summary, count, fired_at, cleared_at,
    (SELECT count(*) FROM payments_worker.notifications
        WHERE alert_id = alerts.id AND failures > 0) AS undelivered
    FROM payments_worker.alerts"""

# A message is written with the change that it tells of, by the one writer that made the change.
_RECONCILE = """SELECT pg_advisory_xact_lock(28793, 1);
WITH given AS (
    SELECT rule, coalesce(provider, '') AS provider, team, summary, count, coalesce(mark, count) AS mark
    FROM json_populate_recordset(NULL::payments_worker.alerts, :conditions)
), firing AS (
    SELECT id, rule, provider FROM payments_worker.alerts WHERE cleared_at IS NULL
), updated AS (
    UPDATE payments_worker.alerts stored SET summary = given.summary, count = given.count,
        mark = given.mark, told_mark = least(told_mark, given.mark),
        peak_count = greatest(peak_count, stored.count, given.count),
        peak_summary = CASE WHEN given.count > greatest(peak_count, stored.count) THEN given.summary
            ELSE coalesce(peak_summary, stored.summary) END
    FROM firing JOIN given USING (rule, provider)
    WHERE stored.id = firing.id AND (stored.summary, stored.mark) IS DISTINCT FROM (given.summary, given.mark)
), cleared AS (
    UPDATE payments_worker.alerts
    SET cleared_at = :now, summary = coalesce(peak_summary, summary), count = coalesce(peak_count, count)
    WHERE id IN (SELECT id FROM firing WHERE (rule, provider) NOT IN (SELECT rule, provider FROM given))
    RETURNING id, rule, provider, team, true AS all_clear
), fired AS (
    INSERT INTO payments_worker.alerts
        (rule, provider, team, summary, count, fired_at, mark, told_mark, told_at)
    SELECT rule, provider, team, summary, count, :now, mark, coalesce(last.told_mark, mark),
        CASE WHEN rule = ANY(:summed) THEN last.told_at ELSE :now END
    FROM given LEFT JOIN LATERAL (
        SELECT told_mark, told_at FROM payments_worker.alerts
        WHERE rule = ANY(:summed) AND (rule, provider) = (given.rule, given.provider)
        ORDER BY id DESC LIMIT 1) last ON true
    WHERE (rule, provider) NOT IN (SELECT rule, provider FROM firing)
    RETURNING id, rule, provider, team, false AS all_clear
), changed AS (
    SELECT id, rule, provider, team, all_clear FROM cleared
    UNION ALL SELECT id, rule, provider, team, all_clear FROM fired
), owed AS (
    INSERT INTO payments_worker.notifications (alert_id, all_clear, destination, created_at, due_at)
    SELECT id, all_clear, destination, :now, :now
    FROM changed, json_array_elements_text(CAST(:destinations AS json)->team) destination
    WHERE rule <> ALL(:summed)
)
SELECT rule, provider, all_clear FROM changed"""

# An alert that the release before fired was told of then, and gets its mark with the next look.
_REPEATABLE = """SELECT DISTINCT ON (rule, provider) id, rule, team, summary, mark, told_mark, repeats,
    CASE WHEN rule = ANY(:summed) THEN told_at ELSE coalesce(told_at, fired_at) END AS told_at
    FROM payments_worker.alerts
    WHERE mark IS NOT NULL AND (rule = ANY(:summed) OR cleared_at IS NULL AND team = 'emergency')
    ORDER BY rule, provider, id DESC"""

# Of several watches that saw the same, one writes the message.
_REPEAT = """WITH told AS (
    UPDATE payments_worker.alerts SET told_at = :now, told_mark = :mark, repeats = repeats + 1
    WHERE id = :id AND repeats = :repeats AND (cleared_at IS NULL OR rule = ANY(:summed)) RETURNING id
)
INSERT INTO payments_worker.notifications
    (alert_id, all_clear, kind, summary, destination, created_at, due_at)
SELECT id, false, :kind, :summary, destination, :now, :now
FROM told, unnest(CAST(:destinations AS text[])) destination"""

# Messages on one subject go in order, so that the last word an address hears is the true one.
_CLAIM = f"""WITH claimed AS (
    UPDATE payments_worker.notifications SET due_at = :leased_until WHERE id = (
        SELECT id FROM payments_worker.notifications WHERE due_at <= :now AND id IN (
            SELECT min(owed.id) FROM payments_worker.notifications owed
            JOIN payments_worker.alerts ON alerts.id = alert_id GROUP BY destination, rule, provider)
        ORDER BY failures, id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, alert_id, all_clear, kind, summary, destination, created_at, failures
)
SELECT to_json(found)::text FROM (
    SELECT claimed.id, destination, created_at, failures, alert,
        coalesce(kind, CASE WHEN all_clear THEN 'RESOLVED' ELSE 'FIRING' END) AS kind,
        coalesce(claimed.summary, alert.summary) AS summary
    FROM claimed JOIN ({_ALERTS}) alert ON alert.id = alert_id) found"""


def firing(database: Database) -> list[Alert]:
    """Emergencies first, then the oldest."""
    return database.records(Alert, f"{_ALERTS} WHERE cleared_at IS NULL ORDER BY team <> 'emergency', id")


def latest(database: Database, most: int) -> list[Alert]:
    return database.records(Alert, f"{_ALERTS} ORDER BY id DESC LIMIT :most", most=most)


def reconcile(
    database: Database, conditions: list[Condition], destinations: Mapping[Team, list[str]], now: datetime
) -> list[tuple[str, str, bool]]:
    """Make exactly these fire. Gives the rule and provider of each change, and whether it is an all-clear."""
    rows = database.run(
        _RECONCILE,
        conditions=to_json(conditions),
        destinations=to_json(destinations),
        summed=list(SUMMED),
        now=now,
    )
    return [(rule, provider, all_clear) for rule, provider, all_clear in rows]


def repeatable(database: Database) -> list[Told]:
    """The emergencies that are firing, and the latest alert of each summed rule and provider."""
    return database.records(Told, _REPEATABLE, summed=list(SUMMED))


def repeat(database: Database, told: Told, message: Message, destinations: list[str], now: datetime) -> None:
    seen: dict[str, Any] = {"id": told.id, "mark": told.mark, "repeats": told.repeats}
    database.run(
        _REPEAT, destinations=destinations, summed=list(SUMMED), now=now, **seen, **message._asdict()
    )


def claim_notification(database: Database, now: datetime, leased_until: datetime) -> Notification | None:
    found = database.value(_CLAIM, now=now, leased_until=leased_until)
    return msgspec.json.decode(found, type=Notification) if found else None


def finish_notification(database: Database, notification_id: int) -> None:
    database.run("DELETE FROM payments_worker.notifications WHERE id = :id", id=notification_id)


def retry_notification(database: Database, notification_id: int, at: datetime) -> None:
    database.run(
        "UPDATE payments_worker.notifications SET failures = failures + 1, due_at = :at WHERE id = :id",
        id=notification_id,
        at=at,
    )


def count_undelivered(database: Database) -> int:
    return int(database.value("SELECT count(*) FROM payments_worker.notifications WHERE failures > 0"))


def prune(database: Database, cleared_before: datetime) -> None:
    database.run("DELETE FROM payments_worker.alerts WHERE cleared_at < :before", before=cleared_before)
