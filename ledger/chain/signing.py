"""The gas, the fee and the signature of a call."""

import time
from dataclasses import replace

import rlp
from eth_hash.auto import keccak

from scoretrail.ledger.chain.connection import Chain, Fees
from scoretrail.ledger.formats import signatures
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.ethereum import EIP_1559
from scoretrail.ledger.store.outbox import Call

# A call is given gas by its size, at a price that the node has estimated. An estimate of the call
# itself would be wrong behind a pending transaction.
_CALL_WORDS = 23
"""What any call may need besides its records, counted in records."""
_MAX_RECORDS = 1000
"""With their versions they take 64 KB, which is half of what geth allows a transaction."""


def records_within(chain: Chain) -> int:
    return max(1, min(_MAX_RECORDS, chain.gas_limit() // chain.gas_per_record() - _CALL_WORDS))


def gas_for(call: Call, per_record: int) -> int:
    return per_record * (_CALL_WORDS + min(_MAX_RECORDS, len(call.data) // 32))


def gas_of(signed: bytes) -> int:
    return int.from_bytes(rlp.decode(signed[1:])[4])


def signed_transaction(
    key: bytes, chain_id: int, nonce: int, fees: Fees, gas: int, to: bytes, data: bytes
) -> bytes:
    """By EIP-1559. An empty `to` deploys a contract.

    eth-account gives the same bytes, but takes half a second to import.
    """
    fields = [chain_id, nonce, fees.tip, fees.most, gas, to, 0, data, []]
    signature = signatures.sign(keccak(_typed(fields)), key)
    r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])
    return _typed([*fields, signature[64] - signatures.V_OFFSET, r, s])


def _typed(fields: list[object]) -> bytes:
    return bytes([EIP_1559]) + bytes(rlp.encode(fields))


def sign(call: Call, registry: Registry, key: bytes, going: Fees, gas: int) -> Call:
    """The call with one more attempt. If it was signed before, this one offers more."""
    most, tip = going
    if call.attempts:  # Nodes take a replacement for a tenth more; fees never rise past tenfold.
        higher = call.fee * 5 // 4 + 1
        if call.signed and higher > 10 * most:
            return replace(call, signed_at=time.time())
        tip = max(tip, higher - (most - tip), call.tip * 5 // 4 + 1)
        most = max(most, higher)
    tip = min(tip, most)
    to = bytes.fromhex(registry.recipient(call.contract))
    signed = signed_transaction(
        key, registry.chain_id, call.nonce, Fees(most, tip), gas, to, call.data
    )
    attempts = tuple(dict.fromkeys((*call.attempts, keccak(signed))))
    return replace(call, signed=signed, attempts=attempts, signed_at=time.time(), fee=most, tip=tip)
