"""Keeps erased applicants out of what is about to be stored."""

from collections.abc import Callable, Collection

from sqlalchemy import Connection

from scoretrail.ledger.errors import Conflict, Problem
from scoretrail.ledger.formats.decisions import DecisionErasure
from scoretrail.ledger.formats.manifests import Erasure
from scoretrail.ledger.messages import Message
from scoretrail.ledger.records.erased_applicants import ErasedApplicants
from scoretrail.ledger.records.summary import MAX_PROBLEMS
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.pipeline.services.deciding.resumption import Resumption
from scoretrail.pipeline.services.deciding.serving_state import Application, ServingState


class ErasedApplicant(Conflict):
    """A request holds someone who was erased, or who cannot be told from them."""


class Screen:
    """For the parts of one tape."""

    def __init__(
        self,
        state: ServingState,
        tape: Tape,
        retry_key: str | None,
        resumption: Resumption | None,
        *,
        new_applicants: bool,
    ) -> None:
        self._new_applicants = new_applicants
        schema = state.scorer(retry=True).intake.schema
        self._applicants = ErasedApplicants(state.home, state.portfolio_id, schema)
        self._tape, self._is_retry, self._resumption = tape, retry_key is not None, resumption
        self._portfolio_id = state.portfolio_id
        self._like_erased: set[int] | None = None
        """The numbers of the tape's rows that have the same inputs as an erased record."""

    def erased(self, db: Connection, part: Application) -> set[int]:
        """The numbers of its rows that are erased applicants."""
        if not self._applicants.exist(db):
            return set()
        is_resumed = self._resumption is not None and self._resumption.is_resumed
        stored = decisions.retried(db, part.retry_keys) if is_resumed or self._is_retry else {}
        decided = {
            row.number: stored[key]
            for row, key in zip(part.rows, part.retry_keys, strict=False)
            if key in stored
        }
        erased = {number for number, row in decided.items() if row.erasure is not None}
        # A decision that is only repeated stores nobody.
        rows = [row for row in part.rows if not (is_resumed and row.number in decided)]
        if self._new_applicants:
            rows = [row for row in rows if self._applicants.key_of(row.values)]
        if keyless := {row.number for row in rows if not self._applicants.key_of(row.values)}:
            if self._like_erased is None:
                self._like_erased = self._applicants.with_erased_features(db, self._tape)
            erased |= keyless & self._like_erased
        return erased | self._applicants.among(db, rows)

    def refuse_erased(self, db: Connection, part: Application) -> None:
        if erased := self.erased(db, part):
            raise refusal(erased)

    def refusing_later(self, db: Connection) -> Callable[[Connection, Application], None]:
        """For a part that was screened in this read, and may be erased before it is stored."""
        seen = self._last_erasure(db)

        def check(db: Connection, part: Application) -> None:
            if self._last_erasure(db) != seen:
                self._like_erased = None
                self.refuse_erased(db, part)

        return check

    def _last_erasure(self, db: Connection) -> int | None:
        return entries.newest_number(db, (Erasure, DecisionErasure), self._portfolio_id)


def anyone_erased(state: ServingState, db: Connection) -> bool:
    schema = state.scorer(retry=True).intake.schema
    return ErasedApplicants(state.home, state.portfolio_id, schema).exist(db)


def refusal(numbers: Collection[int]) -> Conflict:
    message = Message(
        "has been erased, or cannot be told from someone who was. If this is somebody else, send "
        "a key of their own if the portfolio has keys, or else use {switch.new_applicants}"
    )
    problems = [Problem(row=number, message=message) for number in sorted(numbers)[:MAX_PROBLEMS]]
    return ErasedApplicant("An applicant who has been erased cannot be stored again.", problems)
