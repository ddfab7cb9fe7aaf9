"""What differs between SQLite and PostgreSQL. Both have one writer at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, LargeBinary, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from scoretrail.ledger.errors import BadInput, Unavailable

_WAIT_SECONDS = 600
# An error's text must not hold a record.
_OPTIONS: dict[str, Any] = {"hide_parameters": True, "max_overflow": -1, "pool_size": 10}


class as_bytes(FunctionElement[bytes]):
    """A column's very bytes, whatever was written to it, so that an audit hashes what is stored."""

    type = LargeBinary()
    inherit_cache = True


@compiles(as_bytes)
def _as_bytes(element: as_bytes, compiler: SQLCompiler, **options: Any) -> str:
    [column] = element.clauses
    name = compiler.process(column, **options)
    if compiler.dialect.name == "sqlite":
        return f"CAST({name} AS BLOB)"
    return name if isinstance(column.type, LargeBinary) else f"convert_to({name}, 'UTF8')"


class Sqlite:
    # SQLite fixes a reader's view at its first read.
    to_read = ("BEGIN", "PRAGMA schema_version")
    to_write = ("BEGIN IMMEDIATE",)

    def __init__(self, path: Path) -> None:
        url = URL.create("sqlite", database=str(path))
        self.engine = create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, **_OPTIONS)
        event.listen(self.engine, "connect", self._configure)
        self._locks = path.parent / "locks"

    @staticmethod
    def _configure(connection: Any, _: object) -> None:
        connection.isolation_level = None  # Transactions are begun explicitly.
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;"
            "PRAGMA cache_size=-65536; PRAGMA journal_size_limit=67108864;"
        )

    @contextmanager
    def lock(self, name: str, wait: float) -> Iterator[bool]:
        lock = FileLock(self._locks / name, poll_interval=0.005, thread_local=False)
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            if name.startswith("job-"):  # There is one for every job, and fencing guards those too.
                with suppress(OSError):
                    (self._locks / name).unlink()
            lock.release()

    def scrub(self, db: Connection) -> None:
        db.exec_driver_sql("VACUUM")

    def empty_log(self, db: Connection) -> None:
        """It has to outwait readers. Writers wait while it does, so it tries briefly and often."""
        deadline = time.monotonic() + _WAIT_SECONDS
        db.exec_driver_sql("PRAGMA busy_timeout=50").close()
        try:
            while db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                if time.monotonic() > deadline:
                    raise Unavailable("A long read still holds old pages. Erase again.")
                time.sleep(0.25)
        finally:
            db.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _WAIT_SECONDS}").close()


class Postgres:
    to_read = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY", "SELECT 1")
    to_write = ("SELECT pg_advisory_xact_lock(7301)",)

    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
            if parsed.get_backend_name() not in ("postgresql", "postgres"):
                raise ArgumentError
        except (ArgumentError, ValueError):
            raise BadInput("SCORETRAIL_DATABASE_URL must be postgresql://USER@HOST/NAME.") from None
        self.engine = create_engine(
            parsed.set(drivername="postgresql+psycopg"), pool_pre_ping=True, **_OPTIONS
        )

    @contextmanager
    def lock(self, name: str, wait: float) -> Iterator[bool]:
        key, deadline = int.from_bytes(sha256(name.encode()).digest()[:7]), time.monotonic() + wait
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            while (
                not (held := db.scalar(select(func.pg_try_advisory_lock(key))))
                and time.monotonic() < deadline
            ):
                time.sleep(0.01)
            try:
                yield bool(held)
            finally:
                if held:
                    with suppress(DatabaseError):  # A lost connection has let go already.
                        db.execute(select(func.pg_advisory_unlock(key)))

    def scrub(self, db: Connection) -> None:
        db.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
            "VACUUM FULL records, decisions"
        )
