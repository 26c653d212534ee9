from alembic import context

context.configure(
    connection=context.config.attributes.get("connection"),
    dialect_name="postgresql",
    version_table_schema="payments_worker",
    transactional_ddl=True,
)
with context.begin_transaction():
    # Several machines may migrate at once: they take turns. After that, a migration that cannot get
    # a table fails, rather than queue every worker behind it.
    context.execute("SELECT pg_advisory_xact_lock(28791, 1)")
    context.execute("SET LOCAL lock_timeout = '10s'")
    # Not IF NOT EXISTS: that needs the right to create schemas even when this one is there.
    context.execute(
        "DO $$ BEGIN IF to_regnamespace('payments_worker') IS NULL THEN"
        " CREATE SCHEMA payments_worker; END IF; END $$"
    )
    context.run_migrations()
