"""An audit's view of the transparency log: computed from the blocks, or proved for an excerpt."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.checkpoint import log_fork, log_rollback
from scoretrail.ledger.formats.kinds import CORE_KINDS
from scoretrail.ledger.formats.notes import TreeHead
from scoretrail.ledger.formats.transparency import Leaf, ProvedLeaf, leaf_prefix
from scoretrail.ledger.verify.evidence import Index, Source
from scoretrail.ledger.verify.history import Event, History
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.transparency import LogBuilder, LogState


def excerpt_of(index: Index, source: Source, base: LogState) -> History:
    """The history up to `base`, with only the entries that are proved to be leaves of its tree.

    Each leaf counts the core entries before it, so the excerpt cannot leave one of those out.
    """
    registry, leaves = index.registry, index.log.leaves or ()
    last_block = base.head.block if base.head else registry.first_block
    blocks = {registry.first_block, last_block, *base.deployed.values()}
    numbers = sorted(blocks.union(leaf.block for leaf in leaves))
    read = History(registry).with_blocks(_numbered(source, numbers), numbers)
    head, prefix = base.tree_head, leaf_prefix(registry)
    core, last_position = 0, -1
    for leaf in leaves:
        event = _event_at(read, leaf)
        if event is None or leaf.position <= last_position:
            raise _altered(leaf, "The chain does not have this entry where the log places it.")
        if not leaf.is_in(head, prefix, base.times.setbacks):
            raise _altered(leaf, "The entry is not in the log that was proved.")
        if leaf.general != core:
            raise _altered(leaf, "An earlier approval, schema or other core entry is withheld.")
        if event.kind in CORE_KINDS:
            core += 1
        last_position = leaf.position
    if core != base.general or read.tip != base.head:
        raise IntegrityFailure.of(
            "log-altered", "log", "The excerpt does not end where the log does."
        )
    proved = {leaf.manifest_id for leaf in leaves}
    return replace(
        read,
        events={id: event for id, event in read.events.items() if id in proved},
        foreign={id: event for id, event in read.foreign.items() if id in proved},
        times=replace(base.times, first=read.times.first),
    )


def _event_at(read: History, leaf: Leaf) -> Event | None:
    """The event of a leaf's manifest, if it is in the very block that the leaf names."""
    event = read.events.get(leaf.manifest_id) or read.foreign.get(leaf.manifest_id)
    if event is None or event.anchor.block != leaf.block:
        return None
    return event if read.hashes[leaf.block].hex() == leaf.block_hash else None


def _numbered(source: Source, numbers: Sequence[int]) -> Iterator[RawBlock]:
    """Neighbouring blocks are asked for together."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][-1] == number - 1:
            spans[-1].append(number)
        else:
            spans.append([number])
    for span in spans:
        yield from source.blocks(span[0], span[-1])


def _altered(leaf: ProvedLeaf, message: str) -> IntegrityFailure:
    return IntegrityFailure.of("log-altered", leaf.manifest_id, message)


class ComputedLog:
    """The log from `base` to the history's head, with its root at each of `sizes`."""

    def __init__(
        self, index: Index, history: History, base: LogState, sizes: Collection[int]
    ) -> None:
        claimed, head = index.log, base.tree_head
        self._index, self._history, self.base = index, history, base
        self.leaves: dict[str, Leaf] = {}
        """By their manifests' IDs."""
        if base.head:  # Only then has `excerpt_of` proved the claimed leaves.
            self.leaves |= {leaf.manifest_id: leaf for leaf in claimed.leaves or ()}
        earlier = (each for each in claimed.earlier if each.leads_to(head))
        self.roots = {each.size: bytes.fromhex(each.root) for each in earlier}
        """By the log's size."""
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
        """A finding if the log does not extend this checkpoint."""
        if kept.size > self.state.size:
            return log_rollback(kept, self.state.size)
        observed = self.roots.get(kept.size)
        return None if observed == kept.root else log_fork(kept, observed)

    def findings(self) -> Iterator[Finding]:
        """Compare it with the stored log, which bundles are proved by and witnesses are shown."""
        stored, history = self._index.log.state, self._history
        head = stored.head
        # If a node has dropped the stored log's last block, that log is not yet put right.
        is_on_chain = head and history.hashes.get(head.block) == bytes.fromhex(head.hash)
        can_compare = stored.size >= self.base.size and (is_on_chain or history.registry.embedded)
        if can_compare and self.departure(stored.tree_head):
            yield Finding.of(
                "log-altered", "log", "The stored log has other entries than the chain."
            )
        # An entry that is said to wait must be shown, so that an audit reports it as pending.
        unsent = {row.id for row in self._index.manifests if row.block is None}
        waiting = unsent & self._index.pending
        for leaf in self._undone:
            if leaf.manifest_id not in self.leaves and leaf.manifest_id not in waiting:
                message = "The log holds this entry, but the chain does not."
                yield Finding.of("log-altered", leaf.manifest_id, message)

    def remarks(self) -> Iterator[str]:
        if self._undone:
            yield (
                f"The log places {counted(len(self._undone), 'manifest')} in blocks that the chain "
                "has dropped, and again later. A reorganisation does that. A bundle from before it "
                "shows the dropped block's time."
            )
