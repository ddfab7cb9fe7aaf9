"""A job as users see it: what was asked, how far it is, and what came of it."""

import datetime
from typing import Literal

from pydantic import Field, JsonValue

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.verify.verdict import Verdict
from scoretrail.pipeline.automl.plan import DEFAULT_RECIPE, Plan, make_plan
from scoretrail.pipeline.core.settings import Effort

JobState = Literal["queued", "running", "finished", "failed", "cancelled"]
ReproductionOutcome = Literal["reproduced", "mismatch", "libraries-differ", "records-erased"]


class Reproduction(Frozen):
    model_id: str
    verdict: Verdict
    outcome: ReproductionOutcome
    findings: tuple[Finding, ...]
    rows: int
    erased: int
    """Records of the snapshot that have been erased since, and so could not be trained on."""
    largest_difference: float | None
    """Between a record's PD from the committed model and from the new one, if there is one."""
    libraries: dict[str, tuple[str | None, str | None]]
    """Each library that differs, with its committed and its installed version."""
    differs: tuple[str, ...] = ()
    """The parts that training again does not give."""
    limits: tuple[str, ...] = ()
    """What was not checked."""


class TrainingRequest(Period):
    recipe: str = DEFAULT_RECIPE
    effort: Effort = "standard"
    seed: int = 0
    settings: dict[str, JsonValue] = Field(
        default_factory=dict, description="Overrides of the recipe's settings."
    )

    def plan(self) -> Plan:
        return make_plan(self.recipe, self.effort, self.seed, self.settings)


class Job(Frozen):
    job_id: str
    portfolio_id: str
    request: TrainingRequest | None
    """None for a job that reproduces the model `model_id`."""
    by: str
    state: JobState
    attempt: int
    created: datetime.datetime
    stage: str | None
    done: int | None
    total: int | None
    best: float | None
    run_id: str | None
    model_id: str | None
    error: str | None
    reproduction: Reproduction | None

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")
