"""What surrounds the table is skipped and listed. What may be a loan never is."""

import pytest
from tapes.samples import problems, rows_of, tape, values

from scoretrail.ledger.errors import BadInput

HEADER = "id,city,amount,rate\n"
BODY = "L1,Bern,100,0.1\nL2,Basel,200,0.2\nL3,Bern,300,0.3\n"


@pytest.mark.parametrize(
    ("file", "skipped"),
    [
        ("Loan book, March\n\n" + HEADER + BODY, {1: "title line"}),
        ("By,Ann\nOn,2024-01-31\n" + HEADER + BODY, {1: "title line", 2: "title line"}),
        ("sep=;\n" + (HEADER + BODY).replace(",", ";"), {1: "title line"}),
        (",X1,X2,Y\n" + HEADER + BODY, {1: "second header"}),
        ("Loan,,Money,\n" + HEADER + BODY, {1: "title line"}),
        (HEADER + "Number,Town,Lent,Interest\n" + BODY, {2: "second header"}),
        (HEADER + ",,EUR,-\n" + BODY, {2: "second header"}),
        (HEADER + BODY.replace("L3", HEADER + "L3"), {4: "repeated header"}),
        (HEADER + BODY.replace("L3", "\n , ,\nOlder loans,,,\nL3"), {6: "divider"}),
        (HEADER + "---,---,---,---\n" + BODY, {2: "divider"}),
        (HEADER + BODY + "Total,,600,\n(3 rows affected)\n", {5: "total", 6: "divider"}),
        (HEADER + BODY + ",Grand total:,600,0.6\n", {5: "total"}),
        ((HEADER + BODY).replace("\n", ",\n"), {}),
    ],
)
@pytest.mark.parametrize("expected", [(), ("ID", "amount")])
def test_rows_that_are_not_data_are_skipped_and_listed(file, skipped, expected):
    source = tape(file, expected)
    assert source.headers == ("id", "city", "amount", "rate")
    assert {entry.row: entry.reason for entry in source.skipped} == skipped
    assert [list(cells) for _, cells, _ in source] == [row.split(",") for row in BODY.split()]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("L4,Bern", "row 5: has 2 cells where the header has 4"),
        ("L4", "row 5: has 1 cells where the header has 4"),
        ("L4,Bern,1,200,0.1", "row 5: has a value in cell 5, which has no header"),
        ("NA,NA,NA,NA", "row 5: has no values"),
    ],
)
def test_an_odd_row_is_reported(line, problem):
    assert problems(f"{HEADER}{BODY}{line}\n") == [problem]


@pytest.mark.parametrize(
    "file",
    [
        HEADER + BODY + "Total Oil,Bern,5,0.1\n",
        HEADER + BODY + "SUM-7,,5,0.1\n",
        HEADER + BODY + "L4,,,\n",
        "firm,a,b,c\nBig Co,1,2,3\nSmall Co,4,5,6\nTotal Oil,7,,9\n",
        "cover,a,b\nTotal,1,2\nPartial,3,4\nTotal,5,6\n",
    ],
)
def test_a_loan_that_resembles_a_non_data_row_is_kept(file):
    assert len(values(file)) == file.count("\n") - 1


def test_a_first_loan_full_of_slips_is_no_second_header():
    assert len(problems(HEADER + "L0,Bern,lots,high\n" + BODY)) == 2


def test_rows_are_numbered_as_an_editor_shows_them():
    assert [row.number for row in rows_of('id,note\n\n1,"a\nb"\n2,c\n')] == [3, 5]


def test_a_column_without_a_name():
    assert tape(",a,b\n0,5,6\n1,7,8\n").headers == ("unnamed_1", "a", "b")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (BODY, "Row 1 holds values"),
        ("id,Amount,amount \n1,2,3\n", "Two columns are named 'amount'"),
        (HEADER + 'L0,"Bern,1,0.1\n' + BODY, "Row 2 has a misplaced or open quote"),
        (HEADER + BODY + "id,city,rate,amount\n" + BODY, "in another order"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "same field twice"),
        ('{"a": 1}\n{"a": 2}\n[3]\n', "Record 3 is not an object"),
        ('{"a": 1}\n{"a": 2}\n{"a":\n', "Line 3 is not valid JSON"),
        ("<html><table></table></html>", "Save the table as CSV"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(file, message):
    with pytest.raises(BadInput, match=message):
        rows_of(file)


def test_a_loan_above_the_header_is_not_dropped():
    with pytest.raises(BadInput, match="Row 1 may be a loan"):
        tape("L0,Bern,50,0.1\n" + HEADER + BODY, ("id", "amount"))
