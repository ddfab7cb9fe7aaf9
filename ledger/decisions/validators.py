"""Validators' keys on the chain. Only their addresses ever reach the home."""

import re

from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.formats.approvals import ApprovalEvent, ApprovalState, Dismissal, Enrolment
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, outbox


def checked_address(typed: str) -> str:
    if not re.fullmatch(r"(0x)?[0-9a-fA-F]{40}", typed):
        raise BadInput(f"{typed[:50]!r} is not an address: that is 0x and 40 hexadecimal digits.")
    return typed.removeprefix("0x").lower()


def enrolled(db: Connection) -> dict[str, str]:
    """Each validator's address, by their name."""
    validators = ApprovalState(entries.find(db, ApprovalEvent)).validators
    return {entry.manifest.name: address for address, entry in validators.items()}


def enrol(home: Home, db: Connection, name: str, address: str, by: str) -> None:
    if address in (home.registry.account, home.relay.address(db)):
        raise BadInput("That is the installation's own key. A validator needs one of their own.")
    for earlier in entries.find(db, Enrolment):
        if earlier.manifest.validator == address and earlier.manifest.name != name:
            raise Conflict(
                f"That key is {earlier.manifest.name}'s. Each validator needs their own."
            )
    if enrolled(db).get(name, address) != address:  # No audit accepts two keys under one name.
        dismiss(db, name, by)
    actor = home.pseudonyms.actor(name)
    outbox.enqueue(db, Enrolment(by=by, name=name, validator=address, actor=actor))


def dismiss(db: Connection, name: str, by: str) -> bool:
    """Whether the user had a key to dismiss."""
    if address := enrolled(db).get(name):
        outbox.enqueue(db, Dismissal(by=by, name=name, validator=address))
    return address is not None
