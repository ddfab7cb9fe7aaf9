"""A lineage with each step's state of verification."""

import datetime
from collections.abc import Sequence

from pydantic import JsonValue
from sqlalchemy import Connection

from scoretrail.ledger.audit.evidence import Evidence
from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.states import State, States, Status, worst
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import NOTHING, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.lineage import Lineage, Node
from scoretrail.ledger.store import entries

MANY = "batches"
"""The kind of a step that stands for many batches."""
MAX_APART = 3
_ROWS = ("record", "decision", "override")


class Step(Node):
    state: State
    audited: datetime.datetime | None
    """When it was verified."""

    @classmethod
    def of(cls, node: Node, status: Status) -> "Step":
        return cls(**dict(node), **status._asdict())


class Trail(Frozen):
    subject: Step
    portfolio: str | None
    portfolio_id: str
    steps: tuple[Step, ...]
    """Each after its sources."""


def trail(home: Home, line: Lineage, *, passes: bool = True) -> Trail:
    """`line` lacks its snapshots' batches. Without `passes`, no step is shown as verified."""
    owners = (str(node.facts.get("portfolio_id", NOTHING)) for node in line.nodes)
    portfolio_id = next((id for id in owners if id != NOTHING), NOTHING)
    steps: dict[str, Step] = {}
    with gather(home) as evidence, home.database.reading() as db:
        states, nodes = States(home, db, evidence, passes=passes), list(line.nodes)
        for node in nodes:
            if node.kind in _ROWS:
                states.check_row(node, portfolio_id)
        if line.kind not in ("decision", "override"):
            nodes += _decision_batches(db, line.nodes)
        for node in nodes:
            if node.kind == "snapshot" and line.kind not in (
                "schema",
                "record",
                "batch",
                "amendment",
            ):
                batches = _batches(home, db, evidence, states, node)
                steps |= {batch.id: batch for batch in batches}
                sources = (*node.sources, *(batch.id for batch in batches))
                node = node.model_copy(update={"sources": sources})
            is_row = node.kind in _ROWS
            status = states.of_row(node, portfolio_id) if is_row else states.of_entry(node.id)
            steps[node.id] = Step.of(node, status)
    return Trail(
        subject=steps[line.id],
        portfolio=line.portfolio,
        portfolio_id=portfolio_id,
        steps=tuple(steps.values()),
    )


def _batches(
    home: Home, db: Connection, evidence: Evidence, states: States, snapshot: Node
) -> list[Step]:
    """A snapshot's batches. Many share one step, apart from the first few that have failed."""
    entry = entries.linked(db, Snapshot, snapshot.id)
    sizes = Members.decode(home.artefacts.get(entry, "members")).counts()
    failed = [id for id in sizes if states.of_entry(id).state == "failed"]
    steps, sources = [], (entry.manifest.schema_id,)
    for id in list(sizes) if len(sizes) <= MAX_APART else failed[:MAX_APART]:
        event = evidence.history.events.get(id)
        kind, anchor = (event.kind, event.anchor) if event else ("batch", None)
        facts: dict[str, JsonValue] = {"size": sizes.pop(id)}
        node = Node(id=id, kind=kind, sources=sources, facts=facts, anchor=anchor)
        steps.append(Step.of(node, states.of_entry(id)))
    if sizes:
        id, facts = f"batches of {snapshot.id}", {"size": sum(sizes.values()), "count": len(sizes)}
        node = Node(id=id, kind=MANY, sources=sources, facts=facts, anchor=snapshot.anchor)
        steps.append(Step.of(node, worst(map(states.of_entry, sizes))))
    return steps


def _decision_batches(db: Connection, nodes: Sequence[Node]) -> list[Node]:
    return [
        Node(
            id=batch.id,
            kind=DecisionBatch.kind,
            sources=(node.id,),
            facts=batch.manifest.model_dump(mode="json", exclude={"overridden"}),
            anchor=batch.anchor,
        )
        for node in nodes
        if node.kind == "approval"
        for batch in entries.find(db, DecisionBatch, parent_id=node.id)
    ]
