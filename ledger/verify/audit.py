"""The audit: it compares a store with its chain and with checkpoints."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.checkpoint import Checkpoint, Head
from scoretrail.ledger.verify.decisions import Rescore
from scoretrail.ledger.verify.evidence import Evidence, Index, Source
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.limits import limits
from scoretrail.ledger.verify.scope import AuditScope
from scoretrail.ledger.verify.verdict import Audit, Coverage, Newer, verdict_of


@dataclass(frozen=True)
class AuditOptions:
    subject: str | None = None
    """A portfolio's name or any ID; None for the whole ledger."""
    checkpoints: Sequence[Checkpoint] = ()
    deep: bool = False
    """Also execute the embedded chain again from genesis, and score every decision again."""
    rescore: Rescore | None = None


def run_audit(
    opening: Callable[[], AbstractContextManager[tuple[Index, Source]]],
    options: AuditOptions,
    execute: Callable[[Inspection], None],
) -> Audit:
    """`execute` runs an embedded chain's blocks again. It needs an EVM, so it is passed in."""
    try:
        with opening() as (index, source):
            return _examine(index, source, options, execute)
    except IntegrityFailure as failure:
        return Audit.stopped(failure.findings)
    except Unavailable as outage:
        return Audit.unavailable(outage)


def _examine(
    index: Index, source: Source, options: AuditOptions, execute: Callable[[Inspection], None]
) -> Audit:
    for checkpoint in options.checkpoints:
        checkpoint.require_registry(index.registry)
    pinned = {checkpoint.head.block for checkpoint in options.checkpoints}
    history = History(index.registry).extended(source.blocks, index.head, pinned, gaps=False)
    inspection = Inspection(Evidence(index, source, history, max(pinned, default=0)))
    history = inspection.history
    for checkpoint in options.checkpoints:
        _check_extends(inspection, checkpoint)
    inspection.require_sound()
    inspection.check_order()
    scope = AuditScope(inspection, options.rescore, deep=options.deep)
    if options.subject is None:
        kind, id = "ledger", None
        scope.check_ledger()
    else:
        kind, id = scope.check_subject(options.subject)
    if options.deep and index.registry.embedded:
        execute(inspection)
    newest = max(
        (checkpoint.head for checkpoint in options.checkpoints),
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
        limits=tuple(limits(inspection, kind, newer, deep=options.deep)),
        coverage=Coverage(
            deep=options.deep,
            checkpoints=tuple(checkpoint.head for checkpoint in options.checkpoints),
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
