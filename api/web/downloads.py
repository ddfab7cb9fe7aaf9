"""Files as responses."""

import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, TextIO

from fastapi.responses import StreamingResponse

from scoretrail.api.operations.operation import Download, csv_download, header_of
from scoretrail.ledger.frozen import Frozen

FILE: dict[int | str, dict[str, Any]] = {
    200: {"description": "A file", "content": {"*/*": {"schema": {"type": "string"}}}}
}
"""How OpenAPI describes such a response."""


def file_response(download: Download[Any]) -> StreamingResponse:
    """Written in full first, so that a bad row is an error and not half a file."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed below; it has no name to leave behind)
    try:
        facts = download.save(spool)
    except BaseException:
        spool.close()
        raise
    headers = {header_of(name): str(value) for name, value in facts}
    headers["Content-Disposition"] = f'attachment; filename="{download.name}"'
    return StreamingResponse(_chunks(spool), media_type=download.media_type, headers=headers)


def csv_response(name: str, write: Callable[[TextIO], object]) -> StreamingResponse:
    """For a file that comes with no facts."""

    def write_all(out: TextIO) -> Frozen:
        write(out)
        return Frozen()

    return file_response(csv_download(name, write_all))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(1 << 16), b"")
