"""The `verify` command, and the options that it shares with `audit`."""

from pathlib import Path
from typing import Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli import verifier
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verifier import HELP

app = group()
Checkpoints = Annotated[list[Path] | None, o.option("FILE", HELP["checkpoint"])]
LogKey = Annotated[str | None, o.option("KEY", HELP["log"])]
WitnessKeys = Annotated[o.Texts, o.option("KEY", HELP["witness"])]
ResultFile = Annotated[Path | None, o.option("FILE", HELP["out"], "--out")]


@command(app, "verify")
def verify(
    session: Session,
    file: Annotated[Path, typer.Argument(metavar="FILE", help=HELP["file"])],
    checkpoint: Checkpoints = None,
    log: LogKey = None,
    witness: WitnessKeys = None,
    link: Annotated[list[Path] | None, o.option("FILE", HELP["link"])] = None,
    personal: Annotated[bool, o.flag("--personal", HELP["personal"])] = False,
    without_model: Annotated[bool, o.flag("--without-model", HELP["without-model"])] = False,
    validator: Annotated[o.Texts, o.option("ADDRESS", HELP["validator"])] = None,
    since: Annotated[str | None, o.option("TIME", HELP["since"])] = None,
    until: Annotated[str | None, o.option("TIME", HELP["until"])] = None,
    sample: Annotated[int | None, o.option("N", HELP["sample"])] = None,
    seed: Annotated[int | None, o.option("N", HELP["seed"])] = None,
    out: ResultFile = None,
) -> None:
    """Give your own checkpoint, or the public keys that you trust."""
    from scoretrail.ledger.verify.expected import Expected

    expected = Expected.parse(since, until, sample, seed, validator or ())
    verifier.verify(
        session, file, checkpoint, log, witness, link, personal, without_model, out, expected
    )
