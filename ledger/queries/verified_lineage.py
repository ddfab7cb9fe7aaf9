"""A lineage with each step's state of verification."""

import datetime
from collections.abc import Sequence

from pydantic import JsonValue
from sqlalchemy import Connection

from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.manifests import NOTHING, Snapshot
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries.lineage import Lineage, LineageStep
from scoretrail.ledger.queries.states import States, StepState, Verification, worst
from scoretrail.ledger.store import entries
from scoretrail.ledger.verify.evidence import Evidence

MANY = "batches"
"""The kind of a step that stands for many batches."""
MAX_APART = 3
_ROWS = ("record", "decision", "override")


class VerifiedStep(LineageStep):
    state: StepState
    audited: datetime.datetime | None
    """When it was verified."""

    @classmethod
    def of(cls, node: LineageStep, status: Verification) -> "VerifiedStep":
        return cls(**dict(node), **status._asdict())


class VerifiedLineage(Frozen):
    subject: VerifiedStep
    portfolio: str | None
    portfolio_id: str
    steps: tuple[VerifiedStep, ...]
    """Each after its sources."""


def verified_lineage(home: Home, line: Lineage, *, passes: bool = True) -> VerifiedLineage:
    """`line` lacks its snapshots' batches. Without `passes`, no step is shown as verified."""
    owners = (str(node.facts.get("portfolio_id", NOTHING)) for node in line.nodes)
    portfolio_id = next((id for id in owners if id != NOTHING), NOTHING)
    steps: dict[str, VerifiedStep] = {}
    with load_evidence(home) as evidence, home.database.reading() as db:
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
            steps[node.id] = VerifiedStep.of(node, status)
    return VerifiedLineage(
        subject=steps[line.id],
        portfolio=line.portfolio,
        portfolio_id=portfolio_id,
        steps=tuple(steps.values()),
    )


def _batches(
    home: Home, db: Connection, evidence: Evidence, states: States, snapshot: LineageStep
) -> list[VerifiedStep]:
    """A snapshot's batches. Many share one step, apart from the first few that have failed."""
    entry = entries.linked(db, Snapshot, snapshot.id)
    sizes = Members.decode(home.artefacts.get(entry, "members")).counts()
    failed = [id for id in sizes if states.of_entry(id).state == "failed"]
    steps, sources = [], (entry.manifest.schema_id,)
    for id in list(sizes) if len(sizes) <= MAX_APART else failed[:MAX_APART]:
        event = evidence.history.events.get(id)
        kind, anchor = (event.kind, event.anchor) if event else ("batch", None)
        facts: dict[str, JsonValue] = {"size": sizes.pop(id)}
        node = LineageStep(id=id, kind=kind, sources=sources, facts=facts, anchor=anchor)
        steps.append(VerifiedStep.of(node, states.of_entry(id)))
    if sizes:
        id, facts = f"batches of {snapshot.id}", {"size": sum(sizes.values()), "count": len(sizes)}
        node = LineageStep(id=id, kind=MANY, sources=sources, facts=facts, anchor=snapshot.anchor)
        steps.append(VerifiedStep.of(node, worst(map(states.of_entry, sizes))))
    return steps


def _decision_batches(db: Connection, nodes: Sequence[LineageStep]) -> list[LineageStep]:
    return [
        LineageStep(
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
