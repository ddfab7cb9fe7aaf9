"""The SQLite database, and its two kinds of transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.exc import DatabaseError, IntegrityError

from scoretrail.ledger.errors import Unavailable

REVISION = "1"
_WAIT_SECONDS = 600


class Database:
    def __init__(self, path: Path) -> None:
        self._locks = path.parent / "locks"
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _WAIT_SECONDS},
            max_overflow=-1,
            hide_parameters=True,  # An error's text must not hold a record.
        )
        event.listen(self._engine, "connect", _configure)
        with self.reading() as db:
            current = _revision(db)
        if current != REVISION:
            self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Sees the database as it is now, whatever is written meanwhile."""
        with self._connection() as db:
            db.exec_driver_sql("BEGIN")
            db.exec_driver_sql("PRAGMA schema_version")  # SQLite fixes the view at the first read.
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """The only writer until it ends. Commits unless it raises or is rolled back."""
        with self._connection() as db:
            db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db
            db.commit()

    @contextmanager
    def lock(self, name: str, wait: float = 0) -> Iterator[bool]:
        """Whether the caller now holds `name`, among all processes. Death lets go of it."""
        lock = FileLock(self._locks / name, poll_interval=0.01, thread_local=False)
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def forget_lock(self, name: str) -> None:
        """Remove the trace of a lock that no longer guards anything."""
        with suppress(OSError):
            (self._locks / name).unlink()

    def scrub(self) -> None:
        """Leave no copy of deleted content in free space or in the write-ahead log."""
        with self._connection() as db:
            db.exec_driver_sql("VACUUM")
            busy = db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
        if busy:
            raise Unavailable("A long read still holds old pages of the database. Erase again.")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as db:
                yield db
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise Unavailable(f"The database cannot be used: {error.orig}.") from error

    def _migrate(self) -> None:
        # Alembic is slow to import, and seldom needed.
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", "scoretrail.ledger.store:migrations")
        with self.writing() as db:
            config.attributes["connection"] = db
            try:
                command.upgrade(config, REVISION)
            except CommandError as error:
                raise Unavailable(
                    f"The database has format {_revision(db)}, and this program knows formats up "
                    f"to {REVISION}. Upgrade scoretrail."
                ) from error


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # Transactions are begun explicitly, above.
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;"
        "PRAGMA cache_size=-65536;"
    )


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    revision: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
