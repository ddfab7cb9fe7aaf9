"""A node's JSON, turned back into the bytes that the chain hashed.

Not every node serves raw blocks. A fault here cannot pass for evidence: the hashes would differ.
"""

from contextlib import suppress
from typing import Any

import rlp
from eth_hash.auto import keccak

from scoretrail.ledger.errors import Unavailable

Json = dict[str, Any]

HEADER = (
    *("parentHash", "sha3Uncles", "miner", "stateRoot", "transactionsRoot", "receiptsRoot"),
    *("logsBloom", "difficulty", "number", "gasLimit", "gasUsed", "timestamp", "extraData"),
    *("mixHash", "nonce", "baseFeePerGas", "withdrawalsRoot", "blobGasUsed", "excessBlobGas"),
    *("parentBeaconBlockRoot", "requestsHash", "blockAccessListHash", "slotNumber"),
)
HEADER_NUMBERS = {*HEADER[7:12], "baseFeePerGas", "blobGasUsed", "excessBlobGas", "slotNumber"}
_CALL = ("gas", "to", "value", "input")
_DYNAMIC = ("chainId", "nonce", "maxPriorityFeePerGas", "maxFeePerGas", *_CALL, "accessList")
TRANSACTIONS = {
    0: ("nonce", "gasPrice", *_CALL),
    1: ("chainId", "nonce", "gasPrice", *_CALL, "accessList"),
    2: _DYNAMIC,
    3: (*_DYNAMIC, "maxFeePerBlobGas", "blobVersionedHashes"),
    4: (*_DYNAMIC, "authorizationList"),
}
_NESTED = {
    "accessList": ("address", "storageKeys"),
    "authorizationList": ("chainId", "address", "nonce", "yParity", "r", "s"),
    "logs": ("address", "topics", "data"),
}
_BYTES = {
    "to",
    "input",
    "address",
    "data",
    "logsBloom",
    "topics",
    "storageKeys",
    "blobVersionedHashes",
}


def unhex(text: str | None) -> bytes:
    return bytes.fromhex((text or "").removeprefix("0x"))


def header_of(block: Json) -> bytes:
    block = {"blockAccessListHash": block.get("balHash")} | block  # Besu's name for it
    fields = {
        name: int(block[name], 16) if name in HEADER_NUMBERS else unhex(block[name])
        for name in HEADER
        if block.get(name) is not None
    }
    encoded: bytes = rlp.encode(list(fields.values()))
    if keccak(encoded) != unhex(block["hash"]):
        # QBFT hashes a header without the round and the seals that its extra data ends with.
        with suppress(rlp.RLPException):
            fields["extraData"] = rlp.encode([*rlp.decode(fields["extraData"])[:3], 0, []])
        encoded = rlp.encode(list(fields.values()))
    if keccak(encoded) != unhex(block["hash"]):
        raise Unavailable(f"The node hashes block {int(block['number'], 16)} in an unknown way.")
    return encoded


def transaction_of(transaction: Json) -> bytes:
    type = int(transaction.get("type") or "0", 16)
    if type not in TRANSACTIONS:
        raise Unavailable(f"The node has a transaction of the unknown type {type}.")
    parity = "yParity" if type and "yParity" in transaction else "v"
    return _typed(type, transaction, (*TRANSACTIONS[type], parity, "r", "s"))


def receipt_of(receipt: Json) -> bytes:
    fields = ("status", "cumulativeGasUsed", "logsBloom", "logs")
    return _typed(int(receipt.get("type") or "0", 16), receipt, fields)


def _typed(type: int, values: Json, names: tuple[str, ...]) -> bytes:
    body: bytes = rlp.encode([_field(name, values[name]) for name in names])
    return bytes([type]) + body if type else body


def _field(name: str, value: Any) -> Any:
    if name in _NESTED:
        return [[_field(part, item[part]) for part in _NESTED[name]] for item in value]
    if isinstance(value, list):
        return list(map(unhex, value))
    return unhex(value) if name in _BYTES else int(value, 16)
