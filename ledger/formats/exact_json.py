"""JSON that can be read in one way only: every digit is kept, and no name is given twice."""

import json
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel
from pydantic_core import from_json

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.encoding import canonical

T = TypeVar("T", bound=BaseModel)
MAX_DEPTH = 200


class TooDeep(ValueError):
    """The JSON is nested past MAX_DEPTH."""


def loads(source: str, number: Callable[[str], object] = Decimal) -> Any:
    """`number` reads each number that has a fraction. Raises ValueError or ArithmeticError."""
    if "\\u" in source or source.count("[") + source.count("{") > MAX_DEPTH:
        # py-evm raises the recursion limit so far that the standard parser could overflow the
        # stack, and it lets half of a surrogate pair through. Pydantic's does neither, but rounds
        # numbers, so it only checks.
        try:
            from_json(source)
        except ValueError as error:
            if "recursion limit" in str(error):
                raise TooDeep from None
            raise
    return _decoder(number).decode(source)


def parse(cls: type[T], data: bytes) -> T:
    """Read evidence. Raises ValueError for a wrong type, or a field that is unknown or repeated."""
    value = cls.model_validate_json(data, strict=True)
    # Pydantic lets a name be repeated, and `loads` refuses that. Canonical JSON repeats none.
    if canonical(orjson.loads(data)) != data:
        loads(data.decode())
    return value


def values_in(content: bytes, uid: bytes | str) -> dict[str, str]:
    """Read the content of the record `uid`, which must be a canonical object of strings."""
    try:
        values: dict[str, str] = orjson.loads(content)
        "".join(values.values())  # The quickest way to fail on anything but an object of strings
        if canonical(values) == content:
            return values
    except (ValueError, TypeError, AttributeError):
        pass
    subject = uid.hex() if isinstance(uid, bytes) else uid
    message = "The record's content is not a canonical object of strings."
    raise IntegrityFailure.of("record-malformed", subject, message)


@cache
def _decoder(number: Callable[[str], object]) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=number, object_pairs_hook=_unique)


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has the same field twice: {name[:80]!r}")
    return fields
