"""Evidence that an auditor takes away: `checkpoint`, `bundle` and `verify`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.auditing import read_checkpoint, show_audit
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Out, Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.formats.checkpoint import Checkpoint
    from scoretrail.ledger.verify.verdict import Audit

app = group()


@command(app, "checkpoint")
def checkpoint(session: Session, out: Out, url: o.Url = None, token: o.Token = None) -> None:
    """Write a signed checkpoint of the chain's head. It must extend one that is already at FILE."""
    if url:
        from scoretrail.api.remote import Remote

        server = session.enter_context(Remote(url, token))
        made, headers = server.checkpoint(), server.headers
    else:
        from scoretrail.ledger.audit import checkpoints

        made, headers = (
            checkpoints.checkpoint(session.ledger),
            partial(checkpoints.headers, session.ledger),
        )
    if (earlier := _earlier(session, out)) and earlier != made:
        _keep_earlier(session, out, earlier, made, headers)
    _write(session, out, made)
    session.answer(
        {**dict(made.head), "signer": f"0x{made.signer}", "file": out},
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
        packed = Bundle.read(server.call(f"/bundles/{prefix(id)}?sample={sample}&seed={seed}"))
        if not packed.subject_id.startswith(prefix(id)) or packed.sample != wanted:
            message = "The server sent a bundle of another subject or sample than was asked for."
            raise IntegrityFailure.of("bundle-altered", id, message)
    else:
        from scoretrail.ledger.audit.bundles import pack

        packed = pack(session.home, id, wanted)
    with session.create(out) as file:
        size = file.write(packed.encode())
    session.answer(
        {"subject": packed.subject, "subject_id": packed.subject_id, "bytes": size, "file": out},
        lambda output, _: output.say(
            f"Wrote {out} ({size:,} bytes) for {packed.subject} {packed.subject_id}.\n"
            f"Check it with: scoretrail verify {out} --checkpoint YOUR_CHECKPOINT"
        ),
    )


@command(app, "verify")
def verify(
    session: Session,
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE")],
    checkpoint: Annotated[list[Path], o.option("FILE", "Your own checkpoint. Repeatable.")],
) -> None:
    """Check a bundle offline, against your checkpoint."""
    from scoretrail.ledger.formats.bundle import MAX_BYTES, Bundle
    from scoretrail.ledger.verify.bundle import verify

    trusted = [read_checkpoint(session, path) for path in checkpoint]
    session.answer(verify(Bundle.read(session.read(bundle, MAX_BYTES)), *trusted), _show_proved)


def _earlier(session: Session, path: Path) -> "Checkpoint | None":
    from scoretrail.ledger.errors import BadInput

    session.require_writable(path)
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        with Session(None, as_json=False) as reader:  # The output may replace this input.
            return read_checkpoint(reader, path)
    except BadInput as refusal:
        raise BadInput(
            f"{refusal} It was not replaced: move it away, or use another name."
        ) from None


def _keep_earlier(
    session: Session,
    path: Path,
    earlier: "Checkpoint",
    made: "Checkpoint",
    headers: Callable[[int, int], list[bytes]],
) -> None:
    """Either may be the only proof of a rewrite, so both are kept, whatever they say."""
    from scoretrail.ledger.errors import ScoretrailError

    def beside(each: "Checkpoint") -> Path:
        kept = path.with_stem(f"{path.stem}.block-{each.head.block}-{each.head.hash[:8]}")
        _write(session, kept, each)
        return kept

    try:
        earlier.require_extended(made, headers)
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


def _show_proved(output: "Output", result: "Audit") -> None:
    import json

    if result.proved:
        output.say(json.dumps(result.proved, indent=2, ensure_ascii=False))
    show_audit(output, result)
