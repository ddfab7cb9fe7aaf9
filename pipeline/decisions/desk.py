"""The desk: it decides with a portfolio's live model, and stores each decision before it answers.

A model is verified against the chain and loaded once, and again only when the service changes.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.service import verified_changes
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.log import DecisionView, Judgement
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.kinds import kinds_of
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.service import Change, Service
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape

if TYPE_CHECKING:
    from scoretrail.pipeline.decisions.underwriter import Underwriter

MAX_RETRY_KEY = 255
_NONE_LIVE = "The portfolio has no live model: a validator must approve one."


@dataclass(frozen=True)
class _Deployment:
    portfolio_id: str
    change: int | None
    """The number of the portfolio's last change of service."""
    underwriter: Underwriter | None
    """The live model; or, when there is none, the last one, by which retries are read."""
    live: bool

    def refusal(self) -> Conflict | None:
        if self.underwriter is None or not self.live:
            return Conflict(_NONE_LIVE)
        if self.underwriter.review.manifest.expiry <= now().timestamp():
            return Conflict("The live model's approval has expired. A validator must renew it.")
        return None


class Desk:
    def __init__(self, home: Home) -> None:
        self._home, self._loading = home, threading.Lock()
        self._deployments: dict[str, _Deployment] = {}

    def underwriter(self, portfolio: str, *, retry: bool = False) -> Underwriter:
        """The live model. With `retry`, also one that can now only repeat its answers."""
        deployment = self._deployment(portfolio)
        if deployment.underwriter is None:
            raise Conflict(_NONE_LIVE)
        if not retry and (refusal := deployment.refusal()):
            raise refusal
        return deployment.underwriter

    def decide(
        self, portfolio: str, tape: Tape, by: str, retry_key: str | None = None
    ) -> Iterator[tuple[Row, DecisionView]]:
        """Decide every row, or none if one cannot be read. Each is durable when it is yielded."""
        if retry_key is not None and not 0 < len(retry_key) <= MAX_RETRY_KEY:
            raise BadInput(f"An idempotency key needs 1 to {MAX_RETRY_KEY} characters.")
        underwriter = self.underwriter(portfolio, retry=retry_key is not None)
        predictor, done = underwriter.predictor, 0
        also = predictor.present(tape, "key", "protected")
        chunks = predictor.chunks(tape, also)
        first = next(chunks, None)
        if first is None:
            raise BadInput("There is no applicant to decide.")
        total = len(first) + sum(map(len, chunks))  # Reads to the end, so a bad row stops all.
        for chunk in [first] if total == len(first) else predictor.chunks(tape, also):
            keys = None
            if retry_key is not None:
                # The last is for an applicant past the end, whom only another request can have had.
                places = (*range(done, done + len(chunk)), total)
                keys = [
                    self._home.pseudonyms.retry(predictor.portfolio_id, retry_key, n)
                    for n in places
                ]
            views = self._record(portfolio, underwriter, chunk, keys, by)
            if views is None and not done:
                yield from self.decide(portfolio, tape, by, retry_key)
                return
            if views is None:
                raise Conflict(f"The live model changed after {done:,} decisions, which stand.")
            yield from zip(chunk, views, strict=True)
            done += len(chunk)

    def _record(
        self,
        name: str,
        underwriter: Underwriter,
        rows: Sequence[Row],
        keys: list[str] | None,
        by: str,
    ) -> list[DecisionView] | None:
        """None if the underwriter is no longer the portfolio's."""
        deployment = self._deployments[name]
        judgements = underwriter.judge([row.values for row in rows], self._uids(underwriter, rows))
        with self._home.database.writing("aside") as db:
            current = _last_change(db, deployment.portfolio_id) == deployment.change
            if not current or deployment.underwriter is not underwriter:
                return None
            if keys is None:
                earlier, new = {}, judgements
            else:
                earlier, keys = decisions.retried(db, keys), keys[:-1]
                if earlier and earlier.keys() != set(keys):
                    raise Conflict("The idempotency key was already used for other applicants.")
                judgements = [
                    j._replace(retry_key=k) for j, k in zip(judgements, keys, strict=True)
                ]
                new = [judgement for judgement in judgements if judgement.retry_key not in earlier]
            if new and (refusal := deployment.refusal()):
                raise refusal
            made = iter(log.append(db, deployment.portfolio_id, new, by) if new else ())
            return [
                _repeated(earlier[j.retry_key], j) if j.retry_key in earlier else next(made)
                for j in judgements
            ]

    def _uids(self, underwriter: Underwriter, rows: Sequence[Row]) -> list[str | None]:
        names, portfolio_id = (
            underwriter.predictor.schema.names("key"),
            underwriter.review.manifest.portfolio_id,
        )
        keys = ([row.values.get(name, "") for name in names] for row in rows)
        return [
            self._home.pseudonyms.keyed_record(portfolio_id, k) if k and all(k) else None
            for k in keys
        ]

    def _deployment(self, name: str) -> _Deployment:
        known = self._deployments.get(name)
        with self._home.database.reading() as db:
            portfolio_id = known.portfolio_id if known else portfolios.get(db, name).id
            change = _last_change(db, portfolio_id)
        if known and known.change == change:
            return known
        with self._loading:
            # One portfolio may be asked for by several spellings, and by several threads at once.
            same = (
                d
                for d in self._deployments.values()
                if (d.portfolio_id, d.change) == (portfolio_id, change)
            )
            deployment = self._deployments[name] = next(same, None) or self._load(portfolio_id)
        return deployment

    def _load(self, portfolio_id: str) -> _Deployment:
        from scoretrail.pipeline.decisions.underwriter import Underwriter  # Slow to import.

        self._home.relay.check()
        self._home.relay.flush()  # A change that is still in the outbox counts once it is on chain.
        with gather(self._home) as evidence:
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
        return _Deployment(portfolio_id, last, underwriter, portfolio_id in service.live)


def _last_change(db: Connection, portfolio_id: str) -> int | None:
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
