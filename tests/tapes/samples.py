"""Tapes for tests: written on the spot, or real ones from the folder beside the checkout."""

import io
from functools import cache
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scoretrail.ledger.tapes.inference import infer_schema
from scoretrail.ledger.tapes.opening import open_tape
from scoretrail.ledger.tapes.options import Expected, Reading, Roles
from scoretrail.ledger.tapes.rows import Rows

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
_POLICY = "Does not meet the credit policy. Status:"
_LENDING_CLUB = Roles(
    target="loan_status",
    bad=("Charged Off", f"{_POLICY}Charged Off"),
    good=("Fully Paid", f"{_POLICY}Fully Paid"),
    key=("id",),
    date="issue_d",
)
_TAIWAN = Roles(target="default_payment_next_month", key=("ID",))
REAL = {
    "german.csv": Roles(target="class", bad=("2",)),
    "australian.csv": Roles(target="class", bad=("0",)),
    "japanese.csv": Roles(target="class", bad=("-",)),
    "taiwan.csv": _TAIWAN,
    "taiwan_two_headers.csv": Roles(target="default", key=("ID",)),
    "lendingclub_2007_2011.csv.gz": _LENDING_CLUB,
    "lendingclub_120k.csv.gz": Roles(target="outcome", bad=("default",)),
    "lendingclub_open_loans.csv": _LENDING_CLUB,
    "lendingclub_export_layout.csv": _LENDING_CLUB,
    "tianchi_sample.xlsx": Roles(target="isDefault", key=("id",), date="issueDate"),
}


def tape(content, expected=(), name="loans", **reading):
    data = content.encode() if isinstance(content, str) else content
    return open_tape(io.BytesIO(data), name, Reading(**reading), Expected(tuple(expected)))


def schema_of(content, **roles):
    return infer_schema(tape(content, Roles(**roles).named), Roles(**roles))


def rows_of(content, schema=None, **reading):
    source = tape(content, schema.names() if schema else (), **reading)
    return list(Rows(source, schema or infer_schema(source, Roles())))


def values(content, schema=None, **reading):
    """The canonical rows of a file that must be valid."""
    rows = rows_of(content, schema, **reading)
    assert [problem for row in rows for problem in row.problems] == []
    return [row.values for row in rows]


def problems(content, schema=None, **reading):
    return [str(p) for row in rows_of(content, schema, **reading) for p in row.problems]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), out := io.BytesIO(), **options)
    return out.getvalue()


def real_tape(name):
    if not DATA.is_dir():
        pytest.skip("the real tapes are not in ../shared/data")
    return tape((DATA / name).read_bytes(), name=name)


@cache
def real_schema(name):
    return infer_schema(real_tape(name), REAL[name])
