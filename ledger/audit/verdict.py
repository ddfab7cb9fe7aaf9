"""The audit: it compares a store with its chain and with checkpoints."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from scoretrail.ledger.audit.decisions import Rescore
from scoretrail.ledger.audit.evidence import Evidence, Index, Source
from scoretrail.ledger.audit.gathering import indexed
from scoretrail.ledger.audit.history import History
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.limits import limits
from scoretrail.ledger.audit.report import Audit, Coverage, Newer, verdict_of
from scoretrail.ledger.audit.scope import Scope
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.checkpoint import Checkpoint, Head
from scoretrail.ledger.home import CHAIN, REGISTRY, Home


@dataclass(frozen=True)
class Question:
    subject: str | None = None
    """A portfolio's name or any ID; None for the whole ledger."""
    checkpoints: Sequence[Checkpoint] = ()
    deep: bool = False
    """Also execute the embedded chain again from genesis, and score every decision again."""
    rescore: Rescore | None = None


def audit(
    home: Home,
    subject: str | None = None,
    rescore: Rescore | None = None,
    *,
    checkpoints: Sequence[Checkpoint] = (),
    deep: bool = False,
) -> Audit:
    """Audit a home: the whole ledger, or what `subject` names."""
    if not (home.path / REGISTRY).exists():
        return Audit.unavailable(Unavailable(f"There is no ledger in {home.path} to audit."))
    question = Question(subject, checkpoints, deep, rescore)
    return conduct(partial(indexed, home, wait=True), question, home)


def conduct(
    opening: Callable[[], AbstractContextManager[tuple[Index, Source]]],
    question: Question,
    home: Home | None = None,
) -> Audit:
    try:
        with opening() as (index, source):
            return _examine(index, source, question, home)
    except IntegrityFailure as failure:
        return Audit.stopped(failure.findings)
    except Unavailable as outage:
        return Audit.unavailable(outage)


def _examine(index: Index, source: Source, question: Question, home: Home | None) -> Audit:
    for checkpoint in question.checkpoints:
        checkpoint.require_registry(index.registry)
    pinned = {checkpoint.head.block for checkpoint in question.checkpoints}
    history = History(index.registry).extended(source.blocks, index.head, pinned, gaps=False)
    inspection = Inspection(Evidence(index, source, history, max(pinned, default=0)))
    history = inspection.history
    for checkpoint in question.checkpoints:
        _check_extends(inspection, checkpoint)
    inspection.require_sound()
    inspection.check_order()
    scope = Scope(inspection, question.rescore, deep=question.deep)
    if question.subject is None:
        kind, id = "ledger", None
        scope.check_ledger()
    else:
        kind, id = scope.check_subject(question.subject)
    if question.deep and index.registry.embedded:
        from scoretrail.ledger.audit.execution import execute_again

        execute_again(inspection, home.path / CHAIN if home else None)
    newest = max(
        (checkpoint.head for checkpoint in question.checkpoints),
        key=lambda h: h.block,
        default=None,
    )
    newer = _newer(history, newest) if newest else None
    return Audit(
        verdict=verdict_of(inspection.codes),
        findings=tuple(inspection.findings),
        finding_count=inspection.codes.total(),
        subject=kind,
        subject_id=id,
        checked={"block": history.head + 1 - index.registry.first_block, **+inspection.checked},
        head=history.tip,
        newer=newer,
        limits=tuple(limits(inspection, kind, newer, deep=question.deep)),
        coverage=Coverage(
            deep=question.deep,
            checkpoints=tuple(checkpoint.head for checkpoint in question.checkpoints),
            covered=frozenset(inspection.covered),
            blamed=inspection.blamed,
        ),
    )


def _check_extends(inspection: Inspection, checkpoint: Checkpoint) -> None:
    history, head = inspection.history, checkpoint.head
    if not history.registry.first_block <= head.block <= history.head:
        inspection.add(checkpoint.rollback(history.head))
    elif history.hashes[head.block].hex() != head.hash:
        inspection.add(checkpoint.fork(history.hashes[head.block]))


def _newer(history: History, checkpoint: Head) -> Newer:
    events = [event for event in history.events.values() if event.anchor.block > checkpoint.block]

    def size(*kinds: str) -> int:
        return sum(event.arguments["size"] for event in events if event.kind in kinds)

    return Newer(
        checkpoint=checkpoint,
        blocks=history.head - checkpoint.block,
        entries=len(events),
        records=size("batch", "amendment"),
        decisions=size("decision-batch"),
    )
