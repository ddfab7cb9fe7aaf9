"""Users of the HTTP API. A token is shown once; only its hash is kept."""

import secrets
from hashlib import sha256
from typing import Literal

from sqlalchemy import Connection, delete, insert, select, update

from scoretrail.ledger.decisions import validators
from scoretrail.ledger.errors import BadInput, Conflict, NotFound
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import checked_name
from scoretrail.ledger.store.database import voucher
from scoretrail.ledger.store.tables import users

Role = Literal["provider", "modeller", "validator", "decider", "auditor", "admin"]
Permission = Literal[
    "browse",
    "provide",
    "revise",
    "read-records",
    "export",
    "train",
    "examine",
    "validate",
    "review",
    "decide",
    "read-decisions",
    "evidence",
]
# An admin has every permission.
PERMISSIONS: dict[Permission, tuple[Role, ...]] = {
    "browse": ("provider", "modeller", "validator", "decider", "auditor"),
    "provide": ("provider",),
    "revise": ("provider", "modeller"),
    "read-records": ("provider", "auditor"),
    "export": ("modeller", "validator", "auditor"),
    "train": ("modeller",),
    "examine": ("modeller", "validator", "auditor"),
    "validate": ("modeller", "validator"),
    "review": ("validator",),
    "decide": ("decider",),
    "read-decisions": ("decider", "auditor"),
    "evidence": ("auditor",),
}
LOCAL = "local:"
"""Starts the name of whoever uses the command line, so no user's name may."""

_SHOWN = (users.c.name, users.c.role, users.c.revoked)


class User(Frozen):
    name: str
    role: Role
    revoked: bool = False

    def may(self, permission: Permission) -> bool:
        return self.role == "admin" or self.role in PERMISSIONS[permission]


class NewUser(User):
    token: str
    address: str | None
    """The key that may sign reviews, if one was enrolled."""


def add(home: Home, name: str, role: Role, address: str | None = None, by: str = "") -> NewUser:
    """Add a user, or give a revoked one a new token. A reviewer's address is enrolled on chain."""
    reviews = role in (*PERMISSIONS["review"], "admin")
    address = validators.checked_address(address) if address and reviews else None
    name = folded(checked_name(name, "user"))
    if name.startswith(LOCAL):
        raise BadInput(f"Names that start with {LOCAL!r} stand for users of the command line.")
    token = f"st_{secrets.token_urlsafe(32)}"
    with home.writing() if address else home.database.writing() as db:
        db.execute(delete(users).where(users.c.name == name, users.c.revoked))
        if db.scalar(select(users.c.name).where(users.c.name == name)):
            raise Conflict(f"There is already a user {name!r}. For a new token, revoke them first.")
        row = {"name": name, "role": role, "token_hash": digest(token), "revoked": False}
        db.execute(insert(users).values(**row, voucher=_voucher(db, name, role, digest(token))))
        if address:
            validators.enrol(home, db, name, address, by)
    return NewUser(name=name, role=role, token=token, address=address and f"0x{address}")


def revoke(home: Home, name: str, by: str) -> User:
    """The token stops at once, even if the chain, on which their key is dismissed, is down."""
    change = update(users).where(users.c.name == folded(name)).values(revoked=True, voucher=None)
    with home.database.writing() as db:
        row = db.execute(change.returning(*_SHOWN)).first()
        signed = validators.dismiss(db, folded(name), by)
    if signed:
        home.relay.flush()
    if row is None:
        raise NotFound(f"There is no user {name[:100]!r}.")
    return User(**row._asdict())


def listing(home: Home) -> list[User]:
    with home.database.reading() as db:
        return [User(**row._asdict()) for row in db.execute(select(*_SHOWN).order_by(users.c.name))]


def authenticate(home: Home, token: str) -> User | None:
    with home.database.reading() as db:
        return holder(db, digest(token))


def holder(db: Connection, token_hash: str) -> User | None:
    row = db.execute(select(users).where(users.c.token_hash == token_hash)).first()
    if row and not row.revoked and row.voucher == _voucher(db, row.name, row.role, token_hash):
        return User(name=row.name, role=row.role)
    return None


def _voucher(db: Connection, name: str, role: str, token_hash: str) -> str:
    return voucher(db, f"user {token_hash} {name}\n{role}")


def digest(token: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return sha256(token.encode(errors="replace")).hexdigest()
