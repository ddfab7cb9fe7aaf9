"""A request type's fields, as a person enters them.

The command line makes its options from these, the console its forms, and the Python client its
arguments. So a field that is added to a request type is at once in all of them.
"""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scoretrail.ledger.frozen import described
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.tapes.headers import read_pairs

Kind = Literal["switch", "number", "date", "text", "choice", "list", "pairs"]
_SINGLE: Mapping[Any, Kind] = {bool: "switch", int: "number", datetime.date: "date"}
_FORMS: Mapping[Kind, str] = {"number": "N", "date": "YYYY-MM-DD"}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    label: str
    help: str
    form: str
    option: str
    """As in --all-vintages."""
    in_file: bool
    choices: Mapping[str, str]
    """Each value that it can take, with its words."""
    is_required: bool
    default: str
    """Empty unless a value is taken where none is given."""

    @property
    def takes_several(self) -> bool:
        return self.kind in ("list", "pairs")

    def read(self, entered: Sequence[str]) -> Sequence[str] | dict[str, str]:
        """The value of a field that takes several. A dictionary is entered as NAME=VALUE."""
        return read_pairs(self.name, self.form, entered) if self.kind == "pairs" else entered


@cache
def fields_of(request: type[BaseModel]) -> list[Field]:
    """The type's own fields first, and then those that it inherits.

    A field that holds a document, such as a schema, is left out, since nobody types one.
    """
    fields = []
    for name in names_in(request):
        info = described(request)[name]
        if kind := _kind_of(_bare(info.annotation)):
            fields.append(_field(name, kind, info))
    return fields


def names_in(request: type[BaseModel]) -> list[str]:
    """Of all its fields, with the type's own first."""
    declared = (name for cls in request.__mro__ for name in vars(cls).get("__annotations__", ()))
    return [name for name in dict.fromkeys(declared) if name in request.model_fields]


def _field(name: str, kind: Kind, info: FieldInfo) -> Field:
    shown = next((mark for mark in info.metadata if isinstance(mark, Shown)), Shown())
    choices = get_args(_bare(info.annotation)) if kind == "choice" else ()
    has_default = type(info.default) in (str, int)
    return Field(
        name=name,
        kind=kind,
        label=shown.label or name.replace("_", " ").capitalize(),
        help=" ".join((info.description or "").split()),
        form=shown.form or "|".join(choices) or _FORMS.get(kind, "TEXT"),
        option="--" + (shown.option or name).replace("_", "-"),
        in_file=shown.in_file,
        choices=dict(zip(choices, shown.choices or map(str.capitalize, choices), strict=True)),
        is_required=info.is_required(),
        default=str(info.default) if has_default else "",
    )


def _bare(annotation: Any) -> Any:
    """Without its constraints, and without None."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(each for each in get_args(annotation) if each is not NoneType))
    return annotation


def _kind_of(annotation: Any) -> Kind | None:
    origin = get_origin(annotation)
    if origin is Literal:
        return "choice"
    if origin in (tuple, list, dict):
        if any(_bare(each) not in (str, ...) for each in get_args(annotation)):
            return None
        return "pairs" if origin is dict else "list"
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return None
    return _SINGLE.get(annotation, "text")
