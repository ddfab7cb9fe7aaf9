"""A lineage laid out from left to right or downwards, as coordinates for inline SVG."""

import datetime
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter

from scoretrail.api.console.pages import address
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.formats.manifests import is_cancellation
from scoretrail.ledger.queries.states import StepState, Verification, worst
from scoretrail.ledger.queries.verified_lineage import (
    MANY,
    MAX_APART,
    VerifiedLineage,
    VerifiedStep,
)

WIDTH, HEIGHT, _ACROSS, _DOWN, _MARGIN = 128, 98, 152, 122, 4
_DETAILS = {
    "schema": "version {version}",
    "snapshot": "{rows:,} records",
    "run": "{recipe:.16}",
    "model": "AUC {metrics[auc]:.3f}",
    "model-export": "{format}",
    "approval": "cut-off {policy[cutoff]:.6}",
    "enrolment": "{name:.16}",
    "decision": "{decision}, {pd:.1%}",
    "override": "{decision}",
}
_TITLES = {
    "model-export": "Model export",
    "enrolment": "Validator",
    "decision-batch": "Decisions",
    "failure": "Failed run",
}


@dataclass
class Box:
    title: str
    detail: str
    note: str
    href: str
    state: StepState
    audited: datetime.datetime | None
    current: bool
    x: int = 0
    y: int = 0


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    edges: list[str]
    width: int
    height: int
    box: tuple[int, int] = WIDTH, HEIGHT


def draw(lineage: VerifiedLineage, user: User, *, down: bool) -> Graph:
    groups = _grouped(lineage)
    key_of = {step.id: key for key, steps in groups.items() for step in steps}
    sources = {
        key: {key_of[id] for step in steps for id in step.sources if id in key_of} - {key}
        for key, steps in groups.items()
    }
    ancestors: dict[str, set[str]] = {}
    columns: dict[str, int] = {}
    for key in TopologicalSorter(sources).static_order():
        further = {above for source in sources[key] for above in ancestors[source]}
        ancestors[key] = sources[key] | further
        sources[key] -= further  # A longer way already shows that link.
        columns[key] = max((columns[source] + 1 for source in sources[key]), default=0)
    for key in groups:  # What has no source stands just before its first use.
        if not sources[key]:
            columns[key] = min((columns[k] - 1 for k in groups if key in sources[k]), default=0)
    boxes, rows = dict[str, Box](), Counter[int]()
    for key in sorted(groups, key=lambda key: (columns[key], not sources[key])):
        box = boxes[key] = _box(lineage, groups[key], user)
        place = columns[key], rows[columns[key]]
        x, y = reversed(place) if down else place
        box.x, box.y = _MARGIN + _ACROSS * x, _MARGIN + _DOWN * y
        rows[columns[key]] += 1
    return Graph(
        list(boxes.values()),
        [
            _edge(boxes[source], boxes[key], down=down)
            for key in boxes
            for source in sorted(sources[key])
        ],
        max(box.x for box in boxes.values()) + WIDTH + _MARGIN,
        max(box.y for box in boxes.values()) + HEIGHT + _MARGIN,
    )


def _grouped(lineage: VerifiedLineage) -> dict[str, list[VerifiedStep]]:
    """Many batches share a box. One that failed keeps its own, so that it can be followed."""
    groups, seen = defaultdict(list), Counter[tuple[str, StepState]]()
    taken = {id for step in lineage.steps if step.kind == "snapshot" for id in step.sources}
    batches = sum(step.kind in ("batch", "amendment") for step in lineage.steps)
    many = lineage.subject.kind in ("record", "schema") and batches > MAX_APART
    for step in lineage.steps:
        seen[step.kind, step.state] += 1
        apart = step.state == "failed" and seen[step.kind, step.state] <= MAX_APART
        key = step.id
        if step.id != lineage.subject.id and not apart:
            if step.kind == "decision-batch":
                key = f"decisions of {step.sources}"
            elif step.kind in ("batch", "amendment") and many and step.id not in taken:
                key = step.kind
        groups[key].append(step)
    return groups


def _box(lineage: VerifiedLineage, steps: list[VerifiedStep], user: User) -> Box:
    first, facts = steps[0], steps[0].facts
    title, note = _TITLES.get(first.kind, first.kind.capitalize()), first.id[:10]
    detail, href = "", address(user, first.kind, first.id)
    with suppress(KeyError):  # What a decision says is left out for some roles.
        detail = _DETAILS.get(first.kind, "").format_map(facts)
    if facts.get("current") != facts.get("decision"):
        detail, note = f"now {facts['current']}", f"was {facts['decision']}"
    if first.kind == "failure" and is_cancellation(str(facts["error"])):
        title = "Cancelled run"
    if "size" in facts:
        size = sum(int(str(step.facts["size"])) for step in steps)
        noun = "decision" if first.kind.startswith("decision-") else "record"
        detail = f"{size:,} {noun}{'s' * (size != 1)}"
        href += "#parts"
    if version := facts.get("record_version"):
        detail = f"{'took' if first.kind == 'snapshot' else 'brought'} version {version}"
    if len(steps) > 1 or "count" in facts:
        count = sum(int(str(step.facts.get("count", 1))) for step in steps)
        title, note = (
            "Batches" if first.kind == "batch" else title,
            f"{count:,} batch{'es' * (count != 1)}",
        )
        detail = f"{count:,} versions" if version else detail
        href = f"/lineage/{_holder(lineage, first)}#parts"
    status = worst(Verification(step.state, step.audited) for step in steps)
    return Box(title, detail, note, href, *status, first.id == lineage.subject.id)


def _holder(lineage: VerifiedLineage, batches: VerifiedStep) -> str:
    """The snapshot, approval, schema or record whose page lists a group's batches."""
    if batches.kind == MANY:
        return next(step.id for step in lineage.steps if batches.id in step.sources)
    return batches.sources[0] if batches.kind == "decision-batch" else lineage.subject.id


def _edge(source: Box, target: Box, *, down: bool) -> str:
    """Straight on, with its bend in the last gap. It ends where the arrow's head begins."""
    if down:
        x, to_x, end = source.x + WIDTH // 2, target.x + WIDTH // 2, target.y - 6
        return f"M{x} {source.y + HEIGHT}V{end - 18}C{x} {end - 6} {to_x} {end - 14} {to_x} {end}"
    y, to_y, end = source.y + HEIGHT // 2, target.y + HEIGHT // 2, target.x - 6
    return f"M{source.x + WIDTH} {y}H{end - 18}C{end - 6} {y} {end - 14} {to_y} {end} {to_y}"
