"""Parquet files, read a batch at a time."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.cells import Cell, Line, Lines, cell_of
from scoretrail.ledger.tapes.packing import Cursor, refusing_damage

_BATCH_CELLS = 100_000
_DELTA_ROWS = 64
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}


def read_parquet(file: BinaryIO) -> tuple[list[str], Lines]:
    packed = Cursor(file).size
    with refusing_damage(pa.ArrowException):
        first = pq.ParquetFile(io.BufferedReader(Cursor(file)))
        facts = first.metadata
        limits.check(facts.num_rows, limits.MAX_ROWS, "rows")
        limits.check(facts.num_columns, limits.MAX_COLUMNS, "columns")
        groups = [facts.row_group(n) for n in range(facts.num_row_groups)]
        chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
        stored = sum(chunk.total_uncompressed_size for chunk in chunks)
        limits.check_unpacked(max(stored, facts.num_rows * facts.num_columns), packed)
        # A data frame's row labels are no column of the tape.
        fields = [f for f in first.schema_arrow if not f.name.startswith("__index_level_")]
        names = [field.name for field in fields]
        # Nested columns are never unpacked: one row of them can be of any size.
        flat = [field.name for field in fields if not pa.types.is_nested(field.type)]
        # Arrow cannot read these as a dictionary, so few rows of them are unpacked at a time.
        deltas = {c.path_in_schema for c in chunks if not _DELTAS.isdisjoint(c.encodings)}

    def lines() -> Iterator[Line]:
        number = size = 0
        with refusing_damage(pa.ArrowException):
            # As a dictionary, a long text that many rows repeat is held once.
            source = pq.ParquetFile(
                io.BufferedReader(Cursor(file)),
                read_dictionary=[name for name in flat if name not in deltas],
                buffer_size=1 << 16,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            rows = _DELTA_ROWS if deltas else _BATCH_CELLS // len(names)
            for batch in source.iter_batches(rows, columns=flat, use_threads=False):
                nested = [cell_of([])] * batch.num_rows
                columns = [_cells(batch[name]) if name in flat else nested for name in names]
                size += sum(len(c) for column in columns for c in column if isinstance(c, str))
                limits.check_unpacked(size, packed)
                for cells in zip(*columns, strict=True):
                    number += 1
                    yield number, cells

    return names, lines


def _cells(array: Any) -> list[Cell]:
    if pa.types.is_dictionary(array.type):
        used = array.indices.unique()
        words = dict(zip(used.to_pylist(), _cells(array.dictionary.take(used)), strict=True))
        return [words[index] for index in array.indices.to_pylist()]
    if pa.types.is_float32(array.type):
        # Through its shortest spelling, so that 0.1 does not become 0.10000000149.
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us"), safe=False)  # Zoned times are stored in UTC.
    elif pa.types.is_binary(array.type):
        array = array.cast(pa.string())  # Older writers do not mark their text.
    return [cell_of(value) for value in array.to_pylist()]
