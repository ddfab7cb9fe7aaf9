"""A lineage with each step's state of verification.

Manifests are checked against the chain on every call. A batch's records are too many for that, so
a step is `verified` only by a past audit that covered it, and `anchored` until then.
"""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection

from scoretrail.ledger.audit.book import Book
from scoretrail.ledger.audit.decisions import Log
from scoretrail.ledger.audit.evidence import Evidence
from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.memory import LEDGER, PastAudit
from scoretrail.ledger.audit.report import UNDECIDED
from scoretrail.ledger.formats import artefacts
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import NOTHING, Manifest
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.lineage import Node, lineage
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.tables import manifests

State = Literal["failed", "tainted", "pending", "anchored", "verified"]
"""Worst first. A tainted step was made from one that failed."""


class Step(Node):
    state: State


class Trail(Frozen):
    subject: Step
    portfolio: str | None
    portfolio_id: str
    steps: tuple[Step, ...]
    """Each after its sources."""


def trail(home: Home, typed: str, audits: Sequence[PastAudit]) -> Trail:
    """`audits` are the past ones that may count, newest first."""
    line = lineage(home, typed)
    nodes = {node.id: node for node in line.nodes}
    owners = (str(node.facts.get("portfolio_id", NOTHING)) for node in line.nodes)
    portfolio_id = next((id for id in owners if id != NOTHING), NOTHING)
    with home.database.reading() as db:
        if line.kind not in ("decision", "override"):
            nodes |= {node.id: node for node in _decision_batches(db, line.nodes)}
        audited: dict[str, State] = {}
        for past in reversed(audits):
            audited |= _outcomes(db, past, nodes, portfolio_id)
    steps: dict[str, Step] = {}
    with gather(home) as evidence:
        for node in nodes.values():
            state = _check(evidence, node, portfolio_id) or audited.get(node.id, "anchored")
            before = {steps[id].state for id in node.sources if id in steps}
            if state != "failed" and before & {"failed", "tainted"}:
                state = "tainted"
            steps[node.id] = Step(**dict(node), state=state)
    return Trail(
        subject=steps[line.id],
        portfolio=line.portfolio,
        portfolio_id=portfolio_id,
        steps=tuple(steps.values()),
    )


def _decision_batches(db: Connection, nodes: Sequence[Node]) -> list[Node]:
    return [
        Node(
            id=batch.id,
            kind=DecisionBatch.kind,
            sources=(node.id,),
            facts=batch.manifest.model_dump(mode="json"),
            anchor=batch.anchor,
        )
        for node in nodes
        if node.kind == "approval"
        for batch in entries.find(db, DecisionBatch, parent_id=node.id)
    ]


def _check(evidence: Evidence, node: Node, portfolio_id: str) -> State | None:
    """None if the chain bears the node out."""
    inspection = Inspection(evidence)
    if node.kind == "record":
        book = Book(inspection, portfolio_id)
        for id in node.sources:
            if inspection.entry(id, Manifest):
                book.verify(evidence.history.events[id], only=bytes.fromhex(node.id))
    elif node.kind in ("decision", "override"):
        if (batch_id := node.facts["batch_id"]) is None:
            return "pending"
        if inspection.entry(str(batch_id), DecisionBatch):
            batch = evidence.history.events[str(batch_id)]
            Log(inspection, portfolio_id, None).verify(batch, only=node.id)
            if not inspection.checked["decision"]:  # The batch that it names does not hold it.
                return "failed"
    elif (entry := inspection.entry(node.id, Manifest)) and (
        entry.manifest.contract == "ModelRegistry"
    ):
        for field in artefacts.fields_of(entry.manifest):
            inspection.artefact(entry, field)
    return "failed" if inspection.failed else "pending" if inspection.codes else None


def _outcomes(
    db: Connection, past: PastAudit, nodes: dict[str, Node], portfolio_id: str
) -> dict[str, State]:
    """What one audit says about the nodes."""
    audit, covered = past.audit, set[str]()
    if past.subject in (LEDGER, portfolio_id):
        covered = set(nodes)
    elif past.subject in nodes:
        covered = {past.subject}
        for node in reversed(nodes.values()):
            # A record's audit reads no other record of its batch.
            if node.id in covered and node.kind != "record":
                covered.update(node.sources)
    head = audit.head.block if audit.head else -1
    state: State = "verified" if audit.verdict == "verified" else "anchored"
    outcomes = {
        id: state
        for id, node in nodes.items()
        if id in covered and node.anchor and node.anchor.block <= head
    }
    blamed = {finding.subject for finding in audit.findings if finding.code not in UNDECIDED}
    if blamed:
        held = versions.of_uids(db, blamed).values()
        numbers = {placed.batch for history in held for placed in history}
        blamed |= {row.id for row in entries.stored(db, manifests.c.number.in_(numbers))}
    return outcomes | dict.fromkeys(blamed & nodes.keys(), "failed")
