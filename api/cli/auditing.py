"""An auditor's commands: `audit`, `lineage` and `reproduce`."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.session import Session, command, group

if TYPE_CHECKING:
    from scoretrail.api.cli.screen import Screen
    from scoretrail.ledger.audit.report import Audit
    from scoretrail.ledger.errors import Finding
    from scoretrail.ledger.formats.checkpoint import Checkpoint
    from scoretrail.ledger.records.lineage import Lineage, Node
    from scoretrail.pipeline.ledgered.job import Reproduction

app = group()
_STYLES = {"verified": "bold green", "failed": "bold red", "incomplete": "bold yellow"}
_SUMMARIES = {
    "schema": "version {version} of {name}, by {by}",
    "batch": "{size:,} records, by {by}",
    "amendment": "{size:,} records, by {by}: {reason}",
    "erasure": "{size:,} records, by {by}: {reason}",
    "record": "versions: {versions}",
    "snapshot": "{rows:,} records, up to batch {last_batch_id:.12}",
    "export": "by {by}",
    "run": "{recipe}, {effort} effort, seed {seed}, by {by}",
    "failure": "{error}",
    "model": "AUC {metrics[auc]:.4f}, file {file:.12}",
    "validation": "by {by}",
    "enrolment": "{name} signs as 0x{validator}",
    "dismissal": "{name} signs no more",
    "approval": "cut-off {policy[cutoff]}, signed by 0x{validator}",
    "rejection": "signed by 0x{validator}",
    "retirement": "by {by}",
    "rollback": "by {by}",
    "decision": "number {number}: {decision}, PD {pd:.4f}, by {by}",
    "override": "number {number}: {decision}, by {by}",
    "decision-batch": "{size:,} decisions from number {first}",
    "rotation": "0x{key} signs, by {by}",
    "provider-admission": "0x{account}, by {by}",
    "modeller-admission": "0x{account}, by {by}",
    "decision-erasure": "{size:,} decisions, by {by}: {reason}",
}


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
    from scoretrail.ledger.audit import memory, verdict
    from scoretrail.ledger.audit.report import Audit
    from scoretrail.ledger.errors import Unavailable
    from scoretrail.pipeline.decisions.rescoring import Rescorer

    checkpoints = [read_checkpoint(session, path) for path in checkpoint or ()]
    try:
        if url:
            from scoretrail.api.remote import Remote
            from scoretrail.api.remote_audit import audit_remote

            question = verdict.Question(subject, checkpoints, deep, Rescorer())
            result = audit_remote(session.enter_context(Remote(url, token)), question)
        else:
            result = verdict.audit(
                session.ledger, subject, Rescorer(), checkpoints=checkpoints, deep=deep
            )
            memory.remember(session.home, result, session.user, subject)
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
    from scoretrail.ledger.records.lineage import lineage

    session.answer(lineage(session.home, id), show_lineage)


@command(app, "reproduce")
def reproduce(session: Session, model: o.ModelId) -> None:
    """Train a model again from its committed inputs, and compare."""
    from scoretrail.api.cli.watchers import StageWatcher
    from scoretrail.pipeline.ledgered.reproduction import reproduce

    with session.screen.bar() as bar:
        result = reproduce(session.home, model, StageWatcher(bar))
    session.answer(result, _show_reproduction)


def show_findings(screen: "Screen", findings: Sequence["Finding"], count: int) -> None:
    for finding in findings[:20]:
        screen.say(f"{finding.code}  {finding.subject}", "bold")
        screen.say(f"  {finding.message}")
        if finding.expected or finding.observed:
            screen.say(f"  expected {finding.expected}\n  observed {finding.observed}")
    if count > 20:
        screen.say(f"... and {count - 20:,} more findings; --json lists the first thousand.")


def show_audit(screen: "Screen", audit: "Audit") -> None:
    show_findings(screen, audit.findings, audit.finding_count)
    subject = f"{audit.subject} {audit.subject_id or ''}".strip()
    screen.say(f"{audit.verdict.upper()}: {subject}", _STYLES[audit.verdict])
    if audit.head:
        counts = ", ".join(f"{kind} {count:,}" for kind, count in audit.checked.items())
        screen.facts({"Checked": counts, "Head": f"block {audit.head.block}, {audit.head.hash}"})
    if newer := audit.newer:
        screen.say(
            f"The chain extends the checkpoint at block {newer.checkpoint.block} by "
            f"{newer.blocks:,} blocks."
        )
    _show_limits(screen, audit.limits)


def _show_limits(screen: "Screen", limits: Sequence[str]) -> None:
    screen.say("Limits of this verdict:", "bold")
    for limit in limits:
        screen.say(f"- {limit}", "yellow")


def show_lineage(screen: "Screen", lineage: "Lineage") -> None:
    from scoretrail.api.cli.screen import short

    rows: list[tuple[object, ...]] = []
    for kind, alike in groupby(lineage.nodes, lambda node: node.kind):
        nodes = list(alike)
        if kind in ("batch", "amendment") and len(nodes) > 3:
            size = sum(int(str(node.facts["size"])) for node in nodes)
            rows.append((kind, "", _blocks(nodes), f"{len(nodes):,} batches of {size:,} records"))
        else:
            summary = _SUMMARIES[kind].format_map
            rows += [(kind, short(n.id), _blocks([n]), summary(n.facts)) for n in nodes]
    screen.table(["Step", "ID", "Block", "What"], rows)


def _blocks(nodes: Sequence["Node"]) -> str:
    ends = (str(node.anchor.block) if node.anchor else "pending" for node in (nodes[0], nodes[-1]))
    return "-".join(dict.fromkeys(ends))


def _show_reproduction(screen: "Screen", result: "Reproduction") -> None:
    show_findings(screen, result.findings, len(result.findings))
    screen.say(f"{result.outcome.upper()}: model {result.model_id}", _STYLES[result.verdict])
    if (difference := result.largest_difference) is not None:
        screen.say(f"Over {result.rows:,} records, PDs differ by at most {difference:.2g}.")
    screen.table(
        ["Library", "Committed", "Installed"],
        [(name, *versions) for name, versions in result.libraries.items()],
    )
    _show_limits(screen, result.limits)
