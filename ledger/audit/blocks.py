"""Checks that a block's transactions and receipts hash up to its header. Does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import rlp
from eth_hash.auto import keccak
from trie.hexary import HexaryTrie

from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.signatures import signer_of


@dataclass(frozen=True)
class Header:
    hash: bytes
    parent: bytes
    number: int
    time: int
    transactions_root: bytes
    receipts_root: bytes


@dataclass(frozen=True)
class Log:
    address: bytes
    topics: list[bytes]
    data: bytes


def read_header(encoded: bytes) -> Header:
    fields = rlp.decode(encoded)
    number, time = int.from_bytes(fields[8]), int.from_bytes(fields[11])
    return Header(keccak(encoded), fields[0], number, time, fields[4], fields[5])


def trie_of(items: Sequence[bytes]) -> HexaryTrie:
    trie = HexaryTrie({})
    for index, item in enumerate(items):
        trie[rlp.encode(index)] = item
    return trie


def checked_header(block: RawBlock) -> Header:
    """Raises ValueError unless the header commits to exactly these transactions and receipts."""
    header = read_header(block.header)
    if trie_of(block.transactions).root_hash != header.transactions_root:
        raise ValueError("its transactions do not hash to its header")
    if trie_of(block.receipts).root_hash != header.receipts_root:
        raise ValueError("its receipts do not hash to its header")
    return header


def logs_of(receipt: bytes) -> list[Log]:
    """None for a transaction that failed."""
    status, _, _, logs = rlp.decode(receipt[1:] if receipt[0] < 0x80 else receipt)
    return [Log(*log) for log in logs] if status == b"\x01" else []


def deployment(transaction: bytes) -> tuple[bytes, bytes] | None:
    """The address and creation code of the contract that an EIP-1559 transaction deploys."""
    if transaction[0] != 2:
        return None
    *signed, parity, r, s = rlp.decode(transaction[1:])
    nonce, to, data = signed[1], signed[5], signed[7]
    if to:
        return None
    signature = r.rjust(32, b"\0") + s.rjust(32, b"\0") + (b"\x1c" if parity else b"\x1b")
    sender = signer_of(keccak(b"\x02" + rlp.encode(signed)), signature)
    return (keccak(rlp.encode([bytes.fromhex(sender), nonce]))[12:], data) if sender else None
