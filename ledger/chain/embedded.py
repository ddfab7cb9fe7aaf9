"""The embedded chain, which any number of processes share through its file."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rlp.exceptions import RLPException

from scoretrail.ledger.chain.connection import EMBEDDED_GAS, Fees, Receipt, block_time
from scoretrail.ledger.chain.precompiles import curves_deferred
from scoretrail.ledger.chain.storage import Storage
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.ethereum import read_header, succeeded

if TYPE_CHECKING:
    from scoretrail.ledger.chain.machine import Machine


def chain_id_of(admin: str) -> int:
    """As random as the key, and far above the IDs of public networks."""
    return 2**40 + int(admin[:10], 16)


class EmbeddedChain(Storage):
    def __init__(self, path: Path, chain_id: int) -> None:
        super().__init__(path)
        self.chain_id = chain_id

    @cached_property
    def machine(self) -> "Machine":
        with curves_deferred():
            from scoretrail.ledger.chain.machine import Machine  # Readers need none of py-evm.

        return Machine(self, self.chain_id)

    def blocks(self, first: int, last: int, markers: Collection[str] = ()) -> Iterator[RawBlock]:
        return map(self.raw_block, range(first, last + 1))

    eventful = blocks

    def numbered(self, numbers: Sequence[int], markers: Collection[str]) -> Iterator[RawBlock]:
        return map(self.raw_block, numbers)

    def number_of(self, hash: bytes) -> int | None:
        with suppress(LookupError, TypeError, ValueError, RLPException), self.transaction():
            number = read_header(self.get(hash)).number  # Trie nodes are kept by hash too.
            if self._hash_of(number) == hash:
                return number
        return self.block_of(hash)

    def time(self) -> int:
        first, parent = (read_header(self.raw_block(n).header).time for n in (0, self.head()[0]))
        return block_time(int(time.time()), first, parent)

    def holds(self, number: int, block_hash: bytes) -> bool:
        return number <= self.head()[0] and self.block_hash(number) == block_hash

    def nonce(self, address: str) -> int:
        return self.machine.nonce(bytes.fromhex(address))

    def balance(self, address: str) -> int:
        return 0

    def fees(self) -> Fees:
        return Fees(0, 0)

    def gas_limit(self) -> int:
        return EMBEDDED_GAS

    def estimate_gas(self, sender: str | None, code: bytes) -> int:
        return 4_000_000  # Gas is free here, its prices never change, and py-evm estimates slowly.

    def gas_per_record(self) -> int:
        return 26_000

    def send(self, signed: bytes) -> None:
        self.machine.mine([signed], int(time.time()))

    def receipts(self, transaction_hashes: Collection[bytes]) -> dict[bytes, Receipt]:
        """Found by the chain's index."""
        found = {}
        for each in transaction_hashes:
            if (number := self.block_of(each)) is not None:
                block = self.raw_block(number)
                header, good = read_header(block.header), any(map(succeeded, block.receipts or ()))
                found[each] = Receipt(each, good, number, header.hash, header.time, final=True)
        return found

    def revert_data(self, sender: str, to: str, data: bytes) -> bytes | None:
        return self.machine.revert_data(bytes.fromhex(sender), bytes.fromhex(to), data)
