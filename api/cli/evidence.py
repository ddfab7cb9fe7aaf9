"""Evidence that an auditor takes away: `checkpoint`, `bundle`, `link` and `receipt`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verifier import keys_of
from scoretrail.api.cli.verifying import LogKey
from scoretrail.api.cli.witnesses import witnesses_of
from scoretrail.api.operations import auditing
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.audit import links
from scoretrail.ledger.audit.checkpoints import HomeLender
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.decisions import notices
from scoretrail.ledger.errors import BadInput, ScoretrailError
from scoretrail.ledger.formats.bundle import MAX_BYTES as MAX_BUNDLE_BYTES
from scoretrail.ledger.formats.bundle import Anchoring, Bundle
from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint
from scoretrail.ledger.verify.expected import Expected
from scoretrail.ledger.verify.witnesses import require_whole

app = group()


@command(app, "checkpoint", remote=True)
def checkpoint(session: Session, out: o.Out) -> None:
    """If FILE holds an earlier checkpoint, the new one must extend it, and both are kept."""
    lender = _lender(session)
    earlier, made = _earlier(session, out), lender.checkpoint()
    if earlier and (earlier.head, earlier.tail) != (made.head, made.tail):
        _keep_earlier(session, out, earlier, made, lender)
    _write(session, out, made)
    asked = [] if session.server else witnesses_of(session)
    session.say(
        {**dict(made.head), "signer": f"0x{made.signer}", "file": out, "witnesses": asked},
        f"Wrote {out}: block {made.head.block}, {made.head.hash}.\n"
        "Keep it where the operator cannot reach it.",
    )


@command(app, "bundle", remote=True)
def bundle(
    session: Session,
    id: Annotated[
        str, o.argument("ID", "A record, a model, a decision, a model's export or a portfolio.")
    ],
    out: o.Out,
    request: auditing.BundleRequest,
) -> None:
    """For a portfolio, give the period whose decisions are to be packed."""
    packed, size = write_bundle(session, id, request, out)
    asked = Expected(packed.period.asked if packed.period else None, packed.sample)
    check = shlex.join(["scoretrail", "verify", str(out), *asked.options()])
    answer = {"subject": packed.subject, "subject_id": packed.subject_id, "sample": packed.sample}
    session.say(
        answer | {"bytes": size, "file": out},
        f"Wrote {out} ({size:,} bytes) for {packed.subject} {packed.subject_id}.\n"
        f"Check it with: {check} --checkpoint YOUR_CHECKPOINT",
    )


def write_bundle(
    session: Session, id: str, request: auditing.BundleRequest, path: Path
) -> tuple[Bundle, int]:
    """Returns it, and its size in bytes."""
    session.require_writable(path, "bundle")
    server = session.server
    packed = server.bundle(id, request) if server else auditing.bundle(session.call, id, request)
    with session.create(path, "bundle") as file:
        return packed, file.write(packed.encode())


@command(app, "link", remote=True)
def link(
    session: Session,
    files: Annotated[list[Path], o.argument("FILE...", "Bundles, receipts and checkpoints.")],
    out: o.Out,
    log: LogKey = None,
) -> None:
    read = [session.parse(path, MAX_BUNDLE_BYTES, links.read_linkable) for path in files]
    kept = [each for each in read if not isinstance(each, Anchoring)]
    require_whole(kept, keys_of(log, None))
    packed = [each for each in read if isinstance(each, Anchoring)]
    made = links.link(_lender(session), kept, packed)
    session.write(out, f"{made.model_dump_json()}\n")
    said = f"Wrote {out}. Add it to `scoretrail verify` as --link {out}"
    session.say({"file": out, "size": made.size}, said)


@command(app, "receipt", remote=True)
def receipt(session: Session, id: Annotated[str, o.argument("DECISION")], out: o.Out) -> None:
    if session.server:
        made = session.server.receipt(id)
    else:
        made = pack_receipt(session.ledger, id)
        session.call.note(Event("read-decision", made.notices[0].decision_id, "receipt"))
    with session.create(out) as file:
        file.write(made.encode())
    answer = {"decision_id": made.notices[0].decision_id, "file": out}
    session.say(answer, f"Wrote {out}, which says:\n\n{made.text()}")


@command(app, "notice-template")
def notice_template(
    session: Session, name: Annotated[str, o.argument("NAME", "us or neutral.")]
) -> None:
    """Save it as a file, edit that, and name it as the template of a policy's notice."""
    text = notices.example(name)
    session.answer({"name": name, "toml": text}, lambda *_: print(text, end=""))


def _lender(session: Session) -> links.Lender:
    return session.server or HomeLender(session.ledger)


def _earlier(session: Session, path: Path) -> Checkpoint | None:
    session.require_writable(path)
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        with Session(None, as_json=False) as reader:  # The output may replace this input.
            return reader.parse(path, MAX_BYTES, Checkpoint.read)
    except BadInput as refusal:
        raise BadInput(
            f"{refusal} It was not replaced: move it away, or use another name."
        ) from None


def _keep_earlier(
    session: Session,
    path: Path,
    earlier: Checkpoint,
    made: Checkpoint,
    lender: links.Lender,
) -> None:
    """Either may be the only proof of a rewrite, so both are kept, whatever they say."""

    def beside(each: Checkpoint) -> Path:
        kept = path.with_stem(f"{path.stem}.block-{each.head.block}-{each.head.hash[:8]}")
        _write(session, kept, each)
        return kept

    try:
        links.require_extended(lender, earlier, made)
    except ScoretrailError:
        typer.echo(
            f"The new checkpoint is not shown to extend {path}, which is unchanged. "
            f"The new one is {beside(made)}. Keep both.",
            err=True,
        )
        raise
    typer.echo(f"The chain extends the earlier checkpoint, now {beside(earlier)}.", err=True)


def _write(session: Session, path: Path, checkpoint: Checkpoint) -> None:
    session.write(path, f"{checkpoint.model_dump_json(indent=1)}\n")
