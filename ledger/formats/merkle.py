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


def inclusion_path(leaf_hashes: Sequence[bytes], index: int) -> list[bytes]:
    """The siblings from leaf `index` up to the root."""
    if len(leaf_hashes) <= 1:
        return []
    split = 1 << (len(leaf_hashes) - 1).bit_length() - 1
    left, right = leaf_hashes[:split], leaf_hashes[split:]
    if index < split:
        return [*inclusion_path(left, index), Tree(right).root()]
    return [*inclusion_path(right, index - split), Tree(left).root()]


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
