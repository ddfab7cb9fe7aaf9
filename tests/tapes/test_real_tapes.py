"""Published tapes read with the counts that their publishers give."""

from collections import Counter

import pytest
from tapes.samples import real_schema, real_tape

from scoretrail.ledger.tapes.rows import Rows


@pytest.mark.parametrize(
    ("name", "rows", "bad", "open_loans"),
    [
        ("german.csv", 1_000, 300, 0),
        ("australian.csv", 690, 383, 0),
        ("japanese.csv", 690, 383, 0),
        ("taiwan.csv", 30_000, 6_636, 0),
        ("taiwan_two_headers.csv", 500, 115, 0),
        ("lendingclub_2007_2011.csv.gz", 42_535, 6_431, 0),
        ("lendingclub_120k.csv.gz", 119_987, 22_671, 0),
        ("lendingclub_open_loans.csv", 2_000, 243, 777),
        ("lendingclub_export_layout.csv", 1_064, 158, 0),
        ("tianchi_sample.xlsx", 999, 205, 0),
    ],
)
def test_counts(name, rows, bad, open_loans):
    schema = real_schema(name)
    found = Counter(
        row.problems or schema.is_bad(row.values) for row in Rows(real_tape(name), schema)
    )
    assert found == Counter({True: bad, False: rows - bad - open_loans, None: open_loans})


def test_the_workbook_gives_the_rows_of_the_csv():
    schema = real_schema("taiwan.csv")
    pairs = zip(*(Rows(real_tape(f"taiwan.{x}"), schema) for x in ("csv", "xlsx")), strict=True)
    assert sum(left.values == right.values for left, right in pairs) == 30_000


def test_the_export_layout_gives_the_rows_of_the_clean_file():
    schema = real_schema("lendingclub_2007_2011.csv.gz")
    names = ["id", "term", "int_rate", "revol_util", "issue_d", "loan_status", "emp_length"]
    clean, laid_out = (
        {tuple(row.values.items()) for row in Rows(real_tape(name), schema, only=names)}
        for name in ("lendingclub_2007_2011.csv.gz", "lendingclub_export_layout.csv")
    )
    assert len(laid_out & clean) == 1_064
