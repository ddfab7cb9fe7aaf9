"""How a run tells its caller what it is doing, and how the caller stops it."""

from pydantic import JsonValue

from scoretrail.ledger.frozen import Frozen


class Trial(Frozen):
    """One candidate that a search tried. It has a score (higher is better) or an error."""

    stage: str
    params: dict[str, JsonValue]
    score: float | None
    error: str | None
    seconds: float


class Progress:
    """Called only from the thread that started the run. Any method may raise to cancel it."""

    def stage(self, name: str, total: int | None = None) -> None:
        """A stage of at most `total` steps begins."""

    def step(self) -> None:
        """One step of the stage is done."""

    def trial(self, trial: Trial) -> None:
        """A trial has ended. This also counts as a step."""

    def time_left(self, seconds: float) -> None:
        """A new estimate of how long the whole run will still take."""

    def pulse(self) -> None:
        """Called every second while one long fit runs: check for cancellation here too."""


def spell_time_left(seconds: float | None) -> str:
    """No more exactly than it is known. Empty if it is not."""
    if seconds is None:
        return ""
    if seconds < 90:
        return f"about {max(5, 5 * round(seconds / 5))} seconds left"
    if seconds < 90 * 60:
        return f"about {round(seconds / 60)} minutes left"
    return f"about {round(seconds / 3600)} hours left"


class Choice(Frozen):
    """What one stage of a run decided, as the report tells it."""

    stage: str
    outcome: str
