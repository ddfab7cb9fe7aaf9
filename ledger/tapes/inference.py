"""A schema from a first tape, and its next version from later tapes and flags."""

from collections.abc import Sequence

from pydantic import ValidationError

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Column, Role, Schema, refusal
from scoretrail.ledger.tapes.defaults import default_column
from scoretrail.ledger.tapes.headers import listing, match_columns, suggestion
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.outcomes import Outcomes, first_outcomes, revised_outcomes
from scoretrail.ledger.tapes.survey import Survey
from scoretrail.ledger.tapes.tape import Tape

_REASONS = {"excluded": "left out by the user", "protected": "protected by the user"}


def infer_schema(tape: Tape, roles: Roles) -> Schema:
    # A mistyped flag is refused before the file is passed over.
    chosen = _chosen([Column(name=header) for header in tape.headers], roles)
    surveys = dict(zip(tape.headers, tape.surveys, strict=True))
    if not any(survey.sample for survey in tape.surveys) and next(iter(tape), None) is None:
        raise BadInput("The file has a header but no rows.")
    columns = []
    for name, survey in surveys.items():
        column = default_column(name, survey)
        if role := chosen.get(name):
            column = _with_role(_first_type(column, role, survey, roles), role)
        columns.append(column)
    target = next((name for name, role in chosen.items() if role == "target"), None)
    return _schema(columns, _first_outcomes(target, surveys.get(target or ""), roles))


def revise_schema(
    schema: Schema, roles: Roles, tape: Tape | None = None, add_columns: bool = False
) -> Schema:
    """The schema as this tape and these flags need it: an equal one if nothing changes."""
    columns = {column.name: column for column in schema.columns}
    places: dict[str, int] = {}
    if tape is not None:
        if respelled := _respelled_target(schema, roles, tape):
            columns[respelled.name] = respelled
        found = match_columns(tape.headers, list(columns.values()))
        for place, header in enumerate(tape.headers):
            if header in found or add_columns:
                column = found.get(header) or default_column(header, tape.surveys[place])
                if column.type == "unknown":
                    column = _typed(column, tape.surveys[place])
                columns[column.name], places[column.name] = column, place
    chosen = _chosen(list(columns.values()), roles)
    key = [name for name, role in chosen.items() if role == "key"]
    if key and set(key) != set(schema.names("key")):
        fixed = listing(schema.names("key")) or "the whole content"
        raise BadInput(f"The portfolio's key is {fixed}. It makes every UID, so it cannot change.")
    surveys = {
        name: tape.surveys[places[name]]
        for name in chosen
        if tape
        and name in places
        and (name not in schema.names() or chosen[name] == "target" != columns[name].role)
    }
    for name, role in chosen.items():
        if role in ("target", "date", "borrower") and (old := schema.name(role)) not in (
            None,
            name,
        ):
            if role == "target":
                raise BadInput(f"The portfolio's target is {old!r}. Change it with --schema FILE.")
            if old is not None and old not in chosen:
                columns[old] = _with_role(columns[old], "excluded")
        if columns[name].role == "target" != role:
            raise BadInput(f"{name!r} is the portfolio's target. Change that with --schema FILE.")
        if name not in schema.names():
            columns[name] = _first_type(columns[name], role, surveys[name], roles)
        columns[name] = _with_role(columns[name], role)
    if schema.name("target"):
        outcomes = revised_outcomes(schema, roles)
    else:
        target = next((name for name, role in chosen.items() if role == "target"), None)
        outcomes = _first_outcomes(target, surveys.get(target or ""), roles)
    revised = _schema(list(columns.values()), outcomes)
    schema.check_successor(revised)
    return revised


def _chosen(columns: Sequence[Column], roles: Roles) -> dict[str, Role]:
    """The role that the flags give to each column that they name."""
    flags: list[tuple[str, Role, Sequence[str | None]]] = [
        ("--key", "key", roles.key),
        ("--target", "target", [roles.target]),
        ("--date", "date", [roles.date]),
        ("--borrower", "borrower", [roles.borrower]),
        ("--protected", "protected", roles.protected),
        ("--exclude", "excluded", roles.exclude),
        ("--feature", "feature", roles.feature),
    ]
    chosen: dict[str, Role] = {}
    for flag, role, names in flags:
        for name in (name for name in names if name is not None):
            column = match_columns([name], columns).get(name)
            if column is None:
                hint = suggestion(name, [column.name for column in columns])
                raise BadInput(f"{flag} names {name!r}, but there is no such column. {hint}")
            earlier = chosen.setdefault(column.name, role)
            # Leaving out what is no feature anyway is no contradiction.
            if earlier != role and (role != "excluded" or earlier == "target"):
                raise BadInput(f"{column.name!r} cannot have two roles, {earlier} and {role}.")
    return chosen


def _first_type(column: Column, role: Role, survey: Survey, roles: Roles) -> Column:
    """The type that a role calls for, while no value of the column is committed."""
    # A date in a key of several columns must be the same from a workbook as from text.
    dated_key = role == "key" and len(roles.key) > 1 and survey.type == "date"
    if role == "date" or dated_key:
        return Column(name=column.name, type="date")
    untidy = role == "excluded" and survey.words and column.type != "boolean"
    if role in ("key", "borrower", "target") or untidy:
        return Column(name=column.name, type="text")
    if role == "feature" and column.role == "excluded":
        return Column(name=column.name, type=survey.type)
    return column


def _with_role(column: Column, role: Role) -> Column:
    if column.role == role and role != "feature":
        return column
    return _changed(column, role=role, reason=_REASONS.get(role, ""), confirmed=True)


def _typed(column: Column, survey: Survey) -> Column:
    if survey.type == "unknown":
        return column
    default = default_column(column.name, survey)
    column = _changed(column, type=default.type, unit=default.unit, percent=default.percent)
    if column.role == "feature" and not column.confirmed:
        return _changed(column, role=default.role, reason=default.reason)
    return column


def _respelled_target(schema: Schema, roles: Roles, tape: Tape) -> Column | None:
    """The target with a new alias, if `--target` names a header that stands in its place."""
    target = schema.name("target")
    if target is None or roles.target is None:
        return None
    found = match_columns(tape.headers, schema.columns)
    unknown = [Column(name=header) for header in tape.headers if header not in found]
    header = match_columns([roles.target], unknown).get(roles.target)
    column = schema.column(target)
    if header is None or column in found.values():
        return None
    return _changed(column, aliases=(*column.aliases, header.name))


def _first_outcomes(target: str | None, survey: Survey | None, roles: Roles) -> Outcomes:
    if target is not None:
        return first_outcomes(target, survey or Survey(), roles)
    if roles.bad or roles.good:
        raise BadInput("--bad and --good are values of the target, so name it with --target.")
    return Outcomes()


def _changed(column: Column, **changes: object) -> Column:
    try:
        return Column.model_validate(column.model_dump() | changes)
    except ValidationError as error:
        raise refusal(error) from None


def _schema(columns: Sequence[Column], outcomes: Outcomes) -> Schema:
    try:
        return Schema(columns=tuple(columns), **outcomes._asdict())
    except ValidationError as error:
        raise refusal(error) from None
