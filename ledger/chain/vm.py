"""The embedded chain's virtual machine: Cancun, with a faster storage trie and a true clock."""

import sys
from typing import Any

from eth.abc import AccountStorageDatabaseAPI, BlockHeaderAPI
from eth.consensus.noproof import NoProofConsensus
from eth.db.account import AccountDB
from eth.db.batch import BatchDB
from eth.db.cache import CacheDB
from eth.db.journal import JournalDB
from eth.db.storage import AccountStorageDB, StorageLookup
from eth.vm.forks.cancun import CancunVM
from eth.vm.forks.cancun.state import CancunState
from eth_hash.auto import keccak
from eth_hash.utils import load_backend
from eth_typing import Address, Hash32

from scoretrail.ledger.chain.storage_trie import StorageTrie

# Seven times as fast as the default, for a tenth of an import. It has no wheels beyond Linux.
if sys.platform == "linux":
    keccak.hasher = load_backend("pysha3").keccak256


class _Lookup(StorageLookup):
    """Reads and writes share one trie, so that the nodes read for a check serve the write."""

    _trie: Any = None

    def _get_read_trie(self) -> Any:
        if self._trie is None:
            self._trie_nodes_batch = BatchDB(self._db, read_through_deletes=True)
            self._trie = StorageTrie(self._trie_nodes_batch, self._starting_root_hash)
        return self._trie

    def _get_write_trie(self) -> Any:
        self._write_trie = self._get_read_trie()
        return self._write_trie

    def _initialize_to_root_hash(self, root_hash: Hash32) -> None:
        super()._initialize_to_root_hash(root_hash)
        self._trie = None

    def new_trie(self) -> int:
        index = super().new_trie()
        self._trie = None
        return index

    def rollback_trie(self, trie_index: int) -> None:
        super().rollback_trie(trie_index)
        self._trie = self._write_trie


class _Accounts(AccountDB):
    def _get_address_store(self, address: Address) -> AccountStorageDatabaseAPI:
        if address not in self._account_stores:
            root = self._get_storage_root(address)
            store = AccountStorageDB(self._raw_store_db, root, address)
            # py-evm has no hook for the lookup, so the layers over it are laid again.
            store._storage_lookup = _Lookup(self._raw_store_db, root, address)
            store._storage_cache = CacheDB(store._storage_lookup)
            store._locked_changes = JournalDB(store._storage_cache)
            store._journal_storage = JournalDB(store._locked_changes)
            self._account_stores[address] = store
        return self._account_stores[address]


class _State(CancunState):
    account_db_class = _Accounts


class EmbeddedVM(CancunVM):
    consensus_class = NoProofConsensus
    _state_class = _State

    @classmethod
    def validate_header(cls, header: BlockHeaderAPI, parent_header: BlockHeaderAPI) -> None:
        """A block bears the clock's time, so it may share its parent's second, or precede it.

        If times had to rise, one write with the clock ahead would misdate every later block.
        """
        super().validate_header(header.copy(timestamp=parent_header.timestamp + 1), parent_header)
