"""The type and role that a column gets when the user says nothing about it."""

from scoretrail.ledger.formats.schema import Column, Role, Type
from scoretrail.ledger.tapes import vocabulary
from scoretrail.ledger.tapes.column_profile import MAX_DISTINCT, ColumnProfile
from scoretrail.ledger.tapes.dates import date_of_number

_ENOUGH = 50
"""Fewer values than this may all differ by chance."""


def default_column(name: str, profile: ColumnProfile) -> Column:
    kind = _type(name, profile)
    role: Role = "feature"
    reason = ""
    ground = vocabulary.protected_ground(name)
    if ground and not (ground == "title" and _label_reason(name, kind, profile)):
        role, reason = "protected", f"named for {ground}"
    elif kind == "text" and (ground := vocabulary.ground_in_values(profile.values)):
        role, reason = "protected", f"its values tell {ground}"
    elif vocabulary.is_servicing(name):
        role, reason = "after-outcome", vocabulary.SERVICING
    elif kind == "text" and profile.holds_amounts and not _names_a_label(name):
        kind = "number"  # Each row then says that its spelling is unknown.
    elif reason := _label_reason(name, kind, profile):
        role, kind = "excluded", "text"
    if kind != "number":
        return Column(name=name, type=kind, role=role, reason=reason)
    unit = next((unit for unit, _ in profile.units.most_common(1)), None)
    if unit == "%":
        percent = None if profile.mostly_large else True
    else:
        percent = False if profile.mostly_large else None
    return Column(name=name, type=kind, role=role, reason=reason, unit=unit, percent=percent)


def completed(column: Column, profile: ColumnProfile) -> Column:
    """The column with what was left open: its type so far, or its role in a person's schema."""
    typed = column.type == "unknown" != profile.type
    if not typed and "role" in column.model_fields_set:
        return column
    default = default_column(column.name, profile)
    if column.role == "feature" and not column.confirmed:
        column = column.changed(role=default.role, reason=default.reason)
    if typed:
        column = column.changed(type=default.type, unit=default.unit, percent=default.percent)
    return column


def typed_for(role: Role, column: Column, profile: ColumnProfile, in_composite: bool) -> Column:
    """The column with the type that a role calls for, while none of its values is committed."""
    untidy = profile.words and column.type != "boolean"
    # A date in a key of several columns must be the same from a workbook as from text.
    if role == "date" or (role == "key" and in_composite and profile.type == "date"):
        kind: Type = "date"
    elif role in ("key", "borrower", "target") or (role == "excluded" and untidy):
        kind = "text"
    elif role == "feature" and (column.role == "excluded" or profile.type == "text"):
        kind = profile.type
    elif role == "feature" and column.type == "number" and profile.has_codes:
        kind = "text"
    else:
        return column
    return column.changed(type=kind, unit=None, percent=None)


def _type(name: str, profile: ColumnProfile) -> Type:
    if profile.type != "number":
        return profile.type
    if vocabulary.is_code(name):
        return "text"
    # Dates that a spreadsheet or a database wrote as numbers
    if vocabulary.hints_at_date(name) and "to date" not in vocabulary.words(name):
        days = [date_of_number(value) if len(value) > 4 else None for value in profile.values]
        if days and all(day and "1930" < day < "2070" for day in days):
            return "date"
    return "number"


def _names_a_label(name: str) -> bool:
    tests = (vocabulary.is_identifier, vocabulary.is_code, vocabulary.hints_at_label)
    return any(test(name) for test in (*tests, vocabulary.hints_at_phone))


def _label_reason(name: str, kind: Type, profile: ColumnProfile) -> str:
    """Why the column labels its rows more than it describes them, or "" if it does not."""
    if vocabulary.is_identifier(name):
        return "an identifier"
    values = profile.values
    if vocabulary.hints_at_phone(name) and any(sum(map(str.isdecimal, v)) > 6 for v in values):
        return "an identifier"
    if len(values) < _ENOUGH and len(profile.sample) < MAX_DISTINCT:
        return ""
    variety = len(values) / max(1, values.total())
    if kind == "text" and (variety > 0.7 or (variety > 0.3 and vocabulary.hints_at_label(name))):
        prose = 2 * sum(" " in value for value in values) > len(values)
        return "free text" if prose else "an identifier"
    if kind == "number" and variety > 0.99 and all(map(str.isdecimal, values)):
        counts_rows = all(int(value) - n in (0, 1) for n, value in enumerate(values))
        lengths = set(map(len, values))
        serial = len(lengths) == 1 and min(lengths) > 8
        if counts_rows or serial or vocabulary.hints_at_label(name):
            return "an identifier"
    return ""
