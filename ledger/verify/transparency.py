"""Computes the transparency log from a chain's events, for its operator and its auditor alike."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Self

from pydantic import model_validator

from scoretrail.contracts.builds import RegistryName
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.blocks import Address, Count, Registry
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.kinds import CORE_KINDS, RECORD_KINDS
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.formats.notes import TreeHead
from scoretrail.ledger.formats.transparency import Leaf, Path, hexes, leaf_prefix, unhexed
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.verify.history import Event, History
from scoretrail.ledger.verify.timing import BlockTimes


class LogState(Frozen):
    """All that is needed to go on from a block without reading the ones before it."""

    head: Head | None = None
    size: Count = 0
    peaks: Path = ()
    """The roots of the tree's full subtrees, which are all that appending needs."""
    general: Count = 0
    """How many core entries it has."""
    records: dict[str, Count] = {}
    """How many batches, amendments and erasures each portfolio has."""
    deployed: dict[RegistryName, Count] = {}
    keys: tuple[Address, ...] = ()
    times: BlockTimes = BlockTimes()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.tree()  # It refuses peaks that do not fit the size.
        return self

    @property
    def tree_head(self) -> TreeHead:
        return TreeHead(self.size, self.tree().root())

    def tree(self) -> merkle.Tree:
        return merkle.Tree.resumed(self.size, unhexed(self.peaks))

    def history(self, registry: Registry) -> History:
        """A history that goes on from here, and has none of the events so far."""
        return History(
            registry,
            hashes={self.head.block: bytes.fromhex(self.head.hash)} if self.head else {},
            deployed=self.deployed,
            keys=self.keys,
            times=self.times,
        )


class Appended(NamedTuple):
    leaf: Leaf
    event: Event | None
    """None for a leaf whose block a reorganisation undid."""
    nodes: list[bytes]
    """The leaf's hash, and the roots of the full subtrees that it completes."""


def logged(history: History) -> list[Event]:
    """The installation's own events, and the schemas of others, which its batches may follow."""
    schemas = history.of("schema", foreign=True)
    return sorted([*history.events.values(), *schemas], key=lambda event: event.order)


def portfolio_of(event: Event) -> str:
    return str(event.arguments.get("portfolio_id", NOTHING))


class LogBuilder:
    def __init__(self, registry: Registry, state: LogState) -> None:
        self.tree, self._prefix = state.tree(), leaf_prefix(registry)
        self._core, self._records = state.general, Counter(state.records)
        self.state = state
        """The log after the last history that was followed to its end."""

    def follow(self, history: History, undone: Collection[Leaf] = ()) -> Iterator[Appended]:
        """Append the events after the state's block. A leaf that was undone keeps its position."""
        start = self.state.head.block if self.state.head else -1
        undone_at = {leaf.position: leaf for leaf in undone}
        yield from self._append_undone(undone_at)
        for event in logged(history):
            if event.anchor.block > start:
                yield self._append(event, history)
                yield from self._append_undone(undone_at)
        self.state = LogState(
            head=history.tip,
            size=self.tree.size,
            peaks=hexes(self.tree.peaks),
            general=self._core,
            records=dict(self._records),
            deployed=history.deployed,
            keys=history.keys,
            times=history.times,
        )

    def _append(self, event: Event, history: History) -> Appended:
        portfolio_id = portfolio_of(event)
        leaf = Leaf.model_construct(
            position=self.tree.size,
            manifest_id=event.id,
            block=event.anchor.block,
            block_hash=history.hashes[event.anchor.block].hex(),
            general=self._core,
            records=self._records[portfolio_id],
        )
        if event.kind in CORE_KINDS:
            self._core += 1
        if event.kind in RECORD_KINDS:
            self._records[portfolio_id] += 1
        nodes = self.tree.append(leaf.hash(self._prefix, history.times.setbacks))
        return Appended(leaf, event, nodes)

    def _append_undone(self, undone_at: Mapping[int, Leaf]) -> Iterator[Appended]:
        """Only a node can undo a block, and a node's clock never goes back."""
        while leaf := undone_at.get(self.tree.size):
            yield Appended(leaf, None, self.tree.append(leaf.hash(self._prefix, setbacks=())))
