"""Files that were easy to misread, and that give the right value or a message instead."""

import io
import zipfile
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from tapes.samples import DATA, parquet, problems, real_tape, schema_of, tape, values, workbook

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.tapes.inference import infer_schema
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.rows import Rows


def column(name, cells):
    return f"id;{name}\n" + "".join(f"k{n};{cell}\n" for n, cell in enumerate(cells))


def test_sparks_dates_do_not_wrap_round():
    ends = pa.array(
        [*map(datetime.fromisoformat, ("9999-12-31", "1500-01-02"))], pa.timestamp("us")
    )
    file = parquet(
        pa.table({"ends": ends}), use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert values(file) == [{"ends": "9999-12-31"}, {"ends": "1500-01-02"}]


@pytest.mark.parametrize("frequency", ["M", "Q", "Q-MAR", "Y", "Y-JUN", "D", "W", "W-WED", "W-MON"])
def test_a_pandas_period_is_its_first_day(frequency):
    periods = pd.period_range("1968-11-05", periods=30, freq=frequency)
    found = values(pd.DataFrame({"month": periods}).to_parquet())
    assert [row["month"] for row in found] == list(periods.start_time.strftime("%Y-%m-%d"))


def test_a_pandas_index_is_a_column_unless_it_only_numbers_the_rows():
    frame = pd.DataFrame({"x": [5, 6]})
    assert values(frame.set_axis(pd.RangeIndex(1, 5, 2, name="id")).to_parquet())[1]["id"] == "3"
    assert "b" in values(frame.set_axis(["a", "b"]).to_parquet())[1].values()
    assert values(frame.set_axis([7, 2]).to_parquet()) == [{"x": "5"}, {"x": "6"}]


def test_a_binary_column_is_text_or_else_hexadecimal():
    hashes, towns = [b"\x00\xff\x10", b"\x9c\x01\x02"], ["Köln".encode("cp1252"), b"Bonn"]
    file = parquet(pa.table({"hash": hashes, "town": towns}))
    assert values(file, encoding="cp1252")[0] == {"hash": "00ff10", "town": "Köln"}
    assert "--encoding" in problems(file)[0]


def test_local_midnight_stays_on_its_day():
    day = datetime(2024, 1, 1, tzinfo=ZoneInfo("Europe/Warsaw"))
    assert values(parquet(pa.table({"day": [day]}))) == [{"day": "2024-01-01"}]
    assert values("day\n2024-01-01T00:00:00+01:00\n") == [{"day": "2024-01-01"}]


def test_a_formula_with_no_stored_value_and_an_error_cell_are_named():
    rows = [
        ["id", "x", "twice", "grade"],
        [1, 5, "=B2*2", "A"],
        [2, 6, 12, "#REF!"],
        [3, 7, 14, "B"],
    ]
    formula, error = problems(workbook(Data=[*rows, ["Total", "=SUM(B2:B4)", "=SUM(C2:C4)"]]))
    assert "=B2*2" in formula
    assert "no stored value" in formula
    assert "'#REF!'" in error
    assert "spreadsheet error" in problems(column("grade", ["A", "#WERT!", "B"]))[0]


@pytest.mark.parametrize(("stored", "twice"), [("<v>10</v>", "10"), ("<v>0</v>", None)])
def test_a_formula_is_read_by_its_stored_value_unless_that_is_a_placeholder(stored, twice):
    source, out = zipfile.ZipFile(io.BytesIO(workbook(D=[["x", "y"], [5, "=A2*2"]]))), io.BytesIO()
    with zipfile.ZipFile(out, "w") as changed:
        for name in source.namelist():
            text = source.read(name).decode()
            changed.writestr(name, text.replace("<v />", stored).replace("<v></v>", stored))
    assert values(out.getvalue())[0]["y"] == twice if twice else problems(out.getvalue())


def test_a_sign_may_follow_a_currency():
    found = values(column("amount", ["$+1501", "$-20", "+$3", " $ -  "]))
    assert [row["amount"] for row in found] == ["1501", "-20", "3", "0"]


@pytest.mark.parametrize("spelling", ["{}k", "Fr. {}", "{} sqm", "≈{}", "{}.5 CR", "{}.5x", "{}万"])
def test_numbers_in_an_unknown_spelling_do_not_become_text(spelling):
    file = column("amount", [spelling.format(n * 37) for n in range(1, 13)])
    assert "not a number in a known spelling" in problems(file)[0]
    assert values(file, schema_of(file, feature=("amount",)))[0]["amount"] == spelling.format(37)


@pytest.mark.parametrize("spelling", ["L{}", "INV-{}", "{}xx", "u{}@mail.example", "{0}-{0} km"])
def test_labels_that_hold_a_number_stay_text(spelling):
    file = column("thing", [spelling.format(n * 37) for n in range(1, 13)])
    assert schema_of(file).column("thing").type == "text"


@pytest.mark.parametrize("declared", ["Exempt", "rate=exempt"])
@pytest.mark.parametrize("every", [5, 1.5])
def test_a_word_among_numbers_is_declared_missing_by_one_option(declared, every):
    file = column("rate", ["Exempt" if n % every < 1 else f"{n}.25" for n in range(150)])
    assert "--missing Exempt" in problems(file)[0]
    assert values(file, schema_of(file, missing=(declared,)))[0] == {"id": "k0"}


@pytest.mark.parametrize(
    ("last", "loans"),
    [("7800,11346,", 12), ("7800,11346,3", 12), ("7800,11346", 12), ("7801,20000,0", 13)],
)
def test_a_last_row_of_sums_is_skipped(last, loans):
    rows = "".join(f"{100 * n},{900 + 7 * n},{int(n % 4 == 0)}\n" for n in range(1, 13))
    source = tape(f"amount,income,bad\n{rows}{last}\n")
    assert len(list(source)) == loans
    assert [each.row for each in source.skipped] == [14] * (loans == 12)


@pytest.mark.parametrize(
    "text",
    [
        'id x town\n1 2.5 "New York"\n2 3 Bonn\n',
        ' id    x  town \n  1  2,5  "New York"\n  2    3  Bonn  \n',
    ],
)
def test_spaces_separate_where_no_mark_does(text):
    assert values(text)[0] == {"id": "1", "x": "2.5", "town": "New York"}
    assert values("town\nNew York\nSan Jose\nBonn\n")[0] == {"town": "New York"}


def test_a_file_with_no_header_takes_its_names_from_the_option():
    text = "1\tC\t1\tNULL\t5\n2\tC\t7\t3\t6\n"
    with pytest.raises(BadInput, match="--columns"):
        tape(text)
    assert values(text, columns=tuple("abcde"))[0] == {"a": "1", "b": "C", "c": "1", "e": "5"}
    with pytest.raises(BadInput, match="4 names, but most rows have 5 cells"):
        tape(text, columns=tuple("abcd"))


def test_pakdd_is_read_as_published():
    real_tape("german.csv")
    names = tuple((DATA / "pakdd2010.columns.txt").read_text().split())
    source = tape((DATA / "pakdd2010.txt.gz").read_bytes(), columns=names)
    schema = infer_schema(source, Roles(target="TARGET_LABEL_BAD", key=("ID_CLIENT",)))
    rows = [(row.problems, schema.is_bad(row.values)) for row in Rows(source, schema)]
    assert (len(rows), rows.count(((), True)), rows.count(((), False))) == (50_000, 13_041, 36_959)


def test_sas_counts_its_days_from_1960(tmp_path):
    days = (date(2018, 5, 6) - date(1960, 1, 1)).days
    frame = pd.DataFrame({"x": [1.1, None], "issued": days, "opened": days, "town": ["Köln", ""]})
    pyreadstat.write_xport(frame, tmp_path / "a", variable_format={"issued": "MONYY7."})
    file = (tmp_path / "a").read_bytes()
    dates = {"issued": "2018-05-06", "opened": "2018-05-06"}
    assert values(file, schema_of(file, date="opened")) == [
        {"x": "1.1", "town": "Köln"} | dates,
        dates,
    ]
    faults = {
        "SAS file is damaged": file[:300],
        "cut short": file[:-30],
        "2 data": file + file[240:],
    }
    for said, damaged in faults.items():
        with pytest.raises(BadInput, match=said):
            tape(damaged)


def test_a_sas_data_set_is_read():
    real_tape("german.csv")
    found = values((DATA.parent / "cases" / "sas_sample.sas7bdat").read_bytes())
    assert (len(found), found[0]["mydate"], found[0]["mynum"]) == (5, "2018-05-06", "1.1")


def test_a_label_that_differs_only_in_punctuation_is_refused():
    roles = {"target": "status", "bad": ("Charged Off",), "good": ("Paid",)}
    schema = schema_of(column("status", ["Charged Off", "Paid"]), **roles)
    odd = column("status", ["Charged-Off", "Charged Off", "Paid", "Late"])
    [refusal] = problems(odd, schema)
    assert "'Charged Off' only in punctuation" in refusal
    with pytest.raises(BadInput, match="only in punctuation"):
        schema_of(odd, **roles)


def test_sums_are_found_first_or_before_averages_and_subtotals_are_refused():
    half = "".join(f"{100 * n},{900 + 7 * n},{n % 2}\n" for n in range(1, 7))
    head, loans, sums = "amount,income,bad\n", half + half, "4201,11094,\n"
    assert len(values(head + sums + loans)) == len(values(f"{head}{loans}{sums}350,925,\n")) == 12
    with pytest.raises(BadInput, match="subtotals"):
        values(head + f"{half}2100,5547,\n" * 2 + sums)


def test_a_loan_that_happens_to_equal_the_sums_is_kept():
    rows = [f"L{n},2024-01-0{n},{a},{a},1" for n, a in enumerate((5, 5, 10, 20), 1)]
    assert len(values("\n".join(["id,opened,amount,funded,bad", *rows]))) == 4
    assert len(values("id,a,b,c,bad\n1,5,5,5,0\n2,5,5,5,1\n3,9,9,9,0\n4,19,19,19,\n")) == 4


def test_a_key_in_single_precision_may_have_lost_digits():
    file = parquet(pa.table({"id": pa.array([7, 20_000_001.0], pa.float32())}))
    [problem] = problems(file, schema_of(file, key=("id",)))
    assert "lost digits" in problem


def test_a_declared_word_has_no_say_in_a_columns_type():
    file = column("term", ["36", "60", "Exempt"] * 50)
    assert schema_of(file, missing=("Exempt",)).column("term").type == "number"


def test_a_code_page_is_judged_by_the_whole_file_and_utf_8_stays_utf_8():
    towns = ["Düzce", "Çorum", "Kütahya"] * 8000 + ["Muğla", "Şişli", "İzmir"]
    with pytest.raises(BadInput, match="--encoding cp1254"):
        tape(column("town", towns).encode("cp1254"))
    assert values(column("town", ["Gdańsk"]), encoding="cp1250")[0]["town"] == "Gdańsk"
