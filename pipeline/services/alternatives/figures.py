"""What a search for alternatives takes and gives. Imports no machine learning."""

import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue

from scoretrail.ledger.decisions.choices import typed_share
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.shown import Shown
from scoretrail.pipeline.evaluation.disparity_figures import GroupApproval
from scoretrail.pipeline.evaluation.figures import Figures
from scoretrail.pipeline.services.monitoring.paired import Difference

LEAST_RATE, MOST_RATE = Decimal("0.01"), Decimal("0.99")
Rate = Annotated[Decimal, Field(ge=LEAST_RATE, le=MOST_RATE), BeforeValidator(typed_share)]


class AlternativesRequest(Frozen):
    approval_rate: Annotated[Rate | None, Shown(form="SHARE")] = None
    """The share of applicants that every model approves. By default the policy's, or else 80%."""
    group: Annotated[str | None, Shown(form="COLUMN[=GROUP]")] = None
    """Whose approval ratio to raise. By default, the group whose ratio is most clearly low."""
    count: int = Field(4, ge=1, le=12)
    """The most alternatives to train and test."""


class Change(Frozen):
    """What an alternative does to one input."""

    column: str
    kind: Literal["exclude", "rising", "falling", "split"]
    edge: float | None = None
    """Where a split puts the edge between its two bins."""

    @property
    def title(self) -> str:
        if self.kind == "exclude":
            return f"without {self.column}"
        if self.kind == "split":
            return f"{self.column} in two bins, split at {self.edge:,.10g}"
        return f"{self.column} with only a {self.kind} PD"


class Alternative(Figures):
    """A model that was trained on the training rows, with its figures on the test rows."""

    number: int
    """0 for the model's own settings."""
    changes: tuple[Change, ...]
    exclude: tuple[str, ...]
    """All that it leaves out, with what the model's own settings do."""
    inputs: tuple[str, ...]
    auc: float
    auc_low: float
    auc_high: float
    auc_change: Difference
    """From number 0, by DeLong's paired test."""
    approval_rate: float
    bad_rate: float | None
    """Of the booked loans that it approves."""
    ratio: float
    ratio_low: float
    ratio_high: float
    """The approval ratio of the group that the search was for, with its 95% interval."""
    training_ratio: float | None
    """The same on the training rows, which chose it and so flatter it."""
    groups: tuple[GroupApproval, ...]
    settings: dict[str, JsonValue]
    """What `train` takes to make it."""
    toml: str
    """The same, as a file for the command line."""

    @property
    def title(self) -> str:
        left_out = [each.column for each in self.changes if each.kind == "exclude"]
        words = [f"without {', '.join(left_out)}"] if left_out else []
        words += [each.title for each in self.changes if each.kind != "exclude"]
        return "; ".join(words) or "the model's own settings"

    @property
    def file(self) -> str:
        return f"# scoretrail alternative {self.number}\n{self.toml}"

    def of(self, column: str, value: str) -> GroupApproval | None:
        return next((g for g in self.groups if (g.column, g.value) == (column, value)), None)


class Alternatives(Figures):
    date: datetime.datetime
    release: str
    portfolio: str
    model_id: str
    approval_rate: float
    column: str
    group: str
    """Those whose approval ratio the search was to raise."""
    count: int
    """The most alternatives that were asked for."""
    training_rows: int
    test_rows: int
    test_bads: int
    protocol: str
    alternatives: tuple[Alternative, ...]
    """The first has the model's own settings."""
    finding: str
    cautions: tuple[str, ...]
    limits: tuple[str, ...]
