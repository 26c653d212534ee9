"""The schema, by Alembic. All of it lives in the PostgreSQL schema payments_worker."""

from pathlib import Path
from typing import TextIO

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from ..database import BY_INDEX, Database


def migrate(database: Database) -> None:
    """A step may have a `FILL`, which changes a large table in batches before the step takes its locks."""
    script = ScriptDirectory.from_config(_config())
    try:
        for step in reversed(list(script.walk_revisions())):
            if fill := getattr(step.module, "FILL", None):
                _upgrade(database, str(step.down_revision))
                after = "" if _revision(database) == step.down_revision else None
                while after is not None:
                    after = database.value(fill, planning=BY_INDEX, after=after)
        _upgrade(database, "head")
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
    stored = _revision(database)
    return stored >= (ScriptDirectory.from_config(_config()).get_current_head() or "")


def _upgrade(database: Database, revision: str) -> None:
    with database.transaction(timeout_seconds=3600) as connection:
        command.upgrade(_config(connection=connection), revision)


def _revision(database: Database) -> str:
    return str(database.value("SELECT version_num FROM payments_worker.alembic_version") or "")


def _config(**attributes: object) -> Config:
    config = Config(attributes=attributes)
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
