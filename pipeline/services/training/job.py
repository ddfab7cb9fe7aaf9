"""A job as users see it: what was asked, how far it is, and what came of it."""

import datetime
from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from scoretrail.ledger.errors import BadInput, Finding
from scoretrail.ledger.formats.maturity import MAX_WINDOW, Maturity
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import MessageText, joined
from scoretrail.ledger.records.doubts import about_lag, doubts
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.verify.findings import Verdict
from scoretrail.pipeline.automl.plan import DEFAULT_RECIPE, Plan, make_plan, with_weight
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
    """Records that the run read, and that have been erased since."""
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

    window: int | None = Field(
        None,
        ge=1,
        le=MAX_WINDOW,
        description="A loan is bad only if it defaulted within so many months.",
    )
    outcome_date: str | None = Field(None, description="The column that dates a default.")
    all_vintages: bool = Field(False, description="Also take the outcomes of young vintages.")

    @model_validator(mode="after")
    def _one_horizon(self) -> Self:
        if (self.window and self.all_vintages) or (self.outcome_date and not self.window):
            raise ValueError("the outcome's date goes with a window, and all vintages with none")
        return self

    def maturity(self, ages: LoanAges) -> Maturity | None:
        if not self.window:
            return None if self.all_vintages else ages.run_off()
        maturity = ages.within(self.window, self.outcome_date)
        if not self.outcome_date and (doubt := about_lag(ages, str(ages.outcome_date()))):
            raise BadInput(joined("\n", [*doubts(ages, maturity), doubt]))
        return maturity

    def plan(self, schema: Schema | None = None) -> Plan:
        settings = self.settings
        if schema:
            settings = with_weight(settings, schema.meaning("weight"))
        return make_plan(self.recipe, self.effort, self.seed, settings)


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
    error: MessageText | None
    advised: tuple[str, ...] = ()
    """The fields that the error refers to."""
    reproduction: Reproduction | None

    @property
    def progress(self) -> str:
        """Of a job that is open. One that is queued again still has its former stage."""
        return "Waiting for a worker" if self.state == "queued" else self.stage or "Starting"

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")
