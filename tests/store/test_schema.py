from contextlib import closing

from payments_worker.store import migrations, schema
from payments_worker.store.database import Database
from tests.support.servers import execute

# PostgreSQL's own description, so that collations, predicates and operator classes count too.
CATALOG = """
WITH ours AS (
    SELECT oid, relname FROM pg_class
    WHERE relnamespace = 'payments_worker'::regnamespace AND relkind = 'r' AND relname <> 'alembic_version')
SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attcollation::regcollation,
    CASE WHEN attnotnull THEN 'NOT NULL' END, attidentity, pg_get_expr(adbin, adrelid))
FROM ours JOIN pg_attribute ON attrelid = ours.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL SELECT pg_get_indexdef(indexrelid) FROM ours JOIN pg_index ON indrelid = ours.oid
UNION ALL SELECT relname || ' ' || pg_get_constraintdef(pg_constraint.oid)
FROM ours JOIN pg_constraint ON conrelid = ours.oid AND contype <> 'n'"""


def test_the_declared_tables_are_those_that_the_migrations_build(database_url):
    with closing(Database(database_url)) as database:
        migrations.migrate(database)
        migrated = set(execute(database_url, CATALOG))
        execute(database_url, "DROP SCHEMA payments_worker CASCADE; CREATE SCHEMA payments_worker")
        schema.metadata.create_all(database.engine)

    assert set(execute(database_url, CATALOG)) == migrated
    assert all(getattr(schema, table.name) is table for table in schema.metadata.tables.values())
