"""The audit: it compares a store with its chain and with checkpoints."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.checkpoint import (
    Checkpoint,
    Head,
    log_head_of,
    require_same_registry,
)
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.verify import witnesses
from scoretrail.ledger.verify.decisions import Rescore
from scoretrail.ledger.verify.evidence import Evidence, Index, Source, Wanted
from scoretrail.ledger.verify.findings import verdict_of
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.limits import Reach, limits_of_entries, limits_of_reach
from scoretrail.ledger.verify.log_check import ALTERED, ComputedLog, excerpt_of
from scoretrail.ledger.verify.scope import AuditScope, Derive
from scoretrail.ledger.verify.transparency import LogState
from scoretrail.ledger.verify.verdict import (
    Audit,
    Coverage,
    Newer,
    Resumption,
    Witnessed,
)
from scoretrail.ledger.verify.witnesses import TrustedKeys

Opening = Callable[[Wanted], AbstractContextManager[tuple[Index, Source]]]


@dataclass(frozen=True)
class AuditOptions:
    subject: str | None = None
    """A portfolio's name or any ID; None for the whole ledger."""
    checkpoints: Sequence[Checkpoint | Note] = ()
    deep: bool = False
    """Also execute the embedded chain again from genesis, and score every decision again."""
    rescore: Rescore | None = None
    keys: TrustedKeys | None = None
    resume: Resumption | None = None
    derive: Derive | None = None

    def __post_init__(self) -> None:
        if self.resume and self.subject:
            raise BadInput("Only an audit of the whole ledger can resume. Leave the ID out.")
        witnesses.require_whole(self.checkpoints, self.keys)


def run_audit(
    opening: Opening, options: AuditOptions, execute: Callable[[Inspection], None]
) -> Audit:
    """`execute` runs an embedded chain's blocks again. It needs an EVM, so it is passed in.

    One subject is first audited on an excerpt. If that fails, the whole chain says why.
    """
    heads = list(map(log_head_of, options.checkpoints))
    wanted = Wanted(
        subject=options.subject,
        excerpt=bool(options.subject) and not options.deep and None not in heads,
        resume=options.resume.state.size if options.resume else None,
        sizes=tuple(head.size for head in heads if head),
        notes=options.keys is not None,
    )
    while True:
        is_excerpt = wanted.excerpt
        try:
            with opening(wanted) as (index, source):
                is_excerpt &= index.log.leaves is not None
                result = _Examination(index, source, options, wanted).run(execute)
        except IntegrityFailure as failure:
            result = Audit.stopped(failure.findings)
        except Unavailable as outage:
            return Audit.unavailable(outage)
        if not (is_excerpt and result.verdict == "failed"):
            return result
        wanted = wanted.model_copy(update={"excerpt": False})


class _Examination:
    def __init__(self, index: Index, source: Source, options: AuditOptions, wanted: Wanted) -> None:
        self._index, self._options = index, options
        self._kept = [each for each in options.checkpoints if isinstance(each, Checkpoint)]
        for checkpoint in self._kept:
            require_same_registry(checkpoint.registry, index.registry)
        self._notes = options.keys.signed(_parsed(index.log.notes)) if options.keys else []
        self._heads = [
            h for each in (*options.checkpoints, *self._notes) if (h := log_head_of(each))
        ]
        self._is_excerpt = wanted.excerpt and index.log.leaves is not None
        base = index.log.state if self._is_excerpt else LogState()
        if options.resume:
            base = _resumed(index, source, options.resume)
        start = excerpt_of(index, source, base) if base.head else History(index.registry)
        if self._is_excerpt and not base.head:
            raise IntegrityFailure.of(ALTERED, "log", "The excerpt is of no log.")
        pinned = {h.block for h in (*(each.head for each in self._kept), index.log.state.head) if h}
        history = start.extended(source.blocks, index.head, pinned, gaps=False)
        self._log = ComputedLog(index, history, base, [head.size for head in self._heads])
        size = max((head.size for head in self._heads), default=0)
        covered = [leaf.block for leaf in self._log.leaves.values() if leaf.position < size]
        covered += [each.head.block for each in self._kept]
        covered += [base.head.block] if options.resume and base.head else []
        evidence = Evidence(index, source, history, max(covered, default=0))
        evidence.leaves = self._log.leaves if base.head else None
        self._inspection = Inspection(evidence)

    def run(self, execute: Callable[[Inspection], None]) -> Audit:
        inspection, options, index = self._inspection, self._options, self._index
        history, base = inspection.history, self._log.base
        self._check_checkpoints()
        inspection.require_sound()
        inspection.check_order()
        scope = AuditScope(inspection, options.rescore, options.derive, deep=options.deep)
        kind, id = "ledger", None
        if options.subject is None:
            scope.check_ledger(base.head.block if base.head else None)
        else:
            kind, id = scope.check_subject(options.subject)
        if options.deep and index.registry.embedded and not options.resume:
            execute(inspection)
        for finding in () if inspection.failed else self._log.findings():
            inspection.add(finding)
        witnessed, last_seen = self._witnessed(kind, id)
        newer, verdict = self._newer(witnessed), verdict_of(inspection.codes)
        first = base.head.block + 1 if base.head else index.registry.first_block
        blocks = history.head + 1 - first
        if self._is_excerpt:
            blocks += len({leaf.block for leaf in index.log.leaves or ()})
        reach = Reach(kind, options.deep, self._is_excerpt, options.resume)
        own = list(limits_of_entries(inspection, reach))
        earlier = [x for x in (options.resume.limits if options.resume else ()) if x not in own]
        return Audit(
            verdict=verdict,
            findings=tuple(inspection.findings),
            finding_count=inspection.codes.total(),
            subject=kind,
            subject_id=id,
            checked={"block": blocks, **+inspection.checked},
            head=history.tip,
            newer=newer,
            witnessed=tuple(witnessed),
            limits=(
                *limits_of_reach(inspection, reach, newer, has_keys=options.keys is not None),
                *own,
                *(f"From an earlier audit: {limit}" for limit in earlier),
                *witnesses.remarks(options.keys, witnessed, bool(options.checkpoints)),
                *witnesses.restarts([] if options.keys else [index.log.origin]),
                *witnesses.unseen_rollback(last_seen),
                *self._log.remarks(),
            ),
            resume=self._resumption([*earlier, *own])
            if (kind, verdict) == ("ledger", "verified")
            else None,
            coverage=Coverage(
                deep=options.deep and not options.resume,
                has_keys=options.keys is not None,
                extended=frozenset(self._ruled_out()),
                is_resumed=options.resume is not None,
                covered=frozenset(inspection.covered),
                blamed=inspection.blamed,
            ),
        )

    def _check_checkpoints(self) -> None:
        inspection, history = self._inspection, self._inspection.history
        start = self._log.base.head.block if self._log.base.head else -1
        for checkpoint in self._kept:
            head, observed = checkpoint.head, history.hashes.get(checkpoint.head.block)
            if not history.registry.first_block <= head.block <= history.head:
                inspection.add(head.rollback(history.head))
            elif observed and observed.hex() != head.hash:
                inspection.add(head.fork(observed))
            elif head.block < start and not checkpoint.log_head:
                raise BadInput(
                    f"The checkpoint at block {head.block} has format 1, and is older than the "
                    "audit that you resume. Leave it out, or audit the whole ledger against it."
                )
        if not inspection.failed:
            for finding in filter(None, map(self._log.departure, dict.fromkeys(self._heads))):
                inspection.add(finding)
        for key in self._options.keys.witnesses if self._options.keys else ():
            if str(key) in self._index.log.refusals:
                message = "This witness refused the log's last checkpoint: it saw another history."
                inspection.note("checkpoint-refused", key.name, message)

    def _witnessed(self, kind: str, id: str | None) -> tuple[list[Witnessed], list[Witnessed]]:
        """When each witness saw the subject, and when it last saw the log."""
        inspection, keys = self._inspection, self._options.keys
        if keys is None:
            return [], []
        is_wide = kind in ("ledger", "portfolio")
        own = [self._log.leaves.get(each) for each in (id or "", *inspection.holders)]
        size = 0 if is_wide else max((leaf.position + 1 for leaf in own if leaf), default=0)
        first, lacking = keys.earliest(self._notes, size)
        last = [each[-1] for each in keys.cosignatures(self._notes, 0) if each]
        for finding in lacking or witnesses.stale(last):
            inspection.add(finding)
        return last if is_wide else first, last

    def _newer(self, witnessed: Sequence[Witnessed]) -> Newer | None:
        """Than the newest of the auditor's checkpoints, or than what all the witnesses saw."""
        history, leaves = self._inspection.history, self._log.leaves
        sizes = [head.size for each in self._options.checkpoints if (head := log_head_of(each))]
        sizes += [min(each.entries for each in witnessed)] if witnessed else []
        if not (sizes or self._kept):
            return None
        size = max(sizes, default=0)
        block = max((each.head.block for each in self._kept if not each.log_head), default=-1)
        events = [
            event
            for id, event in history.events.items()
            if event.anchor.block > block and id in leaves and leaves[id].position >= size
        ]
        held = [x for x in leaves.values() if x.position < size]
        heads = [Head(block=x.block, hash=x.block_hash) for x in held[-1:]]
        last = max([*heads, *(each.head for each in self._kept)] or [history.tip], key=_block)

        def rows(*kinds: str) -> int:
            return sum(event.arguments["size"] for event in events if event.kind in kinds)

        return Newer(
            checkpoint=last,
            blocks=history.head - last.block,
            entries=len(events),
            records=rows("batch", "amendment"),
            decisions=rows("decision-batch"),
        )

    def _resumption(self, limits: Sequence[str]) -> Resumption:
        """The history may have been cut to what the store held, so the log is computed again."""
        history, state, earlier = self._inspection.history, self._log.state, self._options.resume
        if state.head != history.tip:
            state = ComputedLog(self._index, history, self._log.base, ()).state
        deep = self._options.deep and (earlier is None or earlier.deep)
        return Resumption(
            registry=self._index.registry, state=state, deep=deep, limits=tuple(limits)
        )

    def _ruled_out(self) -> Iterator[tuple[str, str]]:
        resumed = self._options.resume.state if self._options.resume else LogState()
        for head in filter(None, (*(each.head for each in self._kept), resumed.head)):
            yield from ((f"block {head.block}", value) for value in (head.hash, str(head.block)))
        yield from ((f"log size {head.size}", head.root.hex()) for head in self._heads)


def _block(head: Head) -> int:
    return head.block


def _parsed(notes: Sequence[str]) -> list[Note]:
    try:
        return list(map(Note.parse, notes))
    except ValueError as error:
        message = f"A checkpoint of the log cannot be read: {error}."
        raise IntegrityFailure.of("evidence-malformed", "log", message) from None


def _resumed(index: Index, source: Source, resume: Resumption) -> LogState:
    """The auditor's own state, once the chain is seen to have its last block."""
    require_same_registry(resume.registry, index.registry)
    if (head := resume.state.head) is None:
        raise BadInput("The earlier result does not say where it ended.")
    if head.block > index.head[0]:
        raise IntegrityFailure([head.rollback(index.head[0])])
    read = History(index.registry).with_blocks(source.blocks(head.block, head.block), [head.block])
    if read.tip != head:
        raise IntegrityFailure([head.fork(read.hashes[head.block])])
    return resume.state
