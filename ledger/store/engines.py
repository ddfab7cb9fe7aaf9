"""What differs between SQLite and PostgreSQL."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, LargeBinary, create_engine, event, func, select, text
from sqlalchemy.exc import DatabaseError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from scoretrail.ledger.errors import BadInput, Unavailable
from scoretrail.ledger.store import postgres_layout, sqlite_layout
from scoretrail.ledger.store.writer_lock import WAIT_SECONDS, WriterLock

WriteScope = Literal["all", "import", "no-manifest"]
"""A writer excludes all others, except that on PostgreSQL the last two kinds may overlap.

An "import" adds schemas and batches. A "no-manifest" writer touches no record and adds no manifest.
"""
_TRY_MILLISECONDS = 20
# An error's text must not hold a record.
_OPTIONS: dict[str, Any] = {"hide_parameters": True, "max_overflow": -1, "pool_size": 10}
_PATIENCE = {"connect_timeout": "10", "keepalives_idle": "20", "keepalives_interval": "5"}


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


def _outwait(done: Callable[[], bool], patience: float) -> None:
    """For a step that readers hold up. Others wait behind it, so it tries briefly and often."""
    deadline = time.monotonic() + patience
    while not done():
        if time.monotonic() > deadline:
            raise Unavailable(
                "A long read still holds old pages. Each process that opens the home tries again."
            )
        time.sleep(0.25)


class Sqlite:
    # SQLite fixes a reader's view at its first read.
    to_read = ("BEGIN", "PRAGMA schema_version")

    def __init__(self, path: Path) -> None:
        url = URL.create("sqlite", database=str(path))
        self.engine = create_engine(url, connect_args={"timeout": WAIT_SECONDS}, **_OPTIONS)
        event.listen(self.engine, "connect", self._configure)
        self._locks = path.parent / "locks"
        self.turns = dict.fromkeys(get_args(WriteScope), WriterLock(path))

    @staticmethod
    def _configure(connection: Any, _: object) -> None:
        connection.isolation_level = None  # Transactions are begun explicitly.
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;"
            "PRAGMA cache_size=-65536; PRAGMA journal_size_limit=67108864;"
        )

    def open(self, db: Connection, statements: Iterable[str]) -> None:
        """Straight to the driver, since most reads are shorter than SQLAlchemy's way there."""
        cursor = db.connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        cursor.close()

    def begin_writing(self, db: Connection, scope: WriteScope) -> None:
        db.exec_driver_sql("BEGIN IMMEDIATE").close()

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

    def require_scrubbable(self, db: Connection) -> None:
        """Whoever can write the file can rewrite it."""

    def scrub(self, db: Connection, patience: float) -> None:
        with self.turns["all"]:
            sqlite_layout.rewrite_if_moved(db)
        db.exec_driver_sql(f"PRAGMA busy_timeout={_TRY_MILLISECONDS}").close()

        def checkpointed() -> bool:
            with self.turns["all"]:
                return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]

        try:
            _outwait(checkpointed, patience)
        finally:
            db.exec_driver_sql(f"PRAGMA busy_timeout={1000 * WAIT_SECONDS}").close()


class Postgres:
    # Rewritten keys are missing from an older snapshot, so a reader locks before it takes one.
    to_read = (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
        "LOCK TABLE records, decisions IN ACCESS SHARE MODE",
        "SELECT 1",
    )
    _IMPORT, _NO_MANIFEST = "pg_advisory_xact_lock(7301)", "pg_advisory_xact_lock(7302)"
    _LOCKS = {"all": f"{_IMPORT}, {_NO_MANIFEST}", "import": _IMPORT, "no-manifest": _NO_MANIFEST}
    # Values reach the server by COPY, but this logs them from the statements of its own triggers.
    _LOGS_VALUES = "current_setting('pgaudit.log_parameter', true) = 'on'"
    _RIGHTS = """
        SELECT current_user, pg_has_role(datdba, 'USAGE'), pg_has_role(relowner, 'USAGE')
        FROM pg_database, pg_class
        WHERE datname = current_database() AND pg_class.oid = 'row_keys'::regclass
    """
    _QUOTED = "SELECT count(*) FROM unscrubbed WHERE id = 'statistics'"
    """Whether the migration found that the statistics quoted erasable values."""

    def __init__(self, url: str) -> None:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict

        scheme, _, rest = url.partition("://")
        try:
            if scheme.partition("+")[0] not in ("postgresql", "postgres"):
                raise ProgrammingError
            given = conninfo_to_dict(f"postgresql://{rest}")
        except (ProgrammingError, ValueError):
            raise BadInput("SCORETRAIL_DATABASE_URL must be postgresql://USER@HOST/NAME.") from None
        primary = {"target_session_attrs": "read-write"} if "," in str(given.get("host")) else {}
        self.engine = create_engine(
            "postgresql+psycopg://",
            connect_args={**_PATIENCE, **primary, **given, "client_encoding": "UTF8"},
            pool_pre_ping=True,
            **_OPTIONS,
        )
        event.listen(self.engine, "connect", self._configure)
        # Threads queue here, and so hold no connection while they wait.
        self.turns = {scope: threading.Lock() for scope in self._LOCKS}

    @staticmethod
    def _configure(connection: Any, _: object) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise Unavailable(
                f"The database's encoding is {encoding}, which cannot hold every name. Use one "
                "that was made with `createdb --encoding UTF8 --template template0`."
            )
        # By default, a machine that vanishes would keep its jobs and the relay for two hours.
        connection.execute(
            "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5;"
            "SET tcp_keepalives_count = 4"
        )
        connection.execute("SET extra_float_digits = 3")  # The seal covers every digit.
        connection.commit()

    def begin_writing(self, db: Connection, scope: WriteScope) -> None:
        """The setting is read each time, since a reload changes it in open sessions."""
        opening = f"SELECT {self._LOGS_VALUES}, current_user, {self._LOCKS[scope]}"
        logs_values, role, *_ = db.exec_driver_sql(opening).one()
        if logs_values:
            raise Unavailable(
                "PostgreSQL would write records to its log, where no erasure reaches them, so "
                f'nothing is stored. Have a superuser run `ALTER ROLE "{role}" SET '
                "pgaudit.log_parameter = off`, and start scoretrail again."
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

    def open(self, db: Connection, statements: Iterable[str]) -> None:
        for statement in statements:
            db.exec_driver_sql(statement).close()

    def require_scrubbable(self, db: Connection) -> None:
        role, owns_database, owns_tables = db.execute(text(self._RIGHTS)).one()
        if db.scalar(text(self._QUOTED)) and not (owns_database and owns_tables):
            lack = "the database and its tables, and so cannot clear PostgreSQL's statistics"
        elif not owns_tables:
            lack = "the tables, and so cannot rewrite them"
        else:
            return
        raise Unavailable(
            f"The role {role!r} does not own {lack}. Erased content would stay there. Erase with "
            "the owner's role in SCORETRAIL_DATABASE_URL."
        )

    def scrub(self, db: Connection, patience: float) -> None:
        self.require_scrubbable(db)
        quoted, due = db.scalar(text(self._QUOTED)), postgres_layout.due_keys(db)
        db.commit()
        for key in due:
            self.begin_writing(db, "import")  # Whoever else updates these rows holds that lock.
            postgres_layout.replace_key(db, *key)
            db.commit()
        db.execution_options(isolation_level="AUTOCOMMIT")
        db.exec_driver_sql(f"SET lock_timeout = {_TRY_MILLISECONDS}")
        try:
            _outwait(partial(self._tried, db, postgres_layout.REWRITE_KEYS), patience)
            if quoted:
                self._outwait_readers(db, patience)
            # The statistics' own old rows are rewritten only for the database's owner.
            _outwait(partial(self._tried, db, "VACUUM FULL pg_statistic"), patience)
        finally:
            db.exec_driver_sql("RESET lock_timeout")

    @staticmethod
    def _outwait_readers(db: Connection, patience: float) -> None:
        # The rewritten table would keep every row that an older transaction can still see.
        now = db.scalar(text("SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text"))
        older = text(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
            "AND backend_type IS DISTINCT FROM 'autovacuum worker' "
            "AND age(backend_xmin) > age(CAST(:now AS xid))"
        )
        _outwait(lambda: not db.scalar(older, {"now": now}), patience)

    @staticmethod
    def _tried(db: Connection, statement: str) -> bool:
        try:
            db.exec_driver_sql(statement)
        except DatabaseError as error:
            if getattr(error.orig, "sqlstate", None) != "55P03":  # The lock was not available.
                raise
            return False
        return True
