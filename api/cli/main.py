"""The `scoretrail` command: its subcommands, and the exit code for each family of error."""

import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from scoretrail.api.cli import (
    activity,
    admin,
    approving,
    auditing,
    committee,
    deciding,
    demo,
    evidence,
    exploring,
    importing,
    models,
    monitoring,
    portfolios,
    records,
    repairing,
    serving,
    training,
    users,
    verifying,
    witnesses,
)
from scoretrail.api.cli.commands import HomeOption, JsonOption, group
from scoretrail.api.cli.exits import Misuse, exit_code
from scoretrail.api.cli.verifier import version

app = group("Credit scoring whose data and models an auditor can verify. Try `scoretrail demo`.")
for module in (
    *(demo, importing, portfolios, records, exploring, training, models, committee),
    *(approving, deciding, monitoring, auditing, evidence, verifying, witnesses),
    *(activity, serving, users, admin, repairing),
):
    app.add_typer(module.app)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"scoretrail {version()}")
        raise typer.Exit


@app.callback()
def _options(
    home: HomeOption = None,
    as_json: JsonOption = False,
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """The shared options may also stand before the command."""


def run(arguments: Sequence[str]) -> int:
    def invoke() -> int:
        try:
            command = typer.main.get_command(app)
            words = list(arguments) or ["--help"]
            return int(command.main(words, "scoretrail", standalone_mode=False) or 0)
        except typer.Abort:
            return 130
        except typer.TyperException as misuse:
            raise Misuse(" ".join(misuse.format_message().split())) from None

    return exit_code(invoke, as_json="--json" in arguments)


def main() -> None:
    # py-evm and the readers make millions of short-lived objects, and very few cycles.
    gc.set_threshold(100_000)
    # Python would die on the spot. This way, unfinished files are removed and runs are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = run(sys.argv[1:])
    gc.freeze()  # All is closed, and Python would spend half a second on collecting the rest.
    sys.exit(code)
