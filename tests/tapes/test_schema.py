"""A schema that a person edits is checked, and no version changes what is committed."""

import json

import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Schema

COLUMNS = {
    "id": {"type": "text", "role": "key"},
    "amount": {"type": "number"},
    "sex": {"type": "text", "role": "protected", "reason": "named for sex"},
    "status": {"type": "text", "role": "target"},
}


def schema(columns=None, **fields):
    edited = [
        {"name": name} | COLUMNS.get(name, {}) | edit
        for name, edit in (COLUMNS | (columns or {})).items()
        if edit is not None
    ]
    return Schema.parse(json.dumps({"columns": edited, "bad": ["Lost"], "good": ["Paid"]} | fields))


def test_a_printed_schema_reads_back_equal_after_use():
    used = schema()
    assert used.is_bad({"status": "Lost"})
    assert Schema.parse(used.model_dump_json()) == used
    assert not used.model_copy(update={"bad": ("Paid",), "good": ("Lost",)}).is_bad(
        {"status": "Lost"}
    )


def test_editing_a_role_to_feature_puts_the_column_back():
    column = schema({"sex": {"role": "feature"}}).column("sex")
    assert (column.role, column.confirmed, column.reason) == ("feature", True, "")


@pytest.mark.parametrize(
    ("columns", "fields", "message"),
    [
        ({"amount": {"role": "target"}}, {}, "only one column can be the target"),
        ({"Amount ": {}}, {}, "name the same column"),
        ({"sex": {"aliases": ["ID"]}}, {}, "name the same column"),
        ({"amount": {"type": "integer"}}, {}, "columns.1.type: Input should be 'number'"),
        ({"amount": {"minimum": 5, "maximum": 1}}, {}, "above its maximum"),
        ({"amount": {"special": ["999.0"]}}, {}, "write '999.0' as 999"),
        ({"amount": {"minimum": "low"}}, {}, "a plain number"),
        ({"sex": {"minimum": "a"}}, {}, "must be number or date"),
        ({"status": None}, {}, "no column has the role target"),
        ({}, {"bad": []}, "needs its bad values"),
        ({}, {"good": ["LOST"]}, "listed twice"),
        ({}, {"colour": 1}, "colour: Extra inputs"),
    ],
)
def test_an_invalid_schema_says_why(columns, fields, message):
    with pytest.raises(BadInput, match=message):
        schema(columns, **fields)


@pytest.mark.parametrize(
    ("columns", "fields", "message"),
    [
        ({"amount": {"role": "key"}}, {}, "makes every UID"),
        ({"amount": None}, {}, "cannot be removed or renamed"),
        ({"amount": {"type": "text"}}, {}, "from number to text"),
        ({}, {"bad": ["LOST"]}, "as records do: 'Lost'"),
        ({}, {"bad": ["Gone"]}, "Records may hold 'Lost'"),
    ],
)
def test_a_successor_cannot_change_committed_records(columns, fields, message):
    with pytest.raises(BadInput, match=message):
        schema().check_successor(schema(columns, **fields))


def test_roles_ranges_and_new_columns_may_change():
    successor = schema({"amount": {"role": "excluded", "minimum": 0}, "term": {}})
    schema().check_successor(successor)
    assert successor.names("feature") == ("term",)
