"""Backups: one zip file with a home's keys, registry, database, artefacts and embedded chain.

The database is always saved as SQLite, so a restore can also move a home to PostgreSQL, or back.
"""

import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import Connection, func, insert, select

from scoretrail.ledger.errors import BadInput, Conflict, Unavailable
from scoretrail.ledger.formats.artefacts import FILE_NAME
from scoretrail.ledger.home import CHAIN, KEYS, REGISTRY, STORE, Home
from scoretrail.ledger.parts import Parts
from scoretrail.ledger.store.database import Database
from scoretrail.ledger.store.engines import Sqlite
from scoretrail.ledger.store.files import replacing
from scoretrail.ledger.store.tables import metadata

_FORMAT = b"scoretrail/backup/1"
_MEMBER = re.compile(
    "|".join([*map(re.escape, (KEYS, REGISTRY, CHAIN, STORE)), f"artefacts/{FILE_NAME}"])
)


def back_up(home: Home, out: BinaryIO) -> None:
    """Consistent while others write: only the relay waits, while the two stores are copied."""
    embedded = home.registry.embedded
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.comment = _FORMAT
        copies = [Path(scratch) / name for name in (STORE, CHAIN)[: 1 + embedded]]
        with home.database.lock("relay", wait=home.parts.wait_seconds) as held:
            if not held:
                raise Unavailable("The relay did not pause for the backup. Try again.")
            if embedded:
                home.chain.head()  # A missing file is an error, and is not created empty.
                with closing(sqlite3.connect(home.path / CHAIN)) as chain:
                    chain.execute("VACUUM INTO ?", (str(copies[1]),))
            with (
                closing(Database(Sqlite(copies[0]))) as copy,
                copy.writing() as target,
                home.database.reading() as source,
            ):
                _copy(source, target)
            archive.write(home.path / KEYS, KEYS)
        for path in (home.path / REGISTRY, *copies):
            archive.write(path, path.name)
        # An artefact is stored before its manifest, so these include all that the copy names.
        for path in sorted(home.artefacts.folder.iterdir()):
            if re.fullmatch(FILE_NAME, path.name):
                archive.write(path, f"artefacts/{path.name}")


def restore(backup: BinaryIO, path: Path, parts: Parts) -> None:
    """Into a folder that is absent or empty, and a database that is empty. Nothing is replaced."""
    path = path.expanduser().resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Conflict(f"{path} is not empty. Restore into a new home, and then use that one.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        draft = Path(scratch) / "home"
        (draft / "artefacts").mkdir(mode=0o700, parents=True)
        draft.chmod(0o700)
        _unpack(backup, draft)
        if parts.database_url:
            saved = (draft / STORE).rename(Path(scratch) / STORE)
            with (
                closing(Database(Sqlite(saved))) as copy,
                copy.reading() as source,
                Home(draft, parts) as home,
                home.database.writing() as target,
            ):
                _copy(source, target)
        draft.replace(path)


def _unpack(backup: BinaryIO, folder: Path) -> None:
    try:
        with zipfile.ZipFile(backup) as archive:
            names = archive.namelist()
            if archive.comment != _FORMAT and archive.comment.startswith(_FORMAT[:-1]):
                raise BadInput(
                    "The backup has a newer format than this program's. Upgrade scoretrail."
                )
            if not all(map(_MEMBER.fullmatch, names)) or not {KEYS, REGISTRY, STORE} <= set(names):
                raise zipfile.BadZipFile("it holds other files than a backup does")
            if (
                sum(member.file_size for member in archive.infolist())
                > shutil.disk_usage(folder).free
            ):
                raise Unavailable("The disk has too little room for the restored home.")
            for name in names:
                with archive.open(name) as source, replacing(folder / name) as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadInput(f"This is not a whole scoretrail backup: {error}.") from None


def _copy(source: Connection, target: Connection) -> None:
    for table in metadata.sorted_tables:
        if target.scalar(select(func.count()).select_from(table)):
            raise Conflict("The database is not empty. Restore into a new one.")
        rows = source.execute(select(table).execution_options(yield_per=5000))
        for chunk in rows.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in chunk])
        if (
            target.dialect.name == "postgresql"
            and (column := table.autoincrement_column) is not None
        ):
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            target.execute(select(func.setval(sequence, func.max(column))))
