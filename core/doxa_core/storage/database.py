"""Connections and transactions, on SQLite or PostgreSQL."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlmodel import Session
from tenacity import (
    RetryCallState,
    Retrying,
    retry,
    retry_if_exception_type,
    stop_after_delay,
    wait_fixed,
    wait_random,
)
lazy from psycopg import InterfaceError, OperationalError

from doxa_core.errors import DatabaseError, DatabaseUnavailableError, DoxaError, InputError
from doxa_core.settings import Settings, get_data_directory
from doxa_core.storage.migrations import HEAD, read_revision, upgrade_schema
from doxa_core.utils.text import sanitize_line

type Transaction = Session
"""An open transaction. Code outside this package only passes it to repositories."""

_LOCK_TIMEOUT_SECONDS = 30
_TRANSIENT_SQLITE_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}
# Connection, transaction state (a read-only standby), rollback, resources, locks, shutdown, I/O.
_TRANSIENT_SQLSTATES = ("08", "25", "40", "53", "55P03", "57", "58")

log = logging.getLogger(__name__)


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.location = (
            str(url.database) if self.is_sqlite else url.set(query={}).render_as_string()
        )
        self._engine = (
            _create_sqlite_engine(url) if self.is_sqlite else _create_postgresql_engine(url)
        )
        self._migrate_schema()

    @classmethod
    def open(cls, settings: Settings) -> Self:
        return cls(_resolve_url(settings))

    @classmethod
    def open_with_retries(cls, settings: Settings) -> Self:
        """Retry `open` for `settings.outage_seconds`: a service may start before its database."""
        for attempt in Retrying(
            retry=retry_if_exception_type(DatabaseUnavailableError),
            wait=wait_fixed(1),
            stop=stop_after_delay(settings.outage_seconds),
            before_sleep=_log_failed_attempt,
            reraise=True,
        ):
            with attempt:
                database = cls.open(settings)
        return database

    @property
    def supports_concurrent_writes(self) -> bool:
        return not self.is_sqlite

    def check_connection(self) -> None:
        """Raise `DatabaseError` unless the database answers a query."""
        with self.read() as transaction:
            transaction.connection().execute(text("SELECT 1"))

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Open a transaction that reads a consistent snapshot and blocks no writer."""
        isolation = {} if self.is_sqlite else {"isolation_level": "REPEATABLE READ"}
        with self._open_transaction(is_write=False, **isolation) as transaction:
            yield transaction

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Open a transaction that commits durably when the block ends."""
        with self._open_transaction(is_write=True) as transaction:
            yield transaction

    @contextmanager
    def _open_transaction(self, **options: object) -> Iterator[Transaction]:
        engine = self._engine.execution_options(**options)
        try:
            with Session(engine, expire_on_commit=False) as session, session.begin():
                yield session
        except (DBAPIError, PoolTimeoutError, engine.dialect.loaded_dbapi.Error) as error:
            cause = sanitize_line(str(getattr(error, "orig", error)))
            error_type = DatabaseUnavailableError if _is_transient(error) else DatabaseError
            raise error_type(f"The store at {self.location} failed: {cause}") from error

    def _migrate_schema(self) -> None:
        with self.read() as transaction:
            revision = read_revision(transaction.connection())
        if revision > HEAD:
            raise DoxaError(
                f"The store at {self.location} has schema {revision}, which is newer than this "
                f"Doxa supports ({HEAD}). Upgrade Doxa."
            )
        if revision != HEAD:
            with self.write() as transaction:
                upgrade_schema(transaction.connection())


def get_database_time(transaction: Transaction) -> float:
    """Return the database's time in seconds since the epoch. SQLite uses the local clock."""
    connection = transaction.connection()
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.scalar(text("SELECT extract(epoch FROM clock_timestamp())")))


def execute_on_postgresql(transaction: Transaction, statement: str, **parameters: object) -> None:
    """Execute `statement`, unless the database is SQLite."""
    connection = transaction.connection()
    if connection.dialect.name != "sqlite":
        connection.execute(text(statement), parameters)


def _log_failed_attempt(state: RetryCallState) -> None:
    log.warning("%s", state.outcome and state.outcome.exception())


def _is_transient(error: BaseException | None) -> bool:
    """Check the whole exception chain, because an outage also fails the subsequent rollback."""
    if error is None:
        return False
    if isinstance(error, sqlite3.Error):
        is_transient = getattr(error, "sqlite_errorcode", 0) & 0xFF in _TRANSIENT_SQLITE_CODES
    elif sqlstate := getattr(error, "sqlstate", None):
        is_transient = sqlstate.startswith(_TRANSIENT_SQLSTATES)
    else:
        # A connection that failed or broke has no SQLSTATE.
        is_transient = isinstance(error, (PoolTimeoutError, OperationalError, InterfaceError))
    return is_transient or _is_transient(error.__cause__ or error.__context__)


def _resolve_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(get_data_directory() / "doxa.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except ArgumentError, ValueError:
        url = URL.create("invalid")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(database=str(Path(str(url.database)).expanduser().resolve()))
    raise InputError(
        "must be postgresql://user:password@host/database or sqlite:///path/to/file.db",
        location="DOXA_DATABASE_URL",
    )


def _create_postgresql_engine(url: URL) -> Engine:
    return create_engine(
        url,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={
            "application_name": "doxa",
            "connect_timeout": 5,
            "client_encoding": "utf8",
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": 30_000,
        },
    )


def _create_sqlite_engine(url: URL) -> Engine:
    directory = Path(str(url.database)).parent
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DatabaseError(
            f"Cannot create the store's directory {directory}: {error.strerror}"
        ) from None
    engine = create_engine(
        url, hide_parameters=True, connect_args={"timeout": _LOCK_TIMEOUT_SECONDS}
    )
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_sqlite)
    return engine


# SQLite's busy timeout does not cover the lock that switching a new file to WAL needs.
@retry(
    retry=retry_if_exception_type(sqlite3.OperationalError),
    wait=wait_random(0, 0.1),
    stop=stop_after_delay(2),
    reraise=True,
)
def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    """Take the write lock up front: upgrading a read transaction fails instead of waiting."""
    is_write = connection.get_execution_options().get("is_write")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")
