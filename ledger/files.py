"""Files that appear whole or not at all."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read, which durably becomes `path` unless the block raises.

    Where the system can, it has no name until it is whole, so that a kill leaves nothing behind.
    """
    draft, nameless = path.with_name(f".scoretrail-{secrets.token_hex(8)}"), None
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    try:
        with open(nameless or draft, "x+b", opener=_private) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:  # Only with a folder's descriptor does Python follow the link.
                os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
