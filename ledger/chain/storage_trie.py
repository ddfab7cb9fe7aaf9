"""A contract's storage trie that takes a transaction's writes all at once.

py-evm rewrites and rehashes the whole path to the root for each slot, which is two thirds of the
cost of a batch. This trie gives the same root and nodes, and encodes each changed node once.

Keys are hashes, so all have 64 nibbles, held here as hexadecimal text. A *reference* is the RLP of
a child as its parent holds it: empty, a hash, or the node itself when that is under 32 bytes.
"""

import re
from collections.abc import MutableMapping
from itertools import groupby
from os.path import commonprefix

from eth_hash.auto import keccak
from eth_typing import Hash32
from trie.constants import BLANK_NODE_HASH
from trie.hexary import HexaryTrie

_EMPTY = b"\x80"
_ITEMS = re.compile(
    b"|".join(
        [rb"\xa0.{32}", rb"[\x00-\x80]"]
        + [rb"[\x%x\x%x].{%d}" % (0x80 + size, 0xC0 + size, size) for size in range(1, 56)]
    ),
    re.DOTALL,
)
"""Each item of a node, none of which is over 55 bytes. Most are hashes, or empty."""
_MOST_BRANCHES = 60_000
_branches: dict[bytes, list[bytes]] = {}
"""The branches that this process has made, for the next block. Each is under its own hash, so
none can be stale or false."""
Change = tuple[str, bytes]


class StorageTrie:
    """The part of `HexaryTrie` that py-evm's storage uses."""

    def __init__(self, nodes: MutableMapping[bytes, bytes], root_hash: bytes) -> None:
        self._nodes = nodes
        self._root = root_hash
        self._pending: dict[bytes, bytes] = {}
        self._decoded: dict[bytes, list[bytes]] = {}

    def __getitem__(self, key: bytes) -> bytes:
        if key in self._pending:
            return self._pending[key]
        path, reference = key.hex(), self._root_reference()
        while reference != _EMPTY:
            node = self._node(reference)
            if len(node) == 17:
                reference, path = node[int(path[0], 16)], path[1:]
                continue
            prefix = _nibbles(node[0])
            if not path.startswith(prefix):
                break
            reference, path = node[1], path[len(prefix) :]
            if not path:
                return _payload(reference)
        return b""

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._pending[key] = value

    def __delitem__(self, key: bytes) -> None:
        # Deleting is rare, and has to merge nodes, so the library does it.
        trie = HexaryTrie(self._nodes, self.root_hash)
        del trie[key]
        self._root = trie.root_hash

    @property
    def root_hash(self) -> Hash32:
        if self._pending:
            if len(_branches) > _MOST_BRANCHES:
                _branches.clear()
            changes = sorted((key.hex(), _string(value)) for key, value in self._pending.items())
            # A root holds a whole key or two children, so it is never short enough to be inlined.
            self._root = self._insert(self._root_reference(), 0, changes)[1:]
            self._pending = {}
        return Hash32(self._root)

    def _root_reference(self) -> bytes:
        return _EMPTY if self._root == BLANK_NODE_HASH else b"\xa0" + self._root

    def _insert(self, reference: bytes, depth: int, changes: list[Change]) -> bytes:
        """The subtree at `depth` after `changes`, which are sorted and all lie under it."""
        if reference == _EMPTY:
            key, value = changes[0]
            if len(changes) == 1:
                return self._lead(key[depth:], value, depth)
            return self._graft(key[depth:], value, depth, changes[1:])
        node = self._node(reference)
        if len(node) == 17:
            _branches.pop(reference, None)
            return self._branch(list(node), depth, changes)
        return self._graft(_nibbles(node[0]), node[1], depth, changes)

    def _graft(self, prefix: str, below: bytes, depth: int, changes: list[Change]) -> bytes:
        """Apply `changes` to the leaf or extension that leads by `prefix` to `below`."""
        if not changes:
            return self._lead(prefix, below, depth)
        ends = [prefix, changes[0][0][depth:], changes[-1][0][depth:]]
        is_apart = prefix[:1] != ends[1][:1]
        shared = "" if is_apart else commonprefix(ends)  # noqa: RUF071 (nibbles, not paths)
        fork = depth + len(shared)
        if fork == 64:
            return self._lead(prefix, changes[0][1], depth)
        if shared == prefix:
            return self._lead(prefix, self._insert(below, fork, changes), depth)
        children = [_EMPTY] * 17
        nibble, rest = prefix[len(shared)], prefix[len(shared) + 1 :]
        same_way = [change for change in changes if change[0][fork] == nibble]
        children[int(nibble, 16)] = self._graft(rest, below, fork + 1, same_way)
        others = [change for change in changes if change[0][fork] != nibble]
        return self._lead(shared, self._branch(children, fork, others), depth)

    def _branch(self, children: list[bytes], depth: int, changes: list[Change]) -> bytes:
        for nibble, group in groupby(changes, lambda change: change[0][depth]):
            index = int(nibble, 16)
            children[index] = self._insert(children[index], depth + 1, list(group))
        reference = self._store(b"".join(children))
        _branches[reference] = children
        return reference

    def _lead(self, prefix: str, below: bytes, depth: int) -> bytes:
        """A leaf if `prefix` completes a key, and otherwise an extension, if one is needed."""
        is_leaf = depth + len(prefix) == 64
        if not prefix and not is_leaf:
            return below
        flags = ("20", "3") if is_leaf else ("00", "1")
        return self._store(_string(bytes.fromhex(flags[len(prefix) % 2] + prefix)) + below)

    def _store(self, items: bytes) -> bytes:
        if len(items) < 56:
            node = bytes([0xC0 + len(items)]) + items
        else:
            width = 1 if len(items) < 256 else 2
            node = bytes([0xF7 + width]) + len(items).to_bytes(width) + items
        if len(node) < 32:
            return node
        digest = keccak.hasher(node)
        self._nodes[digest] = node
        return b"\xa0" + digest

    def _node(self, reference: bytes) -> list[bytes]:
        """The RLP of each of a node's items."""
        items = _branches.get(reference) or self._decoded.get(reference)
        if items is None:
            node = self._nodes[reference[1:]] if reference[0] == 0xA0 else reference
            start = 1 if node[0] < 0xF8 else node[0] - 0xF6
            items = self._decoded[reference] = _ITEMS.findall(node, start)
        return items


def encode_number(number: int) -> bytes:
    return _string(number.to_bytes((number.bit_length() + 7) // 8))


def decode_number(value: bytes) -> int:
    """A slot that is not in the trie holds zero."""
    return int.from_bytes(_payload(value)) if value else 0


def _string(data: bytes) -> bytes:
    return data if len(data) == 1 and data[0] < 0x80 else bytes([0x80 + len(data)]) + data


def _payload(item: bytes) -> bytes:
    return item if item[0] < 0x80 else item[1:]


def _nibbles(item: bytes) -> str:
    packed = _payload(item).hex()
    return packed[1:] if packed[0] in "13" else packed[2:]
