"""The base of every value that passes between layers.

A command uses few of the hundreds of types that it imports. So a type's validator is built when it
is first used, and its fields' docstrings are read only for help or a schema.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler
from pydantic.fields import FieldInfo
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", protected_namespaces=(), defer_build=True
    )

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, field in described(cls).items():
            if field.description and (own := properties.get(field.alias or name)) is not None:
                own.setdefault("description", field.description)
        return schema


@cache
def described(cls: type[BaseModel]) -> dict[str, FieldInfo]:
    """Its fields, each with the docstring that follows it as its description."""
    for name, field in cls.model_fields.items():
        owner = next(each for each in cls.__mro__ if name in vars(each).get("__annotations__", ()))
        if field.description is None:
            field.description = _docstrings(owner.__module__).get((owner.__name__, name))
    return cls.model_fields


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """By the names of the class and of the field."""
    try:
        source = inspect.getsource(sys.modules[module])
    except (OSError, TypeError):
        return {}
    return {
        (cls.name, field.target.id): inspect.cleandoc(text.value.value)
        for cls in ast.parse(source).body
        if isinstance(cls, ast.ClassDef)
        for field, text in pairwise(cls.body)
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
        if isinstance(text, ast.Expr) and isinstance(text.value, ast.Constant)
        if isinstance(text.value.value, str)
    }
