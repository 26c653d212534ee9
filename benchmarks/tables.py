"""Big tables, quickly: a few payments go through the real services, and SQL copies them with all their rows.

Times inside JSON values stay the template's. Every other time is moved with its copy.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from payments_worker.store import measures
from payments_worker.telemetry.logs import configure_logs
from tests.support.world import World

from .rig import expect

ID, MERCHANT, MERCHANTS = "TEMPLATE", "MERCHANT", 1000
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
# Under this schedule nothing is focused while a benchmark runs.
UNHURRIED = {"focus_after": "1d"}


class Template(NamedTuple):
    """Reported `age` ago, and worked on since if the provider has a `seed` or a `script` for it."""

    age: timedelta
    seed: dict | None = None
    script: dict | None = None
    provider: str = "van_a"
    schedule: dict | None = None


TEMPLATES = {
    "due": Template(timedelta(), schedule=UNHURRIED),
    "overdue": Template(11 * MINUTE),
    "waiting": Template(
        MINUTE, {"status": "PROCESSING"}, schedule=UNHURRIED | {"inquiry_delays": ["0s", "6h"]}
    ),
    "focused": Template(12 * MINUTE, {}, {"inquiries": ("error",), "repeat_last": True}, "van_b"),
    "disputed": Template(12 * MINUTE, {"amount_minor": 5990}, provider="van_b"),
    "success": Template(MINUTE, {}),
    "success_b": Template(MINUTE, {}, provider="van_b"),
    "slow_success": Template(5 * MINUTE, {}, {"inquiries": ("processing", "error")}),
    "declined": Template(MINUTE, {"status": "FAILED", "code": "51"}),
    "no_record": Template(4 * DAY, script={}),
}


class Group(NamedTuple):
    """`count` copies, dealt out among the templates by weight, and aged evenly from `oldest` to `newest`."""

    count: int
    weights: dict[str, int]
    oldest: timedelta = MINUTE
    newest: timedelta = timedelta()


def fill(rig, *groups, ordered_ids=False):
    """For a configured rig with empty tables. Give the oldest group first."""
    configure_logs("error")
    groups = [each for each in groups if each.count]
    tables = _make_templates(rig, {name for each in groups for name in each.weights})
    with _in_a_hurry(rig), ThreadPoolExecutor(2) as pool:
        _plan(rig, groups, ordered_ids)
        indexes = [statement for table in tables for statement in _drop_indexes(rig, table)]
        list(pool.map(lambda table: _copy(rig, table), tables))
        list(pool.map(lambda each: rig.sql(f"SET maintenance_work_mem = '1GB'; {each}"), indexes))
        list(pool.map(lambda table: rig.sql(f"VACUUM ANALYZE payments_worker.{table}"), tables))
        _copy_measures(rig)
        rig.sql("DROP SCHEMA templates CASCADE")
    expect(rig.count("payments"), sum(each.count for each in groups), "payments")


@contextmanager
def _in_a_hurry(rig):
    settings = {"full_page_writes": "off"}
    for name, value in settings.items():
        rig.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    rig.sql("SELECT pg_reload_conf()")
    try:
        yield
    finally:
        for name in settings:
            rig.sql(f"ALTER SYSTEM RESET {name}")
        rig.sql("SELECT pg_reload_conf()")
    rig.sql("CHECKPOINT")
    os.sync()


def _make_templates(rig, names):
    """Moves each one's rows to the schema `templates`. Gives the tables that hold a payment's rows."""
    owned = rig.sql(
        """SELECT table_name FROM information_schema.columns WHERE table_schema = 'payments_worker'
        AND (column_name IN ('payment_id', 'transaction_id') OR table_name = 'payments')
        GROUP BY 1 ORDER BY 1"""
    )
    tables = [table for (table,) in owned]
    rig.sql("CREATE SCHEMA templates")
    for name in names:
        _live_through(rig, TEMPLATES[name])
        rig.sql(
            ";".join(
                f"""CREATE TABLE IF NOT EXISTS templates.{table} (
                    template text, LIKE payments_worker.{table});
                WITH taken AS (DELETE FROM payments_worker.{table} RETURNING *)
                INSERT INTO templates.{table} SELECT '{name}', * FROM taken"""
                for table in (*tables, "measure_deltas")
            )
        )
    return [table for table in tables if rig.sql(f"SELECT 1 FROM templates.{table} LIMIT 1")]


def _live_through(rig, template):
    world = World(rig.database_url, rig.redis_url, schedule=template.schedule or {})
    with closing(world.core):
        world.clock.time = datetime.now(UTC) - template.age
        if template.script:
            world.script(ID, template.provider, **template.script)
        if template.seed is not None:
            world.seed(ID, template.provider, **template.seed)
        world.report(ID, provider=template.provider, order_id=f"order-{ID}", merchant_id=MERCHANT)
        if template.seed is not None or template.script is not None:
            world.run(seconds=template.age.total_seconds())


def _plan(rig, groups, ordered_ids):
    """One row for each copy. The ids are those that benchmarks/provider.py approves at once."""
    digits = "lpad(to_hex(n), 16, '0')" if ordered_ids else "left(md5(n::text), 16)"
    selects, first = [], 0
    for group in groups:
        deck = [name for name, weight in group.weights.items() for _ in range(weight)]
        step = (group.oldest - group.newest).total_seconds() / group.count
        selects.append(
            f"""SELECT (ARRAY{deck})[n % {len(deck)} + 1] AS template, 't' || {digits} || '-1S' AS id,
                'merchant-' || abs(hashint4(n) % {MERCHANTS}) AS merchant,
                make_interval(secs => {group.oldest.total_seconds()} - (n - {first}) * {step}::float) AS age
            FROM generate_series({first}, {first + group.count - 1}) n"""
        )
        first += group.count
    rig.sql(f"CREATE UNLOGGED TABLE templates.copies AS {' UNION ALL '.join(selects)}")


def _drop_indexes(rig, table):
    """Gives the statements that bring them back."""
    table = f"payments_worker.{table}"
    rows = rig.sql(
        f"""SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid), conname, contype
        FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid WHERE indrelid = '{table}'::regclass"""
    )
    # One batch for a table, as a constraint locks all of it.
    creates, attaches = [], []
    for index, create, constraint, kind in rows:
        rig.sql(f"ALTER TABLE {table} DROP CONSTRAINT {constraint}" if constraint else f"DROP INDEX {index}")
        creates.append(create)
        if constraint:
            key = "PRIMARY KEY" if kind == "p" else "UNIQUE"
            attaches.append(f"ALTER TABLE {table} ADD {key} USING INDEX {constraint}")
    return [";".join(creates + attaches)] if rows else []


def _copy(rig, table):
    columns = rig.sql(
        f"""SELECT column_name, udt_name FROM information_schema.columns
        WHERE table_schema = 'payments_worker' AND table_name = '{table}' AND is_identity = 'NO'
            AND is_generated = 'NEVER' AND coalesce(column_default, '') NOT LIKE 'nextval%'"""
    )
    references = rig.sql(
        "SELECT DISTINCT provider_reference FROM templates.history WHERE provider_reference IS NOT NULL"
    )
    swaps = {ID: "c.id", MERCHANT: "c.merchant"} | {each: "'ref-' || c.id" for (each,) in references}
    values = []
    for name, kind in columns:
        value = f"t.{name} - c.age" if kind == "timestamptz" else f"t.{name}"
        if kind in ("text", "json", "jsonb"):
            (held,) = rig.sql(f"SELECT string_agg({name}::text, ' ') FROM templates.{table}")[0]
            for old in filter((held or "").__contains__, swaps):
                value = f"replace({value}::text, '{old}', {swaps[old]})"
            value += f"::{kind}"
        values.append(value)
    # OFFSET keeps the join a loop over the copies, so that rows lie in the order of their times.
    rig.sql(
        f"""SET synchronize_seqscans = off;
        INSERT INTO payments_worker.{table} ({", ".join(name for name, _ in columns)})
        SELECT {", ".join(values)} FROM templates.copies c,
            LATERAL (SELECT * FROM templates.{table} WHERE template = c.template OFFSET 0) t"""
    )


def _copy_measures(rig):
    """A template's counts, times its copies in each minute or hour. Cases have counted themselves."""
    rig.sql(
        """INSERT INTO payments_worker.measure_deltas
        SELECT t.at - c.age, json_agg(json_build_array(provider, name, label, value * c.number))
        FROM (SELECT template, date_trunc(CASE WHEN age < '6h' THEN 'minute' ELSE 'hour' END, age), count(*)
            FROM templates.copies GROUP BY 1, 2) c(template, age, number)
        JOIN (SELECT template, one->>0, one->>1, one->>2, sum((one->>3)::bigint),
                max(max(at)) OVER (PARTITION BY template)
            FROM templates.measure_deltas, json_array_elements(counts) one
            WHERE one->>1 NOT IN ('cases', 'open_since', 'focused_since')
            GROUP BY 1, 2, 3, 4) t(template, provider, name, label, value, at) USING (template)
        WHERE value <> 0 GROUP BY template, c.age, t.at;
        INSERT INTO payments_worker.open_ages
        SELECT provider, name, floor(extract(epoch FROM reported_at)), count(*)
        FROM payments_worker.transactions, unnest(ARRAY['open_since', 'focused_since']) name
        WHERE closed_at IS NULL AND (focused OR name = 'open_since') GROUP BY 1, 2, 3"""
    )
    with rig.core() as core:
        while measures.roll_up(core.database):
            pass
        measures.prune(core.database, core.clock.now())
    rig.sql("ANALYZE payments_worker.measure_periods, payments_worker.open_ages")
