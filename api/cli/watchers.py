"""What the command line does while an import or a run is under way."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from scoretrail.api.cli.drawing import Bar
from scoretrail.api.cli.session import Session
from scoretrail.ledger.records.imports import Watcher
from scoretrail.ledger.records.row_classifier import RowResult
from scoretrail.ledger.tapes.headers import REJECTED_BECAUSE
from scoretrail.ledger.tapes.writer import write_csv
from scoretrail.pipeline.core.progress import Progress, Trial, spell_time_left


def rejects_path(tape: Path) -> Path:
    """A name in the working folder that no file has yet."""
    stem = tape.name.partition(".")[0]
    paths = (Path(f"{stem}.rejected{f'-{n}' if n > 1 else ''}.csv") for n in count(1))
    return next(path for path in paths if not path.exists())


class ImportWatcher(Watcher):
    def __init__(
        self, session: Session, bar: Bar, headers: Sequence[str] = (), rejects: Path | None = None
    ) -> None:
        self._session, self._bar, self._headers, self._path = session, bar, headers, rejects
        self._rejected: list[Sequence[object]] = []
        self._rows = self._transactions = 0
        self.written: Path | None = None
        bar.show("Reading the file")

    def classified(self, result: RowResult) -> None:
        self._rows += 1
        if self._rows % 1000 == 1:
            self._bar.show("Checking rows", self._rows)
        if result.problems and self._path:
            self._rejected.append([*result.row.cells, "; ".join(map(str, result.problems))])

    def read(self, rows: int) -> None:
        self._bar.show("Reading rows", rows)

    def checked(self) -> None:
        if self._path and self._rejected:
            with self._session.create_text(self._path) as out:
                write_csv(out, [*self._headers, REJECTED_BECAUSE], self._rejected)
            self.written = self._path

    def waiting(self, transactions: int) -> None:
        self._transactions = max(self._transactions, transactions)
        if self._transactions:
            done = self._transactions - transactions
            self._bar.show("Committing to the chain", done, self._transactions)


class StageWatcher(Progress):
    """Shows the stages of a training that is no job."""

    def __init__(self, bar: Bar) -> None:
        self._bar, self._left = bar, ""
        self.stage("Verifying the records")

    def stage(self, name: str, total: int | None = None) -> None:
        self._name, self._total, self._done = name, total, 0
        self._bar.show(name, 0, total, left=self._left)

    def step(self) -> None:
        self._done += 1
        self._bar.show(self._name, self._done, self._total, left=self._left)

    def trial(self, trial: Trial) -> None:
        self.step()


class RunWatcher(StageWatcher):
    """For work that is one run, and so ends when that does."""

    def time_left(self, seconds: float) -> None:
        self._left = spell_time_left(seconds)
