"""Connections, and running statements with a deadline."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
import sqlalchemy
from psycopg2.errors import DeadlockDetected
from sqlalchemy import Connection, Row, exc

_CONNECT_OPTIONS = {
    "application_name": "payments-worker",
    "client_encoding": "utf8",
    "connect_timeout": 2,
    # A server that has vanished must not hold a thread for the system's default of hours.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 2,
    "tcp_user_timeout": 20_000,
}
_DEADLOCK_TRIES = 3

# Set per transaction, never per session, so that PgBouncer's transaction mode works.
_PREAMBLE = """SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL timezone = 'UTC';
SET LOCAL jit = off; SET LOCAL statement_timeout = {milliseconds};"""

# Our hot tables swing between empty and millions of rows faster than their statistics do. A statement
# that reads a batch by key starts with this, so that a stale estimate cannot turn it into a scan.
BY_INDEX = """SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;"""

Record = TypeVar("Record")

_text = lru_cache(maxsize=512)(sqlalchemy.text)


class DatabaseUnavailable(Exception):
    """Nothing is wrong with the request: the same one may work later."""

    @classmethod
    def because_of(cls, error: Exception) -> "DatabaseUnavailable":
        return cls(f"PostgreSQL is not available: {cause_of(error)}")


def cause_of(error: Exception) -> str:
    """The driver's first line. The rest can quote the statement."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def to_json(value: object) -> str:
    """A batch travels as one JSON parameter, which costs far less than a parameter for each value."""
    return msgspec.json.encode(value).decode()


def create_engine(url: str, **options: Any) -> sqlalchemy.Engine:
    address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg2")
    defaults = {name: value for name, value in _CONNECT_OPTIONS.items() if name not in address.query}
    return sqlalchemy.create_engine(address, connect_args=defaults, hide_parameters=True, **options)


class Database:
    def __init__(self, url: str) -> None:
        self.engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_size=5,
            max_overflow=5,
            pool_timeout=5,
            pool_use_lifo=True,
            pool_reset_on_return=None,
        )

    def run(
        self, sql: str, *, timeout_seconds: int = 30, **parameters: Any
    ) -> Sequence[Row[*tuple[Any, ...]]]:
        """Run one or more statements as one transaction, and return the last one's rows.

        They go in a single message, so a process that freezes or dies never leaves a row locked.
        """
        statement = _text(_PREAMBLE.format(milliseconds=timeout_seconds * 1000) + sql)
        tries_left = _DEADLOCK_TRIES
        while True:
            try:
                with _translated(), self.engine.connect() as connection:
                    result = connection.execute(statement, parameters)
                    return result.all() if result.returns_rows else []
            except DatabaseUnavailable as error:
                tries_left -= 1
                cause = getattr(error.__cause__, "orig", None)
                if not (tries_left and isinstance(cause, DeadlockDetected)):
                    raise

    def value(self, sql: str, **parameters: Any) -> Any:
        rows = self.run(sql, **parameters)
        return rows[0][0] if rows else None

    def records(
        self, kind: type[Record], statement: str, /, *, by_index: bool = False, **parameters: Any
    ) -> list[Record]:
        """The rows that one statement selects or returns, with its columns as the fields of `kind`."""
        sql = f"WITH found AS ({statement}) SELECT json_agg(found)::text FROM found"
        text = self.value(BY_INDEX + sql if by_index else sql, **parameters)
        return msgspec.json.decode(text or "[]", type=list[kind])  # type: ignore[valid-type]

    @contextmanager
    def transaction(self, timeout_seconds: int = 30) -> Iterator[Connection]:
        """For the rare job that needs a conversation, such as COPY or a server-side cursor."""
        with _translated(), self.engine.connect() as connection:
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                milliseconds = timeout_seconds * 1000
                idle = f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
                connection.exec_driver_sql(_PREAMBLE.format(milliseconds=milliseconds) + idle)
                yield connection

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError as error:
        raise DatabaseUnavailable("every connection to PostgreSQL is busy") from error
    except exc.DBAPIError as error:
        code = getattr(error.orig, "pgcode", None) or ""
        if code in ("42P01", "3F000"):
            raise DatabaseUnavailable("our tables are missing; run `payments-worker migrate`") from error
        # Class 54 is a value past one of PostgreSQL's limits, and 25006 a server that has turned read-only.
        is_away = isinstance(error, exc.OperationalError | exc.InterfaceError) and not code.startswith("54")
        if is_away or error.connection_invalidated or code == "25006":
            raise DatabaseUnavailable.because_of(error) from error
        raise
