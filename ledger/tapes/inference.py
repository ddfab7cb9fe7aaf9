"""A schema from a first tape, and its next version from later tapes and flags."""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import ValidationError

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.schema import Column, Role, Schema, refusal
from scoretrail.ledger.tapes.column_profile import ColumnProfile
from scoretrail.ledger.tapes.defaults import completed, default_column, typed_for
from scoretrail.ledger.tapes.headers import REJECTED_BECAUSE, listing, match_columns, suggestion
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.outcomes import Outcomes, first_outcomes, revised_outcomes
from scoretrail.ledger.tapes.tape import Tape

_REASONS = {"excluded": "left out by the user", "protected": "protected by the user"}
_IN_KEY = ("date", "borrower")
_UNUSED = ("key", "protected", *_IN_KEY)
"""Roles that keep a column out of models already, so that --exclude adds nothing."""


def infer_schema(tape: Tape, roles: Roles) -> Schema:
    # A mistyped flag is refused before the file is passed over.
    chosen = _chosen([Column(name=header) for header in tape.headers], roles)
    if next(iter(tape), None) is None:
        raise BadInput("The file has a header but no rows.")
    profiles = {name: _profile(tape, name, roles) for name in tape.headers}
    columns = {name: default_column(name, profile) for name, profile in profiles.items()}
    for name, role in chosen:
        column = typed_for(role, columns[name], profiles[name], in_composite=len(roles.key) > 1)
        columns[name] = _with_role(column, role)
    target = next((name for name, role in chosen if role == "target"), None)
    profile = profiles[target] if target else ColumnProfile()
    outcomes = first_outcomes(target, profile, roles)
    return _schema(_with_missing(columns, roles), outcomes, tape.code_page)


def revise_schema(
    schema: Schema, roles: Roles, tape: Tape | None = None, add_columns: bool = False
) -> Schema:
    """The schema as this tape and these flags need it: an equal one if nothing changes."""
    columns = {column.name: column for column in schema.columns}
    headers: dict[str, str] = {}

    def profile(name: str | None) -> ColumnProfile:
        return _profile(tape, headers[name], roles) if tape and name in headers else ColumnProfile()

    if tape is not None:
        if respelled := _respelled_target(schema, roles, tape):
            columns[respelled.name] = respelled
        found = match_columns(tape.headers, list(columns.values()))
        for header in tape.headers:
            if header in found or (add_columns and header != REJECTED_BECAUSE):
                column = found.get(header) or default_column(header, _profile(tape, header, roles))
                columns[column.name], headers[column.name] = column, header
    for name, column in columns.items():
        columns[name] = completed(
            column, profile(name) if column.type == "unknown" else ColumnProfile()
        )
    chosen = _chosen(list(columns.values()), roles)
    _check_fixed_roles(schema, chosen)
    for name, role in chosen:
        if role in _IN_KEY:  # There is one of each, so the former one steps back.
            for former in [c for c in columns.values() if c.role == role and c.name != name]:
                instead: Role = "key" if former.in_key else "excluded"
                columns[former.name] = _with_role(former.changed(in_key=False), instead)
        if name not in schema.names() or schema.column(name).type == "unknown":
            columns[name] = typed_for(role, columns[name], profile(name), in_composite=False)
        columns[name] = _with_role(columns[name], role)
    target = next((name for name, column in columns.items() if column.role == "target"), None)
    revised = _with_missing(columns, roles)
    encoding = (tape.code_page if tape else None) or schema.encoding
    if schema.name("target") is None:
        return _schema(revised, first_outcomes(target, profile(target), roles), encoding)
    if not (schema.good or roles.good or schema.open_outcomes) and target in headers:
        # A person's schema may list only the bad value, as --bad alone does.
        found_good = first_outcomes(target, profile(target), Roles(bad=schema.bad)).good
        schema = schema.model_copy(update={"good": found_good})
    return _schema(revised, revised_outcomes(schema, roles), encoding)


def _missing_words(roles: Roles, column: Column, is_quantity: bool) -> list[str]:
    """Those that --missing gives this column, by its name or as one of numbers or dates."""
    found = []
    for given in roles.missing:
        name, _, word = given.partition("=")
        if word and match_columns([name], [column]):
            found.append(word.strip())
        elif is_quantity and not word:
            found.append(given.strip())
    return found


def _profile(tape: Tape, header: str, roles: Roles) -> ColumnProfile:
    """What the column holds once the words for no value are gone."""
    whole, column = tape.profile(header), Column(name=header)
    as_quantity, as_text = (
        whole.without({word.casefold() for word in _missing_words(roles, column, is_quantity)})
        for is_quantity in (True, False)
    )
    return as_quantity if as_quantity.type in ("number", "date") else as_text


def _with_missing(columns: Mapping[str, Column], roles: Roles) -> list[Column]:
    for name, _, word in (given.partition("=") for given in roles.missing):
        if word and not match_columns([name], list(columns.values())):
            hint = suggestion(name, list(columns))
            raise BadInput(f"--missing names {name!r}, but there is no such column. {hint}")
    return [
        column.changed(missing=tuple(dict.fromkeys((*column.missing, *words)))) if words else column
        for column in columns.values()
        for words in [_missing_words(roles, column, column.type in ("number", "date"))]
    ]


def _chosen(columns: Sequence[Column], roles: Roles) -> list[tuple[str, Role]]:
    """The roles that the flags give, with the name of each one's column."""
    flags: list[tuple[str, Role, Sequence[str | None]]] = [
        ("--key", "key", roles.key),
        ("--target", "target", [roles.target]),
        ("--date", "date", [roles.date]),
        ("--borrower", "borrower", [roles.borrower]),
        ("--protected", "protected", roles.protected),
        ("--exclude", "excluded", roles.exclude),
        ("--feature", "feature", roles.feature),
    ]
    chosen: list[tuple[str, Role]] = []
    for flag, role, names in flags:
        for name in (name for name in names if name is not None):
            column = match_columns([name], columns).get(name)
            if column is None:
                hint = suggestion(name, [column.name for column in columns])
                raise BadInput(f"{flag} names {name!r}, but there is no such column. {hint}")
            earlier = dict(chosen).get(column.name)
            if role == "excluded" and (earlier in _UNUSED or column.role == "key"):
                continue
            if earlier not in (None, role) and not (earlier == "key" and role in _IN_KEY):
                raise BadInput(f"{column.name!r} cannot have two roles, {earlier} and {role}.")
            chosen.append((column.name, role))
    return chosen


def _check_fixed_roles(schema: Schema, chosen: Sequence[tuple[str, Role]]) -> None:
    key, target = schema.names("key"), schema.name("target")
    named = {name for name, role in chosen if role == "key"}
    if named not in (set(), set(key)) or any(
        name in key and role not in ("key", *_IN_KEY) for name, role in chosen
    ):
        fixed = listing(key) or "the whole content"
        raise BadInput(f"The portfolio's key is {fixed}. It makes every UID, so it cannot change.")
    if target and any((name == target) != (role == "target") for name, role in chosen):
        raise BadInput(f"The portfolio's target is {target!r}. To change that, use --schema FILE.")


def _with_role(column: Column, role: Role) -> Column:
    if (column.role == role != "feature") or (column.in_key and role == "key"):
        return column
    in_key = column.role == "key" or column.in_key
    return column.changed(role=role, reason=_REASONS.get(role, ""), confirmed=True, in_key=in_key)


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
    return column.changed(aliases=(*column.aliases, header.name))


def _schema(columns: Iterable[Column], outcomes: Outcomes, encoding: str | None) -> Schema:
    try:
        return Schema(columns=tuple(columns), encoding=encoding, **outcomes._asdict())
    except ValidationError as error:
        raise refusal(error) from None
