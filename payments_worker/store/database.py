"""Connections, and running statements with a deadline."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from secrets import token_hex
from typing import Any, TypeVar

import msgspec
import psycopg2
import sqlalchemy
from psycopg2.errors import DeadlockDetected, ReadOnlySqlTransaction
from sqlalchemy import Connection, Executable, Row, Select, Text, cast, event, exc, func, select
from sqlalchemy.engine import ExceptionContext

from ..settings.servers import database_address
from .deadlines import Deadlines

_CONNECT_OPTIONS = {
    "application_name": "payments-worker",
    "client_encoding": "utf8",
    "connect_timeout": "2",
    # A server that has vanished must not hold a thread for the system's default of hours.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "2",
    "tcp_user_timeout": "20000",
}
_DEADLOCK_TRIES = 3

# Set per transaction, never per session, so that PgBouncer's transaction mode works.
_PREAMBLE = """SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL timezone = 'UTC';
SET LOCAL jit = off; SET LOCAL statement_timeout = {seconds}000; SET LOCAL application_name = '{name}';"""

# Our hot tables swing between empty and millions of rows faster than their statistics do. A statement
# that reads a batch by key starts with this, so that a stale estimate cannot turn it into a scan.
BY_INDEX = """SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;"""

Record = TypeVar("Record")
Query = Select[*tuple[Any, ...]]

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
    address = database_address(url)
    defaults = {name: value for name, value in _CONNECT_OPTIONS.items() if name not in address.query}
    return sqlalchemy.create_engine(address.update_query_dict(defaults), hide_parameters=True, **options)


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
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        if "," in options.get("host", ""):
            options.setdefault("target_session_attrs", "read-write")
        # PostgreSQL keeps 63 bytes of a name.
        self._name = re.sub(r"[^\w .:-]", "_", options["application_name"], flags=re.ASCII)[:40]
        self._deadlines = Deadlines(lambda: psycopg2.connect(**options))
        event.listen(self.engine, "do_connect", lambda *_: psycopg2.connect(**options))
        event.listen(self.engine, "before_cursor_execute", _after_preamble, retval=True)
        event.listen(self.engine, "handle_error", _leave_standby)

    def run(
        self, sql: str | Executable, *, timeout_seconds: int = 30, planning: str = "", **parameters: Any
    ) -> Sequence[Row[*tuple[Any, ...]]]:
        """Run a Core statement, or a script, as one transaction, and return the last statement's rows.

        It goes in a single message, so a process that freezes or dies never leaves a row locked.
        `planning` is settings for the planner, such as BY_INDEX.
        """
        statement = _text(sql) if isinstance(sql, str) else sql
        tries_left = _DEADLOCK_TRIES
        while True:
            try:
                with self._connect(timeout_seconds) as (connection, preamble):
                    options = {"preamble": preamble + planning}
                    result = connection.execute(statement, parameters, execution_options=options)
                    return result.all() if result.returns_rows else []
            except DatabaseUnavailable as error:
                tries_left -= 1
                cause = getattr(error.__cause__, "orig", None)
                if not (tries_left and isinstance(cause, DeadlockDetected)):
                    raise

    def value(self, sql: str | Executable, **parameters: Any) -> Any:
        rows = self.run(sql, **parameters)
        return rows[0][0] if rows else None

    def records(
        self, kind: type[Record], statement: str | Query, /, *, by_index: bool = False, **parameters: Any
    ) -> list[Record]:
        """The rows that one statement selects or returns, with its columns as the fields of `kind`."""
        sql: str | Query
        if isinstance(statement, str):
            sql = f"WITH found AS ({statement}) SELECT json_agg(found)::text FROM found"
        else:
            sql = select(cast(func.json_agg(statement.subquery("found").table_valued()), Text))
        text = self.value(sql, planning=BY_INDEX if by_index else "", **parameters)
        return msgspec.json.decode(text or "[]", type=list[kind])  # type: ignore[valid-type]

    @contextmanager
    def transaction(self, timeout_seconds: int = 30) -> Iterator[Connection]:
        """For the rare job that needs a conversation, such as COPY or a server-side cursor.

        Do not commit inside it: the connection is cut when the server no longer has this transaction.
        """
        with self._connect(timeout_seconds) as (connection, preamble):
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                idle = f"SET LOCAL idle_in_transaction_session_timeout = {timeout_seconds * 1000}"
                connection.exec_driver_sql(preamble + idle)
                yield connection

    def close(self) -> None:
        """Drops the idle connections. Later statements make new ones."""
        self.engine.dispose()

    @contextmanager
    def _connect(self, seconds: int) -> Iterator[tuple[Connection, str]]:
        """Gives a connection that is held to the deadline, and the SQL to begin its transaction with."""
        name = f"{self._name} {token_hex(8)}"
        with (
            _translated(),
            self.engine.connect() as connection,
            self._deadlines.watching(connection.connection.dbapi_connection, seconds, name) as wait,
        ):
            try:
                yield connection, _PREAMBLE.format(seconds=seconds, name=name)
            except (exc.DBAPIError, psycopg2.Error) as error:
                if wait.was_cut:
                    raise DatabaseUnavailable("the connection to PostgreSQL went silent") from error
                raise
            finally:
                if wait.was_cut:
                    connection.invalidate()


def _after_preamble(
    _connection: Connection, _cursor: Any, sql: str, parameters: Any, context: Any, _many: bool
) -> tuple[str, Any]:
    return context.execution_options.get("preamble", "") + sql, parameters


def _leave_standby(context: ExceptionContext) -> None:
    """After a failover, the address leads to the new primary, but only for new connections."""
    if isinstance(context.original_exception, ReadOnlySqlTransaction):
        context.is_disconnect = True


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
        if code == "42703":
            raise DatabaseUnavailable("our tables are out of date; run `payments-worker migrate`") from error
        # Class 54 is a value past one of PostgreSQL's limits.
        is_away = isinstance(error, exc.OperationalError | exc.InterfaceError) and not code.startswith("54")
        if is_away or error.connection_invalidated:
            raise DatabaseUnavailable.because_of(error) from error
        raise
