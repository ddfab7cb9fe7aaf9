"""Oversized and damaged files are refused, in bounded memory and without a traceback."""

import gzip
import io
import random
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pytest
from tapes.samples import parquet, rows_of, values, workbook
from tapes.test_forms import FORMS, zipped

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.tape import tape_of

MEGABYTE = b"1,aaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n" * (1 << 15)
WIDE = [f"c{n}" for n in range(limits.MAX_COLUMNS + 1)]


def far_corners(corner):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[corner] = "x"
    book.save(out := io.BytesIO())
    return out.getvalue()


def padded_workbook():
    with zipfile.ZipFile(io.BytesIO(FORMS["xlsx"])) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["xl/worksheets/sheet2.xml"] += b" " * (40 << 20)
    return zipped(parts)


def repeated_text():
    indices = pa.array([0] * 100_000, pa.int32())
    return parquet({"note": pa.DictionaryArray.from_arrays(indices, ["x" * 100_000])})


OVERSIZED = {
    "gzip bomb": (lambda: gzip.compress(MEGABYTE) * 4_000, "unpacks to more"),
    "zip bomb": (lambda: zipped({"a.csv": MEGABYTE * 40}), "unpacks to more"),
    "xlsx bomb": (padded_workbook, "unpacks to more"),
    "xlsx grid": (lambda: far_corners("XFD1048576"), "limit of memory"),
    "xlsx memory": (lambda: far_corners("BZ1048576"), "limit of memory"),
    "parquet bomb": (repeated_text, "unpacks to more"),
    "csv rows": (lambda: b"a\n" + b"1\n" * (limits.MAX_ROWS + 1), "5,000,000 rows"),
    "parquet rows": (lambda: parquet({"a": pa.nulls(limits.MAX_ROWS + 1)}), "5,000,000 rows"),
    "csv columns": (lambda: ",".join(WIDE), "2,000 columns"),
    "xlsx columns": (lambda: workbook(Data=[WIDE, WIDE]), "2,000 columns"),
    "parquet columns": (lambda: parquet({name: [1] for name in WIDE}), "2,000 columns"),
    "cell": (lambda: "a,b\n1," + "x" * (limits.MAX_CELL + 1), "131,072 characters"),
    "line": (lambda: "a,b\n1,2\n" + "," * (limits.MAX_ROW + 1), "characters in a line"),
    "row": (lambda: "a,b\n" + '"xxxx\n",' * 150_000, "characters in a row"),
    "nesting": (lambda: "[" * 100_000, "nested past"),
    "json values": (lambda: "[" + "{}," * 1_600_000 + "{}]", "values in JSON"),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_past_a_limit(kind):
    make, message = OVERSIZED[kind]
    file = make()
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match=message):
            rows_of(file)
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()


def test_records_have_the_same_limits():
    with pytest.raises(TooLarge, match="columns"):
        tape_of([dict.fromkeys(WIDE, 1)])
    with pytest.raises(TooLarge, match="in a cell"):
        list(tape_of([{"a": "x" * (limits.MAX_CELL + 1)}]))


def test_at_the_limit_of_columns():
    [row] = values(",".join(WIDE[1:]) + "\n" + ",".join("7" for _ in WIDE[1:]))
    assert row == dict.fromkeys(WIDE[1:], "7")


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zip", "parquet", "xlsx", "json"])
def test_a_file_that_is_cut_short_is_refused(form):
    with pytest.raises(BadInput):
        rows_of(FORMS[form][:-12])


@pytest.mark.parametrize("form", FORMS)
def test_damage_gives_rows_or_a_message(form):
    chance = random.Random(form)
    whole = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    refused = 0
    for _ in range(5 if form == "xlsx" else 40):
        file = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            file[chance.randrange(len(file))] = chance.randrange(256)
        try:
            refused += any(row.problems for row in rows_of(bytes(file)))
        except BadInput:
            refused += 1
    assert refused
