"""The `scoretrail` command: its subcommands, and the exit code for each family of error."""

import gc
import json
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Annotated

import typer

from scoretrail.api.cli import (
    activity,
    admin,
    approving,
    auditing,
    deciding,
    demo,
    evidence,
    importing,
    models,
    monitoring,
    portfolios,
    records,
    serving,
    training,
    users,
    verifying,
    witnesses,
)
from scoretrail.api.cli.commands import group
from scoretrail.api.cli.session import HomeOption, JsonOption, plain

app = group("Credit scoring whose data and models an auditor can verify. Try `scoretrail demo`.")
for module in (
    *(demo, importing, portfolios, records, training, models),
    *(approving, deciding, monitoring, auditing, evidence, verifying, witnesses),
    *(activity, serving, users, admin),
):
    app.add_typer(module.app)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"scoretrail {verifying.version()}")
        raise typer.Exit


@app.callback()
def _options(
    home: HomeOption = None,
    as_json: JsonOption = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """The shared options may also stand before the command."""


def run(arguments: Sequence[str]) -> int:
    try:
        command = typer.main.get_command(app)
        code = command.main(list(arguments) or ["--help"], "scoretrail", standalone_mode=False)
        return int(code or 0)
    except typer.Abort:
        return 130
    except Exception as error:
        code, answer = _explain(error)
    from scoretrail.api.cli.output import printable

    print(f"Error: {printable(str(answer['error']))}", file=sys.stderr)
    if "--json" in arguments:
        print(json.dumps(plain(answer)))
    return code


def _explain(error: Exception) -> tuple[int, dict[str, object]]:
    from pydantic import ValidationError

    from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable, explained

    match error:
        case IntegrityFailure():
            return 1, {"error": str(error), "verdict": "failed", "findings": error.findings}
        case BadInput():
            return 2, {"error": str(error), "problems": error.problems}
        case ValidationError():
            return 2, {"error": explained(error.errors())}
        case typer.TyperException():
            return 2, {"error": f"{error.format_message()}\nAdd --help to see how it is used."}
        case Unavailable() | OSError():
            return 3, {"error": str(error)}
    # Python would exit with 1, which here means that tampering was found.
    traceback.print_exception(error)
    return 3, {"error": f"scoretrail met a fault of its own: {error!r}"}


def verify_alone() -> None:
    """`scoretrail-verify`, which is `scoretrail verify`."""
    given = sys.argv[1:] or ["--help"]
    sys.exit(run(given if given == ["--version"] else ["verify", *given]))


def main() -> None:
    # py-evm and the readers make millions of short-lived objects, and very few cycles.
    gc.set_threshold(100_000)
    # Python would die on the spot. This way, unfinished files are removed and runs are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = run(sys.argv[1:])
    gc.freeze()  # All is closed, and Python would spend half a second on collecting the rest.
    sys.exit(code)
