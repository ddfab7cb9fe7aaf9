"""Decides with a portfolio's live model, and stores each decision before it answers.

A model is verified against the chain and loaded once, and again only when the approvals or the
schema change.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scoretrail.ledger.decisions import live_models
from scoretrail.ledger.decisions.log import DecisionView, PendingDecision
from scoretrail.ledger.errors import BadInput, Conflict, ScoretrailError, Unavailable
from scoretrail.ledger.formats.approvals import ApprovalEvent, withdraws
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.pipeline.services.deciding.keyed_request import KeyedRequest
from scoretrail.pipeline.services.deciding.resumption import Resumption, Unfinished
from scoretrail.pipeline.services.deciding.screening import Screen, only, refusal
from scoretrail.pipeline.services.deciding.serving_state import (
    Application,
    ServingState,
    last_change,
)

if TYPE_CHECKING:
    from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer

MAX_RETRY_KEY = 255
_APPROVAL_SECONDS = 2
_SCORING_THREADS = 4
"""More than two cores need, because each thread also waits for the GIL between calls."""


@dataclass(frozen=True)
class DecisionRequest:
    tape: Tape
    by: str
    retry_key: str | None
    resumption: Resumption | None = None
    """For a request that takes several transactions. Whoever answers it finishes this."""
    new_applicants: bool = False
    """The sender's word that a row with no key is not an erased person with the same inputs."""

    def __post_init__(self) -> None:
        if self.retry_key is not None and not 0 < len(self.retry_key) <= MAX_RETRY_KEY:
            raise BadInput(f"An idempotency key needs 1 to {MAX_RETRY_KEY} characters.")

    def screen(self, state: ServingState) -> Screen:
        return Screen(
            state, self.tape, self.retry_key, self.resumption, new_applicants=self.new_applicants
        )


class DecisionService:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._ids: dict[str, str] = {}
        """Of portfolios, by each spelling that has been asked for."""
        self._loading: dict[str, threading.Lock] = {}
        self._states: dict[str, ServingState] = {}

    def scorer(self, portfolio: str, *, retry: bool = False) -> PolicyScorer:
        """The live model. With `retry`, also one that can now only repeat its answers."""
        return self._state(portfolio).scorer(retry=retry)

    def load_live_models(self) -> None:
        """So that no applicant waits for a model, or for its libraries, to be loaded."""
        with suppress(ScoretrailError):
            for portfolio_id, live in live_models.by_portfolio(self._home).items():
                with suppress(ScoretrailError):  # A decision will meet the same error, and tell it.
                    if live.model_id:
                        self._state(portfolio_id)

    def decide(
        self, portfolio: str, tape: Tape, by: str, retry_key: str | None = None
    ) -> Iterator[tuple[Row, DecisionView]]:
        """Decide every row, or none if one cannot be read. Each is durable when it is yielded."""
        return self.decide_all(portfolio, DecisionRequest(tape, by, retry_key))

    def decide_all(
        self, portfolio: str, request: DecisionRequest
    ) -> Iterator[tuple[Row, DecisionView]]:
        """An erased applicant refuses the whole request."""
        for row, made in self._decide(portfolio, request, skips_erased=False):
            assert made
            yield row, made

    def decide_file(
        self, portfolio: str, request: DecisionRequest
    ) -> Iterator[tuple[Row, DecisionView | None]]:
        """An erased applicant gets no decision, and the others do."""
        return self._decide(portfolio, request, skips_erased=True)

    def decide_together(
        self, portfolio: str, requests: Sequence[DecisionRequest]
    ) -> list[list[DecisionView] | Exception]:
        """Small requests share one call of the model and one transaction, but each fails alone."""
        # Storing checks that the state is current, so only a refusal needs a read of its own.
        state = self._last_state(portfolio)
        applications: dict[int, Application] = {}
        answers: dict[int, list[DecisionView] | Exception] = {}
        for place, request in enumerate(requests):
            try:
                [application] = _applications(state, request)
                applications[place] = application._replace(
                    check=request.screen(state).refuse_erased
                )
            except Exception as error:
                answers[place] = error
        if answers and self._state(portfolio) is not state:
            return self.decide_together(portfolio, requests)
        if applications:
            scored = state.score([row for each in applications.values() for row in each.rows])
            results = state.record(list(applications.values()), scored)
            if results is None:
                self._state(portfolio)  # Loads what has changed.
                return self.decide_together(portfolio, requests)
            answers.update(zip(applications, results, strict=True))
        return [answers[place] for place in range(len(requests))]

    def _decide(
        self, portfolio: str, request: DecisionRequest, *, skips_erased: bool
    ) -> Iterator[tuple[Row, DecisionView | None]]:
        state, done = self._state(portfolio), 0
        screen, resumption = request.screen(state), request.resumption
        key = request.retry_key
        keyed = KeyedRequest(state, key, request.by, screen) if key else None
        parts = _applications(state, request, None if skips_erased else screen, keyed)
        try:
            for part, scored in _scored_ahead(state, parts):
                with self._home.database.reading() as db:
                    erased = screen.erased(db, part)
                    part = part._replace(check=screen.refusing_later(db))
                if erased and not skips_erased:
                    raise refusal(erased)
                if (views := _record(state, part, scored, erased)) is None:
                    break
                yield from ((row, views.get(row.number)) for row in part.rows)
                done += len(part.rows)
            else:
                if keyed:
                    keyed.finish()
                return
            if done:
                raise Conflict("The live model or the schema has changed.")
        except (BadInput, Unavailable) as cause:
            if done:
                raise Unfinished(done, cause) from cause
            if resumption and isinstance(cause, BadInput):
                resumption.withdraw()
            raise
        yield from self._decide(portfolio, request, skips_erased=skips_erased)

    def _last_state(self, name: str) -> ServingState:
        known = self._states.get(self._ids.get(name, ""))
        return known if known and known.is_current(known.change) else self._state(name)

    def _state(self, name: str) -> ServingState:
        for _ in range(2):  # An approval may be confirmed between two of the steps below.
            with self._home.database.reading() as db:
                portfolio_id = self._ids[name] = self._ids.get(name) or portfolios.get(db, name).id
                change, known = last_change(db, portfolio_id), self._states.get(portfolio_id)
                if known and known.is_current(change):
                    return known
                changes = entries.find(db, ApprovalEvent, portfolio_id=portfolio_id)
            if any(each.anchor is None and not withdraws(each.manifest) for each in changes):
                with suppress(Unavailable):
                    self._home.relay.flush(patience=_APPROVAL_SECONDS)
            with self._loading.setdefault(portfolio_id, threading.Lock()):
                known = self._states.get(portfolio_id)
                if not (known and known.is_current(change)):
                    known = ServingState.load(self._home, portfolio_id)
                if known:
                    self._states[portfolio_id] = known
                    return known
        raise Unavailable(
            "The live model is changing, and the chain has not yet confirmed that. Nothing was "
            "decided: try again."
        )


def _applications(
    state: ServingState,
    request: DecisionRequest,
    screen: Screen | None = None,
    keyed: KeyedRequest | None = None,
) -> Iterator[Application]:
    """The request in chunks. There is none until all its rows have been read, and screened."""
    tape, key, mark = request.tape, request.retry_key, state.home.pseudonyms.retry
    resumption = None if key else request.resumption
    predictor = (scorer := state.scorer(retry=bool(key or resumption))).predictor
    # The borrower is kept so that erasing one finds their applications too.
    others = dict.fromkeys([*scorer.other_columns(), *predictor.schema.names("borrower")])
    also = predictor.present(tape, list(others))
    first, total = list[Row](), 0
    for chunk in predictor.chunks(tape, also):
        if resumption:
            resumption.read(chunk)
        if screen and total:  # The first is screened before anything is stored anyway.
            with state.home.database.reading() as db:
                screen.refuse_erased(db, Application(chunk, request.by, (), ()))
        first, total = first or chunk, total + len(chunk)
    if not total:
        raise BadInput("There is no applicant to decide.")
    if resumption:
        resumption.begin(predictor.portfolio_id, request.by)

    def parts() -> Iterator[Application]:
        done = 0
        for chunk in [first] if total == len(first) else predictor.chunks(tape, also):
            places = (*range(done, done + len(chunk)), total)
            if resumption:
                keys = former = resumption.keys(places)
            else:
                keys, former = (
                    [mark(predictor.portfolio_id, key, n, user) for n in places] if key else []
                    for user in (request.by, None)
                )
            yield Application(chunk, request.by, keys, former, may_be_mended=bool(resumption))
            done += len(chunk)

    if keyed and total > len(first):
        keyed.begin(parts())
    yield from parts()


def _record(
    state: ServingState, part: Application, scored: Sequence[PendingDecision], erased: set[int]
) -> dict[int, DecisionView] | None:
    """The decisions by their rows' numbers. None if the service has changed meanwhile."""
    if erased:
        places = [place for place, row in enumerate(part.rows) if row.number not in erased]
        part, scored = only(part, places), [scored[place] for place in places]
    if not part.rows:
        return {}
    if (results := state.record([part], scored)) is None:
        return None
    if isinstance(views := results[0], Conflict):
        raise views
    return {row.number: view for row, view in zip(part.rows, views, strict=True)}


def _scored_ahead(
    state: ServingState, applications: Iterable[Application]
) -> Iterator[tuple[Application, list[PendingDecision]]]:
    """Each with its decisions, in order. The next are scored while the caller stores it.

    Over half of a file's time is spent in LightGBM's predictor, which releases the GIL.
    """
    started = deque[tuple[Application, Future[list[PendingDecision]]]]()
    with ThreadPoolExecutor(_SCORING_THREADS) as pool:
        for application in applications:
            started.append((application, pool.submit(state.score, application.rows)))
            if len(started) > _SCORING_THREADS:
                oldest, scoring = started.popleft()
                yield oldest, scoring.result()
        for application, scoring in started:
            yield application, scoring.result()
