"""The embedded chain: eth-tester's py-evm backend, stored in SQLite.

py-evm keeps the head in memory and is not thread-safe. So every use takes a lock, opens a SQLite
transaction and reloads the head. A block is one such transaction, and SQLite's write lock makes
processes take turns.
"""

import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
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
from eth_hash.auto import keccak
from eth_tester import EthereumTester, PyEVMBackend
from eth_tester.backends.pyevm.main import get_default_genesis_params
from eth_tester.exceptions import TransactionFailed
from eth_typing import Address, BlockNumber, Hash32
from eth_utils.exceptions import ValidationError
from trie.hexary import HexaryTrie
from web3 import EthereumTesterProvider, Web3
from web3.types import RPCEndpoint, RPCResponse

from scoretrail.ledger.chain.connection import Fees, Receipt
from scoretrail.ledger.chain.vm import EmbeddedVM
from scoretrail.ledger.errors import Finding, IntegrityFailure, Unavailable
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.ethereum import read_header

CALL_GAS = 30_000_000
_BLOCK_GAS = 2 * CALL_GAS  # No block is ever over half full, so the base fee stays at zero.
_WAIT_SECONDS = 600


def chain_id_of(admin: str) -> int:
    """As random as the key, and far above the IDs of public networks."""
    return 2**40 + int(admin[:10], 16)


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
        _mine(self.chain, [raw_transaction], int(time.time()))
        return keccak(raw_transaction)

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


def _mine(chain: MiningChain, encoded: Sequence[bytes], timestamp: int) -> None:
    transactions = list(map(chain.get_vm().get_transaction_builder().decode, encoded))
    for transaction in transactions:
        if transaction.chain_id != chain.chain_id:  # py-evm does not check that.
            raise ValidationError(f"The transaction is signed for chain {transaction.chain_id}")
    chain.set_header_timestamp(max(chain.get_canonical_head().timestamp, timestamp))
    chain.mine_all(transactions)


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

    def begin(self, admin: str, timestamp: int | None = None) -> None:
        """Write the genesis block, unless it is there. Gas is free, so a new key needs no funds."""
        with self._transaction(write=True):
            if SchemaV1.make_canonical_head_hash_lookup_key() not in self._db:
                parameters = get_default_genesis_params({"gas_limit": _BLOCK_GAS})
                parameters |= {"base_fee_per_gas": 0, "extra_data": bytes.fromhex(admin)}
                self._class.from_genesis(
                    self._db, parameters | {"timestamp": timestamp or int(time.time())}
                )

    def mine(self, transactions: Sequence[bytes], timestamp: int) -> None:
        with self.loaded(write=True) as chain:
            _mine(chain, transactions, timestamp)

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
            try:
                digest = self._db[SchemaV1.make_canonical_head_hash_lookup_key()]
                return read_header(self._db[digest]).number, digest
            except (LookupError, TypeError, rlp.RLPException) as error:
                message = "The chain's newest block is missing or cannot be decoded."
                finding = Finding(code="chain-broken", subject="head", message=message)
                raise IntegrityFailure([finding]) from error

    def block_hash(self, number: int) -> bytes:
        with self._transaction():
            return self._blocks.get_canonical_block_hash(BlockNumber(number))

    def blocks(self, first: int, last: int, addresses: Collection[str] = ()) -> Iterator[RawBlock]:
        return map(self.raw_block, range(first, last + 1))

    def raw_block(self, number: int) -> RawBlock:
        with self._transaction():
            header = self._db[self._blocks.get_canonical_block_hash(BlockNumber(number))]
            transactions, receipts = rlp.decode(header)[4:6]
            return RawBlock(header, self._items(transactions), self._items(receipts))

    def nonce(self, address: str) -> int:
        with self.loaded() as chain:
            return chain.get_vm().state.get_nonce(Address(bytes.fromhex(address)))

    def balance(self, address: str) -> int:
        return 0

    def fees(self) -> Fees:
        return Fees(0, 0)

    def gas_limit(self) -> int:
        return CALL_GAS

    def send(self, signed: bytes) -> None:
        self.web3.eth.send_raw_transaction(signed)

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
            return Receipt(status == b"\x01", number, header.timestamp, final=True)

    def revert_data(self, sender: str, to: str, data: bytes) -> bytes:
        with self.loaded() as chain:
            return execute(chain.get_vm(), bytes.fromhex(sender), bytes.fromhex(to), data).output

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
