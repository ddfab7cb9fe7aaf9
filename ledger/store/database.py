"""The database, and its two kinds of transaction."""

import re
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, delete, insert, inspect, select, text
from sqlalchemy.exc import IntegrityError, PendingRollbackError, StatementError

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.artefacts import FILE_NAME
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.store import applicant_index, seals
from scoretrail.ledger.store.artefacts import Artefacts
from scoretrail.ledger.store.engines import Postgres, Sqlite, WriteScope
from scoretrail.ledger.store.sqlite_layout import changing_schema
from scoretrail.ledger.store.tables import unscrubbed
from scoretrail.ledger.store.writer_lock import WAIT_SECONDS
from scoretrail.ledger.store.writes import WritingConnection

REVISION = "10"
SEALED = "store.sealed"
"""A file in the home. Without it, deleting the seal would pass for never having had one."""
_BRIEF_SECONDS = 5
_UNDECRYPTABLE = ("39000", "22021")
"""PostgreSQL's codes for a decryption that fails, and for one that gives no text."""


class Writer(Protocol):
    """The installation that writes to a database."""

    path: Path

    def mac(self, text: str) -> str: ...

    @property
    def registry(self) -> Registry: ...


class Database:
    def __init__(self, engine: Sqlite | Postgres, writer: Writer | None = None) -> None:
        self._engine, self._writer = engine, writer
        self._records = threading.Lock()
        with self._connection(()) as db:
            current = _revision(db)
        if current != REVISION:
            with self.writing() as db:
                migrate(db)
        if writer and not (writer.path / SEALED).exists():
            with self.writing() as db:
                seals.begin(db, writer.mac)
            (writer.path / SEALED).touch(mode=0o600)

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
        engine, mac = self._engine, self._writer.mac if self._writer else None
        with engine.turns[scope], self._available(), WritingConnection(engine.engine, mac) as db:
            db.execution_options(writer=self._writer)
            engine.begin_writing(db, scope)
            yield db
            db.commit()

    @contextmanager
    def lock(self, name: str, wait: float = 0) -> Iterator[bool]:
        """Whether the caller now holds `name`, among all processes. Death lets go of it."""
        with self._available(), self._engine.lock(name, wait) as held:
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

        If this process dies first, the next one to open the home does that. It fails if the index
        of applicants hid a decision from the transaction.
        """
        with self.reading() as db:
            self._engine.require_scrubbable(db)
        with self.lock("scrub", WAIT_SECONDS) as held:
            if not held:
                raise Unavailable("A backup or another erasure is still under way. Try again.")
            with applicant_index.noting() as uids:
                try:
                    yield
                finally:
                    self._scrub(WAIT_SECONDS)
                    if uids:
                        with self.reading() as db:
                            applicant_index.require_complete(db, uids)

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
            for id in due:
                if self._writer and re.fullmatch(FILE_NAME, name := id.partition(" ")[2]):
                    Artefacts(self._writer.path / "artefacts").withdraw(name)
            with self.writing("no-manifest") as db:
                # A restart of the server ends the lock, so another erasure may have added one.
                db.execute(delete(unscrubbed).where(unscrubbed.c.id.in_(due)))

    @contextmanager
    def _connection(self, opening: Iterable[str]) -> Iterator[Connection]:
        with self._available(), self._engine.engine.connect() as db:
            db.execution_options(writer=self._writer)
            self._engine.open(db, opening)
            yield db

    @contextmanager
    def _available(self) -> Iterator[None]:
        """SQLAlchemy leaves the driver's errors unwrapped in a COPY and in a change of settings."""
        driver = self._engine.engine.dialect.loaded_dbapi
        try:
            yield
        except PendingRollbackError:  # A step that cleans up has met the same lost connection.
            raise Unavailable("The connection to the database was lost. Try again.") from None
        except (StatementError, driver.Error) as error:
            original = getattr(error, "orig", error)
            cause = str(original).partition("\n")[0]  # PostgreSQL's further lines may quote a row.
            if isinstance(original, driver.IntegrityError):
                raise IntegrityError(None, None, Exception(cause)) from None
            if getattr(original, "sqlstate", None) in _UNDECRYPTABLE:
                message = "A row does not open with its key, so one was altered. Restore a backup."
                raise IntegrityFailure.of(seals.ALTERED, "row_keys", message) from None
            raise Unavailable(f"The database cannot be used: {cause}.") from None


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


def note_withdrawal(db: Connection, name: str) -> None:
    """Say that an artefact's file must be withdrawn, once this transaction has committed."""
    db.execute(insert(unscrubbed).values(id=f"{secrets.token_hex(16)} {name}"))


def row_mac(db: Connection, text: str) -> str:
    """Shows that a row was written by the holder of the keys, and not just of the database."""
    return writer_of(db).mac(text)


def writer_of(db: Connection) -> Writer:
    writer: Writer = db.get_execution_options()["writer"]
    return writer


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    revision: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
