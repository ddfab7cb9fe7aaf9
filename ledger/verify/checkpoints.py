"""Compares the history that an audit has read with the auditor's own checkpoints and keys.

It proves that the history extends every checkpoint that the auditor kept, and every one that the
log's key has signed. So nothing up to those was rewritten or rolled back. It takes the auditor's
checkpoints and keys on trust, and counts how much is newer than they are.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.checkpoint import (
    Checkpoint,
    Head,
    log_head_of,
    require_same_registry,
)
from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.legacy.headers import require_resumable
from scoretrail.ledger.formats.manifests import Amendment, Batch
from scoretrail.ledger.formats.notes import Note, TreeHead
from scoretrail.ledger.verify import witnesses
from scoretrail.ledger.verify.evidence import Index
from scoretrail.ledger.verify.history import Event, History
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.log_check import ComputedLog
from scoretrail.ledger.verify.verdict import Newer, Witnessed
from scoretrail.ledger.verify.witnesses import TrustedKeys


class Sightings(NamedTuple):
    """From each of the auditor's witnesses that has cosigned."""

    of_subject: Sequence[Witnessed] = ()
    """Its first cosignature that covers the subject, or for a ledger or a portfolio its last."""
    last: Sequence[Witnessed] = ()


class AuditorsCheckpoints:
    def __init__(
        self, index: Index, kept: Sequence[Checkpoint | Note], keys: TrustedKeys | None
    ) -> None:
        """`kept` are the auditor's own. With `keys`, those that the lender shows count too."""
        self._keys = keys
        self._refusals = index.log.refusals
        self._with_blocks = [each for each in kept if isinstance(each, Checkpoint)]
        for checkpoint in self._with_blocks:
            require_same_registry(checkpoint.registry, index.registry)
        self._notes = keys.signed(_read_notes(index.log.notes)) if keys else []
        self._kept_log_heads = [head for head in map(log_head_of, kept) if head]
        self.blocks = [checkpoint.head for checkpoint in self._with_blocks]
        """The blocks that the chain must have."""
        self.log_heads: list[TreeHead] = self._kept_log_heads + [note.head for note in self._notes]
        """The sizes and roots that the log must once have had."""

    def last_covered_block(self, log: ComputedLog) -> int:
        """The last block that any of them covers. The store must hold all up to there."""
        size = max((head.size for head in self.log_heads), default=0)
        by_log = [leaf.block for leaf in log.leaves.values() if leaf.position < size]
        return max([*by_log, *(head.block for head in self.blocks)], default=0)

    def check(self, inspection: Inspection, log: ComputedLog) -> None:
        for checkpoint in self._with_blocks:
            _check_chain_extends(inspection, checkpoint, log.base.head)
        if not inspection.failed:  # The log would only repeat the chain's fork or rollback.
            self._check_log_extends(inspection, log)
        self._check_no_witness_refused(inspection)

    def check_cosigned(self, inspection: Inspection, size: int | None) -> Sightings:
        """Each witness has cosigned the log's first `size` entries, and has cosigned lately.

        `size` is None for a subject that goes on growing, which is a ledger or a portfolio.
        """
        if self._keys is None:
            return Sightings()
        first, lacking = self._keys.earliest(self._notes, size or 0)
        last = self._keys.latest(self._notes)
        for finding in lacking or witnesses.stale(last):
            inspection.add(finding)
        return Sightings(last if size is None else first, last)

    def newer(
        self, history: History, log: ComputedLog, witnessed: Sequence[Witnessed]
    ) -> Newer | None:
        """What came after the auditor's newest checkpoint, and after all witnesses had looked."""
        sizes = [head.size for head in self._kept_log_heads]
        if witnessed:
            sizes.append(min(each.entries for each in witnessed))
        if not sizes and not self.blocks:
            return None
        covered_size = max(sizes, default=0)
        without_log = [each.head.block for each in self._with_blocks if each.log_head is None]
        covered_block = max(without_log, default=-1)
        events = [
            event
            for id, event in history.events.items()
            if id in log.leaves
            and log.leaves[id].position >= covered_size
            and event.anchor.block > covered_block
        ]
        newest = self._newest_covered_head(log, covered_size) or history.tip
        return Newer(
            checkpoint=newest,
            blocks=history.head - newest.block,
            entries=len(events),
            records=_count_rows(events, Batch.kind, Amendment.kind),
            decisions=_count_rows(events, DecisionBatch.kind),
        )

    def _newest_covered_head(self, log: ComputedLog, size: int) -> Head | None:
        heads = list(self.blocks)
        if covered := [leaf for leaf in log.leaves.values() if leaf.position < size]:
            heads.insert(0, Head(block=covered[-1].block, hash=covered[-1].block_hash))
        return max(heads, key=lambda head: head.block, default=None)

    def _check_log_extends(self, inspection: Inspection, log: ComputedLog) -> None:
        for head in dict.fromkeys(self.log_heads):
            if finding := log.departure(head):
                inspection.add(finding)

    def _check_no_witness_refused(self, inspection: Inspection) -> None:
        if self._keys is None:
            return
        for key in self._keys.witnesses:
            if str(key) in self._refusals:
                message = "This witness refused the log's last checkpoint: it saw another history."
                inspection.note("checkpoint-refused", key.name, message)


def _check_chain_extends(inspection: Inspection, kept: Checkpoint, start: Head | None) -> None:
    """The chain has the checkpoint's block. Before `start`, only the log can show that."""
    history, head = inspection.history, kept.head
    observed = history.hashes.get(head.block)
    if not history.registry.first_block <= head.block <= history.head:
        inspection.add(head.rollback(history.head))
    elif observed and observed.hex() != head.hash:
        inspection.add(head.fork(observed))
    elif start:
        require_resumable(kept, start.block)


def _read_notes(notes: Sequence[str]) -> list[Note]:
    try:
        return [Note.parse(note) for note in notes]
    except ValueError as error:
        message = f"A checkpoint of the log cannot be read: {error}."
        raise IntegrityFailure.of("evidence-malformed", "log", message) from None


def _count_rows(events: Sequence[Event], *kinds: str) -> int:
    return sum(event.arguments["size"] for event in events if event.kind in kinds)
