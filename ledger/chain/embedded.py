"""The embedded chain: eth-tester's py-evm backend, stored in SQLite.

py-evm keeps the head in memory and is not thread-safe. So every use takes a lock, opens a SQLite
transaction and reloads the head. A block is one such transaction, and SQLite's write lock makes
processes take turns.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import rlp
from eth.abc import ComputationAPI, VirtualMachineAPI
from eth.chains.base import MiningChain
from eth.db.atomic import AtomicDB
from eth.db.backends.base import BaseDB
from eth.db.chain import ChainDB
from eth.db.schema import SchemaV1
from eth.exceptions import TransactionNotFound
from eth_tester import EthereumTester, PyEVMBackend
from eth_tester.backends.pyevm.main import get_default_genesis_params
from eth_tester.exceptions import TransactionFailed
from eth_typing import Address, BlockNumber, Hash32
from eth_utils.exceptions import ValidationError
from trie.hexary import HexaryTrie
from web3 import EthereumTesterProvider, Web3
from web3.types import RPCEndpoint, RPCResponse

from scoretrail.ledger.chain.vm import EmbeddedVM
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.blocks import RawBlock

GAS_LIMIT = 60_000_000
CALL_GAS = 30_000_000
_BALANCE = 10**30
_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Receipt:
    succeeded: bool
    block: int
    time: int


class _Table(BaseDB):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def __getitem__(self, key: bytes) -> bytes:
        row = self._execute("SELECT CAST(value AS BLOB) FROM kv WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise KeyError(key)
        return bytes(row[0])

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._execute("INSERT OR REPLACE INTO kv VALUES (?, ?)", (key, value))

    def __delitem__(self, key: bytes) -> None:
        self._execute("DELETE FROM kv WHERE key = ?", (key,))


class _Backend(PyEVMBackend):  # type: ignore[misc]
    def __init__(self) -> None:
        self.account_keys = ()  # eth-tester's own accounts have the private keys 1 to 10.

    def send_raw_transaction(self, raw_transaction: bytes) -> bytes:
        transaction = self.chain.get_vm().get_transaction_builder().decode(raw_transaction)
        if transaction.chain_id != self.chain.chain_id:
            raise ValidationError(f"The transaction is signed for chain {transaction.chain_id}")
        parent = self.chain.get_canonical_head()
        self.chain.set_header_timestamp(max(parent.timestamp, int(time.time())))
        self.chain.mine_all([transaction])
        return bytes(transaction.hash)

    def call(self, transaction: dict[str, Any], block_number: object = "latest") -> bytes:
        """Free of charge, so that the caller needs no funded account."""
        header = self.chain.get_canonical_head()
        if isinstance(block_number, int):
            header = self.chain.get_canonical_block_header_by_number(block_number)
        result = execute(
            self.chain.get_vm(header), transaction["from"], transaction["to"], transaction["data"]
        )
        if result.is_error:
            raise TransactionFailed(result.output)
        return result.output


def execute(vm: VirtualMachineAPI, sender: bytes, to: bytes, data: bytes) -> ComputationAPI:
    """Run a call in a machine whose state is then thrown away."""
    caller, contract = Address(sender), Address(to)
    code = vm.state.get_code(contract)
    return vm.execute_bytecode(caller, 0, CALL_GAS, contract, caller, 0, data, code)


class _Tester(EthereumTester):  # type: ignore[misc]
    def mine_block(self) -> None:
        """The backend has mined the transaction as it took it."""


class _Provider(EthereumTesterProvider):
    def __init__(self, chain: "EmbeddedChain", backend: _Backend) -> None:
        super().__init__(_Tester(backend))
        self._chain, self._backend = chain, backend

    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        if method == "eth_chainId":
            return {"id": 0, "jsonrpc": "2.0", "result": self._chain.chain_id}
        with self._chain.loaded(write=method == "eth_sendRawTransaction") as chain:
            self._backend.chain = chain
            return super().make_request(method, params)


class EmbeddedChain:
    def __init__(self, path: Path, chain_id: int) -> None:
        self.chain_id = chain_id
        self._lock = threading.RLock()
        with _available():
            self._connection = sqlite3.connect(
                path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-65536;"
                "CREATE TABLE IF NOT EXISTS kv (key BLOB PRIMARY KEY, value BLOB NOT NULL);"
            )
        self._db = AtomicDB(_Table(self._connection))
        self._blocks = ChainDB(self._db)
        self._class = MiningChain.configure(
            __name__="EmbeddedChain", chain_id=chain_id, vm_configuration=((0, EmbeddedVM),)
        )
        self.web3 = Web3(_Provider(self, _Backend()), middleware=[])

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def begin(self, admin: bytes) -> bytes:
        """Write the genesis block, unless it is there, and return its hash."""
        with self._transaction(write=True):
            if SchemaV1.make_canonical_head_hash_lookup_key() not in self._db:
                parameters = get_default_genesis_params({"gas_limit": GAS_LIMIT})
                account: Any = {"balance": _BALANCE, "storage": {}, "code": b"", "nonce": 0}
                self._class.from_genesis(self._db, parameters, {Address(admin): account})
            return self._blocks.get_canonical_block_hash(BlockNumber(0))

    @contextmanager
    def loaded(self, *, write: bool = False) -> Iterator[MiningChain]:
        with self._transaction(write=write):
            head = self._blocks.get_canonical_head()
            yield self._class(
                self._db, EmbeddedVM.create_header_from_parent(head, gas_limit=head.gas_limit)
            )

    def head(self) -> tuple[int, bytes]:
        """The newest block's number and hash."""
        with self._transaction():
            digest = self._db[SchemaV1.make_canonical_head_hash_lookup_key()]
            return self._blocks.get_block_header_by_hash(Hash32(digest)).block_number, digest

    def base_fee(self) -> int:
        with self._transaction():
            return self._blocks.get_canonical_head().base_fee_per_gas or 0

    def raw_block(self, number: int) -> RawBlock:
        with self._transaction():
            header = self._db[self._blocks.get_canonical_block_hash(BlockNumber(number))]
            transactions, receipts = rlp.decode(header)[4:6]
            return RawBlock(header, self._items(transactions), self._items(receipts))

    def receipt(self, transaction_hash: bytes) -> Receipt | None:
        """Found by the chain's index; eth-tester would search every block."""
        with self._transaction():
            try:
                number, index = self._blocks.get_transaction_index(Hash32(bytes(transaction_hash)))
            except TransactionNotFound:
                return None
            header = self._blocks.get_canonical_block_header_by_number(number)
            encoded = self._items(header.receipt_root)[index]
            status = EmbeddedVM.get_receipt_builder().decode(encoded).state_root
            return Receipt(status == b"\x01", number, header.timestamp)

    def revert_data(self, signed: bytes) -> bytes:
        """What a transaction that has just failed reverted with, found by running it again."""
        with self.loaded() as chain:
            transaction = chain.get_vm().get_transaction_builder().decode(signed)
            return execute(
                chain.get_vm(), transaction.sender, transaction.to, transaction.data
            ).output

    def _items(self, root: bytes) -> tuple[bytes, ...]:
        trie = HexaryTrie(self._db, root)
        return tuple(takewhile(bool, (trie[rlp.encode(index)] for index in count())))

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[None]:
        with self._lock, _available(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield


@contextmanager
def _available() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise Unavailable(f"The chain's storage cannot be used: {error}.") from error
