"""Lets a file that was only partly decided go on where it stopped.

From before its first decision until its answer is delivered, a file has a note in the home, under
a keyed hash of its cells, its portfolio and its user. The note holds a random token, from which
the retry keys of its decisions are made. So the same file finds them again only while it is
unfinished, and afterwards nothing links them to it.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.files import replacing
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.rows import Row

_FOLDER = "unfinished"
_WAIT_SECONDS = 30


class Unfinished(Unavailable):
    """Deciding stopped partway. Unlike after a refusal, some decisions stand."""

    def __init__(self, done: int, cause: Exception) -> None:
        super().__init__(
            f"Deciding stopped after {done:,} rows, whose decisions stand. {cause} Decide the "
            "same applicants again to go on from there: none is decided twice."
        )


class Resumption:
    """Of one attempt at a file. With an idempotency key it is never begun, and does nothing."""

    def __init__(self, home: Home) -> None:
        self._home, self._token = home, ""
        self._note: Path | None = None
        self._cells = sha256()
        self.is_resumed = False

    def read(self, rows: Sequence[Row]) -> None:
        """The cells count and not the values, since the next model may read other columns."""
        if self._note is None:
            self._cells.update(ascii([row.cells for row in rows]).encode())

    def begin(self, portfolio_id: str, by: str) -> None:
        """Once every row has been read."""
        if self._note:
            return
        name = self._home.mac(f"unfinished {portfolio_id} {self._cells.hexdigest()} {by}")
        note = self._home.path / _FOLDER / name
        with self._home.database.lock(_FOLDER, _WAIT_SECONDS) as held:
            if not held:
                raise Unavailable("Another file is being started. Nothing was decided: try again.")
            self.is_resumed = note.exists()
            if not self.is_resumed:
                note.parent.mkdir(mode=0o700, exist_ok=True)
                with replacing(note) as file:
                    file.write(secrets.token_bytes(8))
            self._note, self._token = note, note.read_bytes().hex()

    def keys(self, places: Sequence[int]) -> list[str]:
        """They sort as the rows do, so their index is only appended to."""
        return [f"{self._token}{place:08x}" for place in places]

    def finish(self) -> None:
        """The answer is delivered, so from now on the same file is a new request."""
        if self._note:
            self._note.unlink(missing_ok=True)
