"""Files as responses."""

import io
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, TextIO

from fastapi.responses import StreamingResponse

CSV: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}


def csv_response(name: str, write: Callable[[TextIO], object], **headers: str) -> StreamingResponse:
    """Written in full first, so that a bad row is an error and not half a file."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed below; it has no name to leave behind)
    try:
        text = io.TextIOWrapper(spool, encoding="utf-8", newline="")
        write(text)
        text.detach()
    except BaseException:
        spool.close()
        raise
    named = {f"Scoretrail-{key.replace('_', '-').title()}": value for key, value in headers.items()}
    named["Content-Disposition"] = f'attachment; filename="{name}"'
    return StreamingResponse(_chunks(spool), media_type="text/csv", headers=named)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(1 << 16), b"")
