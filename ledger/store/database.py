"""The database, and its two kinds of transaction."""

import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

from sqlalchemy import Connection, delete, insert, inspect, select, text
from sqlalchemy.exc import IntegrityError, StatementError

from scoretrail.contracts.builds import Build, ContractName
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.store.engines import WAIT_SECONDS, Postgres, Sqlite, WriteScope
from scoretrail.ledger.store.sqlite_layout import changing_schema
from scoretrail.ledger.store.tables import unscrubbed

REVISION = "7"
_BRIEF_SECONDS = 5


class Writer(Protocol):
    """The installation that writes to a database."""

    def mac(self, text: str) -> str: ...

    def build(self, contract: ContractName) -> Build: ...


class Database:
    def __init__(self, engine: Sqlite | Postgres, writer: Writer | None = None) -> None:
        self._engine, self._writer = engine, writer
        self._records = threading.Lock()
        with self._connection(()) as db:
            current = _revision(db)
        if current != REVISION:
            with self.writing() as db:
                migrate(db)

    def close(self) -> None:
        self._engine.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Sees the database as it is now, whatever is written meanwhile."""
        with self._connection(self._engine.to_read) as db:
            yield db

    @contextmanager
    def writing(self, scope: WriteScope = "all") -> Iterator[Connection]:
        """Waits for other writers, and commits unless it raises."""
        with self._engine.turns[scope], self._connection(self._engine.to_write[scope]) as db:
            yield db
            db.commit()

    @contextmanager
    def lock(self, name: str, wait: float = 0) -> Iterator[bool]:
        """Whether the caller now holds `name`, among all processes. Death lets go of it."""
        with _available(), self._engine.lock(name, wait) as held:
            yield held

    @contextmanager
    def holding_records(self) -> Iterator[None]:
        """Held to change records or schemas, so that a file can be checked before it is written."""
        with self._records, self.lock("records", WAIT_SECONDS) as held:
            if not held:
                raise Unavailable("Another import has not let go of the records. Try again.")
            yield

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """Around a transaction that calls `note_erasure`. However it ends, no copy is left.

        If this process dies first, the next one to open the home does that.
        """
        with self.reading() as db:
            self._engine.require_scrubbable(db)
        with self.lock("scrub", WAIT_SECONDS) as held:
            if not held:
                raise Unavailable("Another erasure is still under way. Try again.")
            try:
                yield
            finally:
                self._scrub(WAIT_SECONDS)

    def finish_scrubbing(self) -> None:
        """Complete an erasure that was interrupted, unless another process is doing that."""
        with self.reading() as db:
            due = db.scalar(select(unscrubbed.c.id).limit(1))
        if due:
            with self.lock("scrub") as held:
                if held:
                    self._scrub(_BRIEF_SECONDS)

    def _scrub(self, patience: float) -> None:
        with self.reading() as db:
            due = list(db.scalars(select(unscrubbed.c.id)))
        if due:
            with self._connection(()) as db:
                self._engine.scrub(db, patience)
            with self.writing("no-manifest") as db:
                db.execute(delete(unscrubbed))  # Only the holder of the lock adds to it.

    @contextmanager
    def _connection(self, opening: Iterable[str]) -> Iterator[Connection]:
        with _available(), self._engine.engine.connect() as db:
            db.execution_options(writer=self._writer)
            for statement in opening:
                db.exec_driver_sql(statement).close()
            yield db


def migrate(db: Connection) -> None:
    # Alembic is slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", "scoretrail.ledger.store:migrations")
    config.attributes["connection"] = db
    try:
        with changing_schema(db) if db.dialect.name == "sqlite" else nullcontext():
            command.upgrade(config, REVISION)
    except CommandError as error:
        raise Unavailable(
            f"The database has format {_revision(db)}, and this program knows formats up "
            f"to {REVISION}. Upgrade scoretrail."
        ) from error


def note_erasure(db: Connection) -> None:
    """Say, in the transaction that destroys content, that the free space must be cleared of it."""
    db.execute(insert(unscrubbed).values(id=secrets.token_hex(16)))


def row_mac(db: Connection, text: str) -> str:
    """Shows that a row was written by the holder of the keys, and not just of the database."""
    return writer_of(db).mac(text)


def writer_of(db: Connection) -> Writer:
    writer: Writer = db.get_execution_options()["writer"]
    return writer


@contextmanager
def _available() -> Iterator[None]:
    try:
        yield
    except StatementError as error:
        cause = str(error.orig).partition("\n")[0]  # PostgreSQL's further lines may quote a row.
        if isinstance(error, IntegrityError):
            raise IntegrityError(None, None, Exception(cause)) from None
        raise Unavailable(f"The database cannot be used: {cause}.") from None


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    revision: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
