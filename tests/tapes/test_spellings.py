"""Every way to write a value gives one canonical value, or a message."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tapes.samples import problems, schema_of, values

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.values import spell_number
from scoretrail.ledger.tapes.options import Reading
from scoretrail.ledger.tapes.rows import Rows, key_values
from scoretrail.ledger.tapes.tape import tape_of

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def read(cell, type, role="feature", **reading):
    schema = Schema(columns=(Column(name="x", type=type, role=role), Column(name="n", type="text")))
    [row] = Rows(tape_of([{"x": cell, "n": "a"}], Reading(**reading)), schema)
    if row.problems:
        raise ValueError(row.problems[0].message)
    return row.values.get("x")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("13.5%", "0.135"),
        ("5.125 %", "0.05125"),
        ("$1,200", "1200"),
        ("-$1,200.50", "-1200.5"),
        ("($1,200)", "-1200"),
        ("1.234,50 €", "1234.5"),
        ("Rs. 12,34,567", "1234567"),
        ("1'234.5", "1234.5"),
        ("1\u202f234,5", "1234.5"),
        (" 36 months", "36"),
        ("00202", "202"),
        ("5000.0", "5000"),
        ("1.2500", "1.25"),
        ("-0.0", "0"),
        ("+.5", "0.5"),
        ("9-", "-9"),
        ("\u22129", "-9"),
        ("\uff11\uff12", "12"),
        ("1.5E-7", "0.00000015"),
        ("123456789012345678901234567890.12", "123456789012345678901234567890.12"),
        (1e22, "10000000000000000000000"),
        (10.65 / 100, "0.1065"),
        (0.1 + 0.2, "0.3"),
        (1 / 3, "0.3333333333333333"),
        (1.234, "1.234"),
        (Decimal("1.50"), "1.5"),
        *[(gap, None) for gap in ("", " ? ", "NA", "null", "#N/A", "-", None, float("nan"))],
    ],
)
def test_number(cell, value):
    assert read(cell, "number") == value


@pytest.mark.parametrize(
    "cell",
    ["5k", "12B", "10+", "1,23,4", "1.2.3", "12 34", "(5", "--5", "10²", "inf", "1e999", "1_000",
     "#DIV/0!", True, [1], float("inf"), Decimal("1e999999"), pytest.param(10**5000, id="huge")],
)  # fmt: skip
def test_no_number(cell):
    with pytest.raises(ValueError, match=r"is not a (number|single value)|is a spreadsheet error"):
        read(cell, "number")


@quick
@given(st.decimals(-(10**12), 10**12, places=4), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_grouped_numbers_keep_their_value(number, marks):
    text = f"{number:,f}".translate(str.maketrans(".,", marks))
    value = read(text, "number", decimal=marks[0])
    assert Decimal(value) == number
    assert value == read(number, "number") == read(value, "number")


@quick
@given(st.floats(-1e30, 1e30).filter(lambda number: number == 0 or abs(number) > 1e-30))
def test_a_float_reads_as_its_text_does(number):
    value = read(number, "number")
    assert value == read(repr(number), "number") == spell_number(Decimal(value))
    assert float(value) == pytest.approx(number, rel=1e-14, abs=0)
    assert "e" not in value.lower()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("Dec-2011", "2011-12-01"),
        ("Jan-85", "1985-01-01"),
        ("2011-12", "2011-12-01"),
        ("Sept. 3rd, 2024", "2024-09-03"),
        ("03SEP2024:00:00:00", "2024-09-03"),
        ("31.01.2024", "2024-01-31"),
        ("1/31/24 1:05 PM", "2024-01-31T13:05:00"),
        ("2024-01-31 00:00:00.000", "2024-01-31"),
        ("2024-01-31T23:30:00-02:00", "2024-02-01T01:30:00"),
        ("05/05/2024", "2024-05-05"),
        (41821, "2014-07-01"),
        ("20240131", "2024-01-31"),
        (202401, "2024-01-01"),
        (1706659200000, "2024-01-31"),
    ],
)
def test_date(cell, value):
    assert read(cell, "date") == value


@pytest.mark.parametrize("cell", ["2023-02-29", "13/13/2024", "soon", "Foo-2011", 0, 20241301])
def test_no_date(cell):
    with pytest.raises(ValueError, match="is not a date"):
        read(cell, "date")


@quick
@given(st.dates(date(1950, 1, 1), date(2049, 12, 31)))
def test_a_day_is_the_same_in_every_form(day):
    forms = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]
    cells = [day.strftime(form) for form in forms] + [(day - date(1899, 12, 30)).days]
    assert {read(cell, "date", date_order="dmy") for cell in cells} == {day.isoformat()}
    assert read(day.strftime("%m/%d/%Y"), "date", date_order="mdy") == day.isoformat()


def test_day_and_month_are_never_guessed():
    file = "id,made\n1,01/02/2024\n2,03/04/2024\n"
    with pytest.raises(BadInput, match=r"row 2, column 'made', value '01/02/2024'.*--date-order"):
        values(file)
    assert values(file, date_order="mdy")[0]["made"] == "2024-01-02"
    assert values(file + "3,13/04/2024\n")[0]["made"] == "2024-02-01"
    assert values("made,born\n01/02/2024,12/31/1980\n")[0]["made"] == "2024-01-02"
    with pytest.raises(BadInput, match="--date-order"):
        values(file + "3,13/04/2024\n4,04/13/2024\n")
    assert "does not fit --date-order" in problems(file + "3,13/04/2024\n", date_order="mdy")[0]


def test_the_decimal_mark_is_never_guessed():
    file = "id;amount\n1;1.234\n2;950\n"
    with pytest.raises(BadInput, match=r"row 2.*'1\.234'.*--decimal"):
        values(file)
    assert values(file, decimal=",")[0]["amount"] == "1234"
    assert values(file + "3;7,5\n")[0]["amount"] == "1234"
    assert values(file + "3;7.5\n")[0]["amount"] == "1.234"
    assert values("amount;rate\n1.234;7,5\n")[0]["amount"] == "1234"
    assert values('a,b\n1.234,"1,234"\n') == [{"a": "1.234", "b": "1234"}]
    with pytest.raises(BadInput, match="--decimal"):
        read("1,234", "number")


def test_a_decimal_comma_among_points_is_a_slip():
    [problem] = problems('id,x\n1,1.5\n2,2.5\n3,"1,23"\n')
    assert problem.startswith("row 4, column 'x', value '1,23': has a decimal comma")


def test_the_advice_on_a_cell_that_many_rows_have_is_worded_once():
    schema = Schema(columns=[Column(name="income", type="number")])
    rows = list(Rows(tape_of([{"income": "unsaid"}] * 3), schema))
    first, *others = (row.problems[0].message for row in rows)
    assert first == "is not a number. If it means no value, give --missing unsaid"
    assert [each is first for each in others] == [True, True]


def test_units_do_not_mix():
    schema = schema_of("id,term,rate,dti\n1,36 months,13.5%,20.5\n")
    assert values("id,term,rate\n1,36,0.135\n", schema) == [
        {"id": "1", "term": "36", "rate": "0.135"}
    ]
    assert "is in year, but the column is in month" in problems("id,term\n1,3 years\n", schema)[0]
    with pytest.raises(BadInput, match="has no % sign"):
        values("id,rate\n1,13.5\n", schema)
    with pytest.raises(BadInput, match="is a percentage"):
        values("id,dti\n1,20.5%\n", schema)
    assert len(problems("id,rate\n1,13.5\n2,12.5\n3,11.5%\n")) == 2
    assert "is in eur" in problems("id,amount\n1,$5\n2,$6\n3,€7\n")[0]


def test_a_key_keeps_every_digit():
    assert read(" 00123 ", "text", "key") == "00123"
    assert {read(cell, "text", "key") for cell in (123, 123.0, "123.0", Decimal(123))} == {"123"}
    assert read(12345678901234567891, "text", "key") == "12345678901234567891"
    for damaged in ("1.23457E+17", 1.2345678901234568e17):
        with pytest.raises(ValueError, match="lost digits"):
            read(damaged, "text", "key")
    with pytest.raises(ValueError, match="needs its key"):
        read("NULL", "text", "key")


def test_text_and_booleans():
    assert read("\u00a0Zu\u0308rich\r\nWest ", "text") == "Zürich\nWest"
    assert read("None", "text") == "None"
    assert [read(cell, "boolean") for cell in (True, "YES", 0, "f")] == ["true"] * 2 + ["false"] * 2
    with pytest.raises(ValueError, match="not valid Unicode"):
        read("\ud800", "text")


def test_what_a_user_types():
    schema = schema_of("who,month,x\n007,Dec-2011,1\n", key=("who", "month"))
    assert key_values(schema, [" 007", "2011-12-01"]) == ("007", "2011-12-01")
    with pytest.raises(BadInput, match="one value for each"):
        key_values(schema, ["007"])
