"""A method's arguments, made from its request type."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from scoretrail.api.fields import names_in
from scoretrail.ledger.errors import invalid_request

M = TypeVar("M", bound=BaseModel)
R = TypeVar("R")


def with_fields(method: Callable[..., R]) -> Callable[..., R]:
    """Callers give the fields of the method's last parameter, `request`, in its place."""
    declared = signature(method)
    *own, last = declared.parameters.values()
    request_type, names = last.annotation, names_in(last.annotation)

    @wraps(method)
    def call(*arguments: Any, **named: Any) -> R:
        given = dict(zip([*(each.name for each in own), *names], arguments, strict=False))
        if len(given) < len(arguments) or given.keys() & named.keys():
            raise TypeError(f"{method.__name__}() got too many arguments, or one of them twice")
        given |= named
        others = {each.name: given.pop(each.name) for each in own if each.name in given}
        return method(**others, request=checked(request_type, given))

    fields = [
        Parameter(name, last.kind, default=request_type.model_fields[name].default)
        for name in names
    ]
    call.__signature__ = declared.replace(parameters=[*own, *fields])  # type: ignore[attr-defined]
    return call


def checked(request_type: type[M], given: Mapping[str, object]) -> M:
    try:
        return request_type.model_validate(given)
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def taken_from(options: dict[str, Any], request_type: type[M]) -> M:
    """Of these options, those that are the request's. They are removed from the others."""
    own = {name: options.pop(name) for name in request_type.model_fields if name in options}
    return checked(request_type, own)
