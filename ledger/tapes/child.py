"""Reads a file in a child process, for libraries that can end the process they run in.

The child has a limit of memory, and hands back the rows as compressed JSON Lines.
"""

import gzip
import io
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, BinaryIO

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.messages import from_json, to_json
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Cell, Line, Lines, Unreadable
from scoretrail.ledger.tapes.packing import Cursor

_REFUSED, _TOO_LARGE = 2, 3
_OUT_OF_ROOM = ("memory allocation", "MemoryError", "Cell limit exceeded")


def read_in_child(module: str, what: str, file: BinaryIO, most: int, option: str | None) -> Lines:
    """Run `module`, which must call `serve`, on a file of at most `most` bytes."""
    cursor = Cursor(file)
    limits.check(cursor.size, most, f"bytes in a {what} (CSV may be larger)")
    # -P: the working folder may hold files named like the modules that the child imports.
    command = [sys.executable, "-P", "-m", module, str(cursor.size), json.dumps(option)]
    child = subprocess.run(command, input=cursor.readall(), capture_output=True, check=False)
    message = child.stderr.decode(errors="replace").strip()
    if child.returncode in (_REFUSED, _TOO_LARGE):
        refusal = BadInput if child.returncode == _REFUSED else TooLarge
        text, field = json.loads(message.splitlines()[-1])
        raise refusal(from_json(text), field=field)
    if any(sign in message for sign in _OUT_OF_ROOM):
        raise TooLarge(f"The table is past the limit of memory for a {what}. Save it as CSV.")
    if child.returncode:
        reason = message.rpartition("\n")[2]
        raise BadInput(f"The {what} is damaged, locked or cannot be read: {reason}")

    def lines() -> Iterator[Line]:
        decoder = json.JSONDecoder(object_hook=lambda fields: Unreadable(**fields))
        with gzip.open(io.BytesIO(child.stdout), "rt", encoding="utf-8", newline="\n") as stream:
            yield from enumerate(map(decoder.decode, stream), 1)

    return lines


def serve(rows_of: Callable[[bytes, Any], Iterable[Sequence[Cell]]], base: int = 256 << 20) -> None:
    """The child's side. It may use `base` bytes, and more for a larger file."""
    size, written = int(sys.argv[1]), 0
    with suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (min(base + 100 * size, 4 << 30),) * 2)
    try:
        with gzip.open(sys.stdout.buffer, "wb", compresslevel=1) as out:
            for cells in rows_of(sys.stdin.buffer.read(), json.loads(sys.argv[2])):
                line = json.dumps(cells, separators=(",", ":"), ensure_ascii=False, default=asdict)
                limits.check(len(line), limits.MAX_ROW, "characters in a row")
                written += out.write(line.encode() + b"\n")
                limits.check_unpacked(written, size)
    except BadInput as error:
        print(json.dumps([to_json(str(error)), error.field]), file=sys.stderr)
        sys.exit(_TOO_LARGE if isinstance(error, TooLarge) else _REFUSED)
