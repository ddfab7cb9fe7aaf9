"""RFC 9162 Merkle trees over SHA-256."""

from collections.abc import Iterable, Sequence
from hashlib import sha256


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """A tree that grows leaf by leaf, and keeps only the roots of its full subtrees."""

    def __init__(self, leaf_hashes: Iterable[bytes] = ()) -> None:
        self.size = 0
        self._peaks: list[bytes] = []
        for node in leaf_hashes:
            self.append(node)

    def append(self, node: bytes) -> None:
        carry = self.size
        while carry & 1:
            node = _parent(self._peaks.pop(), node)
            carry >>= 1
        self._peaks.append(node)
        self.size += 1

    def root(self) -> bytes:
        if not self._peaks:
            return sha256().digest()
        node = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            node = _parent(peak, node)
        return node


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
