"""The check behind `scoretrail verify`, and the program `scoretrail-verify` that runs it alone.

That program reads its options with argparse, because typer and rich would add a third to its size.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from scoretrail.api.cli.exits import Misuse, exit_code
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verdicts import save, show_audit

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.formats.checkpoint import Checkpoint
    from scoretrail.ledger.formats.notes import Note
    from scoretrail.ledger.verify.expected import Expected
    from scoretrail.ledger.verify.files import Verification
    from scoretrail.ledger.verify.witnesses import TrustedKeys

HELP = {
    "file": "A bundle or a receipt.",
    "checkpoint": "One that you kept. Repeatable.",
    "log": "The lender's public key.",
    "witness": "A witness that must have cosigned. Repeatable.",
    "link": "From `scoretrail link`. Repeatable.",
    "personal": "Show borrowers' data and the names of staff.",
    "without-model": "Accept a decision that cannot be replayed.",
    "validator": "The address of a validator who may have signed. Repeatable.",
    "since": "The start of the period that you asked for.",
    "until": "Its end.",
    "sample": "The size of the sample that you asked for.",
    "seed": "Your seed for it.",
    "out": "Also save the result: as a page if FILE ends in .html, and otherwise as JSON.",
}


def verify(
    session: Session,
    file: Path,
    checkpoint: Sequence[Path] | None,
    log: str | None,
    witness: Sequence[str] | None,
    link: Sequence[Path] | None,
    personal: bool,
    without_model: bool,
    out: Path | None,
    expected: "Expected",
) -> None:
    from scoretrail.ledger.formats.bundle import MAX_BYTES
    from scoretrail.ledger.formats.transparency import Link
    from scoretrail.ledger.verify.files import verify_file
    from scoretrail.ledger.verify.trust import Trust

    links = [session.parse(path, MAX_BYTES, Link.read) for path in link or ()]
    trust = Trust(kept(session, checkpoint), keys_of(log, witness), links, expected)
    data = session.read(file, MAX_BYTES)
    result = verify_file(data, trust, version(), personal=personal, needs_model=not without_model)
    if out:
        save(session, result, out)
    session.answer(result, _show)


_WITH_VALUES: dict[str, tuple[Callable[[str], object], str]] = {
    "checkpoint": (Path, "FILE"),
    "log": (str, "KEY"),
    "witness": (str, "KEY"),
    "link": (Path, "FILE"),
    "validator": (str, "ADDRESS"),
    "since": (str, "TIME"),
    "until": (str, "TIME"),
    "sample": (int, "N"),
    "seed": (int, "N"),
    "out": (Path, "FILE"),
}
_ASKED = ("since", "until", "sample", "seed")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Misuse(message)


def _parser() -> _Parser:
    about = "Check a bundle or a receipt offline, against your checkpoint or public keys."
    parser = _Parser("scoretrail-verify", description=about, allow_abbrev=False)
    parser.add_argument("file", type=Path, metavar="FILE", help=HELP["file"])
    for name, (type, metavar) in _WITH_VALUES.items():
        parser.add_argument(
            f"--{name}", action="append", type=type, metavar=metavar, help=HELP[name]
        )
    for name in ("personal", "without-model"):
        parser.add_argument(f"--{name}", action="store_true", help=HELP[name])
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--version", action="version", version=f"scoretrail-verify {version()}")
    return parser


def _run(arguments: Sequence[str]) -> int:
    given = vars(_parser().parse_args(arguments))
    # These are read as lists, since argparse would otherwise drop all but the last value unseen.
    for name in ("log", "out", *_ASKED):
        values = given[name] or [None]
        if len(values) > 1:
            raise Misuse(f"--{name} takes one value, but is given several.")
        given[name] = values[0]
    from scoretrail.ledger.verify.expected import Expected

    asked = {name: given.pop(name) for name in _ASKED}
    expected = Expected.parse(**asked, validators=given.pop("validator") or ())
    with Session(None, given.pop("json"), "verify") as session:
        verify(session, **given, expected=expected)
    return 0


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    sys.exit(exit_code(lambda: _run(arguments), as_json="--json" in arguments))


def kept(session: Session, paths: Sequence[Path] | None) -> "list[Checkpoint | Note]":
    from scoretrail.ledger.formats.checkpoint import MAX_BYTES, read_kept

    return [session.parse(path, MAX_BYTES, read_kept) for path in paths or ()]


def keys_of(log: str | None, witnesses: Sequence[str] | None) -> "TrustedKeys | None":
    from scoretrail.ledger.verify.witnesses import TrustedKeys

    return TrustedKeys.parse(log, witnesses or ())


def version() -> str:
    """The installed release of the whole product, or else of the verifier alone."""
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
