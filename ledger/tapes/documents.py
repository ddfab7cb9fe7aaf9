"""JSON records: one on each line, or a list of them."""

import json

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.formats import exact_json
from scoretrail.ledger.tapes import limits
from scoretrail.ledger.tapes.tape import Records
from scoretrail.ledger.tapes.text import Text


def json_records(text: Text, named_so: bool) -> Records | None:
    """The file's numbered records, or None if it is not JSON."""
    lines = filter(None, map(str.strip, text.lines(limits.MAX_DOCUMENT)))
    first, second = next(lines, ""), next(lines, "")
    start = "".join((first[:100] + second[:100]).split())
    if not start or not (named_so or start.startswith(('{"', "{}", "[{", "[[", "[]"))):
        return None
    if first.startswith("{") and second.startswith("{"):
        return lambda: (
            (number, _parse(line, number))
            for number, line in enumerate(text.lines(), 1)
            if line.strip()
        )
    parts, size = [], 0
    for line in text.lines(limits.MAX_DOCUMENT):
        size += len(line)
        limits.check(size, limits.MAX_DOCUMENT, "characters in JSON (JSON Lines may be longer)")
        parts.append(line)
    source = "".join(parts)
    values = sum(map(source.count, ",[{"))
    limits.check(values, limits.MAX_DOCUMENT_VALUES, "values in JSON (JSON Lines may have more)")
    document = _parse(source, 1)
    if isinstance(document, dict) and isinstance(document.get("records"), list):
        document = document["records"]
    records = document if isinstance(document, list) else [document]
    return lambda: enumerate(records, 1)


def _parse(source: str, line: int) -> object:
    try:
        return exact_json.loads(source)
    except json.JSONDecodeError as error:
        line += source.count("\n", 0, min(error.pos, len(source.rstrip())))
        raise BadInput(f"Line {line} is not valid JSON: {error.msg}.") from None
    except exact_json.TooDeep:
        raise TooLarge(
            f"The JSON from line {line} is nested past the limit of {exact_json.MAX_DEPTH} levels."
        ) from None
    except (ValueError, TypeError, ArithmeticError) as error:
        raise BadInput(f"The JSON from line {line} cannot be read: {error}") from None
