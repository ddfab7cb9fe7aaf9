"""The database, and its two kinds of transaction."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DatabaseError, IntegrityError

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.store.engines import WAIT_SECONDS, Postgres, Scope, Sqlite

REVISION = "1"


class Database:
    def __init__(
        self, engine: Sqlite | Postgres, voucher: Callable[[str], str] | None = None
    ) -> None:
        self._engine, self._voucher = engine, voucher
        self._records = threading.Lock()
        with self.reading() as db:
            current = _revision(db)
        if current != REVISION:
            self._migrate()

    def close(self) -> None:
        self._engine.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Sees the database as it is now, whatever is written meanwhile."""
        with self._connection(self._engine.to_read) as db:
            yield db

    @contextmanager
    def writing(self, scope: Scope = "all") -> Iterator[Connection]:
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

    def scrub(self) -> None:
        """Leave no copy of deleted content in the database's free space."""
        with self._connection(()) as db:
            self._engine.scrub(db)

    @contextmanager
    def _connection(self, opening: Iterable[str]) -> Iterator[Connection]:
        with _available(), self._engine.engine.connect() as db:
            db.execution_options(voucher=self._voucher)
            for statement in opening:
                db.exec_driver_sql(statement).close()
            yield db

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


def voucher(db: Connection, text: str) -> str:
    """Shows that a row was written by the holder of the keys, and not just of the database."""
    vouched: str = db.get_execution_options()["voucher"](text)
    return vouched


@contextmanager
def _available() -> Iterator[None]:
    try:
        yield
    except IntegrityError:
        raise
    except DatabaseError as error:
        cause = str(error.orig).partition("\n")[0]  # PostgreSQL's further lines may quote a row.
        raise Unavailable(f"The database cannot be used: {cause}.") from None


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table("alembic_version"):
        return None
    revision: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
