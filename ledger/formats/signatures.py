"""secp256k1 signatures, as Ethereum writes them: r, s and v."""

import re

from coincurve import PrivateKey, PublicKey
from eth_hash.auto import keccak

from scoretrail.ledger.errors import BadInput

_HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0


def address_of(private_key: bytes) -> str:
    return _address(PrivateKey(private_key).public_key)


def sign(digest: bytes, private_key: bytes) -> bytes:
    signature = PrivateKey(private_key).sign_recoverable(digest, hasher=None)
    return signature[:64] + bytes([27 + signature[64]])


def signer_of(digest: bytes, signature: bytes) -> str | None:
    """The address that signed, or None unless the signature is in its one canonical form."""
    canonical = len(signature) == 65 and signature[64] in (27, 28)
    if not canonical or int.from_bytes(signature[32:64]) > _HALF_ORDER:
        return None
    try:
        compact = signature[:64] + bytes([signature[64] - 27])
        return _address(PublicKey.from_signature_and_message(compact, digest, hasher=None))
    except ValueError:
        return None


def _address(key: PublicKey) -> str:
    return keccak(key.format(compressed=False)[1:])[12:].hex()


def private_key_in(data: bytes, name: str) -> bytes:
    """A key file has one line: 0x and 64 hexadecimal digits."""
    digits = data.strip().removeprefix(b"0x")
    try:
        key = bytes.fromhex(digits.decode()) if re.fullmatch(b"[0-9a-fA-F]{64}", digits) else b"\0"
        address_of(key)
    except ValueError:
        raise BadInput(f"{name} is not a key file: that holds 64 hexadecimal digits.") from None
    return key
