"""Erasure: destroy the content and salt of every version of a record, and say so on chain."""

from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, NotFound
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import Batch, Erasure
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.batching import BATCH_SIZE
from scoretrail.ledger.records.imports import Reason
from scoretrail.ledger.records.lookup import uid_of_key, uid_typed
from scoretrail.ledger.store import entries, outbox, versions

DEFAULT_REASON = "Erased on request."


class Request(Frozen):
    keys: tuple[tuple[str, ...], ...] = ()
    """For each record, the value of each key column."""
    uids: tuple[str, ...] = ()
    reason: Reason = DEFAULT_REASON


class Erased(Frozen):
    erased: int
    already_erased: int
    versions: int
    uids: tuple[str, ...]


def erase(home: Home, name: str, request: Request, by: str) -> Erased:
    """Erase the records with these keys or UIDs: all of them, or none if one is unknown."""
    if not 0 < len(request.keys) + len(request.uids) <= BATCH_SIZE:
        raise BadInput(f"Name 1 to {BATCH_SIZE:,} records to erase, by --key or --uid.")
    with home.writing() as db:
        portfolio = portfolios.get(db, name)
        named = [uid_of_key(home, db, portfolio, key) for key in request.keys]
        found = versions.of_uids(db, named + [uid_typed(db, typed) for typed in request.uids])
        _require_within(db, portfolio, found)
        live = [uid for uid, history in found.items() if history[-1].record.erasure is None]
        if live:
            manifest = Erasure(
                portfolio_id=portfolio.id, by=by, size=len(live), reason=request.reason
            )
            versions.destroy(db, live, outbox.enqueue(db, manifest, live).number)
    # Also when nothing was left to erase, so that erasing again completes an interrupted erasure.
    home.database.scrub()
    return Erased(
        erased=len(live),
        already_erased=len(found) - len(live),
        versions=sum(len(found[uid]) for uid in live),
        uids=tuple(found),
    )


def _require_within(
    db: Connection, portfolio: portfolios.Portfolio, found: dict[str, list[versions.Placed]]
) -> None:
    for uid, history in found.items():
        if entries.linked(db, Batch, history[0].batch).manifest.portfolio_id != portfolio.id:
            raise NotFound(f"The record {uid} is not in the portfolio {portfolio.name!r}.")
