"""Lets a file that was only partly decided go on where it stopped.

From before its first decision until its answer is delivered, a file has a note in the home. The
note lists keyed hashes and the place of each row. Its name has a random token, from which the retry
keys of the decisions are made. A later file of the same user and portfolio takes over the keys of
the rows that it shares, wherever they now stand, so a file may be mended before it is sent again.
A row that has been answered leaves the note, and then nothing links it to its decision.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from struct import Struct

from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.files import replacing
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.rows import Row

FOLDER = "unfinished"
_WAIT_SECONDS = 30
_HASH_BYTES = 12
_HASHES, _LINE = Struct("12s12s"), Struct(">12s12sI")
"""A row's two hashes, and in a note also its place."""
_CELLS, _VALUES = 0, 1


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
        self._home, self._token = home, secrets.token_hex(8)
        self._secret = bytes.fromhex(home.mac(FOLDER))
        self._hashes = bytearray()
        self._note: Path | None = None
        self._taken: dict[int, str] = {}
        """By their places here, the keys of the rows that are in earlier notes."""
        self._earlier: list[Path] = []

    @property
    def is_resumed(self) -> bool:
        return bool(self._taken)

    def read(self, rows: Sequence[Row]) -> None:
        """A row is known by its cells, since the next model may read other columns, and by its
        values, since a spreadsheet in which the file is mended may write the cells otherwise.
        """
        if self._note:  # The rows are read again if the live model changes before any is stored.
            return
        for row in rows:
            for text in (ascii(row.cells), ascii(row.values)):
                hashed = blake2b(text.encode(), digest_size=_HASH_BYTES, key=self._secret)
                self._hashes += hashed.digest()

    def begin(self, portfolio_id: str, by: str) -> None:
        """Once every row has been read."""
        if self._note:
            return
        folder, owner = self._home.path / FOLDER, self._home.mac(f"{FOLDER} {portfolio_id} {by}")
        with self._home.database.lock(FOLDER, _WAIT_SECONDS) as held:
            if not held:
                raise Unavailable("Another file is being started. Nothing was decided: try again.")
            folder.mkdir(mode=0o700, exist_ok=True)
            self._earlier, own = sorted(folder.glob(f"{owner}.*")), bytearray()
            if self._earlier:
                self._take_over(_CELLS)
                self._take_over(_VALUES)
            for place, hashes in enumerate(_HASHES.iter_unpack(self._hashes)):
                if place not in self._taken:
                    own += _LINE.pack(*hashes, place)
            self._note = folder / f"{owner}.{self._token}"
            _keep(self._note, own)

    def _take_over(self, by_hash: int) -> None:
        """Each earlier key goes to one row, so rows that are alike keep a decision each."""
        waiting, used = dict[bytes, list[str]](), set(self._taken.values())
        for note in self._earlier:
            for *hashes, place in reversed(list(_lines(note))):
                if (key := _key(note, place)) not in used:
                    waiting.setdefault(hashes[by_hash], []).append(key)
        for place, own in enumerate(_HASHES.iter_unpack(self._hashes)):
            if place not in self._taken and (keys := waiting.get(own[by_hash])):
                self._taken[place] = keys.pop()

    def keys(self, places: Sequence[int]) -> list[str]:
        """New ones sort as the rows do, so their index is only appended to."""
        return [self._taken.get(place) or f"{self._token}{place:08x}" for place in places]

    def withdraw(self) -> None:
        """This attempt stored nothing. What earlier ones stored still waits for its answer."""
        if self._note:
            self._note.unlink(missing_ok=True)

    def finish(self) -> None:
        """The answer is delivered, so from now on the same rows are a new request."""
        answered = set(self._taken.values())
        if answered:
            for note in self._earlier:
                _remove_rows(note, answered)
        self.withdraw()


def _key(note: Path, place: int) -> str:
    return f"{note.name.partition('.')[2]}{place:08x}"


def _lines(note: Path) -> Iterator[tuple[bytes, bytes, int]]:
    with suppress(FileNotFoundError):  # Its file has been answered meanwhile.
        yield from _LINE.iter_unpack(note.read_bytes())


def _remove_rows(note: Path, keys: set[str]) -> None:
    lines = list(_lines(note))
    left = [_LINE.pack(*line) for line in lines if _key(note, line[-1]) not in keys]
    if len(left) < len(lines):
        _keep(note, b"".join(left))


def _keep(note: Path, lines: bytes | bytearray) -> None:
    if lines:
        with replacing(note) as file:
            file.write(lines)
    else:
        note.unlink(missing_ok=True)
