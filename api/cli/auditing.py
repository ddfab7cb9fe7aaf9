"""An auditor's commands: `audit`, `lineage` and `reproduce`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.verdicts import STYLES, show_audit, show_findings, show_limits
from scoretrail.api.cli.verifier import kept, keys_of
from scoretrail.api.cli.verifying import Checkpoints, LogKey, ResultFile, WitnessKeys

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.queries.lineage import Lineage, LineageStep
    from scoretrail.ledger.verify.verdict import Resumption
    from scoretrail.pipeline.services.training.job import Reproduction

app = group()


@command(app, "audit")
def audit(
    session: Session,
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="Any ID or portfolio; by default the whole ledger."),
    ] = None,
    checkpoint: Checkpoints = None,
    log: LogKey = None,
    witness: WitnessKeys = None,
    resume: Annotated[
        Path | None, o.option("FILE", "Your last result: check only what is newer.")
    ] = None,
    out: ResultFile = None,
    deep: Annotated[
        bool, o.flag("--deep", "Execute the chain and score each decision again.")
    ] = False,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Check the stored data and models against the chain."""
    from scoretrail.ledger.errors import Unavailable
    from scoretrail.ledger.verify.audit import AuditOptions
    from scoretrail.ledger.verify.verdict import Audit

    options = AuditOptions(
        subject,
        kept(session, checkpoint),
        deep,
        keys=keys_of(log, witness),
        resume=_resumption(resume) if resume else None,
    )
    if out:
        session.require_writable(out)
    try:
        if url:
            from scoretrail.api.remote import Remote
            from scoretrail.api.remote_audit import audit_remote

            result = audit_remote(session.enter_context(Remote(url, token)), options)
        else:
            from scoretrail.pipeline.services import auditing

            result = auditing.audit(session.ledger, session.user, options).audit
    except Unavailable as outage:  # The home itself did not open.
        result = Audit.unavailable(outage)
    if out and resume and not result.resume and out.exists() and out.samefile(resume):
        out = out.with_stem(f"{out.stem}.{result.verdict}")
        typer.echo(f"{resume} is unchanged, and this result is in {out}.", err=True)
    session.answer(result, show_audit, out)


def _resumption(path: Path) -> "Resumption":
    from scoretrail.ledger.verify.verdict import Resumption

    with Session(None, as_json=False) as reader:  # The result may replace this input.
        return reader.parse(path, 64 << 20, Resumption.of_result)


@command(app, "lineage")
def lineage(session: Session, id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Show what a record or model came from, and what used it."""
    from scoretrail.ledger.queries.lineage import lineage

    found = lineage(session.home, id)
    if found.kind in ("decision", "override"):
        session.note("read-decision", found.id)
    session.answer(found, show_lineage)


@command(app, "reproduce")
def reproduce(session: Session, model: o.ModelId, url: o.Url = None, token: o.Token = None) -> None:
    """Train a model again from its committed inputs, and compare."""
    from scoretrail.api.cli.watchers import StageWatcher
    from scoretrail.pipeline.services.training.reproduction import reproduce

    with session.output.bar() as bar:
        if url:
            from scoretrail.api.remote import Remote
            from scoretrail.api.remote_audit import reproduce_remote

            server = session.enter_context(Remote(url, token))
            result = reproduce_remote(server, model, StageWatcher(bar))
        else:
            result = reproduce(session.home, model, StageWatcher(bar))
    session.answer(result, _show_reproduction)


def show_lineage(output: "Output", lineage: "Lineage") -> None:
    from scoretrail.api.cli.output import short

    rows: list[tuple[object, ...]] = []
    for kind, alike in groupby(lineage.nodes, lambda node: node.kind):
        nodes = list(alike)
        if kind in ("batch", "amendment") and len(nodes) > 3:
            size = sum(int(str(node.facts["size"])) for node in nodes)
            rows.append((kind, "", _blocks(nodes), f"{len(nodes):,} batches of {size:,} records"))
        else:
            rows += [(kind, short(n.id), _blocks([n]), n.summary) for n in nodes]
    output.table(["Step", "ID", "Block", "What"], rows)


def _blocks(nodes: Sequence["LineageStep"]) -> str:
    ends = (str(node.anchor.block) if node.anchor else "pending" for node in (nodes[0], nodes[-1]))
    return "-".join(dict.fromkeys(ends))


def _show_reproduction(output: "Output", result: "Reproduction") -> None:
    show_findings(output, result.findings, len(result.findings))
    output.say(f"{result.outcome.upper()}: model {result.model_id}", STYLES[result.verdict])
    if (difference := result.largest_difference) is not None:
        output.say(f"Over {result.rows:,} records, PDs differ by at most {difference:.2g}.")
    output.table(
        ["Library", "Committed", "Installed"],
        [(name, *versions) for name, versions in result.libraries.items()],
    )
    show_limits(output, result.limits)
