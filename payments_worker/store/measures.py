"""The measures: deltas written with each batch, rolled up into totals and periods."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import Any

from ..domain.monitoring.measures import AGES, COUNTERS, SIGNALS, Count, Measure, Readings
from .database import BY_INDEX, Database, to_json

_ROLL_UP_ROWS = 5000

ByProvider = defaultdict[str, Readings]


class Span(IntEnum):
    SECOND = 1
    MINUTE = 60
    HOUR = 3600

    def floor(self, moment: datetime) -> datetime:
        return datetime.fromtimestamp(moment.timestamp() // self * self, UTC)


KEPT = {Span.SECOND: timedelta(hours=3), Span.MINUTE: timedelta(hours=6), Span.HOUR: timedelta(days=31)}

ADD = "INSERT INTO payments_worker.measure_deltas (at, counts) VALUES (:now, :counts)"

# One roll-up runs at a time, so its upserts cannot deadlock. A crash undoes all of it or none.
_ROLL_UP = f"""SET LOCAL synchronous_commit = off; SELECT pg_advisory_xact_lock(28793, 0);
WITH taken AS (
    DELETE FROM payments_worker.measure_deltas
    WHERE ctid = ANY(ARRAY(SELECT ctid FROM payments_worker.measure_deltas LIMIT {_ROLL_UP_ROWS}))
    RETURNING at, counts
), given(at, provider, name, label, value) AS (
    SELECT date_trunc('second', at), one->>0, one->>1, one->>2, sum(CAST(one->>3 AS numeric))
    FROM taken, jsonb_array_elements(CAST(counts AS jsonb)) one GROUP BY 1, 2, 3, 4
), totals AS (
    INSERT INTO payments_worker.measure_totals AS stored (provider, name, label, value, changed_at)
    SELECT provider, name, label, sum(value), max(at) FROM given WHERE name <> ALL(:ages) GROUP BY 1, 2, 3
    ON CONFLICT (provider, name, label) DO UPDATE SET value = stored.value + excluded.value,
        changed_at = greatest(stored.changed_at, excluded.changed_at)
), ages AS (
    INSERT INTO payments_worker.open_ages AS stored (provider, name, second, value)
    SELECT provider, name, CAST(label AS bigint), sum(value) FROM given
    WHERE name = ANY(:ages) GROUP BY 1, 2, 3
    ON CONFLICT (provider, name, second) DO UPDATE SET value = stored.value + excluded.value
)
INSERT INTO payments_worker.measure_periods AS stored (span_seconds, name, at, provider, label, value)
SELECT span, name, date_trunc(unit, at), provider, label, sum(value)
FROM given, (VALUES (1, 'second'), (60, 'minute'), (3600, 'hour')) spans(span, unit)
WHERE name = ANY(:counters) AND (span > 1 OR name = ANY(:signals)) GROUP BY 1, 2, 3, 4, 5
ON CONFLICT (span_seconds, name, at, provider, label) DO UPDATE SET value = stored.value + excluded.value;
DELETE FROM payments_worker.open_ages WHERE value = 0"""

_IN_PERIODS = """payments_worker.measure_periods
    WHERE span_seconds = :span AND name = ANY(:names) AND at >= :since AND at < :until"""


def add(database: Database, counts: list[Count], now: datetime) -> None:
    database.run(ADD, counts=to_json(counts), now=now)


def roll_up(database: Database) -> bool:
    """Gives whether more may be waiting. With nothing to do, it writes nothing."""
    waiting = database.value(
        f"SELECT count(*) FROM (SELECT FROM payments_worker.measure_deltas LIMIT {_ROLL_UP_ROWS}) waiting"
    )
    if waiting:
        database.run(_ROLL_UP, ages=_texts(AGES), counters=_texts(COUNTERS), signals=_texts(SIGNALS))
    return bool(waiting == _ROLL_UP_ROWS)


def prune(database: Database, now: datetime) -> None:
    for span, kept in KEPT.items():
        database.run(
            f"{BY_INDEX} DELETE FROM {_IN_PERIODS}",
            **_period(span, COUNTERS, datetime.fromtimestamp(0, UTC), now - kept),
        )


def totals(database: Database) -> ByProvider:
    return _by_provider(
        database.run("SELECT provider, name, label, value FROM payments_worker.measure_totals")
    )


def changed_at(database: Database, provider: str, name: Measure, label: str) -> datetime | None:
    at: datetime | None = database.value(
        """SELECT changed_at FROM payments_worker.measure_totals
        WHERE provider = :provider AND name = :name AND label = :label""",
        provider=provider,
        name=name.value,
        label=label,
    )
    return at


def sums_after(database: Database, signals: Collection[Measure], after: datetime) -> ByProvider:
    """Over the seconds that begin after that moment."""
    return sums(database, Span.SECOND, signals, Span.SECOND.floor(after) + timedelta(seconds=1))


def sums(database: Database, span: Span, names: Collection[Measure], since: datetime) -> ByProvider:
    sql = f"{BY_INDEX} SELECT provider, name, label, sum(value) FROM {_IN_PERIODS} GROUP BY 1, 2, 3"
    return _by_provider(database.run(sql, **_period(span, names, since, None)))


def periods(
    database: Database, span: Span, names: Collection[Measure], since: datetime
) -> Mapping[datetime, ByProvider]:
    sql = f"{BY_INDEX} SELECT at, provider, name, label, value FROM {_IN_PERIODS}"
    rows = defaultdict(list)
    for at, *row in database.run(sql, **_period(span, names, since, None)):
        rows[at].append(row)
    return {at: _by_provider(found) for at, found in rows.items()}


def oldest(database: Database, providers: Collection[str]) -> dict[tuple[str, str], datetime]:
    """When the oldest open and the oldest focused transaction were reported, by provider and measure."""
    rows = database.run(
        f"""{BY_INDEX} SELECT wanted.provider, age.name, to_timestamp(first.second)
        FROM unnest(CAST(:providers AS text[])) wanted(provider), unnest(:ages) age(name), LATERAL (
            SELECT second FROM payments_worker.open_ages
            WHERE provider = wanted.provider AND name = age.name AND value > 0
            ORDER BY second LIMIT 1) first""",
        providers=list(providers),
        ages=_texts(AGES),
    )
    return {(provider, name): at for provider, name, at in rows}


def _period(
    span: Span, names: Collection[Measure], since: datetime, until: datetime | None
) -> dict[str, Any]:
    return {"span": span.value, "names": _texts(names), "since": since, "until": until or "infinity"}


def _texts(names: Iterable[Measure]) -> list[str]:
    return [name.value for name in names]


def _by_provider(rows: Iterable[Sequence[Any]]) -> ByProvider:
    found: ByProvider = defaultdict(Readings)
    for provider, name, label, value in rows:
        found[provider][name][label] = int(value)
    return found
