"""SAS data sets and transport files. The C library that reads them runs in a child process."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, BinaryIO

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Cell, Lines, cell_of
from scoretrail.ledger.tapes.child import read_in_child, serve

_TRANSPORT = b"HEADER RECORD*******LIB"
SAS_SIGNATURES = (bytes(12) + bytes.fromhex("c2ea8160b31411cf"), _TRANSPORT)
_CHUNK_CELLS = 5_000_000
# pyreadstat knows only some of the formats that mark a number as a moment or a day.
_MOMENTS = re.compile(r"DATETIME|DATEAMPM|DT[A-Z]+[0-9]|[BE]8601D[NTXZ]|MDYAMPM|NLDATM|EURDFDT")
_DAYS = re.compile(
    r"DATE|DDMMYY|MMDDYY|YY(MM|MON|Q)|MMYY|MONYY|WEEKDAT|WORDDAT|JULIAN|[BE]8601DA|NLDATE|EURDF"
)


def read_sas(file: BinaryIO, encoding: str | None) -> tuple[Sequence[Cell], Lines]:
    lines = read_in_child(__name__, "SAS file", file, limits.MAX_SAS, encoding)
    return next(lines())[1], lambda: ((n - 1, cells) for n, cells in islice(lines(), 1, None))


def _rows(content: bytes, encoding: str | None) -> Iterator[Sequence[Cell]]:
    import pyreadstat

    def read(**options: Any) -> Any:
        reader = (
            pyreadstat.read_xport if content.startswith(_TRANSPORT) else pyreadstat.read_sas7bdat
        )
        try:
            return reader(io.BytesIO(content), output_format="dict", encoding=encoding, **options)
        except (UnicodeError, pyreadstat.ReadstatError) as error:
            if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                raise BadInput(
                    "Its text is in another encoding. Name it with --encoding."
                ) from None
            raise

    _, facts = read(metadataonly=True)
    limits.check(len(facts.column_names), limits.MAX_COLUMNS, "columns")
    yield facts.column_names
    formats = {each for each in facts.original_variable_types.values() if each}
    moments = sorted(filter(_MOMENTS.match, formats))
    days = sorted(filter(_DAYS.match, formats - {*moments}))
    size = _CHUNK_CELLS // len(facts.column_names)
    for offset in count(0, size):
        columns, _ = read(
            row_offset=offset,
            row_limit=size,
            extra_date_formats=days,
            extra_datetime_formats=moments,
        )
        rows = len(next(iter(columns.values()), ()))
        limits.check(offset + rows, limits.MAX_ROWS, "rows")
        yield from ([*map(cell_of, row)] for row in zip(*columns.values(), strict=True))
        if rows < size:
            return


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each thread would reserve memory under the limit.
    serve(_rows, base=1 << 30)
