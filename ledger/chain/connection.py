"""What the ledger needs of a chain. The embedded one and a node both give it."""

import sys
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

from eth_hash.auto import keccak
from eth_hash.utils import load_backend

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.moments import SKEW_SECONDS

# Seven times as fast as the default, for a tenth of an import. It has no wheels beyond Linux.
if sys.platform == "linux":
    keccak.hasher = load_backend("pysha3").keccak256

EMBEDDED_GAS = 30_000_000
"""The most that one transaction or call may use on the embedded chain."""


def block_time(clock: int, first: int, parent: int) -> int:
    """The embedded chain goes back with a clock that was put right, but never past its start."""
    return clock if first <= clock < parent - SKEW_SECONDS else max(clock, parent)


class NoAnswer(Unavailable):
    def __init__(self) -> None:
        super().__init__("The node cannot be reached: it does not answer in time.")


class Receipt(NamedTuple):
    transaction: bytes
    succeeded: bool
    block: int
    block_hash: bytes
    time: int
    final: bool
    """Whether it has the confirmations that were asked for."""


class Fees(NamedTuple):
    most: int
    tip: int


class Chain(Protocol):
    """Addresses are bare hexadecimal. An outage raises Unavailable."""

    @property
    def chain_id(self) -> int: ...

    def head(self) -> tuple[int, bytes]:
        """The number and hash of the newest final block."""

    def time(self) -> int:
        """The earliest time that the next block can have."""

    def block_hash(self, number: int) -> bytes: ...

    def holds(self, number: int, block_hash: bytes) -> bool: ...

    def eventful(self, first: int, last: int, markers: Collection[str]) -> Iterator[RawBlock]:
        """Like `blocks`, but any before the last may be left out if it has no such log."""

    def blocks(self, first: int, last: int, markers: Collection[str]) -> Iterator[RawBlock]:
        """A block may come without its body if its header rules out logs with these markers.

        A marker is a contract's address, or the `installation` topic of general entries.
        """

    def numbered(self, numbers: Sequence[int], markers: Collection[str]) -> Iterator[RawBlock]:
        """Like `blocks`, for any choice of them."""

    def number_of(self, hash: bytes) -> int | None:
        """The number of the block that has this hash, or holds the transaction that has it."""

    def nonce(self, address: str) -> int: ...

    def balance(self, address: str) -> int: ...

    def fees(self) -> Fees: ...

    def gas_limit(self) -> int:
        """The most that one transaction may ask for."""

    def estimate_gas(self, sender: str | None, code: bytes) -> int:
        """What deploying this code takes."""

    def gas_per_record(self) -> int:
        """Enough to send, store and log one more UID, at the chain's prices of today."""

    def send(self, signed: bytes) -> None:
        """Offer a transaction. It is no error if the chain already has it."""

    def receipts(self, transaction_hashes: Collection[bytes]) -> dict[bytes, Receipt]:
        """The receipts of those that are in a block."""

    def revert_data(self, sender: str, to: str, data: bytes) -> bytes | None:
        """What this call reverts with now, or None. An empty `to` runs `data` as creation code."""

    def close(self) -> None: ...
