"""Evidence that an auditor takes away: `checkpoint`, `bundle`, `link` and `receipt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import Out, command, group
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verifier import keys_of
from scoretrail.api.cli.verifying import LogKey
from scoretrail.api.cli.witnesses import witnesses_of

if TYPE_CHECKING:
    from scoretrail.ledger.audit.links import Lender
    from scoretrail.ledger.formats.checkpoint import Checkpoint

app = group()


@command(app, "checkpoint")
def checkpoint(session: Session, out: Out, url: o.Url = None, token: o.Token = None) -> None:
    """Write a signed checkpoint of the chain's head. It must extend one that is already at FILE."""
    lender = _lender(session, url, token)
    earlier, made = _earlier(session, out), lender.checkpoint()
    if earlier and (earlier.head, earlier.tail) != (made.head, made.tail):
        _keep_earlier(session, out, earlier, made, lender)
    _write(session, out, made)
    asked = [] if url else witnesses_of(session)
    session.answer(
        {**dict(made.head), "signer": f"0x{made.signer}", "file": out, "witnesses": asked},
        lambda output, _: output.say(
            f"Wrote {out}: block {made.head.block}, {made.head.hash}.\n"
            "Keep it where the operator cannot reach it."
        ),
    )


@command(app, "bundle")
def bundle(
    session: Session,
    id: Annotated[str, typer.Argument(metavar="ID", help="A record, model or decision.")],
    out: Out,
    sample: Annotated[int, typer.Option(help="Add so many of a model's records.")] = 0,
    seed: Annotated[int, typer.Option(help="Picks the sample. The auditor should choose it.")] = 0,
    without_model: Annotated[
        bool, o.flag("--without-model", "Of a decision. It then cannot be replayed.")
    ] = False,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Pack what proves a record, model or decision offline."""
    from scoretrail.ledger.errors import IntegrityFailure
    from scoretrail.ledger.formats.bundle import Bundle, Sample
    from scoretrail.ledger.formats.ids import prefix

    wanted = Sample(size=sample, seed=seed) if sample else None
    if url:
        from scoretrail.api.remote import Remote

        server = session.enter_context(Remote(url, token))
        query = f"sample={sample}&seed={seed}&without_model={without_model}"
        packed = Bundle.read(server.call(f"/bundles/{prefix(id)}?{query}"))
        if not packed.subject_id.startswith(prefix(id)) or packed.sample != wanted:
            message = "The server sent a bundle of another subject or sample than was asked for."
            raise IntegrityFailure.of("bundle-altered", id, message)
    else:
        from scoretrail.ledger.activity import log
        from scoretrail.ledger.activity.bundles import reads_of
        from scoretrail.ledger.audit.bundles import pack

        packed = pack(session.home, id, wanted, with_model=not without_model)
        log.note(session.home, session.user, *reads_of(packed))
    with session.create(out) as file:
        size = file.write(packed.encode())
    session.answer(
        {"subject": packed.subject, "subject_id": packed.subject_id, "bytes": size, "file": out},
        lambda output, _: output.say(
            f"Wrote {out} ({size:,} bytes) for {packed.subject} {packed.subject_id}.\n"
            f"Check it with: scoretrail verify {out} --checkpoint YOUR_CHECKPOINT"
        ),
    )


@command(app, "link")
def link(
    session: Session,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Bundles, checkpoints.")],
    out: Out,
    log: LogKey = None,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Write the proof that bundles, receipts and checkpoints belong to one history."""
    from scoretrail.ledger.audit import links
    from scoretrail.ledger.formats.bundle import MAX_BYTES, Anchoring
    from scoretrail.ledger.verify.witnesses import require_whole

    read = [session.parse(path, MAX_BYTES, links.read_linkable) for path in files]
    kept = [each for each in read if not isinstance(each, Anchoring)]
    require_whole(kept, keys_of(log, None))
    packed = [each for each in read if isinstance(each, Anchoring)]
    made = links.link(_lender(session, url, token), kept, packed)
    with session.create_text(out) as file:
        print(made.model_dump_json(), file=file)
    said = f"Wrote {out}. Add it to `scoretrail verify` as --link {out}"
    session.answer({"file": out, "size": made.size}, lambda output, _: output.say(said))


@command(app, "receipt")
def receipt(
    session: Session,
    id: Annotated[str, typer.Argument(metavar="DECISION")],
    out: Out,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Write an applicant's notice, with the proof that the decision was recorded."""
    from scoretrail.ledger.audit.receipts import pack_receipt, require_sound
    from scoretrail.ledger.errors import IntegrityFailure
    from scoretrail.ledger.formats.ids import prefix
    from scoretrail.ledger.formats.receipt import Receipt

    if url:
        from scoretrail.api.remote import Remote

        server = session.enter_context(Remote(url, token))
        made, _ = Receipt.read(server.call(f"/decisions/{prefix(id)}/receipt"))
        if not any(each.decision_id.startswith(prefix(id)) for each in made.notices):
            message = "The server sent the receipt of another decision than was asked for."
            raise IntegrityFailure.of("decision-altered", id, message)
        require_sound(made)
    else:
        made = pack_receipt(session.ledger, id)
        session.note("read-decision", made.notices[0].decision_id, detail="receipt")
    with session.create(out) as file:
        file.write(made.encode())
    session.answer(
        {"decision_id": made.notices[0].decision_id, "file": out},
        lambda output, _: output.say(f"Wrote {out}, which says:\n\n{made.text()}"),
    )


def _lender(session: Session, url: str | None, token: str | None) -> "Lender":
    if url:
        from scoretrail.api.remote import Remote

        return session.enter_context(Remote(url, token))
    from scoretrail.ledger.audit.checkpoints import HomeLender

    return HomeLender(session.ledger)


def _earlier(session: Session, path: Path) -> "Checkpoint | None":
    from scoretrail.ledger.errors import BadInput
    from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint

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
    earlier: "Checkpoint",
    made: "Checkpoint",
    lender: "Lender",
) -> None:
    """Either may be the only proof of a rewrite, so both are kept, whatever they say."""
    from scoretrail.ledger.audit.links import require_extended
    from scoretrail.ledger.errors import ScoretrailError

    def beside(each: "Checkpoint") -> Path:
        kept = path.with_stem(f"{path.stem}.block-{each.head.block}-{each.head.hash[:8]}")
        _write(session, kept, each)
        return kept

    try:
        require_extended(lender, earlier, made)
    except ScoretrailError:
        typer.echo(
            f"The new checkpoint is not shown to extend {path}, which is unchanged. "
            f"The new one is {beside(made)}. Keep both.",
            err=True,
        )
        raise
    typer.echo(f"The chain extends the earlier checkpoint, now {beside(earlier)}.", err=True)


def _write(session: Session, path: Path, checkpoint: "Checkpoint") -> None:
    with session.create_text(path) as file:
        print(checkpoint.model_dump_json(indent=1), file=file)
