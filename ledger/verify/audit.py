"""Where an audit starts: it reads the chain, and compares a store with it.

It proves that the chain hashes up to its head (`history`), that this history extends the auditor's
checkpoints (`checkpoints`), and that the store holds the subject just as the chain committed it
(`scope`). It trusts nothing that the store says. It takes on trust only what the auditor brings:
checkpoints, keys, and the result of an earlier audit. `limits` words what it left unchecked.
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from scoretrail.ledger.errors import BadInput, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.checkpoint import Checkpoint, log_head_of, require_same_registry
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.verify import limits, witnesses
from scoretrail.ledger.verify.checkpoints import AuditorsCheckpoints, Sightings
from scoretrail.ledger.verify.decisions import Rescore
from scoretrail.ledger.verify.entry_check import Derive, Portfolios
from scoretrail.ledger.verify.evidence import Evidence, Index, Source, Wanted
from scoretrail.ledger.verify.expected import Expected, flag, trust_options
from scoretrail.ledger.verify.findings import verdict_of
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.log_check import ComputedLog, excerpt_of
from scoretrail.ledger.verify.period_audit import PeriodAudit
from scoretrail.ledger.verify.period_figures import PeriodFigures
from scoretrail.ledger.verify.scope import AuditScope
from scoretrail.ledger.verify.signers import Signers
from scoretrail.ledger.verify.transparency import LogState
from scoretrail.ledger.verify.verdict import Audit, Coverage, Resumption
from scoretrail.ledger.verify.witnesses import TrustedKeys

Opening = Callable[[Wanted], AbstractContextManager[tuple[Index, Source]]]
"""Opens a store, which may be a home or someone else's server."""
Execute = Callable[[Inspection], None]
"""Executes an embedded chain's blocks again. It needs an EVM, so it is passed in."""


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
    validators: tuple[str, ...] = ()
    """As `signers.parse_addresses` gives them."""
    period: DecisionPeriod | None = None
    """Only the decisions of the subject, a portfolio, that are dated in it."""
    sample: Sample | None = None
    """Of the period's decisions, to be replayed."""
    personal: bool = False

    def __post_init__(self) -> None:
        if self.period and not self.subject:
            raise BadInput("A period and its sample are of one portfolio's decisions. Name it.")
        if self.resume and self.subject:
            raise BadInput("Only an audit of the whole ledger can resume. Leave the ID out.")
        witnesses.require_whole(self.checkpoints, self.keys)

    def command(self) -> str:
        """The one that audits like this, with the auditor's own files still to be named."""
        words = ["scoretrail", "audit", *filter(None, [self.subject])]
        words += Expected(self.period, self.sample, self.validators).options()
        words += trust_options(self.checkpoints, self.keys)
        switches = {"deep": self.deep, "personal": self.personal}
        words += [flag(name) for name, is_on in switches.items() if is_on]
        return shlex.join([*words, flag("resume"), "RESULT"] if self.resume else words)


def run_audit(opening: Opening, options: AuditOptions, execute: Execute) -> Audit:
    """One subject is first audited on an excerpt of the chain, which has only its own blocks.

    An excerpt may fail just because it is too small. The whole chain then gives the verdict.
    """
    wanted = _wanted(options)
    result, was_excerpt = _attempt(opening, wanted, options, execute)
    if was_excerpt and result.verdict == "failed":
        whole_chain = wanted.model_copy(update={"excerpt": False})
        result, _ = _attempt(opening, whole_chain, options, execute)
    return result


def _attempt(
    opening: Opening, wanted: Wanted, options: AuditOptions, execute: Execute
) -> tuple[Audit, bool]:
    """The result, and whether it rests on an excerpt. A store may give all, whatever is wanted."""
    is_excerpt = wanted.excerpt
    try:
        with opening(wanted) as (index, source):
            is_excerpt = wanted.excerpt and index.log.leaves is not None
            return _Examination(index, source, options, is_excerpt).run(execute), is_excerpt
    except IntegrityFailure as failure:
        return Audit.stopped(failure.findings), is_excerpt
    except Unavailable as outage:
        return Audit.unavailable(outage), is_excerpt


def _wanted(options: AuditOptions) -> Wanted:
    """An excerpt is proved by the log, so it will not do for a checkpoint that has no log."""
    log_heads = [log_head_of(each) for each in options.checkpoints]
    return Wanted(
        subject=options.subject,
        excerpt=bool(options.subject) and not options.deep and None not in log_heads,
        resume=options.resume.state.size if options.resume else None,
        sizes=tuple(head.size for head in log_heads if head),
        notes=options.keys is not None,
        period=options.period,
        sample=options.sample,
    )


class _Examination:
    """One pass over what a store has handed over."""

    def __init__(
        self, index: Index, source: Source, options: AuditOptions, is_excerpt: bool
    ) -> None:
        self._index = index
        self._options = options
        self._is_excerpt = is_excerpt
        self._checkpoints = AuditorsCheckpoints(index, options.checkpoints, options.keys)
        self._base = self._find_base(source)
        """Every block after this state of the log is read. Up to it, only an excerpt is."""
        history = self._read_history(source)
        sizes = [head.size for head in self._checkpoints.log_heads]
        self._log = ComputedLog(index, history, self._base, sizes)
        self._inspection = Inspection(self._evidence(source, history))
        self._period: PeriodFigures | None = None
        self._limits_of_period: list[str] = []

    def run(self, execute: Execute) -> Audit:
        inspection, options = self._inspection, self._options
        self._checkpoints.check(inspection, self._log)
        inspection.require_sound()
        inspection.check_order()
        kind, id = self._check_subject()
        if options.deep and self._index.registry.embedded and not options.resume:
            execute(inspection)
        if not inspection.failed:  # Any other failure would show in the stored log a second time.
            for finding in self._log.findings():
                inspection.add(finding)
        sightings = self._checkpoints.check_cosigned(inspection, self._log_size_holding(kind, id))
        signers = Signers(options.validators, self._approvals(kind, id))
        for finding in signers.findings():
            inspection.add(finding)
        return self._result(kind, id, sightings, signers)

    def _find_base(self, source: Source) -> LogState:
        if self._options.resume:
            _require_extension_of(self._options.resume, self._index, source)
            return self._options.resume.state
        if not self._is_excerpt:
            return LogState()
        if self._index.log.state.head is None:
            raise IntegrityFailure.of("log-altered", "log", "The excerpt is of no log.")
        return self._index.log.state

    def _read_history(self, source: Source) -> History:
        index = self._index
        if self._base.head:
            start = excerpt_of(index, source, self._base)
        else:
            start = History(index.registry)
        to_compare = {head.block for head in self._checkpoints.blocks}
        if index.log.state.head:
            to_compare.add(index.log.state.head.block)
        return start.extended(source.blocks, index.head, to_compare, gaps=False)

    def _evidence(self, source: Source, history: History) -> Evidence:
        covered = self._checkpoints.last_covered_block(self._log)
        if self._options.resume and self._base.head:
            covered = max(covered, self._base.head.block)
        evidence = Evidence(self._index, source, history, covered)
        if self._base.head:
            evidence.leaves, evidence.excerpt_size = self._log.leaves, self._base.size
        return evidence

    def _check_subject(self) -> tuple[str, str | None]:
        """Returns the subject's kind and its whole ID."""
        options = self._options
        if options.period and options.subject:
            return "period", self._check_period(options.subject, options.period)
        scope = AuditScope(self._inspection, options.rescore, options.derive, deep=options.deep)
        if options.subject is not None:
            return scope.check_subject(options.subject)
        scope.check_ledger(after=self._base.head.block if self._base.head else None)
        return "ledger", None

    def _check_period(self, portfolio: str, period: DecisionPeriod) -> str:
        options, id = self._options, Portfolios(self._inspection).get(portfolio)
        audit = PeriodAudit(self._inspection, period, options.sample)
        self._period = audit.check(
            id, options.rescore, options.derive, deep=options.deep, personal=options.personal
        )
        self._limits_of_period = list(audit.tally.limits(self._period))
        return id

    def _approvals(self, kind: str, id: str | None) -> dict[str, str]:
        """The signer of each approval that the subject rests on, or that approves it as a model.

        Every excerpt has all approvals, so a resumed audit holds the earlier ones to the keys too.
        """
        inspection = self._inspection
        found = [e for e in inspection.history.of(Review.kind) if e.arguments["approved"]]
        if self._period:
            deciding = {each.review_id for each in self._period.approvals}
            found = [each for each in found if each.id in deciding]
        elif kind == Model.kind:
            reviews = ((each, inspection.apart().entry(each.id, Review)) for each in found)
            # One that cannot be read could name the model in a segment.
            found = [each for each, entry in reviews if not entry or id in entry.manifest.links]
        elif kind != "ledger":
            found = [each for each in found if each.id in inspection.covered]
        return {each.id: f"0x{each.arguments['validator']}" for each in found}

    def _log_size_holding(self, kind: str, id: str | None) -> int | None:
        """The size that the log had once it held the subject. None if the subject still grows."""
        if kind in ("ledger", "portfolio", "period"):
            return None
        leaves = self._log.leaves
        ids = {id, *self._inspection.holders}
        return max((leaves[each].position + 1 for each in ids if each in leaves), default=0)

    def _result(self, kind: str, id: str | None, sightings: Sightings, signers: Signers) -> Audit:
        inspection, options = self._inspection, self._options
        verdict = verdict_of(inspection.codes)
        newer = self._checkpoints.newer(inspection.history, self._log, sightings.of_subject)
        reach = limits.Reach(kind, options.deep, self._is_excerpt, options.resume)
        lasting = list(limits.of_entries(inspection, reach))
        inherited = options.resume.limits if options.resume else ()
        inherited = tuple(limit for limit in inherited if limit not in lasting)
        resumption = None
        if kind == "ledger" and verdict == "verified":
            resumption = self._resumption((*inherited, *lasting))
        return Audit(
            verdict=verdict,
            findings=tuple(inspection.findings),
            finding_count=inspection.codes.total(),
            subject=kind,
            subject_id=id,
            checked=self._counts(),
            head=inspection.history.tip,
            newer=newer,
            witnessed=tuple(sightings.of_subject),
            validators=signers.pinned,
            signers=signers.addresses,
            period=self._period,
            limits=(
                *limits.of_reach(inspection.history, reach, newer, has_keys=bool(options.keys)),
                *signers.limits(),
                *self._limits_of_period,
                *lasting,
                *("From an earlier audit: " + limit for limit in inherited),
                *self._limits_of_log(sightings),
            ),
            resume=resumption,
            coverage=self._coverage(),
        )

    def _counts(self) -> dict[str, int]:
        """How many blocks were read, and how many of each other kind were checked."""
        base, index = self._base.head, self._index
        first_block = base.block + 1 if base else index.registry.first_block
        blocks = self._inspection.history.head + 1 - first_block
        if self._is_excerpt:
            blocks += len({leaf.block for leaf in index.log.leaves or ()})
        checked = {kind: count for kind, count in self._inspection.checked.items() if count > 0}
        return {"block": blocks, **checked}

    def _limits_of_log(self, sightings: Sightings) -> Iterator[str]:
        keys = self._options.keys
        has_checkpoint = bool(self._options.checkpoints)
        yield from witnesses.limits(
            keys, self._index.log.origin, sightings.of_subject, has_checkpoint=has_checkpoint
        )
        yield from witnesses.unseen_rollback(sightings.last)
        yield from self._log.remarks()

    def _resumption(self, lasting_limits: tuple[str, ...]) -> Resumption:
        history, earlier = self._inspection.history, self._options.resume
        state = self._log.state
        if state.head != history.tip:  # `Evidence` has ended the history where the store ends.
            state = ComputedLog(self._index, history, self._base, ()).state
        deep = self._options.deep and (earlier is None or earlier.deep)
        return Resumption(
            registry=self._index.registry, state=state, deep=deep, limits=lasting_limits
        )

    def _coverage(self) -> Coverage:
        options = self._options
        return Coverage(
            deep=options.deep and not options.resume,
            has_keys=options.keys is not None,
            extended=frozenset(self._ruled_out()),
            is_resumed=options.resume is not None,
            covered=frozenset(self._inspection.covered),
            blamed=self._inspection.blamed,
        )

    def _ruled_out(self) -> Iterator[tuple[str, str]]:
        """The subject and expected value of each fork or rollback that this audit looked for."""
        heads = list(self._checkpoints.blocks)
        if self._options.resume and self._base.head:
            heads.append(self._base.head)
        for head in heads:
            yield f"block {head.block}", head.hash
            yield f"block {head.block}", str(head.block)
        for log_head in self._checkpoints.log_heads:
            yield f"log size {log_head.size}", log_head.root.hex()


def _require_extension_of(earlier: Resumption, index: Index, source: Source) -> None:
    """The chain still has the block at which the auditor's earlier result ends."""
    require_same_registry(earlier.registry, index.registry)
    head = earlier.state.head
    if head is None:
        raise BadInput("The earlier result does not say where it ended.")
    last_block, _ = index.head
    if head.block > last_block:
        raise IntegrityFailure([head.rollback(last_block)])
    read = History(index.registry).with_blocks(source.blocks(head.block, head.block), [head.block])
    if read.tip != head:
        raise IntegrityFailure([head.fork(read.hashes[head.block])])
