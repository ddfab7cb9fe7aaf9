"""The same loans give the same rows from every form of file."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tapes.samples import parquet, problems, rows_of, schema_of, tape, values, workbook

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.messages import fields_in
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.ledger.tapes.writer import write_csv

CSV = """loan id,city,amount,rate,made,owner,status
1001,Zürich,12500.50,13.5%,Dec-2011,true,Charged Off
1002,Genève,1200,7%,2012-01-15,false,Fully Paid
1003,,-3,,2012-02-29,,Fully Paid
"""
ROLES = {"key": ("loan_id",), "target": "status", "bad": ("charged off",)}
TYPED = {
    "loan id": [1001, 1002, 1003],
    "city": ["Zürich", "Genève", None],
    "amount": [12500.5, 1200, -3],
    "rate": [0.135, 0.07, None],
    "made": [date(2011, 12, 1), date(2012, 1, 15), date(2012, 2, 29)],
    "owner": [True, False, None],
    "status": ["Charged Off", "Fully Paid", "Fully Paid"],
}
GRID = [list(TYPED), *map(list, zip(*TYPED.values(), strict=True))]
RECORDS = [dict(zip(TYPED, row, strict=True)) for row in GRID[1:]]
ROWS = [
    {"loan id": "1001", "city": "Zürich", "amount": "12500.5", "rate": "0.135",
     "made": "2011-12-01", "owner": "true", "status": "Charged Off"},
    {"loan id": "1002", "city": "Genève", "amount": "1200", "rate": "0.07",
     "made": "2012-01-15", "owner": "false", "status": "Fully Paid"},
    {"loan id": "1003", "amount": "-3", "made": "2012-02-29", "status": "Fully Paid"},
]  # fmt: skip


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


FORMS = {
    "csv": CSV,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", " | "),
    "european": CSV.replace(",", ";").replace("12500.50", "12.500,50").replace(".5%", ",5 %"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "bom": CSV.encode("utf-8-sig"),
    "cp1252": CSV.encode("cp1252"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip": zipped({"a/loans.csv": CSV, "__MACOSX/a/._loans.csv": "x"}),
    "json": json.dumps(RECORDS, default=str, indent=1),
    "request": json.dumps({"records": RECORDS}, default=str),
    "jsonl": "\n".join(json.dumps(record, default=str) for record in RECORDS),
    "parquet": parquet(TYPED),
    "delta": parquet(TYPED, use_dictionary=False, column_encoding={"city": "DELTA_BYTE_ARRAY"}),
    "xlsx": workbook(Cover=[["Loans"]], Data=[[], *([None, *row] for row in GRID)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form):
    assert values(FORMS[form], schema_of(CSV, **ROLES)) == ROWS
    assert values(CSV, schema_of(FORMS[form], **ROLES)) == ROWS


def test_records_from_a_request():
    rows = list(Rows(tape_of(RECORDS), schema_of(CSV, **ROLES)))
    assert [(row.number, row.values) for row in rows] == list(enumerate(ROWS, 1))


def test_other_order_case_and_spacing():
    file = "STATUS, LoanId \n CHARGED  off,1001\nfully_paid,1002.0\n"
    assert values(file, schema_of(CSV, **ROLES)) == [
        {"loan id": "1001", "status": "Charged Off"},
        {"loan id": "1002", "status": "Fully Paid"},
    ]


def test_parquet_types():
    file = parquet(
        {
            "single": pa.array([0.1], pa.float32()),
            "exact": [Decimal("12.50")],
            "moment": pa.array(
                [datetime(2024, 1, 31, 9, tzinfo=UTC)], pa.timestamp("ns", "+09:00")
            ),
            "grade": pa.array(["A"]).dictionary_encode(),
            "__index_level_0__": [7],
        }
    )
    assert values(file) == [
        {"single": "0.1", "exact": "12.5", "moment": "2024-01-31T09:00:00", "grade": "A"}
    ]
    assert "is not a single value" in problems(parquet({"id": [1], "tags": [["a"]]}))[0]


def test_workbook_rows_are_numbered_as_shown_and_errors_reported():
    file = workbook(Data=[[], [], ["id", "x"], [1, 5], [2, "#DIV/0!"], [3, 7]])
    assert problems(file) == [
        "row 5, column 'x', value '#DIV/0!': is a spreadsheet error. Mend it, or give --missing "
        "'x=#DIV/0!'"
    ]


def test_a_refusal_keeps_its_option_on_the_way_from_the_child_process():
    with pytest.raises(BadInput) as refusal:
        tape(workbook(Old=[["id"], [1]], New=[["id"], [3]]))
    assert (refusal.value.field, fields_in(refusal.value)) == ("sheet", ("sheet",))


def test_only_the_user_chooses_between_tables():
    file = workbook(Old=[["id", "x"], [1, 2]], New=[["id", "x"], [3, 4]])
    with pytest.raises(BadInput, match="--sheet: 'Old', 'New'"):
        tape(file)
    assert values(file, sheet="new") == [{"id": "3", "x": "4"}]
    with pytest.raises(BadInput, match="holds 2 files"):
        tape(zipped({"a.csv": CSV, "b.csv": CSV}))


def test_a_code_page_is_taken_only_where_it_reads_as_windows_1252():
    plain = "id,city\n" + "1,Bern\n" * 12_000
    assert values((plain + "2,Köln\n").encode("cp1252"))[-1]["city"] == "Köln"
    for city, encoding in (
        ("Москва", "cp1251"),
        ("Łódź", "cp1250"),
        ("České Budějovice", "cp1250"),
    ):
        content = f"id,city\n1,Bern\n2,{city}\n".encode(encoding)
        assert values(content, encoding=encoding)[1]["city"] == city
        with pytest.raises(BadInput, match=f"--encoding {encoding}"):
            values(content)
    with pytest.raises(BadInput, match="--encoding"):
        values(("id,city\n1,Zürich\n" + plain[8:]).encode() + "2,Genève\n".encode("cp1252"))
    with pytest.raises(BadInput, match="no known encoding"):
        values(CSV, encoding="klingon")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(st.characters(min_codepoint=0xA1, categories=["L", "S", "P"]), min_size=1))
def test_utf8_is_always_read_as_utf8(text):
    schema = Schema(columns=(Column(name="id", type="text"), Column(name="x", type="text")))
    [row] = rows_of(f"id,x\n1,a{text}\n", schema)
    assert row.cells[1] == f"a{text}"


def exported(headers, rows):
    write_csv(out := io.StringIO(newline=""), headers, rows)
    return out.getvalue()


def test_an_export_holds_no_formula_and_keeps_its_numbers():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-12.5", -3, 1e-7, None, "a=b"]
    header, row = csv.reader(io.StringIO(exported(["=x"] * 10, [cells])))
    assert header == ["'=x"] * 10
    assert row == [
        "'=1+1",
        "'+A1",
        "'-2+3",
        "'@SUM(A1)",
        "'\t=1",
        "-12.5",
        "-3",
        "1e-07",
        "",
        "a=b",
    ]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "=note": st.text("'=+-@\"\n\r\t ;,|.0aé\ufeff", max_size=6) | st.text(max_size=9),
                "amount": st.decimals(-2000, 2000, places=3),
                "made": st.none() | st.datetimes(),
            }
        ),
        min_size=1,
        max_size=4,
    )
)
def test_an_export_reads_back_the_same(records):
    types = {"=note": "text", "amount": "number", "made": "date"}
    schema = Schema(columns=tuple(Column(name=name, type=type) for name, type in types.items()))
    rows = [row.values for row in Rows(tape_of(records), schema) if not row.problems]
    file = exported(list(types), [[row.get(name) for name in types] for row in rows])
    assert values(file, schema) == rows
