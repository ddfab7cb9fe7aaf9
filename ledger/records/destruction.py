"""The step that every erasure shares: emptying rows, with the manifests that say so."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import DecisionErasure, StoredDecision
from scoretrail.ledger.formats.manifests import Erasure, Model
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import group_figures, keyless, vintage_counts
from scoretrail.ledger.records.application_index import Values
from scoretrail.ledger.records.erased_applicants import ErasedApplicants
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import decisions, entries, outbox, versions
from scoretrail.ledger.store.database import note_erasure
from scoretrail.ledger.store.decision_batches import batch_decisions
from scoretrail.ledger.store.versions import Placed

MOST_LISTED = 100


class Unreached(Frozen):
    """What may be about the same people, and was not erased. Each list has at most 100 IDs."""

    decisions: int = 0
    """How many were made without the key, or without the borrower that was asked for."""
    decision_ids: tuple[str, ...] = ()
    """The newest of those."""
    alike_decisions: tuple[str, ...] = ()
    """With an erased loan's inputs, or with its key or borrower in another spelling."""
    alike_records: tuple[str, ...] = ()
    """With the key or borrower in another spelling, or with the borrower in an earlier version."""


class Erased(Frozen):
    erased: int
    already_erased: int
    versions: int
    decisions: int
    uids: tuple[str, ...]
    """Empty for an erasure by date, which may take millions."""
    kept_open: int = 0
    """Loans from before the date that are still running."""
    rows: dict[str, int] = {}
    """For each related table, how many of its rows are erased."""
    shared_rows: dict[str, int] = {}
    """For each, the rows that are kept since another loan has their link."""
    reports: tuple[str, ...] = ()
    """The IDs of the models and validations that lose their figures by protected group."""
    unreached: Unreached = Unreached()
    dry_run: bool = False


@dataclass(frozen=True)
class Destruction:
    home: Home
    portfolio: Portfolio
    reason: str
    by: str
    size: int
    """The most IDs that one manifest lists."""
    by_values: bool
    """Whether applicants with no key are to be known again by their values."""

    def carry_out(
        self,
        db: Connection,
        records: Sequence[str],
        loans: Iterable[Values],
        decided: Sequence[StoredDecision],
    ) -> None:
        """Call it within `Database.erasing`. `loans` are the values of the `records`."""
        ErasedApplicants(self.home, self.portfolio.id, self.portfolio.schema).mark(
            db, loans, map(inputs_of, decided), self._model_inputs(db), by_values=self.by_values
        )
        fields = {"portfolio_id": self.portfolio.id, "by": self.by, "reason": self.reason}
        for uids in entries.in_pages(records, self.size):
            manifest = Erasure.model_validate(fields | {"size": len(uids)})
            with vintage_counts.erasing(db, self.portfolio, uids):
                versions.destroy(db, uids, outbox.enqueue(db, manifest, uids).number)
        if records:
            group_figures.withdraw(self.home, db, self.portfolio.id, records)
        batch_decisions(db)
        for ids in entries.in_pages(sorted(row.id for row in decided), self.size):
            mark = DecisionErasure.model_validate(fields | {"size": len(ids)})
            decisions.destroy(db, ids, outbox.enqueue(db, mark, ids).number)
        note_erasure(db)

    def _model_inputs(self, db: Connection) -> set[tuple[str, ...]]:
        """Those of each model that could ever decide. An applicant need send nothing else."""
        ids = set[str]()
        for review in (
            e.manifest for e in entries.find(db, Review, portfolio_id=self.portfolio.id)
        ):
            ids |= {review.model_id, *(review.policy.segment_model_ids if review.policy else ())}
        return {entries.linked(db, Model, id).manifest.features for id in ids}

    def reports(self, db: Connection, records: Collection[str]) -> list[str]:
        found = group_figures.counting(self.home, db, self.portfolio.id, records)
        return [entry.id for entry in found]

    def with_same_loans(
        self, db: Connection, uids: Collection[str], *, dry_run: bool
    ) -> dict[str, list[Placed]]:
        """These records and, where there is no key, the other records of their loans."""
        if self.portfolio.schema.names("key"):
            return versions.of_uids(db, uids)
        find = keyless.other_records if dry_run else keyless.mark_erased
        return versions.of_uids(db, [*uids, *find(self.home, db, self.portfolio, uids)])


def standing(found: Mapping[str, list[Placed]]) -> dict[str, list[Placed]]:
    return {uid: history for uid, history in found.items() if history[-1].record.erasure is None}


def with_overrides(db: Connection, rows: Collection[StoredDecision]) -> list[StoredDecision]:
    """These decisions with their families, as far as they are not erased."""
    families = decisions.families(db, {row.overrides or row.id for row in rows})
    return [row for row in families if row.erasure is None]


def content_of(stored: bytes | None, member: str | None = None) -> Values:
    """Unchecked, and empty if it cannot be read, since a damaged row can be erased too."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        found = orjson.loads(stored or b"")
        values = found[member] if member else found
        return {name: value for name, value in values.items() if isinstance(value, str)}
    return {}


def inputs_of(row: StoredDecision) -> Values:
    return content_of(row.sealed, "values")
