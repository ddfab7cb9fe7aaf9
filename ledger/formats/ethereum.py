"""Ethereum's own encodings: headers, receipts, transactions and the tries over them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import rlp
from eth_hash.auto import keccak
from trie.exceptions import InvalidNode, MissingTrieNode, ValidationError
from trie.hexary import HexaryTrie

from scoretrail.ledger.formats.blocks import RawBlock
from scoretrail.ledger.formats.signatures import V_OFFSET, signer_of

EIP_1559 = 2
"""The type of every transaction that scoretrail sends."""
_FIRST_RLP_BYTE = 0x80
"""A receipt that starts with a lower byte has its transaction's type in front of its RLP."""
_SUCCESS = b"\x01"
_BLOOM_BITS = 2048
_PATH_OF_ONLY_LEAF = b"\x20\x80"
"""In a trie of one item: the mark of a leaf, and the RLP of the index 0."""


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
    """The address of the contract that it deploys, if it deploys one."""
    data: bytes


def read_header(encoded: bytes) -> Header:
    fields = rlp.decode(encoded)
    return Header(
        hash=keccak(encoded),
        parent=fields[0],
        transactions_root=fields[4],
        receipts_root=fields[5],
        bloom=fields[6],
        number=int.from_bytes(fields[8]),
        time=int.from_bytes(fields[11]),
    )


def may_hold(bloom: bytes, markers: Collection[str]) -> bool:
    """False if a block with this Bloom filter has no log with any of these addresses or topics."""
    bits = int.from_bytes(bloom)
    return any(bits & mask == mask for mask in map(_bloom_mask, markers))


def _bloom_mask(marker: str) -> int:
    """An address or a topic sets three bits, chosen by the first six bytes of its hash."""
    digest = keccak(bytes.fromhex(marker))
    mask = 0
    for start in (0, 2, 4):
        mask |= 1 << (int.from_bytes(digest[start : start + 2]) % _BLOOM_BITS)
    return mask


def _trie(items: Sequence[bytes]) -> HexaryTrie:
    trie = HexaryTrie({})
    for index, item in enumerate(items):
        trie[rlp.encode(index)] = item
    return trie


def _root(items: Sequence[bytes]) -> bytes:
    if len(items) == 1:  # Every block of the embedded chain has one, and building a trie is slow.
        return keccak(rlp.encode([_PATH_OF_ONLY_LEAF, items[0]]))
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
    trie = HexaryTrie({keccak(node): node for node in proof}, root)
    key = rlp.encode(index)
    with suppress(MissingTrieNode, InvalidNode, ValidationError):
        receipt = trie[key]
        needed = [rlp.encode(node) for node in trie.get_proof(key)]
        if receipt and needed == list(proof):
            return bytes(receipt)
    raise ValueError("the receipt does not hash up to its block")


def _receipt_fields(receipt: bytes) -> list[Any]:
    """Its status, the gas used, its Bloom filter and its logs."""
    has_type = receipt[0] < _FIRST_RLP_BYTE
    return list(rlp.decode(receipt[1:] if has_type else receipt))


def succeeded(receipt: bytes) -> bool:
    return bool(_receipt_fields(receipt)[0] == _SUCCESS)


def logs_of(receipt: bytes) -> list[Log]:
    """A transaction that failed has none."""
    status, _, _, logs = _receipt_fields(receipt)
    return [
        Log(address.hex(), topics, data) for address, topics, data in logs if status == _SUCCESS
    ]


def contract_address(sender: str, nonce: int) -> str:
    return keccak(rlp.encode([bytes.fromhex(sender), nonce]))[-20:].hex()


def read_transaction(transaction: bytes) -> Sent | None:
    """None unless it is an EIP-1559 transaction, as all of scoretrail's are.

    eth-account reads these too, but importing it would add a third to the start of every audit.
    """
    if transaction[0] != EIP_1559:
        return None
    *signed, parity, r, s = rlp.decode(transaction[1:])
    v = V_OFFSET + 1 if parity else V_OFFSET
    signature = r.rjust(32, b"\0") + s.rjust(32, b"\0") + bytes([v])
    sender = signer_of(keccak(bytes([EIP_1559]) + rlp.encode(signed)), signature)
    if sender is None:
        return None
    nonce, recipient, data = signed[1], signed[5], signed[7]
    created = None if recipient else contract_address(sender, int.from_bytes(nonce))
    return Sent(sender, created, data)
