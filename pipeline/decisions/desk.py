"""The desk: it decides with a portfolio's live model, and stores each decision before it answers.

A model is verified against the chain and loaded once, and again only when the service changes.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from scoretrail.ledger.decisions.log import DecisionView
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.pipeline.decisions.deployment import Application, Deployment, last_change

if TYPE_CHECKING:
    from scoretrail.pipeline.decisions.underwriter import Underwriter

MAX_RETRY_KEY = 255


class Desk:
    def __init__(self, home: Home) -> None:
        self._home, self._loading = home, threading.Lock()
        self._deployments: dict[str, Deployment] = {}

    def underwriter(self, portfolio: str, *, retry: bool = False) -> Underwriter:
        """The live model. With `retry`, also one that can now only repeat its answers."""
        return self._deployment(portfolio).underwriter(retry=retry)

    def decide(
        self, portfolio: str, tape: Tape, by: str, retry_key: str | None = None
    ) -> Iterator[tuple[Row, DecisionView]]:
        """Decide every row, or none if one cannot be read. Each is durable when it is yielded."""
        if retry_key is not None and not 0 < len(retry_key) <= MAX_RETRY_KEY:
            raise BadInput(f"An idempotency key needs 1 to {MAX_RETRY_KEY} characters.")
        deployment = self._deployment(portfolio)
        predictor, done = deployment.underwriter(retry=retry_key is not None).predictor, 0
        also, mark = predictor.present(tape, "key", "protected"), self._home.pseudonyms.retry
        chunks = predictor.chunks(tape, also)
        first = next(chunks, None)
        if first is None:
            raise BadInput("There is no applicant to decide.")
        total = len(first) + sum(map(len, chunks))  # Reads to the end, so a bad row stops all.
        for chunk in [first] if total == len(first) else predictor.chunks(tape, also):
            places = (*range(done, done + len(chunk)), total)
            keys = [mark(predictor.portfolio_id, retry_key, n) for n in places] if retry_key else []
            views = deployment.record(Application(chunk, by, keys))
            if views is None and not done:
                yield from self.decide(portfolio, tape, by, retry_key)
                return
            if views is None:
                raise Conflict(f"The live model changed after {done:,} decisions, which stand.")
            yield from zip(chunk, views, strict=True)
            done += len(chunk)

    def _deployment(self, name: str) -> Deployment:
        known = self._deployments.get(name)
        with self._home.database.reading() as db:
            portfolio_id = known.portfolio_id if known else portfolios.get(db, name).id
            change = last_change(db, portfolio_id)
        if known and known.change == change:
            return known
        with self._loading:
            # One portfolio may be asked for by several spellings, and by several threads at once.
            same = (
                d
                for d in self._deployments.values()
                if (d.portfolio_id, d.change) == (portfolio_id, change)
            )
            deployment = next(same, None) or Deployment.load(self._home, portfolio_id)
            self._deployments[name] = deployment
        return deployment
