"""Finding whatever a user pastes: a name, an ID, a loan's key, a transaction or a block."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import explorer
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import decisions, entries, versions
from scoretrail.ledger.store.tables import manifests
from scoretrail.ledger.tapes.rows import key_values

MAX_HITS = 20
_CERTAIN_DIGITS = 12


class Hit(NamedTuple):
    kind: str
    id: str
    match: str
    """What about it matched."""
    is_certain: bool = True
    """False if only the start of an ID did, and so few digits could be a loan's number too."""


def search(home: Home, text: str, *, record_keys: bool, decision_keys: bool) -> list[Hit]:
    """A key tells that someone is a customer, so it finds only what the switches allow.

    Without `decision_keys`, a decision is found by its whole ID only.
    """
    text, hits = text.strip(), []
    digits = ids.prefix(text) if ids.is_prefix(text) else None
    with home.database.reading() as db:
        for portfolio in portfolios.everything(db):
            if folded(text) == folded(portfolio.name):
                hits.append(Hit("portfolio", portfolio.id, "Its name"))
            elif digits and portfolio.id.startswith(digits):
                hits.append(by_digits("portfolio", portfolio.id, digits))
            uids, match = _uids(home, portfolio, text), f"Key in {portfolio.name}"
            if record_keys:
                hits += [Hit("record", uid, match) for uid in versions.of_uids(db, uids)]
            if decision_keys:
                hits += [Hit("decision", row.id, match) for row in decisions.about(db, uids)[::-1]]
        if digits:
            hits += [
                hit
                for hit in _identified(db, digits)
                if decision_keys or hit.kind != "decision" or hit.id == digits
            ]
    if block := re.fullmatch(r"block[: ]*([0-9]{1,15})", text.lower()):
        hits.append(Hit("block", block[1], "Its number"))
    if not hits and digits and len(digits) == 64:
        hits += [
            Hit("block", str(number), "Its hash, or that of a transaction in it")
            for number in explorer.holding(home, digits)
        ]
    return hits[:MAX_HITS]


def by_digits(kind: str, id: str, digits: str, what: str = "ID") -> Hit:
    match = f"Its {what}" if len(digits) == 64 else f"Only the start of its {what}"
    return Hit(kind, id, match, len(digits) >= _CERTAIN_DIGITS)


def _uids(home: Home, portfolio: Portfolio, text: str) -> list[str]:
    """The parts of a key with several columns are separated by commas."""
    parts = text.split(",") if len(portfolio.schema.names("key")) > 1 else [text]
    with suppress(BadInput):
        return [home.pseudonyms.keyed_record(portfolio.id, key_values(portfolio.schema, parts))]
    return []


def _identified(db: Connection, digits: str) -> Iterator[Hit]:
    for row in entries.stored(db, entries.starts_as(manifests.c.id, digits), limit=MAX_HITS):
        yield by_digits(row.kind, row.id, digits)
    sent = entries.starts_as(manifests.c.transaction_hash, digits), manifests.c.block.is_not(None)
    for row in entries.stored(db, *sent, limit=MAX_HITS):
        yield by_digits("block", str(row.block), digits, "transaction's hash")
    for uid in versions.uids_starting(db, digits):
        yield by_digits("record", uid, digits, "UID")
    for id in decisions.ids_starting(db, digits):
        yield by_digits("decision", id, digits)
