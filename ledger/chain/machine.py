"""Executes the embedded chain, with py-evm.

py-evm keeps the head in memory and is not thread-safe. So every use opens a transaction on the
storage and loads the head again. A block is one such transaction.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from eth.abc import ComputationAPI, VirtualMachineAPI
from eth.chains.base import MiningChain
from eth.constants import POST_MERGE_DIFFICULTY, POST_MERGE_NONCE
from eth.db.backends.base import BaseAtomicDB
from eth.db.chain import ChainDB
from eth.typing import HeaderParams
from eth_typing import Address, BlockNumber
from eth_utils.exceptions import ValidationError

from scoretrail.ledger.chain.connection import EMBEDDED_GAS, block_time
from scoretrail.ledger.chain.storage import HEAD, Storage
from scoretrail.ledger.chain.vm import EmbeddedVM


class _Table(BaseAtomicDB):
    """Every use is within a transaction of the storage, which is what makes it atomic."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __getitem__(self, key: bytes) -> bytes:
        return self._storage.get(key)

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._storage.put({key: value})

    def __delitem__(self, key: bytes) -> None:
        self._storage.execute("DELETE FROM kv WHERE key = ?", (key,))

    def _exists(self, key: bytes) -> bool:
        return self.get(key) is not None

    def update(self, values: Any = (), /, **_: Any) -> None:
        self._storage.put(dict(values))

    def atomic_batch(self) -> Any:
        return nullcontext(self)


def _mine(chain: MiningChain, encoded: Sequence[bytes], timestamp: int) -> None:
    transactions = list(map(chain.get_vm().get_transaction_builder().decode, encoded))
    for transaction in transactions:
        if transaction.chain_id != chain.chain_id:  # py-evm does not check that.
            raise ValidationError(f"The transaction is signed for chain {transaction.chain_id}")
    first = chain.get_canonical_block_header_by_number(BlockNumber(0)).timestamp
    chain.set_header_timestamp(block_time(timestamp, first, chain.get_canonical_head().timestamp))
    chain.mine_all(transactions)


def execute(vm: VirtualMachineAPI, sender: bytes, to: bytes, data: bytes) -> ComputationAPI:
    """Run a call in a machine whose state is then thrown away."""
    caller, contract = Address(sender), Address(to or sender)
    code = vm.state.get_code(contract) if to else data  # With no recipient, it is creation code.
    return vm.execute_bytecode(caller, 0, EMBEDDED_GAS, contract, caller, 0, data, code)


class Machine:
    def __init__(self, storage: Storage, chain_id: int) -> None:
        self.chain_id, self._storage, self._db = chain_id, storage, _Table(storage)
        self._class = MiningChain.configure(
            __name__="Embedded", chain_id=chain_id, vm_configuration=((0, EmbeddedVM),)
        )

    def begin(self, admin: str, timestamp: int | None = None) -> None:
        """Write the genesis block, unless it is there.

        Gas is free, so a new key needs no funds. No block is over half full, so it stays free.
        """
        parameters: dict[str, HeaderParams] = {
            "difficulty": POST_MERGE_DIFFICULTY,
            "nonce": POST_MERGE_NONCE,
            "gas_limit": 2 * EMBEDDED_GAS,
            "base_fee_per_gas": 0,
            "extra_data": bytes.fromhex(admin),
            "timestamp": timestamp or int(time.time()),
        }
        with self._storage.transaction(write=True):
            if HEAD not in self._db:
                self._class.from_genesis(self._db, parameters)

    def mine(self, transactions: Sequence[bytes], timestamp: int) -> None:
        with self.loaded(write=True) as chain:
            _mine(chain, transactions, timestamp)

    @contextmanager
    def loaded(self, *, write: bool = False) -> Iterator[MiningChain]:
        with self._storage.transaction(write=write):
            head = ChainDB(self._db).get_canonical_head()
            yield self._class(
                self._db, EmbeddedVM.create_header_from_parent(head, gas_limit=head.gas_limit)
            )

    def nonce(self, address: bytes) -> int:
        with self.loaded() as chain:
            return chain.get_vm().state.get_nonce(Address(address))

    def revert_data(self, sender: bytes, to: bytes, data: bytes) -> bytes | None:
        with self.loaded() as chain:
            result = execute(chain.get_vm(), sender, to, data)
        return result.output if result.is_error else None
