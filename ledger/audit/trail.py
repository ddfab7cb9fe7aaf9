"""A lineage with each step's state of verification.

Manifests are checked against the chain on every call. A batch's records are too many for that, so
a step is `verified` only by a past audit that covered it, and `anchored` until then.
"""

from collections.abc import Sequence
from typing import Literal

from pydantic import JsonValue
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
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import NOTHING, Manifest, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.lineage import Node, lineage
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.tables import manifests

State = Literal["failed", "tainted", "pending", "anchored", "verified"]
"""Worst first. A tainted step was made from one that failed."""
MANY = "batches"
"""The kind of a step that stands for many batches."""
MAX_APART = 3
_BATCH_KINDS = ("batch", "amendment")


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
    line = lineage(home, typed, with_batches=False)
    owners = (str(node.facts.get("portfolio_id", NOTHING)) for node in line.nodes)
    portfolio_id = next((id for id in owners if id != NOTHING), NOTHING)
    nodes, steps, audited = dict[str, Node](), dict[str, Step](), dict[str, State]()
    with gather(home) as evidence, home.database.reading() as db:
        blames = [_blamed(db, past) for past in audits]
        for node in line.nodes:
            if node.kind == "snapshot" and line.kind not in ("schema", "record", *_BATCH_KINDS):
                batches = _batches(home, db, evidence, node, set().union(*blames))
                nodes |= {batch.id: batch for batch in batches}
                node = node.model_copy(
                    update={"sources": (*node.sources, *(b.id for b in batches))}
                )
            nodes[node.id] = node
        if line.kind not in ("decision", "override"):
            nodes |= {node.id: node for node in _decision_batches(db, line.nodes)}
        for past, blamed in reversed(list(zip(audits, blames, strict=True))):
            audited |= _outcomes(past, nodes, portfolio_id)
            audited |= {id: "failed" for id, node in nodes.items() if blamed & _parts(node)}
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


def _batches(
    home: Home, db: Connection, evidence: Evidence, snapshot: Node, blamed: set[str]
) -> list[Node]:
    """A snapshot's batches. Many share one node, apart from the first few that are in doubt."""
    entry = entries.linked(db, Snapshot, snapshot.id)
    sizes = Members.decode(home.artefacts.get(entry, "members")).counts()
    doubtful = [id for id in sizes if id in blamed or not _is_held(evidence, id)]
    nodes, sources = [], (entry.manifest.schema_id,)
    for id in list(sizes) if len(sizes) <= MAX_APART else doubtful[:MAX_APART]:
        event = evidence.history.events.get(id)
        kind, anchor = (event.kind, event.anchor) if event else ("batch", None)
        facts: dict[str, JsonValue] = {"size": sizes.pop(id)}
        nodes.append(Node(id=id, kind=kind, sources=sources, facts=facts, anchor=anchor))
    if sizes:
        facts = {
            "size": sum(sizes.values()),
            "count": len(sizes),
            "doubtful": [*doubtful[MAX_APART:]],
        }
        id = f"batches of {snapshot.id}"
        nodes.append(Node(id=id, kind=MANY, sources=sources, facts=facts, anchor=snapshot.anchor))
    return nodes


def _is_held(evidence: Evidence, id: str) -> bool:
    row = evidence.manifests.get(id)
    return bool(row and id in evidence.history.events and manifest_id(row.kind, row.body) == id)


def _parts(node: Node) -> set[str]:
    """The IDs by which a node can fail."""
    doubtful = node.facts.get("doubtful")
    return set(map(str, doubtful)) if isinstance(doubtful, list) else {node.id}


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
    if node.kind == MANY:
        for id in _parts(node):
            inspection.entry(id, Manifest)
    elif node.kind == "record":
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


def _outcomes(past: PastAudit, nodes: dict[str, Node], portfolio_id: str) -> dict[str, State]:
    """The state of each node that an audit covered, unless it has a finding."""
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
    return {
        id: state
        for id, node in nodes.items()
        if id in covered and node.anchor and node.anchor.block <= head
    }


def _blamed(db: Connection, past: PastAudit) -> set[str]:
    """The subjects of an audit's findings, with the batches of those that are records."""
    blamed = {finding.subject for finding in past.audit.findings if finding.code not in UNDECIDED}
    if not blamed:
        return blamed
    numbers = {placed.batch for held in versions.of_uids(db, blamed).values() for placed in held}
    return blamed | {row.id for row in entries.stored(db, manifests.c.number.in_(numbers))}
