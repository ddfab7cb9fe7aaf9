"""Types, roles and outcomes from a first tape, and what later tapes and flags may change."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tapes.samples import problems, schema_of, tape, values

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes.inference import revise_schema
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.ledger.tapes.survey import ColumnSurvey

FIRST = "id,amount,note,gender,recoveries,status\n1,100,,f,0,Paid\n2,200,,m,9,Lost\n"
FLAGS = {"key": ("id",), "target": "status", "bad": ("lost",)}


def column(cells, name="x"):
    return schema_of("\n".join([f"k;{name}", *(f"a;{cell}" for cell in cells)])).column(name)


def targets(labels, name="status", **roles):
    return schema_of("\n".join([f"k,{name}", *(f"1,{v}" for v in labels)]), target=name, **roles)


def revised(schema, file=None, add_columns=False, **roles):
    return revise_schema(schema, Roles(**roles), file and tape(file), add_columns)


@pytest.mark.parametrize(
    ("cells", "type"),
    [
        (["1", "?", "2.5"], "number"),
        (["1", "2", "tbd", "4"], "number"),
        ([*range(100), *["unknown"] * 30], "number"),
        (["0", "1", "2", "3+"], "text"),
        (["2 years", "3 years", "4 years", "< 1 year"], "text"),
        (["6 months", "1 year"], "text"),
        (["1", "2", "X"] * 10, "text"),
        (["Dec-2011", "2012-01-31", "soon"], "date"),
        (["Yes", "no"], "boolean"),
        (["f", "f"], "text"),
        (["", "NULL"], "unknown"),
    ],
)
def test_type(cells, type):
    assert column(cells).type == type


def test_a_stray_word_is_an_invalid_row_on_the_first_import():
    file = "id,x\n" + "1,5\n" * 60_000 + "2,five\n"
    assert problems(file) == [
        "row 60002, column 'x', value 'five': is not a number. If it means no value, "
        "give --missing five"
    ]


def test_numbers_are_dates_or_codes_only_under_such_a_name():
    assert column([41821, 40000], "issueDate").type == "date"
    assert column([41821, 40000], "income").type == "number"
    assert column([41821, 40000], "income_year_to_date").type == "number"
    assert column(["01234", "99501"], "zip_code").type == "text"


NAMES = {
    "protected": "SEX CODE_GENDER MaritalStatus applicant_race Religion foreign_worker Nationalité "
    "has_spouse husband_income telephone CNT_CHILDREN pension_income alimony part_time",
    "after-outcome": "recoveries total_rec_int LastPaymentDate principal_paid WriteOffAmount "
    "ifrs9_stage arrears_amount times_late_since_origination provision_amount ecl_amount fpd30 "
    "impairment_flag npl_flag watchlist_flag cure_flag first_payment_default days_past_due",
    "excluded": "member_id LoanNumber email full_name",
    "feature": "Essex trace_count foreign_spend chargeoff_within_12_mths prior_write_offs PAY_0 "
    "PAY_AMT1 paid num_accounts account_balance months_remaining_on_lease repossessions "
    "down_payment_paid trade_in_settlement equipment_age_years bureau_arrears sanctions_watchlist",
}


@pytest.mark.parametrize(
    ("name", "role"), [(name, role) for role, names in NAMES.items() for name in names.split()]
)
def test_role_from_the_name(name, role):
    found = column([1, 2], name)
    assert (found.role, bool(found.reason)) == (role, role != "feature")


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ("Male Female Company", "its values tell sex"),
        ("M F", "its values tell sex"),
        ("White Black Hispanic Other", "its values tell race"),
        ("Married Single Widowed", "its values tell marital status"),
        ("Single Joint", ""),
        ("White Black Red Silver", ""),
        ("A B F M", ""),
    ],
)
def test_a_protected_ground_is_known_by_its_values(values, reason):
    found = column(values.split() * 20)
    assert (found.role, found.reason) == ("protected" if reason else "feature", reason)


def test_role_from_the_values():
    assert column([f"A{n * 7}" for n in range(80)]).reason == "an identifier"
    assert column(range(1, 900)).reason == "an identifier"
    assert column([f"to pay bill {n}" for n in range(80)]).reason == "free text"
    assert column([1000 + n * n for n in range(80)]).role == "feature"
    assert column([f"S{n % 50}" for n in range(400)]).role == "feature"


def test_the_schema_holds_no_value_but_the_labels():
    file = "id,city,amount,made,status\nK77,Bern,31337,2024-05-06,Lost\nK78,Thun,4242,,Paid\n"
    text = schema_of(file, **FLAGS).model_dump_json()
    assert [v for v in ("K77", "Bern", "31337", "4242", "2024", "Lost") if v in text] == ["Lost"]


@pytest.mark.parametrize(
    ("labels", "roles", "bad", "good"),
    [
        (["0", "1.0"], {}, "1", "0"),
        (["0", "0"], {}, "1", "0"),
        (["GOOD", "Bad", "GOOD", "good"], {}, "Bad", "GOOD"),
        (["1", "2"], {"bad": ("2.0",)}, "2", "1"),
        (["+", "-"], {"bad": ("-",)}, "-", "+"),
        (["Paid"], {"bad": ("Lost",)}, "Lost", "Paid"),
        (["Paid", "Lost"], {"good": ("paid",)}, "Lost", "Paid"),
        ([""], {"bad": ("1",)}, "1", "0"),
    ],
)
def test_outcomes(labels, roles, bad, good):
    schema = targets(labels, **roles)
    assert (schema.bad, schema.good) == ((bad,), (good,))


@pytest.mark.parametrize(
    ("labels", "roles", "message"),
    [
        (["1", "2"], {}, "holds '1', '2'.*--bad"),
        (["0", "1"], {"name": "fully_paid"}, "--bad"),
        (["yes", "no"], {}, "--bad"),
        (["Paid", "Lost", "Current"], {"bad": ("Lost",)}, "'Current', 'Lost', 'Paid'.*--good"),
        (["Paid", "Charged Off"], {"bad": ("Charged Of",), "good": ("Paid",)}, "Did you mean"),
        (["0", "1"], {"bad": ("1",), "good": ("1.0",)}, "both bad and good"),
        (range(99), {"bad": ("1",)}, "no outcome"),
    ],
)
def test_doubtful_outcomes_are_refused(labels, roles, message):
    with pytest.raises(BadInput, match=message):
        targets(labels, **roles)


def test_open_loans_are_never_good():
    schema = targets(["Paid", "Lost", "Current"], bad=("Lost",), good=("Paid",))
    rows = values("k,status\n1,PAID\n1,lost\n1,CURRENT\n1,In  Grace\n1,\n", schema)
    assert [row.get("status") for row in rows] == ["Paid", "Lost", "Current", "in grace", None]
    assert [schema.is_bad(row) for row in rows] == [False, True, None, None, None]
    later = revised(schema, bad=("In Grace",))
    schema.check_successor(later)
    assert [later.is_bad(row) for row in rows] == [False, True, None, True, None]
    assert "none of the outcomes" in problems("k,status\n1,2\n", targets(["0", "1"]))[0]


def test_outcomes_swap_only_when_both_are_named():
    schema = targets(["0", "1"])
    with pytest.raises(BadInput, match="give both"):
        revised(schema, bad=("0",))
    assert revised(schema, bad=("0",), good=("1",)).is_bad({"status": "0"})


def test_repeating_the_first_flags_changes_nothing():
    flags = FLAGS | {"exclude": ("note", "id"), "feature": ("Recoveries",), "good": ("paid",)}
    schema = schema_of(FIRST, **flags)
    assert revised(schema, FIRST, **flags) == revised(schema, FIRST) == revised(schema) == schema
    assert schema.names("feature") == ("amount", "recoveries")
    assert schema.column("recoveries").confirmed


def test_an_empty_column_gets_its_type_later():
    schema = schema_of(FIRST, **FLAGS)
    later = revised(schema, "id,note\n3,Dec-2011\n")
    assert (schema.column("note").type, later.column("note").type) == ("unknown", "date")
    schema.check_successor(later)


def test_new_columns_come_in_only_when_asked_for():
    schema, file = schema_of(FIRST, **FLAGS), "id,sum,race\n3,5,a\n"
    with pytest.raises(BadInput, match=r"'sum', 'race'.*--add-columns.*--rename"):
        values(file, revised(schema, file))
    wider = revised(schema, file, add_columns=True)
    assert wider.names("protected") == ("gender", "race")
    assert values("id,sum\n3,5\n", schema, rename={"SUM": "amount"}) == [{"id": "3", "amount": "5"}]


def test_the_target_under_another_header():
    file = "id,Y\n1,paid\n"
    schema = revised(schema_of(FIRST, **FLAGS), file, target="y")
    assert values(file, schema) == [{"id": "1", "status": "Paid"}]
    assert revised(schema, file, target="y") == schema


def test_a_target_can_come_later():
    schema = schema_of("id,late\n1,0\n2,1\n", key=("id",))
    later = revised(schema, "id,late\n1,0\n2,1\n", target="late")
    schema.check_successor(later)
    assert [later.is_bad(row) for row in values("id,late\n1,0.0\n2,1\n", later)] == [False, True]


def test_the_date_and_borrower_can_be_in_the_key():
    flags = {"key": ("who", "month"), "date": "month", "borrower": "who"}
    schema = schema_of("who,month,x\n007,202401,1\n", **flags)
    assert schema.names("key") == ("who", "month")
    assert (schema.name("date"), schema.name("borrower")) == ("month", "who")
    assert values("who,month\n007,Jan-2024\n", schema) == [{"who": "007", "month": "2024-01-01"}]
    assert revised(schema, **flags) == schema


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"key": ("amount",)}, "cannot change"),
        ({"feature": ("id",)}, "cannot change"),
        ({"target": "amount"}, "target is 'status'"),
        ({"exclude": ("status",)}, "target is 'status'"),
        ({"exclude": ("amuont",)}, "Did you mean 'amount'"),
        ({"date": "amount"}, "the type number"),
        ({"feature": ("amount",), "protected": ("amount",)}, "two roles"),
    ],
)
def test_refused_revisions(roles, message):
    with pytest.raises(BadInput, match=message):
        revised(schema_of(FIRST, **FLAGS), **roles)


def test_a_short_schema_by_hand_gets_the_defaults():
    short = Schema.parse(
        """{"bad": ["Lost"], "columns": [{"name": "id", "role": "key"},
        {"name": "status", "role": "target"}, {"name": "gender", "type": "text"}]}"""
    )
    schema = revised(short, FIRST, add_columns=True)
    assert (schema.good, schema.names("protected")) == (("Paid",), ("gender",))
    assert values(FIRST, schema) == values(FIRST, schema_of(FIRST, **FLAGS))


def test_ranges_hold_on_import_and_not_in_prediction():
    schema = Schema.parse(
        """{"columns": [{"name": "id", "role": "key"}, {"name": "kind", "type": "text",
        "allowed": ["a"]}, {"name": "age", "type": "number", "minimum": 18, "maximum": 99,
        "special": [-9], "missing": ["Refused"]}]}"""
    )
    assert problems("id,age,kind\n1,-9,a\n2,refused,a\n3,9,a\n4,100,b\n", schema) == [
        "row 4, column 'age', value '9': is below the minimum, 18",
        "row 5, column 'kind', value 'b': is none of the allowed values 'a'",
        "row 5, column 'age', value '100': is above the maximum, 99",
    ]
    [row] = Rows(tape("other,age\nx,100\n"), schema, only=["age"])
    assert row[:5] == (2, {"age": "100"}, (), ["x", "100"], frozenset())
    with pytest.raises(BadInput, match="lacks the column 'kind'"):
        Rows(tape("age\n100\n"), schema, only=["age", "kind"])
    with pytest.raises(BadInput, match="lacks the key column 'id'"):
        Rows(tape("age\n100\n"), schema)


@given(
    st.lists(st.integers(-4, 4).map(str) | st.sampled_from(["-0", "07", "", "1\n2", 3]), min_size=1)
)
def test_a_column_is_surveyed_alike_whether_or_not_all_of_it_is_whole_numbers(cells):
    alone, mixed = ColumnSurvey(), ColumnSurvey()
    alone.add(cells)
    mixed.add([*cells, "NA"])
    assert replace(alone, sample=None) == replace(mixed, sample=None)


@pytest.mark.parametrize(
    "name",
    [
        *("AGE", "age_band", "BorrowerAgeAtLoanStart", "age_at_loan", "DOB", "DAYS_BIRTH"),
        *("STATE_OF_BIRTH", "NACIONALITY", "title", "preferred_language", "is_disabled"),
        *("pregnant", "public_assistance", "zip_code", "RESIDENCIAL_ZIP_3", "postcode"),
        *("census_tract", "RESIDENCIAL_BOROUGH", "gendr", "marrital_status", "Ethnicty"),
        *("afam", "black", "is_white", "hispan", "single", "custage", "is_woman", "ssdi_income"),
        *("VeteranStatus", "IncomeFromLeavePay", "MSA"),
    ],
)
def test_a_protected_ground_is_known_by_its_name(name):
    assert schema_of(f"{name},x\n1,2\n3,4\n1,5\n").column(name).role == "protected"


@pytest.mark.parametrize(
    "name",
    [
        "account_age_months",
        "vehicle_age",
        "mortgage",
        "average",
        "addr_state",
        "county_court",
        "black_list",
        "white_collar",
        "single_family",
        "autopay_disabled",
    ],
)
def test_a_name_that_only_resembles_a_protected_ground_is_a_feature(name):
    assert schema_of(f"{name},x\n1,2\n3,4\n1,5\n").column(name).role == "feature"


def test_numbered_names_are_text_but_amounts_with_an_unknown_unit_are_not():
    rows = "".join(f"Branch {n % 40},1\n" for n in range(400))
    assert schema_of(f"office,x\n{rows}").column("office").type == "text"
    rows = "".join(f"{n % 40}.5k,1\n" for n in range(400))
    assert schema_of(f"income,x\n{rows}").column("income").type == "number"
