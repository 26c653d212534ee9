import sys

import click


@click.command()
@click.option("--sql", is_flag=True, help="Print the DDL, and touch no database.")
@click.option("--since", metavar="REVISION", help="With --sql: only what comes after this revision.")
def migrate(sql: bool, since: str | None) -> None:
    """Create or update our tables. Safe to repeat."""
    from alembic.util import CommandError

    from ..settings import load_settings
    from ..store import migrations
    from ..store.database import Database

    if since and not sql:
        raise click.UsageError("--since only limits what is printed; add --sql.")
    if sql:
        try:
            migrations.print_sql(sys.stdout, since)
        except CommandError:
            problem = "no such revision. Yours is in the table payments_worker.alembic_version."
            raise click.BadParameter(problem, param_hint="--since") from None
        return
    migrations.migrate(Database(load_settings().url("database_url")))
    click.echo("The tables are up to date.")
