"""Tells the retry of a request in several parts from another request with its idempotency key.

Each part is stored alone, so a request that stopped after a part looks like a shorter one that
ended there. The longer one therefore has a note in the home until its last part is stored.
"""

from collections.abc import Iterable

from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.files import replacing
from scoretrail.pipeline.services.deciding.resumption import FOLDER
from scoretrail.pipeline.services.deciding.screening import Screen, only
from scoretrail.pipeline.services.deciding.serving_state import (
    OTHER_APPLICANTS,
    Application,
    ServingState,
)


class KeyedRequest:
    def __init__(self, state: ServingState, key: str, by: str, screen: Screen) -> None:
        self._state, self._screen = state, screen
        name = state.home.pseudonyms.retry(state.portfolio_id, key, -1, by)
        self._note = state.home.path / FOLDER / name

    def begin(self, parts: Iterable[Application]) -> None:
        """Refuse it before any part is stored, unless it is new or agrees with all that was."""
        was_unfinished, is_retry = self._note.exists(), False
        for whole in parts:
            with self._state.home.database.reading() as db:
                erased = self._screen.erased(db, whole)
                kept = [n for n, row in enumerate(whole.rows) if row.number not in erased]
                repeated = self._state.repeated(db, only(whole, kept))
            is_retry = is_retry or bool(repeated)
            if len(repeated) == len(kept):
                continue
            # The same request may have begun or ended elsewhere during these reads.
            if repeated or (is_retry and not (was_unfinished or self._note.exists())):
                raise Conflict(OTHER_APPLICANTS)
            self._note.parent.mkdir(mode=0o700, exist_ok=True)
            with replacing(self._note):
                return

    def finish(self) -> None:
        self._note.unlink(missing_ok=True)
