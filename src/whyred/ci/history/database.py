"""Open a store, migrate it, and provide transactions."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, Engine, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from whyred.ci.history.address import HINT, StoreError, shown, url_of, without_password
from whyred.ci.history.location import default_address
from whyred.ci.history.schema import REVISION

LOCK_TIMEOUT = 600  # Seconds that a writer waits for the lock
WRITERS_LOCK = int.from_bytes(b"whyred")
KnownTests = dict[tuple[str, bool], int]  # Ids, by name and whether that is exact
_MIGRATING = threading.Lock()  # Alembic keeps its state in globals.


class Store:
    """A context manager for the database. Writers take turns, and readers never wait."""

    def __init__(self, address: str | None, project: Path, *, create: bool = True) -> None:
        """Without `create`, a missing default store reads as empty and no file is made."""
        self._address = address or default_address(project, make=create)
        url = url_of(address) if address else URL.create("sqlite", database=self._address)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = shown(url)
        if self.is_sqlite and not create and not os.path.exists(self.name):
            if address:
                raise StoreError(f"there is no history at {self.name}", "check --db, or ingest")
            url = url.set(database=":memory:")
        is_empty = url.database == ":memory:"
        if self.is_sqlite and url.database and not is_empty:  # The working folder may change.
            url = url.set(database=os.path.abspath(url.database))
        self._engine = (_engine if is_empty else _shared_engine)(url, self.is_sqlite)
        self.known_tests: KnownTests = {}  # A cache, since most files name the same tests

    def __enter__(self) -> Self:
        with self.reading() as connection:
            revision = _revision(connection)
        if revision != REVISION:
            self._migrate()
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Begin a transaction whose queries all see one snapshot."""
        with self._connected() as connection:
            repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else repeatable)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Begin an exclusive transaction, since concurrent writers could deadlock on tests."""
        with self._connected() as connection:
            if self.is_sqlite:
                _when_free(connection, "PRAGMA journal_mode = WAL")
                _when_free(connection, "BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}s'")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})")
            yield connection
            connection.commit()

    @contextmanager
    def bot_lock(self) -> Iterator[None]:
        """Let one bot run at a time without blocking writers. The lock dies with its process."""
        if not self.is_sqlite:
            with self._connected() as connection:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}s'")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK + 1})")
                yield
            return
        beside = Store(f"{self.name}-bot", Path())  # An empty database, used only for its lock
        try:
            with beside._connected() as connection:
                _when_free(connection, "BEGIN EXCLUSIVE")
                yield
        finally:
            beside._engine.dispose()

    def compact(self) -> None:
        """Shrink a SQLite file, which otherwise keeps the space of deleted rows."""
        if self.is_sqlite:
            with self._connected() as connection:
                _when_free(connection, "VACUUM")
                _when_free(connection, "PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            why = without_password(str(error.orig).strip().partition("\n")[0], self._address)
            hint = "check that its disk has room" if "disk" in why else HINT
            raise StoreError(f"cannot use the history at {self.name}: {why}", hint) from None

    def _migrate(self) -> None:
        from alembic import command  # Slow to import, and rarely needed
        from alembic.config import Config
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", "whyred.ci.history:migrations")
        known = {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
        # Check read-only first, to leave a newer store untouched.
        for transaction in (self.reading, self.writing):
            with transaction() as connection:
                if (found := _revision(connection)) and found not in known:
                    message = f"the history at {self.name} has version {found}, from a newer whyred"
                    raise StoreError(message, f"upgrade whyred; this one knows up to {REVISION}")
                if transaction == self.writing:
                    config.attributes["connection"] = connection
                    with _MIGRATING:
                        command.upgrade(config, "head")
        if found:  # Secrets that a migration masked would remain in the file's free pages.
            self.compact()


@lru_cache(maxsize=32)
def _shared_engine(url: URL, is_sqlite: bool) -> Engine:
    """A server opens its store for each page, and an engine remembers its compiled queries."""
    return _engine(url, is_sqlite, max_overflow=-1)


def _engine(url: URL, is_sqlite: bool, **pool: int) -> Engine:
    if is_sqlite:  # We begin transactions, since the driver's would omit schema changes.
        return create_engine(url, connect_args={"isolation_level": None, "timeout": 5}, **pool)
    try:
        timeout = {} if "connect_timeout" in url.query else {"connect_timeout": 20}
        return create_engine(url, connect_args=timeout, pool_pre_ping=True, **pool)
    except ImportError:
        raise StoreError("PostgreSQL needs psycopg", "install whyred's postgres extra") from None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _when_free(connection: Connection, statement: str) -> None:
    """Retry while SQLite is busy. Its own wait ignores Ctrl-C and skips journal changes."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            connection.exec_driver_sql(statement).close()
            return
        except DBAPIError as error:
            code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
            if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
