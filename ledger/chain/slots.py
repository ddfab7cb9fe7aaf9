"""A contract's storage while a block is made: what py-evm's `AccountStorageDB` does, in two layers.

py-evm passes each slot through six, and encodes it anew at each use, which is most of the cost of
registering a record. Tests hold the blocks that result to those that py-evm alone makes.
"""

from eth.abc import AccountStorageDatabaseAPI, DatabaseAPI
from eth.constants import BLANK_ROOT_HASH
from eth.typing import JournalDBCheckpoint
from eth_hash.auto import keccak
from eth_typing import Hash32

from scoretrail.ledger.chain.storage_trie import StorageTrie, decode_number, encode_number
from scoretrail.ledger.errors import IntegrityFailure


class _Nodes(dict[bytes, bytes]):
    """The new nodes of a trie, which lie over the stored ones."""

    def __init__(self, stored: DatabaseAPI) -> None:
        self._stored = stored

    def __missing__(self, digest: bytes) -> bytes:
        try:
            return self._stored[digest]
        except KeyError:
            message = "This part of the chain's state is missing."
            raise IntegrityFailure.of("chain-broken", digest.hex(), message) from None


class _Settled(dict[int, int]):
    """The values that no revert can change any more. They are read from the trie when needed."""

    def __init__(self, stored: DatabaseAPI, root: bytes) -> None:
        self.nodes = _Nodes(stored)
        self.trie = StorageTrie(self.nodes, root)

    def __missing__(self, slot: int) -> int:
        value = self[slot] = decode_number(self.trie[keccak.hasher(slot.to_bytes(32))])
        return value

    def write(self, slot: int, value: int) -> None:
        key, self[slot] = keccak.hasher(slot.to_bytes(32)), value
        if value:
            self.trie[key] = encode_number(value)
        else:
            del self.trie[key]


class Slots(AccountStorageDatabaseAPI):
    def __init__(self, nodes: DatabaseAPI, root: Hash32) -> None:
        self._nodes, self._root = nodes, root
        self._settled = _Settled(nodes, root)
        self._written: dict[int, int] = {}
        """By this transaction."""
        self._at_start = self._settled
        """It differs from `_settled` if this transaction has deleted the contract."""
        self._checkpoints: dict[JournalDBCheckpoint, tuple[_Settled, dict[int, int]]] = {}

    def get(self, slot: int, from_journal: bool = True) -> int:
        if from_journal and slot in self._written:
            return self._written[slot]
        return self._settled[slot]

    def set(self, slot: int, value: int) -> None:
        self._written[slot] = value

    def delete(self) -> None:
        self._settled, self._written = _Settled(self._nodes, BLANK_ROOT_HASH), {}

    def record(self, checkpoint: JournalDBCheckpoint) -> None:
        self._checkpoints[checkpoint] = self._settled, dict(self._written)

    def discard(self, checkpoint: JournalDBCheckpoint) -> None:
        """py-evm records no checkpoint here until the contract's first write."""
        self._settled, self._written = self._checkpoints.pop(checkpoint, (self._at_start, {}))

    def commit(self, checkpoint: JournalDBCheckpoint) -> None:
        self._checkpoints.pop(checkpoint, None)

    def lock_changes(self) -> None:
        for slot, value in self._written.items():
            if value != self._settled[slot]:
                self._settled.write(slot, value)
        self._at_start, self._written, self._checkpoints = self._settled, {}, {}

    make_storage_root = lock_changes

    @property
    def has_changed_root(self) -> bool:
        return self.get_changed_root() != self._root

    def get_changed_root(self) -> Hash32:
        return self._settled.trie.root_hash

    def persist(self, db: DatabaseAPI) -> None:
        self._root = self.get_changed_root()
        db.update(self._settled.nodes)

    def get_accessed_slots(self) -> frozenset[int]:
        return frozenset(self._settled)
