"""Decides with a portfolio's live model, and stores each decision before it answers.

A model is verified against the chain and loaded once, and again only when the approvals or the
schema change.
"""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from sqlalchemy import Connection

from scoretrail.ledger.decisions import live_models
from scoretrail.ledger.decisions.log import PendingDecision
from scoretrail.ledger.decisions.repeats import SHOWN
from scoretrail.ledger.decisions.views import DecisionView
from scoretrail.ledger.errors import BadInput, Conflict, ScoretrailError, Unavailable
from scoretrail.ledger.files import replacing
from scoretrail.ledger.formats.approvals import ApprovalEvent, withdraws
from scoretrail.ledger.formats.decisions import Applicant
from scoretrail.ledger.formats.legacy import decisions as legacy
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.store import entries
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.pipeline.services.deciding.resumption import FOLDER, Resumption, Unfinished
from scoretrail.pipeline.services.deciding.screening import Screen, anyone_erased, refusal
from scoretrail.pipeline.services.deciding.serving_state import (
    OTHER_APPLICANTS,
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


class DecisionOptions(Frozen):
    """What the sender states about the applicants."""

    new_applicants: Annotated[bool, Shown("This is a new application")] = False
    """Decide an applicant who has no key, although an erased person had the same inputs."""


@dataclass(frozen=True)
class DecisionRequest:
    tape: Tape
    by: str
    retry_key: str | None
    resumption: Resumption | None = None
    """For a request that takes several transactions. Whoever answers it finishes this."""
    options: DecisionOptions = field(default_factory=DecisionOptions)
    rows: Mapping[str, Tape] = field(default_factory=dict)
    """By related table, the rows that come with the applicants."""
    unused: Counter[str] = field(default_factory=Counter)
    """Once it is read: by table, how many of those are dated too late to count."""

    def __post_init__(self) -> None:
        if self.retry_key is not None and not 0 < len(self.retry_key) <= MAX_RETRY_KEY:
            raise BadInput(f"An idempotency key needs 1 to {MAX_RETRY_KEY} characters.")

    def screen(self, state: ServingState) -> Screen:
        return Screen(
            state,
            self.tape,
            self.retry_key,
            self.resumption,
            new_applicants=self.options.new_applicants,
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
        return self.state(portfolio).scorer(retry=retry)

    def load_live_models(self) -> None:
        """So that no applicant waits for a model, or for its libraries, to be loaded."""
        with suppress(ScoretrailError):
            for portfolio_id, live in live_models.by_portfolio(self._home).items():
                with suppress(ScoretrailError):  # A decision will meet the same error, and tell it.
                    if live.model_id:
                        self.state(portfolio_id)

    def decide(
        self, portfolio: str, tape: Tape, by: str, retry_key: str | None = None
    ) -> Iterator[tuple[Row, DecisionView]]:
        """Decide every row, or none if one cannot be read. Each is durable when it is yielded."""
        return self.decide_all(portfolio, DecisionRequest(tape, by, retry_key))

    def decide_all(
        self, portfolio: str, request: DecisionRequest
    ) -> Iterator[tuple[Row, DecisionView]]:
        """An erased applicant refuses the whole request."""
        for row, made in self._decide(portfolio, request, is_file=False):
            assert made
            yield row, made

    def decide_file(
        self, portfolio: str, request: DecisionRequest
    ) -> Iterator[tuple[Row, DecisionView | None]]:
        """An erased applicant gets no decision, and the others do.

        Of a loan's earlier decisions, a file tells only the last.
        """
        return self._decide(portfolio, request, is_file=True)

    def decide_together(
        self, portfolio: str, requests: Sequence[DecisionRequest]
    ) -> list[list[DecisionView] | Exception]:
        """Small requests share one call of the model and one transaction, but each fails alone."""
        # Storing checks that the state is current, so only a refusal needs a read of its own.
        state = self._last_state(portfolio)
        applications: dict[int, Application] = {}
        applicants: list[Applicant] = []
        answers: dict[int, list[DecisionView] | Exception] = {}
        read = state.latest and state.latest.intake.together([each.tape for each in requests])
        is_anyone_erased = cache(partial(anyone_erased, state))

        def check(request: DecisionRequest, db: Connection, part: Application) -> None:
            if is_anyone_erased(db):
                request.screen(state).refuse_erased(db, part)

        for place, request in enumerate(requests):
            try:
                [whole] = _Parts(state, request, rows=read[place] if read else None)
                whole = whole._replace(check=partial(check, request))
                applicants += state.applicants(whole)
                applications[place] = whole
            except Exception as error:
                answers[place] = error
        if answers and self.state(portfolio) is not state:
            return self.decide_together(portfolio, requests)
        if applications:
            scored = state.score(applicants)
            results = state.record(list(applications.values()), scored)
            if results is None:
                self.state(portfolio)  # Loads what has changed.
                return self.decide_together(portfolio, requests)
            answers.update(zip(applications, results, strict=True))
        return [answers[place] for place in range(len(requests))]

    def _decide(
        self, portfolio: str, request: DecisionRequest, *, is_file: bool
    ) -> Iterator[tuple[Row, DecisionView | None]]:
        state, done = self.state(portfolio), 0
        screen = request.screen(state)
        try:
            parts = _Parts(state, request, None if is_file else screen)
            note = parts.note_unfinished(screen)
            for part, scored in _scored_ahead(state, parts):
                with self._home.database.reading() as db:
                    erased = screen.erased(db, part)
                    part = part._replace(check=screen.refusing_later(db))
                if erased and not is_file:
                    raise refusal(erased)
                if (views := _record(state, part, scored, erased, 1 if is_file else SHOWN)) is None:
                    break
                yield from ((row, views.get(row.number)) for row in part.rows)
                done += len(part.rows)
            else:  # Every part is stored.
                if note:
                    note.unlink(missing_ok=True)
                return
            if done:
                raise Conflict("The live model or the schema has changed.")
        except (BadInput, Unavailable) as cause:
            if done:
                raise Unfinished(done, cause) from cause
            if request.resumption and isinstance(cause, BadInput):
                request.resumption.withdraw()
            raise
        # The service changed before anything was stored, so the request starts again.
        yield from self._decide(portfolio, request, is_file=is_file)

    def _last_state(self, name: str) -> ServingState:
        known = self._states.get(self._ids.get(name, ""))
        return known if known and known.is_current(known.change) else self.state(name)

    def state(self, name: str) -> ServingState:
        """How the portfolio decides now."""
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


class _Parts:
    """A request's rows in parts, each of which is stored in one transaction."""

    def __init__(
        self,
        state: ServingState,
        request: DecisionRequest,
        screen: Screen | None = None,
        rows: list[Row] | None = None,
    ) -> None:
        """Reads every row, so that one which is unreadable or fails `screen` refuses them all.

        `rows` are those of a small request that has been read already.
        """
        self._state, self._request = state, request
        self._resumption = None if request.retry_key else request.resumption
        scorer = state.scorer(retry=bool(request.retry_key or self._resumption))
        self._chunks = partial(scorer.intake.chunks, request.tape)
        self._sent = scorer.intake.sent(request.rows)
        self._first, self.total = list[Row](), 0
        for chunk in [rows] if rows else self._chunks():
            scorer.require_inputs(chunk, state.aggregator, self._sent)
            self._sent.note(chunk)
            if self._resumption:
                self._resumption.read(chunk)
            if not self._first:  # It is screened before anything is stored anyway.
                self._first = chunk
            elif screen:
                with state.home.database.reading() as db:
                    screen.refuse_erased(db, Application(chunk, request.by))
            self.total += len(chunk)
        if not self.total:
            raise BadInput("There is no applicant to decide.")
        self._sent.require_matched()
        request.unused.clear()
        request.unused.update(self._sent.unused)
        if self._resumption:
            self._resumption.begin(state.portfolio_id, request.by)

    def __iter__(self) -> Iterator[Application]:
        done = 0
        for chunk in [self._first] if len(self._first) == self.total else self._chunks():
            part = self._part(chunk, places=[*range(done, done + len(chunk)), self.total])
            yield part._replace(sent=self._sent)
            done += len(chunk)

    def _part(self, rows: Sequence[Row], places: Sequence[int]) -> Application:
        """`places` are those of the rows in the request, and then the one past its end."""
        by, key = self._request.by, self._request.retry_key
        if self._resumption:
            keys = self._resumption.keys(places)
            return Application(rows, by, keys[:-1], keys[-1], may_be_mended=True)
        if not key:
            return Application(rows, by)
        pseudonyms, portfolio_id = self._state.home.pseudonyms, self._state.portfolio_id
        keys = [pseudonyms.retry(portfolio_id, key, place, by) for place in places]
        former = [legacy.retry_key(pseudonyms, portfolio_id, key, place) for place in places]
        return Application(rows, by, keys[:-1], keys[-1], dict(zip(keys, former, strict=True)))

    def note_unfinished(self, screen: Screen) -> Path | None:
        """Tell the retry of a long request from another request with its idempotency key.

        One that stopped after a part looks like a shorter one that ended there. So a long one has
        a note in the home, which the caller removes once the last part is stored. It is refused
        here, before anything is stored, unless it is new or agrees with all that was.
        """
        state, key = self._state, self._request.retry_key
        if not key:
            return None
        name = state.home.pseudonyms.retry(state.portfolio_id, key, -1, self._request.by)
        note = state.home.path / FOLDER / name
        if len(self._first) == self.total:
            return note
        was_unfinished, is_retry = note.exists(), False
        for part in self:
            with state.home.database.reading() as db:
                erased = screen.erased(db, part)
                kept = [place for place, row in enumerate(part.rows) if row.number not in erased]
                repeated = state.repeated(db, part.only(kept))
            is_retry = is_retry or bool(repeated)
            if len(repeated) == len(kept):
                continue
            # The same request may have begun or ended elsewhere during these reads.
            if repeated or (is_retry and not (was_unfinished or note.exists())):
                raise Conflict(OTHER_APPLICANTS)
            note.parent.mkdir(mode=0o700, exist_ok=True)
            with replacing(note):
                break
        return note


def _record(
    state: ServingState,
    part: Application,
    scored: Sequence[PendingDecision],
    erased: set[int],
    shown: int,
) -> dict[int, DecisionView] | None:
    """The decisions by their rows' numbers. None if the service has changed meanwhile."""
    if erased:
        places = [place for place, row in enumerate(part.rows) if row.number not in erased]
        part, scored = part.only(places), [scored[place] for place in places]
    if not part.rows:
        return {}
    if (results := state.record([part], scored, shown)) is None:
        return None
    if isinstance(views := results[0], Conflict):
        raise views
    return {row.number: view for row, view in zip(part.rows, views, strict=True)}


def _scored_ahead(
    state: ServingState, applications: Iterable[Application]
) -> Iterator[tuple[Application, list[PendingDecision]]]:
    """Each with its decisions, in order. The next are scored while the caller stores it.

    NumPy and the database both release the GIL.
    """

    def score(application: Application) -> list[PendingDecision]:
        return state.score(state.applicants(application))

    started = deque[tuple[Application, Future[list[PendingDecision]]]]()
    with ThreadPoolExecutor(_SCORING_THREADS) as pool:
        for application in applications:
            started.append((application, pool.submit(score, application)))
            if len(started) > _SCORING_THREADS:
                oldest, scoring = started.popleft()
                yield oldest, scoring.result()
        for application, scoring in started:
            yield application, scoring.result()
