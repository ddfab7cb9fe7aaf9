"""The `scoretrail` command, and the list of its commands by who uses them.

A command's module is loaded only when it is asked for, so `--help` answers at once.
"""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from scoretrail.api.cli.exits import Misuse, exit_code
from scoretrail.api.cli.options import HomeOption, JsonOption
from scoretrail.api.cli.verifier import version

# For each command, its module and what it does.
SECTIONS: dict[str, dict[str, tuple[str, str]]] = {
    "To begin": {
        "demo": ("demo", "Tour the whole path on real credit data, in a home of its own."),
    },
    "For a lender": {
        "import": ("importing", "Register a file's loans, or rows of a related table."),
        "portfolios": ("portfolios", "List and show portfolios; print and revise their schemas."),
        "tables": ("tables", "List, show and revise a portfolio's related tables."),
        "record": ("records", "Show a record's versions and their proofs."),
        "decide": ("deciding", "Decide with the live model, and record each decision."),
        "decisions": ("decisions", "List, show and override decisions."),
        "receipt": ("evidence", "Write an applicant's notice, with the proof of its decision."),
        "notice-template": ("evidence", "Print an example of a notice to applicants, for editing."),
        "erase": ("records", "Destroy a record's content, and mark it erased on the chain."),
        "impact": ("records", "List what used records or rows that were later amended or erased."),
    },
    "For a modeller": {
        "roll-rates": ("roll_rates", "Show roll rates and vintage curves, to choose a target."),
        "profile": ("exploring", "Describe each column of the records that training would take."),
        "train": ("training", "Train a model on verified records, and commit its provenance."),
        "runs": ("training", "List and show runs, failed ones too."),
        "jobs": ("training", "List and cancel training jobs."),
        "models": ("models", "List, show and export models."),
        "report": ("models", "Write a model's validation report."),
        "predict": ("models", "Write each row's probability of default, and record nothing."),
        "cutoffs": ("committee", "Show what each cut-off would have approved, lost and earned."),
        "compare": ("committee", "Test two models on rows that neither trained on."),
        "recalibrate": ("training", "Fit a model's PDs to later outcomes or to a stated rate."),
        "export": ("records", "Write the verified records as CSV, and note that on the chain."),
    },
    "For a validator": {
        "policy": ("policies", "Try a policy on past applicants; write the live one as a file."),
        "approve": ("approving", "Sign a model and its policy, and make it live."),
        "reject": ("approving", "Sign a model's rejection, which ends any approval."),
        "live": ("approving", "Show which model is live, or was, from the chain."),
        "monitor": ("monitoring", "Check a model's decisions for drift, bias and performance."),
        "validate": ("validating", "Test a model on later loans, and write its yearly pack."),
        "validations": ("validating", "List a model's validations, and give a pack again."),
        "alternatives": ("alternatives", "Search for a less discriminatory model."),
        "retire": ("approving", "Take a model's approval away."),
        "rollback": ("approving", "Make an earlier approved model live again."),
    },
    "For an auditor": {
        "audit": ("auditing", "Check the stored data and models against the chain."),
        "checkpoint": ("evidence", "Write a signed checkpoint of the chain's head."),
        "bundle": ("evidence", "Pack what proves a record, model or decision offline."),
        "verify": ("verifying", "Check a bundle or a receipt offline."),
        "link": ("evidence", "Prove that bundles and checkpoints belong to one history."),
        "lineage": ("auditing", "Show what a record or model came from, and what used it."),
        "reconcile": ("reconciling", "List applications, decisions and loans that do not agree."),
        "model-records": ("reconciling", "List the records that a model used, and why no others."),
        "reproduce": ("auditing", "Train a model again from its committed inputs, and compare."),
        "activity": ("activity", "List who did what and when, and who read what."),
        "witness": ("witnesses", "Have others cosign this ledger's checkpoints, or cosign theirs."),
    },
    "For an operator": {
        "serve": ("serving", "Serve the console and the HTTP API, and run its training jobs."),
        "worker": ("serving", "Run queued training jobs until stopped."),
        "users": ("users", "Add, list and revoke users of the HTTP API."),
        "backup": ("admin", "Audit the whole home and save it, secrets included."),
        "restore": ("admin", "Restore a backup into a new home, and audit it."),
        "chain": ("chain", "Show, deploy or share the registry; rotate its key."),
        "relay": ("serving", "Send to the chain what an interrupted command left waiting."),
        "repair": ("admin", "Derive altered indexes again, or accept an altered table."),
    },
}
_COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class _Loaded(Mapping[str, Any]):
    """The commands by name. Each is built when it is looked up."""

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)

    def __getitem__(self, name: str) -> Any:
        module, summary = _COMMANDS[name]
        command = typer.main.get_group(import_module(f"{__package__}.{module}").app).commands[name]
        command.help = f"{summary}\n\n{command.help or ''}".strip()
        return command


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Loaded()  # type: ignore[assignment]

    def format_commands(self, context: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), summary) for name, (_, summary) in section.items()]
                )


app = typer.Typer(cls=_Commands, rich_markup_mode=None, add_completion=False)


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
    """Credit scoring whose data and models an auditor can verify.

    `scoretrail COMMAND --help` lists a command's options. A command that only reads also works
    on another machine's server, with --url.
    """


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
    # Imports, py-evm and the readers make millions of objects, and very few cycles.
    gc.set_threshold(1_000_000)
    if sys.platform == "linux":  # Faster than the default, to load and to run.
        os.environ.setdefault("ETH_HASH_BACKEND", "pysha3")
    # Python would die on the spot. This way, unfinished files are removed and runs are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may not have a borrower's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    gc.freeze()  # All is closed, and Python would spend half a second on collecting the rest.
    sys.exit(code)
