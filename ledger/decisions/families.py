"""A model's decision with its overrides. Only all of them together give the outcome in force."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from sqlalchemy import Connection, select

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.decisions import DecisionBatch, StoredDecision
from scoretrail.ledger.store import decisions, entries, leaves
from scoretrail.ledger.store.tables import manifests
from scoretrail.ledger.transparency.following import MAX_LAG


class Families:
    """Of a portfolio's decisions with these IDs, none of which is an override."""

    def __init__(self, db: Connection, portfolio_id: str, originals: Collection[str]) -> None:
        # The batches are read first, so that the rows of each are there to be read.
        self._batches = list(_overriding(db, portfolio_id, originals))
        self._rows = defaultdict[str, list[StoredDecision]](list)
        for row in decisions.with_ids(db, originals) + decisions.overriding(db, originals):
            self._rows[row.overrides or row.id].append(row)

    def of(self, row: StoredDecision) -> list[StoredDecision]:
        """The model's decision first. Raises IntegrityFailure if a committed override is gone."""
        family = self._rows[original := row.overrides or row.id] or [row]
        for batch in self._batches:
            held = (0 <= each.number - batch.first < batch.size for each in family[1:])
            if original in batch.overridden and not any(held):
                message = "A person overrode the decision, but the database lacks that override."
                raise IntegrityFailure.of("decision-missing", original, message)
        return family


def family_of(db: Connection, row: StoredDecision) -> list[StoredDecision]:
    return Families(db, row.portfolio_id, [row.overrides or row.id]).of(row)


def _overriding(db: Connection, portfolio_id: str, ids: Collection[str]) -> Iterator[DecisionBatch]:
    """The batches that may override these. The log's index lacks the newest."""
    newest = (
        select(manifests.c.number)
        .filter_by(kind=DecisionBatch.kind, portfolio_id=portfolio_id)
        .order_by(manifests.c.number.desc())
        .limit(2 * MAX_LAG)
    )
    rows = entries.stored(db, manifests.c.number.in_(db.scalars(newest).all()))
    named = {leaf.manifest_id for leaf in leaves.naming(db, ids)}
    for row in rows + entries.stored(db, manifests.c.id.in_(named)):
        if b'"overridden":["' in row.body:
            with suppress(IntegrityFailure):  # It has a finding of its own.
                if isinstance(batch := row.parse().manifest, DecisionBatch):
                    yield batch
