"""Workbooks: xlsx, xlsb, xls and ods.

Calamine holds a sheet as a full grid and aborts the process if it cannot have the memory, which
two distant cells are enough to ask for. So it runs in a child process under a memory
limit, and hands back the rows as compressed JSON Lines.
"""

import gzip
import io
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Line, Lines, cell_of
from scoretrail.ledger.tapes.packing import Cursor

_REFUSED, _TOO_LARGE = 2, 3
_OUT_OF_ROOM = ("memory allocation", "MemoryError", "Cell limit exceeded")


def read_workbook(file: BinaryIO, sheet: str | None) -> Lines:
    cursor = Cursor(file)
    limits.check(cursor.size, limits.MAX_WORKBOOK, "bytes in a workbook (CSV may be larger)")
    # -P: the working folder may hold files named like the modules that the child imports.
    command = [sys.executable, "-P", "-m", __name__, str(cursor.size), json.dumps(sheet)]
    child = subprocess.run(command, input=cursor.readall(), capture_output=True, check=False)
    message = child.stderr.decode(errors="replace").strip()
    if child.returncode in (_REFUSED, _TOO_LARGE):
        refusal = BadInput if child.returncode == _REFUSED else TooLarge
        raise refusal(json.loads(message.splitlines()[-1]))
    if any(sign in message for sign in _OUT_OF_ROOM):
        raise TooLarge("The sheet is past the limit of memory for a workbook. Save it as CSV.")
    if child.returncode:
        reason = message.rpartition("\n")[2]
        raise BadInput(f"The workbook is damaged, locked or cannot be read: {reason}")

    def lines() -> Iterator[Line]:
        with gzip.open(io.BytesIO(child.stdout)) as stream:
            yield from enumerate(map(json.loads, stream), 1)

    return lines


def _convert(size: int, wanted: str | None) -> None:
    from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

    with suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (min((256 << 20) + 100 * size, 4 << 30),) * 2)
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [s.name for s in sheets if s.name.strip().casefold() == wanted.strip().casefold()]
    filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    # A cover page or a note is no table. Between two tables only the user can choose.
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if len(tables) != 1:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        found = f"{len(tables) or 'no'} sheets with data" + (f" named {wanted!r}" if wanted else "")
        raise BadInput(f"The workbook has {found}. Choose one with --sheet: {listed}.")
    limits.check(tables[0].width, limits.MAX_COLUMNS, "columns")
    written = 0
    with gzip.open(sys.stdout.buffer, "wb", compresslevel=1) as out:
        for row in tables[0].iter_rows(preserve_errors=True):
            cells = [cell.value if isinstance(cell, CellError) else cell_of(cell) for cell in row]
            line = json.dumps(cells, separators=(",", ":"), ensure_ascii=False)
            limits.check(len(line), limits.MAX_ROW, "characters in a row")
            written += out.write(line.encode() + b"\n")
            limits.check_unpacked(written, size)


if __name__ == "__main__":
    try:
        _convert(int(sys.argv[1]), json.loads(sys.argv[2]))
    except BadInput as error:
        print(json.dumps(str(error)), file=sys.stderr)
        sys.exit(_TOO_LARGE if isinstance(error, TooLarge) else _REFUSED)
