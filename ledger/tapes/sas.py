"""SAS data sets and transport files. The C library that reads them runs in a child process."""

import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from typing import Any, BinaryIO

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Cell, Lines, Unreadable, cell_of
from scoretrail.ledger.tapes.child import read_in_child, serve

_TRANSPORT = b"HEADER RECORD*******LIB"
SAS_SIGNATURES = (bytes(12) + bytes.fromhex("c2ea8160b31411cf"), _TRANSPORT)
_CHUNK_CELLS = 5_000_000
_EPOCH = datetime(1960, 1, 1, tzinfo=UTC)
_CARD = 80
"""A transport file is made of records of this many bytes."""
# pyreadstat knows only some of the formats that mark a number as a moment or a day.
_MOMENTS = re.compile(r"DATETIME|DATEAMPM|DT[A-Z]|(IS|[BE])8601D[NTXZ]|MDYAMPM|NLDATM|EURDFDT")
_DAYS = re.compile(
    r"DATE|DDMMYY|MMDDYY|YY(MM|MON|Q)|MMYY|MONYY|YEAR|WEEKDAT|WORDDAT|JULIAN|(IS|[BE])8601DA|NLDATE"
    r"|EURDF|MONNAME|DOWNAME|QTR"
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
                raise BadInput.of(
                    "Its text is in another encoding. Name it with {option.encoding}."
                ) from None
            raise

    _, facts = read(metadataonly=True)
    limits.check(len(facts.column_names), limits.MAX_COLUMNS, "columns")
    yield facts.column_names
    if content.startswith(_TRANSPORT):
        _check_transport(content, sum(facts.variable_storage_width.values()))
    units = [_seconds_each(facts.original_variable_types.get(n) or "") for n in facts.column_names]
    size = _CHUNK_CELLS // len(facts.column_names)
    for offset in count(0, size):
        columns, _ = read(row_offset=offset, row_limit=size, disable_datetime_conversion=True)
        rows = len(next(iter(columns.values()), ()))
        limits.check(offset + rows, limits.MAX_ROWS, "rows")
        yield from ([*map(_cell, row, units)] for row in zip(*columns.values(), strict=True))
        if rows < size:
            return


def _seconds_each(form: str) -> int | None:
    """How many seconds a number stands for in a column of this format, if it is one of dates."""
    if _MOMENTS.match(form.upper()):
        return 1
    return 86_400 if _DAYS.match(form.upper()) else None


def _cell(value: object, seconds_each: int | None) -> Cell:
    if not (seconds_each and isinstance(value, float) and not math.isnan(value)):
        return cell_of(value)
    try:
        return cell_of(_EPOCH + timedelta(seconds=value * seconds_each))
    except OverflowError:
        return Unreadable(str(value), "is no date from the years 1 to 9999")


def _check_transport(content: bytes, row_length: int) -> None:
    """The library would read a second data set as rows, and stop in silence where one is cut."""
    if (members := content.count(b"HEADER RECORD*******MEMB")) > 1:
        raise BadInput(f"The transport file holds {members} data sets. Send the loans' alone.")
    rows = len(content) - content.index(b"HEADER RECORD*******OBS") - _CARD
    if len(content) % _CARD or content[len(content) - rows % row_length :].strip(b" \0"):
        raise BadInput("The transport file is cut short.")


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each thread would reserve memory under the limit.
    serve(_rows, base=1 << 30)
