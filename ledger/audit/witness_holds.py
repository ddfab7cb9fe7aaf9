"""Why a home may not ask a witness now: it was restored, or the witness has told it to wait.

Each hold is a file of the home, so that all its processes obey it and no backup carries it.
"""

import datetime
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime
from hashlib import sha256
from pathlib import Path

from scoretrail.ledger.files import replacing
from scoretrail.ledger.formats.moments import now

_USUAL_SECONDS, _MAX_SECONDS = 60, 3600


class Holds:
    def __init__(self, home: Path, key: str) -> None:
        stem = home / "witnesses" / sha256(key.encode()).hexdigest()[:20]
        self._paused, self._until = stem.with_suffix(".paused"), stem.with_suffix(".until")

    def pause(self) -> None:
        _write(self._paused, b"")

    def is_paused(self) -> bool:
        return self._paused.exists()

    def resume(self) -> None:
        self._paused.unlink(missing_ok=True)

    def wait(self, retry_after: str) -> float:
        """For as long as that HTTP header says, within reason. Returns the time when that ends."""
        start, seconds = now().timestamp(), float(_USUAL_SECONDS)
        if re.fullmatch("[0-9]+", retry_after):
            seconds = float(retry_after)
        else:
            with suppress(ValueError, OverflowError):
                date = parsedate_to_datetime(retry_after)
                seconds = date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp() - start
        until = start + min(max(seconds, 0), _MAX_SECONDS)
        _write(self._until, str(until).encode())
        return until

    def is_waiting(self) -> bool:
        """A wait that ends too far ahead was noted under a wrong clock."""
        with suppress(FileNotFoundError, ValueError):
            return 0 < float(self._until.read_bytes()) - now().timestamp() <= _MAX_SECONDS
        return False

    def stop_waiting(self) -> None:
        self._until.unlink(missing_ok=True)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
