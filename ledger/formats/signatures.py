"""secp256k1 signatures, as Ethereum writes them: r, s and v."""

import re
from contextlib import suppress

from coincurve import PrivateKey, PublicKey
from eth_hash.auto import keccak

from scoretrail.ledger.errors import BadInput

_HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0
"""Every signature has a twin, whose s is on the other side of this. Only the lower one counts."""
_SIGNATURE_BYTES = 65
V_OFFSET = 27
"""The last byte, v, is this plus a parity of 0 or 1."""


def address_of(private_key: bytes) -> str:
    return _address(PrivateKey(private_key).public_key)


def sign(digest: bytes, private_key: bytes) -> bytes:
    signature = PrivateKey(private_key).sign_recoverable(digest, hasher=None)
    r_and_s, parity = signature[:64], signature[64]
    return r_and_s + bytes([V_OFFSET + parity])


def signer_of(digest: bytes, signature: bytes) -> str | None:
    """The address that signed, or None unless the signature is in its one canonical form."""
    if len(signature) != _SIGNATURE_BYTES:
        return None
    r, s, parity = signature[:32], signature[32:64], signature[64] - V_OFFSET
    if parity not in (0, 1) or int.from_bytes(s) > _HALF_ORDER:
        return None
    try:
        key = PublicKey.from_signature_and_message(r + s + bytes([parity]), digest, hasher=None)
    except ValueError:
        return None
    return _address(key)


def _address(key: PublicKey) -> str:
    """The last 20 bytes of the hash of the key's two coordinates."""
    coordinates = key.format(compressed=False)[1:]
    return keccak(coordinates)[-20:].hex()


def private_key_in(data: bytes, name: str) -> bytes:
    """A key file has one line: 0x and 64 hexadecimal digits."""
    digits = data.strip().removeprefix(b"0x")
    if re.fullmatch(b"[0-9a-fA-F]{64}", digits):
        with suppress(ValueError):  # Not every number of that length is a key.
            return PrivateKey(bytes.fromhex(digits.decode())).secret
    raise BadInput(f"{name} is not a key file: that holds 64 hexadecimal digits.")
