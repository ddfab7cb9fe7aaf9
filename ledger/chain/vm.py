"""The embedded chain's virtual machine: Cancun, with lighter storage, and a true clock."""

from eth.abc import AccountStorageDatabaseAPI, BlockHeaderAPI
from eth.consensus.noproof import NoProofConsensus
from eth.db.account import AccountDB
from eth.typing import JournalDBCheckpoint
from eth.vm.forks.cancun import CancunVM
from eth.vm.forks.cancun.state import CancunState
from eth_typing import Address

from scoretrail.ledger.chain.slots import Slots


class _Accounts(AccountDB):
    """Slots and their values come from the machine's stack, so they need no validation here."""

    def _get_address_store(self, address: Address) -> AccountStorageDatabaseAPI:
        if (store := self._account_stores.get(address)) is None:
            nodes, root = self._raw_store_db.wrapped_db, self._get_storage_root(address)
            store = self._account_stores[address] = Slots(nodes, root)
        return store

    def get_storage(self, address: Address, slot: int, from_journal: bool = True) -> int:
        return self._get_address_store(address).get(slot, from_journal)

    def set_storage(self, address: Address, slot: int, value: int) -> None:
        self._dirty_accounts.add(address)
        self._get_address_store(address).set(slot, value)

    def is_storage_warm(self, address: Address, slot: int) -> bool:
        return (address, slot) in self._warm

    def mark_storage_warm(self, address: Address, slot: int) -> None:
        self._warm[address, slot] = None

    def _reset_access_counters(self) -> None:
        super()._reset_access_counters()
        self._warm: dict[tuple[Address, int], None] = {}
        """The slots that this transaction has used, in order. A revert forgets the later ones."""
        self._warm_counts: dict[JournalDBCheckpoint, int] = {}

    def record(self) -> JournalDBCheckpoint:
        checkpoint = super().record()
        self._warm_counts[checkpoint] = len(self._warm)
        return checkpoint

    def discard(self, checkpoint: JournalDBCheckpoint) -> None:
        super().discard(checkpoint)
        while len(self._warm) > self._warm_counts[checkpoint]:
            self._warm.popitem()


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
