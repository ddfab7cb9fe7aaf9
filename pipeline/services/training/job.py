"""A job as users see it: what was asked, how far it is, and what came of it."""

import datetime
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from scoretrail.ledger.errors import BadInput, Finding
from scoretrail.ledger.formats.maturity import Maturity
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import MessageText, joined
from scoretrail.ledger.records.doubts import about_lag, doubts
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.records.period import Horizon
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.verify.findings import Verdict
from scoretrail.pipeline.automl.plan import DEFAULT_RECIPE, Plan, make_plan, with_weight
from scoretrail.pipeline.core.progress import spell_time_left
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


class TrainingRequest(Horizon):
    recipe: Annotated[str, Shown(form="NAME")] = DEFAULT_RECIPE
    """How to train: auto, scorecard, own, or as a paper does."""
    effort: Effort = "standard"
    """How long the searches go on."""
    seed: int = 0
    """The same seed gives the same model."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """Overrides of the recipe's settings."""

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
    seconds_left: float | None = None
    """A rough estimate for the whole run, once its first fits have shown its pace."""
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
    def time_left(self) -> str:
        return spell_time_left(self.seconds_left if self.state == "running" else None)

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")
