"""Reading the gateway's table, and remembering which of its rows we have dealt with."""

import re
from collections.abc import Collection, Mapping
from contextlib import closing
from datetime import datetime
from typing import IO

import psycopg2
from sqlalchemy import NullPool, exc

from ..domain.cases import NewCase
from ..settings.source import SourceSettings
from . import cases
from .database import Database, cause_of, create_engine, to_json
from .deadlines import Deadlines

_ESCAPE = re.compile(rb"\\(.)")


class SourceUnreadable(Exception):
    """The gateway's database is away, or refuses the query."""


def copy_rows(source: SourceSettings, file: IO[bytes]) -> None:
    """Write the query's rows to the file, one on each line; `row_json` reads a line.

    So the gateway's database is held only while it answers, however long we take over the rows.
    """
    milliseconds = max(int(source.timeout.total_seconds() * 1000), 1)
    engine = create_engine(source.url.get_secret_value(), poolclass=NullPool)
    try:
        with (
            closing(engine.raw_connection()) as connection,
            Deadlines(engine.raw_connection).watching(connection, source.timeout.total_seconds()),
        ):
            cursor = connection.cursor()
            # The SELECT fixes the mode: after a first query, nothing can make the transaction writable.
            cursor.execute(
                f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {milliseconds}; SELECT 1"
            )
            # With no parameters, the driver leaves the query's % and : alone.
            cursor.copy_expert(
                f"COPY (SELECT to_json(source_row.*) FROM (\n{source.query}\n) source_row) TO STDOUT", file
            )
    except (psycopg2.Error, exc.DBAPIError) as error:
        raise SourceUnreadable(cause_of(error)) from None


def row_json(line: bytes) -> bytes:
    # COPY doubles each backslash. Whatever else it escapes in JSON is white space.
    return _ESCAPE.sub(lambda escape: b"\\" if escape[1] == b"\\" else b" ", line)


def remembered(database: Database) -> set[int]:
    return set(database.value("SELECT json_agg(digest) FROM payments_worker.source_rows") or ())


def remember(
    database: Database, digests: Collection[int], problems: Mapping[int, NewCase], now: datetime
) -> None:
    """In one transaction with the rows' cases, so that a crash neither loses a case nor repeats it."""
    database.run(
        f"""INSERT INTO payments_worker.source_rows (digest)
        SELECT CAST(json_array_elements_text(:digests) AS bigint) ON CONFLICT DO NOTHING; {cases.OPEN}""",
        digests=to_json(sorted({*digests, *problems})),
        opened_cases=to_json(list(problems.values())),
        now=now,
    )


def forget(database: Database, digests: Collection[int]) -> None:
    if digests:
        database.run(
            """DELETE FROM payments_worker.source_rows
            WHERE digest = ANY(ARRAY(SELECT CAST(json_array_elements_text(:digests) AS bigint)))""",
            digests=to_json(digests),
        )
