"""What the audit of a period, or the check of its bundle, says about its decisions."""

import datetime
from typing import Literal

from pydantic import JsonValue

from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.formats.decisions import Outcome
from scoretrail.ledger.formats.encoding import omitted_if_default
from scoretrail.ledger.frozen import Frozen

Replay = Literal["agrees", "differs", "erased", "not replayed"]


class ModelUse(Frozen):
    model_id: str
    role: Literal["main", "segment", "shadow"]
    decisions: int


class ApprovalUse(Frozen):
    """An approval under which a decision of the period was made."""

    review_id: str
    validator: str
    """The address that signed it."""
    approved_by: str | None = omitted_if_default(None)
    """The name under which that key is enrolled, if personal data was asked for."""
    approved: datetime.datetime
    """The time of its block."""
    expires: datetime.datetime
    first_decision: datetime.datetime
    last_decision: datetime.datetime
    decisions: int
    outcomes: dict[Outcome, int]
    models: tuple[ModelUse, ...]
    policy_hash: str
    policy: tuple[tuple[str, str], ...]
    """Its terms, each as a heading and its words."""


class Sampled(Frozen):
    number: int
    decision_id: str
    time: datetime.datetime
    review_id: str
    model_id: str
    grade: str
    decision: Outcome
    replay: Replay
    personal: dict[str, JsonValue] = omitted_if_default({})
    """Who asked for it, and its sealed part, if personal data was asked for."""


class Overridden(Frozen):
    """One override of the period."""

    number: int
    time: datetime.datetime
    decision_id: str
    """Of the decision that it replaces."""
    before: Outcome | None
    """What the policy gave. Null if that was before the batches that were read."""
    after: Outcome
    by: str | None = omitted_if_default(None)
    reason: str | None = omitted_if_default(None)
    """These two only if personal data was asked for. A bundle has no reason."""


class DrawnSample(Frozen):
    size: int
    """As it was asked for. A period may have fewer decisions."""
    seed: int
    decisions: tuple[Sampled, ...]


class PeriodFigures(DecisionPeriod):
    portfolio: str
    is_complete: bool
    """Whether every decision of the period so far is shown to have been read."""
    has_ended: bool
    """Whether the evidence reaches past the period's end."""
    open_end: str | None
    """If it does not, what that means for the counts."""
    completeness: str
    """Why no decision is missing, in words."""
    first_number: int | None
    last_number: int | None
    decisions: int
    """Those that a policy made. Overrides are apart."""
    outcomes: dict[Outcome, int]
    """As the policy gave them, before any override."""
    overrides: dict[Outcome, int]
    """Those that people made in the period, of any decision, by the new outcome."""
    overridden: tuple[Overridden, ...]
    """The same, one by one."""
    erased: int | None
    """How many of the decisions have lost their inputs. A bundle does not show that."""
    neighbours: int
    """How many decisions and overrides of the same batches are dated outside the period."""
    approvals: tuple[ApprovalUse, ...]
    sample: DrawnSample | None
