"""The facts that a user states about columns, which take the place of any proposal."""

import csv
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.column import Column
from scoretrail.ledger.formats.facts import Facts
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes.defaults import role_for
from scoretrail.ledger.tapes.headers import listing, match_columns, no_such_column

_CODES = "codes"
_NAMES = (*Facts.model_fields, _CODES)
_LISTS = ("order", "no_date", _CODES)
_PROPOSED_ROLES = ("feature", "protected", "after-outcome", "excluded")


def with_stated_facts(columns: Mapping[str, Column], typed: Sequence[str]) -> dict[str, Column]:
    """Each of the `typed` facts has the form COLUMN.FACT=VALUE."""
    revised = dict(columns)
    for text in typed:
        header, name, value = _split(text)
        column = match_columns([header], list(revised.values())).get(header)
        if column is None:
            raise no_such_column("fact", header, list(revised))
        revised[column.name] = _with_fact(column, name, _read(name, value))
    return revised


def credited_to_user(edited: Schema, before: Schema) -> Schema:
    """Give the source `user` to each fact that an edit has changed, whatever source it names."""
    columns = []
    for column in edited.columns:
        if column.facts and column.name in before.names():
            earlier = dict(before.column(column.name).known)
            changed = {
                name: {"value": fact.value, "source": "user"}
                for name, fact in column.facts
                if fact.value != earlier[name].value
            }
            column = column.changed(facts=column.facts.updated(**changed)) if changed else column
        columns.append(column)
    sources = {
        label: source
        for label, source in edited.label_sources.items()
        if edited.standing_of(label) == before.standing_of(label)
    }
    return edited.model_copy(update={"columns": tuple(columns), "label_sources": sources})


def _split(text: str) -> tuple[str, str, str]:
    for name in _NAMES:
        header, found, value = text.partition(f".{name}=")
        if not found:
            header, found, value = text.partition(f".{name.replace('_', '-')}=")
        if found and header:
            return header, name, value.strip()
    raise BadInput.of(
        "Write {option.fact} as COLUMN.FACT=VALUE, and not {text!r}. The facts are {facts}.",
        text=text[:80],
        facts=listing(_NAMES),
        field="fact",
    )


def _read(name: str, value: str) -> object:
    if value.casefold() == "none":
        return None
    if name in _LISTS:
        [cells] = csv.reader([" ".join(value.split())], skipinitialspace=True)
        return tuple(dict.fromkeys(cell.strip() for cell in cells))
    return value.casefold()


def _with_fact(column: Column, name: str, value: object) -> Column:
    if name == _CODES:
        return column.changed(special=value or ())
    try:
        facts = column.known.updated(**{name: {"value": value, "source": "user"}})
    except ValidationError as error:
        fault = error.errors()[0]["msg"].removeprefix("Input ")
        fault = "should be days such as 9999-12-31" if name == "no_date" else fault
        raise BadInput(
            f"The fact {name} of {column.name!r} {fault}, or none.", field="fact"
        ) from None
    (role, reason), (former, _) = role_for(facts), role_for(column.known)
    follows_facts = column.role in _PROPOSED_ROLES and not column.confirmed
    if follows_facts and role != former:
        return column.changed(facts=facts, role=role, reason=reason)
    return column.changed(facts=facts)
