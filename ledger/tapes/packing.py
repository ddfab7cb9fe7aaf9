"""A file's bytes, unpacked if it is compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes import limits

_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, OverflowError, LookupError)
_DAMAGE_IN_PACKING = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class Cursor(io.RawIOBase):
    """A position of its own in a shared file. Closing it leaves the file open."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0
        self.size = file.seek(0, io.SEEK_END)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("it is cut short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextmanager
def refusing_damage(*others: type[Exception]) -> Iterator[None]:
    """Turn what a library raises over a damaged file into BadInput."""
    errors: tuple[type[Exception], ...] = (*_DAMAGE, *_DAMAGE_IN_PACKING, *others)
    try:
        yield
    except BadInput:
        raise
    except errors as error:
        raise BadInput(f"The file is damaged or cannot be read: {error}") from error


def unpacked(cursor: Cursor) -> BinaryIO:
    """A new stream over the content. The first bytes tell the packing, whatever the name says."""
    stream = io.BufferedReader(cursor, 1 << 16)
    start = stream.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return cast(BinaryIO, gzip.open(stream))
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return cast(BinaryIO, bz2.open(stream))
    if start.startswith(b"\xfd7zXZ"):
        return cast(BinaryIO, lzma.open(stream))
    if start.startswith(b"PK\x03\x04"):
        stream.detach()
        archive = open_archive(cursor)
        names = [name for name in archive.namelist() if not _is_litter(name)]
        if len(names) != 1:
            raise BadInput(f"The archive holds {len(names)} files. Send the tape by itself.")
        return cast(BinaryIO, archive.open(names[0]))
    return stream


def open_archive(cursor: Cursor) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BufferedReader(cursor))
    limits.check_unpacked(sum(member.file_size for member in archive.infolist()), cursor.size)
    # The zip module unpacks the other methods with no bound on the size of one step.
    if any(m.compress_type > zipfile.ZIP_DEFLATED for m in archive.infolist()):
        raise BadInput("The archive uses an unusual compression. Use ordinary zip or gzip.")
    return archive


def _is_litter(name: str) -> bool:
    return name.endswith("/") or PurePosixPath(name).name.startswith(".")
