"""Computes the transparency log from a chain's events, for its operator and its auditor alike."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Self

from pydantic import model_validator

from scoretrail.contracts.builds import RegistryName
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.blocks import Address, Count, Registry
from scoretrail.ledger.formats.checkpoint import Head
from scoretrail.ledger.formats.kinds import CORE_KINDS, RECORD_KINDS
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.formats.notes import TreeHead
from scoretrail.ledger.formats.transparency import (
    Leaf,
    Path,
    hexes,
    leaf_prefix,
    unhexed,
)
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.verify.history import Event, History
from scoretrail.ledger.verify.timing import BlockTimes


class LogState(Frozen):
    """All that is needed to go on from a block without reading the ones before it."""

    head: Head | None = None
    size: Count = 0
    peaks: Path = ()
    general: Count = 0
    records: dict[str, Count] = {}
    """How many batches, amendments and erasures each portfolio has."""
    deployed: dict[RegistryName, Count] = {}
    keys: tuple[Address, ...] = ()
    times: BlockTimes = BlockTimes()

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.tree()
        return self

    @property
    def tree_head(self) -> TreeHead:
        return TreeHead(self.size, self.tree().root())

    def tree(self) -> merkle.Tree:
        return merkle.Tree.resumed(self.size, unhexed(self.peaks))

    def history(self, registry: Registry, events: Iterable[Event] = ()) -> History:
        """One that ends here, and has only these of the events so far."""
        return History(
            registry,
            events={event.id: event for event in sorted(events, key=lambda each: each.order)},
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


def logged(history: History) -> list[Event]:
    """The installation's own events, and the schemas of others, which its batches may follow."""
    schemas = history.of("schema", foreign=True)
    return sorted([*history.events.values(), *schemas], key=lambda event: event.order)


def portfolio_of(event: Event) -> str:
    return str(event.arguments.get("portfolio_id", NOTHING))


class LogBuilder:
    def __init__(self, registry: Registry, state: LogState) -> None:
        self.tree, self._prefix, self._state = state.tree(), leaf_prefix(registry), state
        self._general, self._records = state.general, Counter(state.records)

    def follow(self, history: History, undone: Collection[Leaf] = ()) -> Iterator[Appended]:
        """Append the events after the state's block. A leaf that was undone keeps its position."""
        start, setbacks = self._state.head.block if self._state.head else -1, history.times.setbacks
        kept = {leaf.position: leaf for leaf in undone}
        for event in [*(e for e in logged(history) if e.anchor.block > start), None]:
            while leaf := kept.get(self.tree.size):
                yield Appended(leaf, None, self.tree.append(leaf.hash(self._prefix, ())))
            if event:
                leaf = Leaf.model_construct(
                    position=self.tree.size,
                    manifest_id=event.id,
                    block=event.anchor.block,
                    block_hash=history.hashes[event.anchor.block].hex(),
                    general=self._general,
                    records=self._records[portfolio_of(event)],
                )
                self._general += event.kind in CORE_KINDS
                self._records[portfolio_of(event)] += event.kind in RECORD_KINDS
                yield Appended(leaf, event, self.tree.append(leaf.hash(self._prefix, setbacks)))
        self._state = LogState(
            head=history.tip,
            size=self.tree.size,
            peaks=hexes(self.tree.peaks),
            general=self._general,
            records=+self._records,
            deployed=history.deployed,
            keys=history.keys,
            times=history.times,
        )

    @property
    def state(self) -> LogState:
        """After the last history that was followed to its end."""
        return self._state
