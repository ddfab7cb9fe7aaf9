"""The transparency log: an RFC 9162 tree with a leaf for each manifest, in the order of the chain.

Its root stands for the whole ledger, and a path of about twenty hashes ties one manifest to that.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StringConstraints

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.blocks import Count, Registry
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.encoding import canonical, tag
from scoretrail.ledger.formats.manifests import Hash
from scoretrail.ledger.formats.moments import spelled
from scoretrail.ledger.formats.notes import TreeHead
from scoretrail.ledger.frozen import Frozen

MAX_LINK_BYTES = 1 << 30
ASK_FOR_LINK = "Ask the lender for the link between them: `scoretrail link`."
RECENT = 100
"""How many of the newest leaves a checkpoint carries."""
Hex = Annotated[str, StringConstraints(pattern="^(?:[0-9a-f]{2})*$")]
Path = Annotated[tuple[Hash, ...], Field(max_length=64)]


class ClockSetback(NamedTuple):
    """A block that is dated before its parent. Only the embedded chain can have one."""

    block: Count
    time: Count
    parent_time: Count

    def __str__(self) -> str:
        return (
            f"The operator's clock went back at block {self.block:,}, from "
            f"{spelled(self.parent_time)} to {spelled(self.time)}. It was wrong on one side of "
            "that block, and nothing here shows on which."
        )


class Leaf(Frozen):
    """By its counts, a reader of a few leaves can see that no earlier one is withheld."""

    position: Count
    manifest_id: Hash
    block: Count
    block_hash: Hash
    general: Count
    """How many core entries came before it. General entries are not counted, despite the name."""
    records: Count
    """How many batches, amendments and erasures of its portfolio came before it."""

    def hash(self, prefix: bytes, setbacks: Sequence[ClockSetback]) -> bytes:
        earlier = [list(each) for each in setbacks if each.block <= self.block]
        about = [self.manifest_id, self.block_hash, self.general, self.records, earlier]
        return merkle.leaf_hash(prefix + canonical(about))


def leaf_prefix(registry: Registry) -> bytes:
    """It binds each leaf to one chain, one set of contracts and one account."""
    return tag("log-leaf") + sha256(canonical(registry.model_dump(mode="json"))).digest()


class ProvedLeaf(Leaf):
    path: Path

    def is_in(self, head: TreeHead, prefix: bytes, setbacks: Sequence[ClockSetback]) -> bool:
        node = self.hash(prefix, setbacks)
        return merkle.includes(head.root, head.size, self.position, node, unhexed(self.path))


class Tail(Frozen):
    """A tree as the peaks of its older part and its newest leaves.

    It gives the root at each of the last sizes, so checkpoints that lie close need no link.
    """

    start: Count
    peaks: Path
    leaves: Annotated[tuple[Hash, ...], Field(max_length=10 * RECENT)]

    def tree(self) -> merkle.Tree:
        """Raises ValueError if the peaks do not fit the start."""
        tree = merkle.Tree.resumed(self.start, unhexed(self.peaks))
        for leaf in unhexed(self.leaves):
            tree.append(leaf)
        return tree

    def roots(self) -> dict[int, bytes]:
        tree = merkle.Tree.resumed(self.start, unhexed(self.peaks))
        roots = {tree.size: tree.root()}
        for leaf in unhexed(self.leaves):
            tree.append(leaf)
            roots[tree.size] = tree.root()
        return roots


class Consistency(Frozen):
    """An earlier state of the log, and the proof that a later one extends it."""

    size: Count
    root: Hash
    proof: Path

    def leads_to(self, head: TreeHead) -> bool:
        return merkle.extends(self.size, bytes.fromhex(self.root), *head, unhexed(self.proof))


class Link(Frozen):
    """Shows which checkpoints and bundles belong to one history. It need not be trusted."""

    format: Literal["scoretrail/link/1"] = "scoretrail/link/1"
    size: Count
    root: Hash
    earlier: Annotated[tuple[Consistency, ...], Field(max_length=1000)]
    headers: tuple[Hex, ...] = ()
    """Consecutive ones, for a checkpoint or a bundle of format 1, which knows no log."""

    @classmethod
    def read(cls, data: bytes) -> Self:
        link = read_document(cls, "link", data, MAX_LINK_BYTES)
        head = TreeHead(link.size, bytes.fromhex(link.root))
        if not all(each.leads_to(head) for each in link.earlier):
            raise BadInput("The link is damaged: its proofs do not hold. Ask for it again.")
        return link

    def roots(self) -> dict[int, bytes]:
        own = {self.size: bytes.fromhex(self.root)}
        return {each.size: bytes.fromhex(each.root) for each in self.earlier} | own


def unhexed(hashes: Sequence[str]) -> list[bytes]:
    return list(map(bytes.fromhex, hashes))


def hexes(parts: Sequence[bytes]) -> tuple[str, ...]:
    return tuple(part.hex() for part in parts)
