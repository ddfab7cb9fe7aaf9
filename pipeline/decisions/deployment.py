"""A portfolio's service between two of its changes, and the decisions that are stored under it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

from sqlalchemy import Connection

from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.service import verified_changes
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.log import DecisionView, Judgement
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.service import Change, Service
from scoretrail.ledger.home import Home
from scoretrail.ledger.pool import MAX_RECORDS, Pool
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.tapes.rows import Row

if TYPE_CHECKING:
    from scoretrail.pipeline.decisions.underwriter import Underwriter

_NONE_LIVE = "The portfolio has no live model: a validator must approve one."


class Application(NamedTuple):
    rows: Sequence[Row]
    by: str
    retry_keys: Sequence[str]
    """Empty, or one for each row and one for an applicant past the request's end."""


@dataclass(frozen=True)
class Deployment:
    home: Home
    portfolio_id: str
    change: int | None
    """The number of the portfolio's last change of service."""
    latest: Underwriter | None
    """The live model; or, when there is none, the last one, by which retries are read."""
    live: bool
    _pool: Pool[Application, list[DecisionView] | None] = field(default_factory=Pool)

    @classmethod
    def load(cls, home: Home, portfolio_id: str) -> Self:
        from scoretrail.pipeline.decisions.underwriter import Underwriter  # Slow to import.

        home.relay.check()
        home.relay.flush()  # A change that is still in the outbox counts once it is on chain.
        with gather(home) as evidence:
            inspection = Inspection(evidence)
            changes = verified_changes(inspection, portfolio_id)
            own = [change for change in changes if change.manifest.portfolio_id == portfolio_id]
            for row in evidence.manifests.values():
                if row.portfolio_id == portfolio_id and row.kind in kinds_of(Change):
                    inspection.require(row.id, Change)
            service, review = Service(), None
            for change in own:
                service.apply(change)
                review = service.live.get(portfolio_id, review)
            underwriter = Underwriter.open(inspection, review) if review else None
        last = max((change.number for change in own), default=None)
        return cls(home, portfolio_id, last, underwriter, portfolio_id in service.live)

    def underwriter(self, *, retry: bool) -> Underwriter:
        """The live model. With `retry`, also one that can now only repeat its answers."""
        if self.latest is None or not (retry or self.live):
            raise Conflict(_NONE_LIVE)
        if not retry and self.latest.review.manifest.expiry <= now().timestamp():
            raise Conflict("The live model's approval has expired. A validator must renew it.")
        return self.latest

    def record(self, application: Application) -> list[DecisionView] | None:
        """Decide and store. None if the service has changed meanwhile."""
        pool = self._pool if len(application.rows) <= MAX_RECORDS else Pool()
        return pool.ask(application, self._record_together)

    def _record_together(
        self, applications: Sequence[Application]
    ) -> list[list[DecisionView] | Conflict | None]:
        underwriter = self.underwriter(retry=True)
        rows = [row.values for each in applications for row in each.rows]
        names, uid = underwriter.predictor.schema.names("key"), self.home.pseudonyms.keyed_record
        keys = ([row.get(name, "") for name in names] for row in rows)
        uids = [uid(self.portfolio_id, key) if key and all(key) else None for key in keys]
        judgements = iter(underwriter.judge(rows, uids))
        results: list[list[DecisionView] | Conflict | None] = []
        with self.home.database.writing("aside") as db:
            if last_change(db, self.portfolio_id) != self.change:
                return [None] * len(applications)
            for each in applications:
                try:
                    results.append(self._store(db, each, list(islice(judgements, len(each.rows)))))
                except Conflict as refusal:
                    results.append(refusal)
        return results

    def _store(
        self, db: Connection, application: Application, judgements: list[Judgement]
    ) -> list[DecisionView]:
        """A conflict is raised before anything is written."""
        if keys := application.retry_keys:
            # Only another request can have had an applicant past the end.
            earlier, keys = decisions.retried(db, keys), keys[:-1]
            if earlier and earlier.keys() != set(keys):
                raise Conflict("The idempotency key was already used for other applicants.")
            pairs = zip(judgements, keys, strict=True)
            if earlier:
                return [_repeated(earlier[key], judgement) for judgement, key in pairs]
            judgements = [judgement._replace(retry_key=key) for judgement, key in pairs]
        self.underwriter(retry=False)
        return log.append(db, self.portfolio_id, judgements, application.by)


def last_change(db: Connection, portfolio_id: str) -> int | None:
    return entries.newest_number(db, Change, portfolio_id)


def _repeated(row: StoredDecision, judgement: Judgement) -> DecisionView:
    decision, sealed = row.parse()
    if sealed is None:
        raise Conflict("The decision with this idempotency key has been erased.")
    # Another model may read other columns, so then only those that both read can be compared.
    given, kept = judgement.sealed.values, sealed.values
    names = given.keys() | kept if decision.model_id == judgement.model_id else given.keys() & kept
    if any(given.get(name) != kept.get(name) for name in names):
        raise Conflict("The idempotency key was already used for another applicant.")
    return log.view(row.id, decision, sealed)
