"""RFC 9162 Merkle trees over SHA-256.

A tree of any size is made of full subtrees, one for each set bit of that size: 11 leaves make
subtrees of 8, 2 and 1. Their roots are the tree's peaks. An inclusion proof shows that a leaf is in
a tree, and a consistency proof that a larger tree starts with all the leaves of a smaller one.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Self

Span = tuple[int, int]
"""The leaves from one index up to, and without, another."""
HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()
_LEAF_PREFIX, _PARENT_PREFIX = b"\x00", b"\x01"


def leaf_hash(data: bytes) -> bytes:
    return sha256(_LEAF_PREFIX + data).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(_PARENT_PREFIX + left + right).digest()


class Tree:
    """A tree that grows leaf by leaf, and keeps only its peaks."""

    def __init__(self, leaf_hashes: Iterable[bytes] = ()) -> None:
        self.size = 0
        self.peaks: list[bytes] = []
        self.extend(list(leaf_hashes))

    @classmethod
    def resumed(cls, size: int, peaks: Sequence[bytes]) -> Self:
        if len(peaks) != size.bit_count():
            raise ValueError("a tree has one peak for each bit of its size")
        tree = cls()
        tree.size, tree.peaks = size, list(peaks)
        return tree

    def append(self, node: bytes) -> list[bytes]:
        """Returns the roots of the full subtrees that end with this leaf, from itself upward."""
        completed = [node]
        index = self.size
        while index % 2:  # The node is a right child, so it completes its parent.
            node = _parent(self.peaks.pop(), node)
            completed.append(node)
            index //= 2
        self.peaks.append(node)
        self.size += 1
        return completed

    def extend(self, nodes: Sequence[bytes]) -> None:
        """Append many leaves, a level at a time, which takes half as long."""
        level, size, lower = list(nodes), self.size, []
        self.size += len(level)
        while level:
            if size % 2:  # This level's peak has been waiting for its sibling.
                level.insert(0, self.peaks.pop())
            if len(level) % 2:
                lower.append(level.pop())
            level, size = _level_above(level), size // 2
        self.peaks += reversed(lower)

    def root(self) -> bytes:
        return joined(self.peaks)


def joined(peaks: Sequence[bytes]) -> bytes:
    """The root over full subtrees, given from the left."""
    if not peaks:
        return EMPTY_ROOT
    node = peaks[-1]
    for peak in reversed(peaks[:-1]):
        node = _parent(peak, node)
    return node


def _largest_power_of_two(at_most: int) -> int:
    return 1 << (at_most.bit_length() - 1)


def full_subtrees(span: Span) -> list[Span]:
    """The full subtrees that make up a node of a tree, from the left."""
    start, end = span
    spans = []
    while start < end:
        width = _largest_power_of_two(end - start)
        spans.append((start, start + width))
        start += width
    return spans


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The nodes of an inclusion proof, from the leaf's sibling upward."""
    start, end = 0, size
    siblings = []
    while end - start > 1:
        middle = start + _largest_power_of_two(end - start - 1)
        if index < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return siblings[::-1]


def consistency_spans(old: int, new: int) -> list[Span]:
    """The nodes of a consistency proof: the old tree's last peak, and that peak's path."""
    if old in (0, new):
        return []
    peak_start, _ = full_subtrees((0, old))[-1]
    last_leafs_path = inclusion_spans(old - 1, new)
    above_peak = [(start, end) for start, end in last_leafs_path if not peak_start <= start < old]
    if peak_start == 0:
        return above_peak  # The old tree is its one peak, and the verifier has its root.
    return [(peak_start, old), *above_peak]


def extends(old: int, old_root: bytes, new: int, new_root: bytes, proof: Sequence[bytes]) -> bool:
    """Whether `proof` shows that the tree of `new` leaves starts with that of `old`."""
    if old > new:
        return False
    spans = consistency_spans(old, new)
    if len(proof) != len(spans) or not _are_hashes(proof):
        return False
    if old == new:
        return old_root == new_root
    if old == 0:
        return old_root == EMPTY_ROOT
    nodes = list(zip(spans, proof, strict=True))
    if old.bit_count() == 1:
        last_peak = old_root
    else:
        _, last_peak = nodes.pop(0)
    # Both roots are computed from that peak. Nodes to its right belong only to the new tree.
    earlier = later = last_peak
    for (start, _), node in nodes:
        if start < old:
            earlier, later = _parent(node, earlier), _parent(node, later)
        else:
            later = _parent(later, node)
    return earlier == old_root and later == new_root


def _level_above(level: Sequence[bytes]) -> list[bytes]:
    """A last node with no sibling moves up as it is."""
    pairs = zip(level[::2], level[1::2], strict=False)
    above = [sha256(_PARENT_PREFIX + left + right).digest() for left, right in pairs]
    if len(level) % 2:
        above.append(level[-1])
    return above


def root(leaf_hashes: Sequence[bytes]) -> bytes:
    level = leaf_hashes
    while len(level) > 1:
        level = _level_above(level)
    return level[0] if level else EMPTY_ROOT


def inclusion_paths(leaf_hashes: Sequence[bytes], indices: Sequence[int]) -> list[list[bytes]]:
    """For each index, the siblings from that leaf up to the root."""
    paths: list[list[bytes]] = [[] for _ in indices]
    level = leaf_hashes
    while len(level) > 1:
        for path, index in zip(paths, indices, strict=True):
            sibling = index - 1 if index % 2 else index + 1
            if sibling < len(level):
                path.append(level[sibling])
        level = _level_above(level)
        indices = [index // 2 for index in indices]
    return paths


def inclusion_path(leaf_hashes: Sequence[bytes], index: int) -> list[bytes]:
    return inclusion_paths(leaf_hashes, [index])[0]


def includes(root: bytes, size: int, index: int, node: bytes, path: Sequence[bytes]) -> bool:
    """Whether `path` leads from the leaf hash `node`, number `index` of `size`, to `root`."""
    if not 0 <= index < size or not _are_hashes([node, *path]):
        return False
    siblings = list(reversed(path))
    last = size - 1
    while last:
        is_right_child = index % 2 == 1
        # The last node of a level has no sibling when it is a left child.
        if is_right_child or index < last:
            if not siblings:
                return False
            sibling = siblings.pop()
            node = _parent(sibling, node) if is_right_child else _parent(node, sibling)
        index //= 2
        last //= 2
    return not siblings and node == root


def _are_hashes(nodes: Iterable[bytes]) -> bool:
    return all(len(node) == HASH_BYTES for node in nodes)
