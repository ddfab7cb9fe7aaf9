"""The exit code and the message for each family of error."""

import json
import sys
import traceback
from collections.abc import Callable

from scoretrail.api.cli.output import printable
from scoretrail.api.cli.session import VerdictExit, plain


class Misuse(Exception):
    """The words of a command cannot be understood."""


def exit_code(command: Callable[[], int], *, as_json: bool) -> int:
    try:
        return command()
    except VerdictExit as verdict:
        return int(verdict.args[0])
    except Exception as error:
        code, answer = _explain(error)
    print(f"Error: {printable(str(answer['error']))}", file=sys.stderr)
    if as_json:
        print(json.dumps(plain(answer)))
    return code


def _explain(error: Exception) -> tuple[int, dict[str, object]]:
    from pydantic import ValidationError

    from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable, invalid_request

    if isinstance(error, ValidationError):
        error = invalid_request(error.errors())
    match error:
        case IntegrityFailure():
            return 1, {"error": str(error), "verdict": "failed", "findings": error.findings}
        case BadInput():
            fields = {"field": error.field, "advised": error.advised}
            return 2, {"error": str(error), "problems": error.problems, **fields}
        case Misuse():
            return 2, {"error": f"{error}\nAdd --help to see how it is used.", "field": None}
        case Unavailable() | OSError():
            return 3, {"error": str(error)}
    # Python would exit with 1, which here means that tampering was found.
    traceback.print_exception(error)
    return 3, {"error": f"scoretrail met a fault of its own: {error!r}"}
