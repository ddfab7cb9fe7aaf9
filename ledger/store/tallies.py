"""Running counts of batches and their rows, so that no page has to add them up."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from scoretrail.ledger.formats.decisions import DecisionBatch
from scoretrail.ledger.formats.manifests import Batch, Erasure, Manifest
from scoretrail.ledger.store.tables import tallies

_C = tallies.c


class Tally(NamedTuple):
    batches: int = 0
    size: int = 0


def count(db: Connection, manifest: Manifest, sign: int = 1) -> None:
    """A manifest that is stored, or with a sign of -1 one that is taken back."""
    if isinstance(manifest, Batch | Erasure | DecisionBatch):
        key = {"portfolio_id": manifest.portfolio_id, "kind": manifest.kind}
        key["parent_id"] = manifest.parent_id or ""
        more = {"batches": _C.batches + sign, "size": _C.size + sign * manifest.size}
        if not db.execute(update(tallies).filter_by(**key).values(more)).rowcount:
            db.execute(insert(tallies).values(**key, batches=sign, size=sign * manifest.size))


def of_portfolio(db: Connection, portfolio_id: str) -> dict[str, Tally]:
    """By kind."""
    query = select(_C.kind, func.sum(_C.batches), func.sum(_C.size)).group_by(_C.kind)
    rows = db.execute(query.where(_C.portfolio_id == portfolio_id))
    return defaultdict(Tally, {kind: Tally(int(n), int(size)) for kind, n, size in rows})


def of_approval(db: Connection, review_id: str) -> Tally:
    row = db.execute(select(_C.batches, _C.size).where(_C.parent_id == review_id)).first()
    return Tally(*row or ())
