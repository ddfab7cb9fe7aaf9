"""Users of the HTTP API. A token is shown once; only its hash is kept."""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal, Self

import orjson
from pydantic import Field
from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from scoretrail.ledger.activity import log
from scoretrail.ledger.decisions import validators
from scoretrail.ledger.errors import BadInput, Conflict, NotFound
from scoretrail.ledger.formats.encoding import LOCAL, canonical, folded
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import checked_name
from scoretrail.ledger.store.database import row_mac
from scoretrail.ledger.store.tables import users

UserRole = Literal["provider", "modeller", "validator", "decider", "auditor", "admin"]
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
    "read-activity",
    "administer",
]
# An admin has every permission.
PERMISSIONS: dict[Permission, tuple[UserRole, ...]] = {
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
    "read-activity": ("auditor",),
    "administer": (),
}
# Built once, since every request runs it and building it takes longer than running it.
_HOLDER = select(users).where(users.c.token_hash == bindparam("token_hash"))


class User(Frozen):
    name: str
    role: UserRole
    revoked: bool = False
    portfolios: tuple[str, ...] | None = None
    """The names of those that the token is limited to. None for all."""
    portfolio_ids: frozenset[str] | None = Field(None, exclude=True)

    @classmethod
    def of(cls, row: Row[*tuple[Any, ...]]) -> Self:
        limit = orjson.loads(row.portfolios or "null")
        return cls(
            name=row.name,
            role=row.role,
            revoked=row.revoked,
            portfolios=limit and tuple(limit.values()),
            portfolio_ids=limit and frozenset(limit),
        )

    def sees(self, portfolio_id: str) -> bool:
        return self.portfolio_ids is None or portfolio_id in {*self.portfolio_ids, NOTHING}

    def may(self, permission: Permission) -> bool:
        return self.role == "admin" or self.role in PERMISSIONS[permission]


class NewUser(User):
    token: str
    address: str | None
    """The key that may sign reviews, if one was enrolled."""


def add(
    home: Home,
    name: str,
    role: UserRole,
    address: str | None = None,
    by: str = "",
    limited_to: Sequence[str] = (),
) -> NewUser:
    """Add a user, or give a revoked one a new token. A reviewer's address is enrolled on chain.

    With `limited_to`, the token opens only the portfolios of those names.
    """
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
        named = {each.id: each.name for each in (portfolios.get(db, n) for n in limited_to)}
        limit = canonical(named).decode() if named else None
        row: dict[str, Any] = {
            "name": name,
            "role": role,
            "token_hash": digest(token),
            "portfolios": limit,
        }
        added = insert(users).values(**row, revoked=False, voucher=_mac(db, **row))
        user = User.of(db.execute(added.returning(users)).one())
        limits = f", limited to {', '.join(named.values())}" if named else ""
        log.add(db, by, log.Event("add-user", detail=f"{name} as {role}{limits}"))
        if address:
            validators.enrol(home, db, name, address, by)
    return NewUser(**dict(user), token=token, address=address and f"0x{address}")


def revoke(home: Home, name: str, by: str) -> User:
    """The token stops at once, even if the chain, on which their key is dismissed, is down."""
    change = update(users).where(users.c.name == folded(name)).values(revoked=True, voucher=None)
    with home.database.writing() as db:
        row = db.execute(change.returning(users)).first()
        if row:
            log.add(db, by, log.Event("revoke-user", detail=row.name))
        signed = validators.dismiss(db, folded(name), by)
    if signed:
        home.relay.flush()
    if row is None:
        raise NotFound(f"There is no user {name[:100]!r}.")
    return User.of(row)


def listing(home: Home) -> list[User]:
    with home.database.reading() as db:
        return list(map(User.of, db.execute(select(users).order_by(users.c.name))))


def authenticate(home: Home, token: str) -> User | None:
    with home.database.reading() as db:
        return holder(db, digest(token))


def holder(db: Connection, token_hash: str) -> User | None:
    row = db.execute(_HOLDER, {"token_hash": token_hash}).first()
    if row is None or row.revoked:
        return None
    ours = row.voucher == _mac(db, row.name, row.role, token_hash, row.portfolios)
    return User.of(row) if ours else None


def _mac(db: Connection, name: str, role: str, token_hash: str, portfolios: str | None) -> str:
    limit = "" if portfolios is None else f"\n{portfolios}"
    return row_mac(db, f"user {token_hash} {name}\n{role}{limit}")


def digest(token: str) -> str:
    # A token has 256 random bits, so a slow hash would add nothing.
    return sha256(token.encode(errors="replace")).hexdigest()
