"""The `verify` command, which is also the whole of the verifier that is installed alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verdicts import show_audit

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.formats.checkpoint import Checkpoint
    from scoretrail.ledger.formats.notes import Note
    from scoretrail.ledger.verify.files import Verification
    from scoretrail.ledger.verify.witnesses import TrustedKeys

app = group()
Checkpoints = Annotated[list[Path] | None, o.option("FILE", "One that you kept. Repeatable.")]
LogKey = Annotated[str | None, o.option("KEY", "The lender's key, from `witness key`.")]
WitnessKeys = Annotated[o.Texts, o.option("KEY", "A witness that must have cosigned. Repeatable.")]
ResultFile = Annotated[Path | None, o.option("FILE", "Also save the result as JSON.", "--out")]


@command(app, "verify")
def verify(
    session: Session,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A bundle or a receipt.")],
    checkpoint: Checkpoints = None,
    log: LogKey = None,
    witness: WitnessKeys = None,
    link: Annotated[list[Path] | None, o.option("FILE", "From `scoretrail link`.")] = None,
    personal: Annotated[bool, o.flag("--personal", "Show borrowers' data and staff.")] = False,
    without_model: Annotated[
        bool, o.flag("--without-model", "Accept a decision that cannot be replayed.")
    ] = False,
    out: ResultFile = None,
) -> None:
    """Check a bundle or a receipt offline, against your checkpoint or public keys."""
    from scoretrail.ledger.formats.bundle import MAX_BYTES
    from scoretrail.ledger.formats.transparency import Link
    from scoretrail.ledger.verify.files import verify_file
    from scoretrail.ledger.verify.trust import Trust

    links = [session.parse(path, MAX_BYTES, Link.read) for path in link or ()]
    trust = Trust(kept(session, checkpoint), keys_of(log, witness), links)
    data = session.read(file, MAX_BYTES)
    result = verify_file(data, trust, version(), personal=personal, needs_model=not without_model)
    session.answer(result, _show, out)


def kept(session: Session, paths: Sequence[Path] | None) -> "list[Checkpoint | Note]":
    from scoretrail.ledger.formats.checkpoint import MAX_BYTES, read_kept

    return [session.parse(path, MAX_BYTES, read_kept) for path in paths or ()]


def keys_of(log: str | None, witnesses: Sequence[str] | None) -> "TrustedKeys | None":
    from scoretrail.ledger.verify.witnesses import TrustedKeys

    return TrustedKeys.parse(log, witnesses or ())


def version() -> str:
    """Of the whole product, or of the verifier alone."""
    from importlib.metadata import distributions

    names = ("scoretrail", "scoretrail-verify")
    return next(each.version for name in names for each in distributions(name=name))


def _show(output: "Output", result: "Verification") -> None:
    import json

    if result.proved:
        output.say(json.dumps(result.proved, indent=2, ensure_ascii=False))
    registry = result.registry
    show_audit(
        output,
        result,
        {
            "File's SHA-256": result.sha256,
            "Registry": f"0x{registry.account} on chain {registry.chain_id}",
            "Checked by": f"scoretrail {result.version}",
            "At": result.time,
        },
    )
