"""An audit's view of the transparency log: computed from the blocks, or proved for an excerpt."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.checkpoint import log_fork, log_rollback
from scoretrail.ledger.formats.kinds import CORE_KINDS
from scoretrail.ledger.formats.notes import TreeHead
from scoretrail.ledger.formats.transparency import Leaf, ProvedLeaf, leaf_prefix
from scoretrail.ledger.verify.evidence import Index, Source
from scoretrail.ledger.verify.history import History
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.transparency import LogBuilder, LogState

ALTERED = "log-altered"


def excerpt_of(index: Index, source: Source, base: LogState) -> History:
    """The history up to `base`, with only the entries that are proved to be leaves of its tree."""
    registry, leaves = index.registry, index.log.leaves or ()
    ends = registry.first_block, base.head.block if base.head else registry.first_block
    numbers = sorted({*ends, *base.deployed.values(), *(leaf.block for leaf in leaves)})
    read = History(registry).with_blocks(_numbered(source, numbers), numbers)
    head, prefix, general, last = base.tree_head, leaf_prefix(registry), 0, -1
    for leaf in leaves:
        event = read.events.get(leaf.manifest_id) or read.foreign.get(leaf.manifest_id)
        placed = event and event.anchor.block == leaf.block and leaf.position > last
        if not (event and placed and read.hashes[leaf.block].hex() == leaf.block_hash):
            raise _altered(leaf, "The chain does not have this entry where the log places it.")
        if not leaf.is_in(head, prefix, base.times.setbacks):
            raise _altered(leaf, "The entry is not in the log that was proved.")
        if leaf.general != general:
            raise _altered(leaf, "An earlier approval, schema or other core entry is withheld.")
        general, last = general + (event.kind in CORE_KINDS), leaf.position
    if general != base.general or read.tip != base.head:
        raise IntegrityFailure.of(ALTERED, "log", "The excerpt does not end where the log does.")
    proved = {leaf.manifest_id for leaf in leaves}
    return replace(
        read,
        events={id: event for id, event in read.events.items() if id in proved},
        foreign={id: event for id, event in read.foreign.items() if id in proved},
        times=replace(base.times, first=read.times.first),
    )


def _numbered(source: Source, numbers: Sequence[int]) -> Iterator[RawBlock]:
    for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        own = [number for _, number in run]
        yield from source.blocks(own[0], own[-1])


def _altered(leaf: ProvedLeaf, message: str) -> IntegrityFailure:
    return IntegrityFailure.of(ALTERED, leaf.manifest_id, message)


class ComputedLog:
    """The log from `base` to the history's head, with its root at each of `sizes`."""

    def __init__(
        self, index: Index, history: History, base: LogState, sizes: Collection[int]
    ) -> None:
        claimed, head = index.log, base.tree_head
        self._index, self._history, self.base = index, history, base
        self.leaves: dict[str, Leaf] = {}
        if base.head:  # Only then have they been proved.
            self.leaves |= {leaf.manifest_id: leaf for leaf in claimed.leaves or ()}
        self.roots = {e.size: bytes.fromhex(e.root) for e in claimed.earlier if e.leads_to(head)}
        self.roots[base.size] = head.root
        self._undone: list[Leaf] = []
        builder, wanted = LogBuilder(index.registry, base), {*sizes, claimed.state.size}
        undone = () if index.registry.embedded else claimed.undone
        for leaf, event, _ in builder.follow(history, undone):
            if event:
                self.leaves[event.id] = leaf
            else:
                self._undone.append(leaf)
            if builder.tree.size in wanted:
                self.roots[builder.tree.size] = builder.tree.root()
        self.state = builder.state

    def departure(self, kept: TreeHead) -> Finding | None:
        """How the log fails to extend a checkpoint."""
        if kept.size > self.state.size:
            return log_rollback(kept, self.state.size)
        observed = self.roots.get(kept.size)
        return None if observed == kept.root else log_fork(kept, observed)

    def findings(self) -> Iterator[Finding]:
        """About the stored log, which bundles are proved by and witnesses are shown."""
        stored, history = self._index.log.state, self._history
        # A log that a node's reorganisation has overtaken is put right when it next follows.
        head = stored.head
        is_current = head and history.hashes.get(head.block) == bytes.fromhex(head.hash)
        due = stored.size >= self.base.size and (is_current or history.registry.embedded)
        if due and self.departure(stored.tree_head):
            yield Finding.of(ALTERED, "log", "The stored log has other entries than the chain.")
        for leaf in self._undone:
            if leaf.manifest_id not in self.leaves and leaf.manifest_id not in self._index.pending:
                message = "The log holds this entry, but the chain does not."
                yield Finding.of(ALTERED, leaf.manifest_id, message)

    def remarks(self) -> Iterator[str]:
        if self._undone:
            yield (
                f"The log places {counted(len(self._undone), 'manifest')} in blocks that the chain "
                "has dropped, and again later. A reorganisation does that. A bundle from before it "
                "shows the dropped block's time."
            )
