"""The schema, by Alembic. All of it lives in the PostgreSQL schema payments_worker."""

from pathlib import Path
from typing import TextIO

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from ..database import Database


def migrate(database: Database) -> None:
    try:
        with database.transaction(timeout_seconds=3600) as connection:
            command.upgrade(_config(connection=connection), "head")
    except CommandError:
        # After going back a release, the stored revision is one that this code has never heard of.
        if not is_current(database):
            raise


def print_sql(output: TextIO, since_revision: str | None = None) -> None:
    config = _config()
    config.output_buffer = output
    command.upgrade(config, f"{since_revision}:head" if since_revision else "head", sql=True)


def is_current(database: Database) -> bool:
    """A newer release's schema counts too: each migration must suit the release before it."""
    stored = database.value("SELECT version_num FROM payments_worker.alembic_version")
    return bool(stored) and stored >= ScriptDirectory.from_config(_config()).get_current_head()


def _config(**attributes: object) -> Config:
    config = Config(attributes=attributes)
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
