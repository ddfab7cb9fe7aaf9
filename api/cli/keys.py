"""A validator's key file: one line, 0x and 64 hexadecimal digits."""

import secrets
from pathlib import Path

from scoretrail.api.cli.session import Session
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.signatures import private_key_in


def read_key(session: Session, path: Path) -> bytes:
    return private_key_in(session.open(path).read(200), str(path))


def read_or_create_key(session: Session, path: Path) -> tuple[bytes, bool]:
    """The key, and whether it is new. An existing file is never replaced."""
    if path.resolve().is_relative_to(session.home.path):
        raise BadInput("Keep the key file outside the home: only its owner may hold it.")
    return (read_key(session, path), False) if path.exists() else (create_key(session, path), True)


def create_key(session: Session, path: Path) -> bytes:
    key = secrets.token_bytes(32)
    with session.create(path) as file:
        file.write(f"0x{key.hex()}\n".encode())
    return key
