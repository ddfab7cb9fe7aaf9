"""Ethereum's own encodings: headers, receipts, transactions and the tries over them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import rlp
from eth_hash.auto import keccak
from trie.exceptions import InvalidNode, MissingTrieNode, ValidationError
from trie.hexary import HexaryTrie

from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.signatures import signer_of


class Header(NamedTuple):
    hash: bytes
    parent: bytes
    number: int
    time: int
    transactions_root: bytes
    receipts_root: bytes
    bloom: bytes


class Log(NamedTuple):
    address: str
    topics: list[bytes]
    data: bytes


class Sent(NamedTuple):
    sender: str
    created: str | None
    """The address of the contract that it deploys."""
    data: bytes


def read_header(encoded: bytes) -> Header:
    fields = rlp.decode(encoded)
    number, time = int.from_bytes(fields[8]), int.from_bytes(fields[11])
    return Header(keccak(encoded), fields[0], number, time, *fields[4:7])


def may_hold(bloom: bytes, addresses: Collection[str]) -> bool:
    """False if a block with this Bloom filter has no log of any of these contracts."""
    bits, digests = int.from_bytes(bloom), (keccak(bytes.fromhex(a)) for a in addresses)
    return any(
        all(bits >> (int.from_bytes(digest[i : i + 2]) & 2047) & 1 for i in (0, 2, 4))
        for digest in digests
    )


def _trie(items: Sequence[bytes]) -> HexaryTrie:
    trie = HexaryTrie({})
    for index, item in enumerate(items):
        trie[rlp.encode(index)] = item
    return trie


def _root(items: Sequence[bytes]) -> bytes:
    if len(items) == 1:  # One leaf, under the key 0x80. Every block of the embedded chain is so.
        return keccak(rlp.encode([b"\x20\x80", items[0]]))
    return bytes(_trie(items).root_hash)


def checked_header(block: RawBlock) -> Header:
    """Raises ValueError unless the header commits to exactly the body that came with it."""
    header = read_header(block.header)
    if block.transactions is not None or block.receipts is not None:
        if _root(block.transactions or ()) != header.transactions_root:
            raise ValueError("its transactions do not hash to its header")
        if _root(block.receipts or ()) != header.receipts_root:
            raise ValueError("its receipts do not hash to its header")
    return header


def receipt_proof(receipts: Sequence[bytes], index: int) -> list[bytes]:
    return [rlp.encode(node) for node in _trie(receipts).get_proof(rlp.encode(index))]


def proved_receipt(root: bytes, index: int, proof: Sequence[bytes]) -> bytes:
    """Raises ValueError unless `proof` is exactly the path from `root` to a receipt."""
    trie, key = HexaryTrie({keccak(node): node for node in proof}, root), rlp.encode(index)
    with suppress(MissingTrieNode, InvalidNode, ValidationError):
        if (receipt := trie[key]) and [*map(rlp.encode, trie.get_proof(key))] == [*proof]:
            return bytes(receipt)
    raise ValueError("the receipt does not hash up to its block")


def succeeded(receipt: bytes) -> bool:
    return bool(rlp.decode(receipt[1:] if receipt[0] < 0x80 else receipt)[0] == b"\x01")


def logs_of(receipt: bytes) -> list[Log]:
    """None for a transaction that failed."""
    status, _, _, logs = rlp.decode(receipt[1:] if receipt[0] < 0x80 else receipt)
    return [Log(address.hex(), topics, data) for address, topics, data in logs if status == b"\x01"]


def contract_address(sender: str, nonce: int) -> str:
    return keccak(rlp.encode([bytes.fromhex(sender), nonce]))[12:].hex()


def read_transaction(transaction: bytes) -> Sent | None:
    """None unless it is an EIP-1559 transaction, as all of scoretrail's are.

    eth-account reads these too, but importing it would add a third to the start of every audit.
    """
    if transaction[0] != 2:
        return None
    *body, parity, r, s = rlp.decode(transaction[1:])
    signature = r.rjust(32, b"\0") + s.rjust(32, b"\0") + (b"\x1c" if parity else b"\x1b")
    sender = signer_of(keccak(b"\x02" + rlp.encode(body)), signature)
    if sender is None:
        return None
    return Sent(
        sender, None if body[5] else contract_address(sender, int.from_bytes(body[1])), body[7]
    )
