"""What a user means by the ID that they type."""

from sqlalchemy import Connection

from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.decisions import (
    StoredDecision,
)
from scoretrail.ledger.store import decisions, entries, versions
from scoretrail.ledger.store.tables import manifests


def resolve(db: Connection, typed: str) -> str:
    """The whole ID of the record, decision or manifest that a user typed."""
    matches = entries.starting(db, manifests.c.id, typed) | versions.uids_starting(db, typed)
    return ids.only(matches | decisions.ids_starting(db, typed), typed, "record, decision or entry")


def resolve_uid(db: Connection, typed: str) -> str:
    return ids.only(versions.uids_starting(db, typed), typed, "record")


def get_decision(db: Connection, typed: str) -> StoredDecision:
    return decisions.with_ids(db, [ids.only(decisions.ids_starting(db, typed), typed, "decision")])[
        0
    ]
