"""An auditor's commands: `audit`, `lineage` and `reproduce`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.errors import Finding
    from scoretrail.ledger.formats.checkpoint import Checkpoint
    from scoretrail.ledger.queries.lineage import Lineage, LineageStep
    from scoretrail.ledger.verify.verdict import Audit
    from scoretrail.pipeline.services.training.job import Reproduction

app = group()
_STYLES = {"verified": "bold green", "failed": "bold red", "incomplete": "bold yellow"}


@command(app, "audit")
def audit(
    session: Session,
    subject: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="Any ID or portfolio; by default the whole ledger."),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None, o.option("FILE", "Prove that the chain extends it. Repeatable.")
    ] = None,
    deep: Annotated[
        bool, o.flag("--deep", "Execute the chain and score each decision again.")
    ] = False,
    url: o.Url = None,
    token: o.Token = None,
) -> None:
    """Check the stored data and models against the chain."""
    from scoretrail.ledger.errors import Unavailable
    from scoretrail.ledger.verify.verdict import Audit

    checkpoints = [read_checkpoint(session, path) for path in checkpoint or ()]
    try:
        if url:
            from scoretrail.api.remote import Remote
            from scoretrail.api.remote_audit import audit_remote

            server = session.enter_context(Remote(url, token))
            result = audit_remote(server, subject, checkpoints, deep=deep)
        else:
            from scoretrail.pipeline.services import auditing

            past = auditing.audit(session.ledger, session.user, subject, checkpoints, deep=deep)
            result = past.audit
    except Unavailable as outage:  # The home itself did not open.
        result = Audit.unavailable(outage)
    session.answer(result, show_audit)


def read_checkpoint(session: Session, path: Path) -> "Checkpoint":
    from scoretrail.ledger.errors import BadInput
    from scoretrail.ledger.formats.checkpoint import MAX_BYTES, Checkpoint

    data = session.read(path, MAX_BYTES)
    try:
        return Checkpoint.read(data)
    except BadInput as refusal:
        raise BadInput(f"{path}: {refusal}") from None


@command(app, "lineage")
def lineage(session: Session, id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Show what a record or model came from, and what used it."""
    from scoretrail.ledger.queries.lineage import lineage

    session.answer(lineage(session.home, id), show_lineage)


@command(app, "reproduce")
def reproduce(session: Session, model: o.ModelId) -> None:
    """Train a model again from its committed inputs, and compare."""
    from scoretrail.api.cli.watchers import StageWatcher
    from scoretrail.pipeline.services.training.reproduction import reproduce

    with session.output.bar() as bar:
        result = reproduce(session.home, model, StageWatcher(bar))
    session.answer(result, _show_reproduction)


def show_findings(output: "Output", findings: Sequence["Finding"], count: int) -> None:
    for finding in findings[:20]:
        output.say(f"{finding.code}  {finding.subject}", "bold")
        output.say(f"  {finding.message}")
        if finding.expected or finding.observed:
            output.say(f"  expected {finding.expected}\n  observed {finding.observed}")
    if count > 20:
        output.say(f"... and {count - 20:,} more findings; --json lists the first thousand.")


def show_audit(output: "Output", audit: "Audit") -> None:
    show_findings(output, audit.findings, audit.finding_count)
    subject = f"{audit.subject} {audit.subject_id or ''}".strip()
    output.say(f"{audit.verdict.upper()}: {subject}", _STYLES[audit.verdict])
    if audit.head:
        counts = ", ".join(f"{kind} {count:,}" for kind, count in audit.checked.items())
        output.facts({"Checked": counts, "Head": f"block {audit.head.block}, {audit.head.hash}"})
    if newer := audit.newer:
        output.say(
            f"The chain extends the checkpoint at block {newer.checkpoint.block} by "
            f"{newer.blocks:,} blocks."
        )
    _show_limits(output, audit.limits)


def _show_limits(output: "Output", limits: Sequence[str]) -> None:
    output.say("Limits of this verdict:", "bold")
    for limit in limits:
        output.say(f"- {limit}", "yellow")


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
    output.say(f"{result.outcome.upper()}: model {result.model_id}", _STYLES[result.verdict])
    if (difference := result.largest_difference) is not None:
        output.say(f"Over {result.rows:,} records, PDs differ by at most {difference:.2g}.")
    output.table(
        ["Library", "Committed", "Installed"],
        [(name, *versions) for name, versions in result.libraries.items()],
    )
    _show_limits(output, result.limits)
