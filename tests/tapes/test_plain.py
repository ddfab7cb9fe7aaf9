"""Reading a column at once gives what reading each cell gives."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes import numbers, plain
from scoretrail.ledger.tapes.columns import ColumnReader
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.ledger.tapes.survey import ColumnSurvey
from scoretrail.ledger.tapes.tape import tape_of

NUMBERS = st.from_regex(r"-?[0-9]{1,9}(\.[0-9]{1,3}0{0,2})?", fullmatch=True)
DATES = st.builds(
    lambda day, time, zone: f"{day}{time and time + zone}",
    st.dates().map(str) | st.sampled_from(["2023-02-30", "1900-01-01", "9999-12-31"]),
    st.sampled_from(["", " 00:00:00", "T09:30:05", " 23:59:59.25", "T24:00:00"]),
    st.sampled_from(["", "Z", "+05:30", "-08:00"]),
)
CODES = st.from_regex(r"[aeN0-9_+.-]{1,5}", fullmatch=True) | st.sampled_from(["NA", "1\n2"])
KINDS = {
    "number": (plain.numbers, NUMBERS),
    "date": (plain.dates, DATES),
    "text": (plain.codes, CODES),
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=80)
@given(data=st.data())
def test_plain_cells_read_as_each_would_alone(kind, data):
    read, cell = KINDS[kind]
    cells = data.draw(st.lists(cell | st.just(""), min_size=1, max_size=2))
    column = Column(name="x", type=kind, role="key" if kind == "text" else "feature")
    tape = tape_of([{"x": each} for each in cells])
    reader = ColumnReader(tape, "x", column, Schema(columns=(column,)), enforce=True)
    if (values := read(cells)) is not None:
        assert values == [reader._read(each) for each in cells]
    at_once, one_by_one = ColumnSurvey(), ColumnSurvey(sample=Counter(cells))
    at_once.add(cells)
    one_by_one._add_each(Counter(cells))
    assert at_once == one_by_one


def test_a_long_column_keeps_its_values_and_its_one_bad_cell():
    rows = [{"id": f"T{n:06}", "amount": f"{n}.50"} for n in range(25_000)]
    rows[-3]["amount"] = "much"
    columns = Column(name="id", type="text", role="key"), Column(name="amount", type="number")
    chunks = list(Rows(tape_of(rows), Schema(columns=columns)).chunks())
    assert [chunk.invalid for chunk in chunks] == [0, 0, 1]
    assert [column[-1] for column in chunks[1].columns] == ["T019999", "19999.5"]


@given(
    st.from_regex(r"-?[0-9]{1,9}(\.[0-9]{0,4}0{0,9}[0-9]?)?(e-?[0-9]{1,2})?", fullmatch=True)
    | st.floats().map(str)
    | st.decimals(-2000, 2000, places=3).map(str)
)
@settings(max_examples=400)
def test_the_quick_reading_of_a_number_is_the_thorough_one(text):
    assert numbers.parse_number(text) == numbers.parse_number(f"{text} ")


def test_one_odd_cell_after_many_plain_ones_is_found_without_backtracking():
    assert plain.numbers([*["1234.0"] * 200, "12k"]) is None
