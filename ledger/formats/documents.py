"""Reading a JSON document that names its format, from someone who is not trusted."""

import codecs
import re
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from scoretrail.ledger.errors import BadInput, TooLarge, explained
from scoretrail.ledger.formats import exact_json

T = TypeVar("T", bound=BaseModel)


def read_document(cls: type[T], kind: str, data: bytes, limit: int, newest: int = 1) -> T:
    """`limit` is the most bytes that it may have, and `newest` the last format that is known."""
    if len(data) > limit:
        raise TooLarge(f"The {kind} is past the limit of {limit:,} bytes.")
    try:
        return exact_json.parse(cls, data.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        fault = explained(error.errors(include_url=False, include_input=False)[:3])
    except ValueError as error:
        fault = str(error)
    named = re.search(rb'"format":\s*"scoretrail/%b/([0-9]{1,9})"' % kind.encode(), data)
    if named and int(named[1]) > newest:
        raise BadInput(
            f"The {kind} has format {int(named[1])}, which is newer than this "
            "program's. Upgrade scoretrail."
        )
    raise BadInput(f"This is not a whole scoretrail {kind}: {fault[:300]}.")


def require_log_parts(format: str, parts: Sequence[object]) -> None:
    """Raises ValueError unless a checkpoint or a bundle has all these parts, or in format 1 none.

    They speak of the transparency log, which format 1 lacks. `legacy.headers` does without it.
    """
    predates_log = format.endswith("/1")
    if any((part is None) != predates_log for part in parts):
        raise ValueError("it mixes the fields of formats 1 and 2")
