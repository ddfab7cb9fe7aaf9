"""RFC 9162 Merkle trees over SHA-256."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Self

Span = tuple[int, int]
"""The leaves from one index up to, and without, another."""


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """A tree that grows leaf by leaf, and keeps only the roots of its full subtrees."""

    def __init__(self, leaf_hashes: Iterable[bytes] = ()) -> None:
        self.size = 0
        self.peaks: list[bytes] = []
        for node in leaf_hashes:
            self.append(node)

    @classmethod
    def resumed(cls, size: int, peaks: Sequence[bytes]) -> Self:
        if len(peaks) != size.bit_count():
            raise ValueError("a tree has one peak for each bit of its size")
        tree = cls()
        tree.size, tree.peaks = size, list(peaks)
        return tree

    def append(self, node: bytes) -> list[bytes]:
        """Returns the roots of the full subtrees that end with this leaf, from itself upward."""
        carry, completed = self.size, [node]
        while carry & 1:
            completed.append(node := _parent(self.peaks.pop(), node))
            carry >>= 1
        self.peaks.append(node)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return joined(self.peaks)


def joined(peaks: Sequence[bytes]) -> bytes:
    """The root over full subtrees, given from the left."""
    if not peaks:
        return sha256().digest()
    node = peaks[-1]
    for peak in reversed(peaks[:-1]):
        node = _parent(peak, node)
    return node


def full_subtrees(span: Span) -> list[Span]:
    """Those that make up a node of a tree, from the left."""
    (start, end), spans = span, []
    while start < end:
        spans.append((start, start := start + (1 << (end - start).bit_length() - 1)))
    return spans


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The nodes of an inclusion proof."""
    start, end, spans = 0, size, []
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        spans.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return spans[::-1]


def consistency_spans(old: int, new: int) -> list[Span]:
    """The nodes of a consistency proof: the old tree's last peak, and that peak's path."""
    if old in (0, new):
        return []
    peak = full_subtrees((0, old))[-1]
    path = [span for span in inclusion_spans(old - 1, new) if not peak[0] <= span[0] < old]
    return [peak] * bool(peak[0]) + path


def extends(old: int, old_root: bytes, new: int, new_root: bytes, proof: Sequence[bytes]) -> bool:
    """Whether `proof` shows that the tree of `new` leaves starts with that of `old`."""
    if old > new or len(proof) != len(spans := consistency_spans(old, new)):
        return False
    if not spans:
        return old_root == (new_root if old == new else joined([]))
    nodes = list(zip(spans, proof, strict=True))
    earlier = later = nodes.pop(0)[1] if old.bit_count() > 1 else old_root
    for (start, _), node in nodes:
        if start < old:
            earlier, later = _parent(node, earlier), _parent(node, later)
        else:
            later = _parent(later, node)
    return all(len(node) == 32 for node in proof) and (earlier, later) == (old_root, new_root)


def _above(level: Sequence[bytes]) -> list[bytes]:
    """A last node with no sibling moves up as it is."""
    pairs = zip(level[::2], level[1::2], strict=False)
    return [*[sha256(b"\x01" + a + b).digest() for a, b in pairs], *level[len(level) & ~1 :]]


def root(leaf_hashes: Sequence[bytes]) -> bytes:
    while len(leaf_hashes) > 1:
        leaf_hashes = _above(leaf_hashes)
    return leaf_hashes[0] if leaf_hashes else sha256().digest()


def inclusion_paths(leaf_hashes: Sequence[bytes], indices: Sequence[int]) -> list[list[bytes]]:
    """For each index, the siblings from that leaf up to the root."""
    paths: list[list[bytes]] = [[] for _ in indices]
    level, height = list(leaf_hashes), 0
    while len(level) > 1:
        for path, index in zip(paths, indices, strict=True):
            sibling = index >> height ^ 1
            path += level[sibling : sibling + 1]
        level, height = _above(level), height + 1
    return paths


def inclusion_path(leaf_hashes: Sequence[bytes], index: int) -> list[bytes]:
    return inclusion_paths(leaf_hashes, [index])[0]


def includes(root: bytes, size: int, index: int, node: bytes, path: Sequence[bytes]) -> bool:
    """Whether `path` leads from the leaf hash `node`, number `index` of `size`, to `root`."""
    if not 0 <= index < size or any(len(part) != 32 for part in (node, *path)):
        return False
    siblings = list(reversed(path))
    last = size - 1
    while last:
        # The last node of a level has no sibling when it is a left child.
        if index & 1 or index < last:
            if not siblings:
                return False
            sibling = siblings.pop()
            node = _parent(sibling, node) if index & 1 else _parent(node, sibling)
        index >>= 1
        last >>= 1
    return not siblings and node == root
