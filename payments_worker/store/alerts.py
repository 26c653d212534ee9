"""Alerts, and the messages owed about them."""

from collections.abc import Mapping
from datetime import datetime

import msgspec
from msgspec import Struct

from ..domain.monitoring.alerts import Alert, Condition, Team
from .database import Database, to_json


class Notification(Struct):
    id: int
    all_clear: bool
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
    SELECT rule, coalesce(provider, '') AS provider, team, summary, count
    FROM json_populate_recordset(NULL::payments_worker.alerts, :conditions)
), firing AS (
    SELECT id, rule, provider FROM payments_worker.alerts WHERE cleared_at IS NULL
), updated AS (
    UPDATE payments_worker.alerts stored SET summary = given.summary, count = given.count
    FROM firing JOIN given USING (rule, provider)
    WHERE stored.id = firing.id AND stored.summary <> given.summary
), cleared AS (
    UPDATE payments_worker.alerts SET cleared_at = :now
    WHERE id IN (SELECT id FROM firing WHERE (rule, provider) NOT IN (SELECT rule, provider FROM given))
    RETURNING id, rule, provider, team, true AS all_clear
), fired AS (
    INSERT INTO payments_worker.alerts (rule, provider, team, summary, count, fired_at)
    SELECT rule, provider, team, summary, count, :now FROM given
    WHERE (rule, provider) NOT IN (SELECT rule, provider FROM firing)
    RETURNING id, rule, provider, team, false AS all_clear
), changed AS (
    SELECT id, rule, provider, team, all_clear FROM cleared
    UNION ALL SELECT id, rule, provider, team, all_clear FROM fired
), owed AS (
    INSERT INTO payments_worker.notifications (alert_id, all_clear, destination, created_at, due_at)
    SELECT id, all_clear, destination, :now, :now
    FROM changed, json_array_elements_text(CAST(:destinations AS json)->team) destination
)
SELECT rule, provider, all_clear FROM changed"""

# Messages on one subject go in order, so that the last word an address hears is the true one.
_CLAIM = f"""WITH claimed AS (
    UPDATE payments_worker.notifications SET due_at = :leased_until WHERE id = (
        SELECT id FROM payments_worker.notifications WHERE due_at <= :now AND id IN (
            SELECT min(owed.id) FROM payments_worker.notifications owed
            JOIN payments_worker.alerts ON alerts.id = alert_id GROUP BY destination, rule, provider)
        ORDER BY failures, id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, alert_id, all_clear, destination, created_at, failures
)
SELECT to_json(found)::text FROM (
    SELECT claimed.*, alert FROM claimed JOIN ({_ALERTS}) alert ON alert.id = alert_id) found"""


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
        _RECONCILE, conditions=to_json(conditions), destinations=to_json(destinations), now=now
    )
    return [(rule, provider, all_clear) for rule, provider, all_clear in rows]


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
