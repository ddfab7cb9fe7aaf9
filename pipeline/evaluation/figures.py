"""Every number of a model's report. Imports no machine learning, and never holds NaN."""

from typing import Literal

from pydantic import ConfigDict, JsonValue

from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.encoding import omitted_if_default
from scoretrail.ledger.formats.model_file import FeatureKind
from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.core.maturity import MaturityReport
from scoretrail.pipeline.core.progress import Choice
from scoretrail.pipeline.core.settings import Effort

BinKind = Literal["range", "levels", "missing", "other", "unusual"]
ABOUT_AGGREGATES = (
    "Each is computed from a related table, using only what was known before the loan's date. "
    "“No history” means that the table had no earlier row, and “no such history” that it had none "
    "with a value for this aggregate."
)
MIN_COMPARED = 30
"""A smaller protected group is listed, but gets no approval ratio."""


class Figures(Frozen):
    model_config = ConfigDict(allow_inf_nan=False)


class Metrics(Figures):
    """On the evaluation rows. Intervals are DeLong's at 95%, and bad is the positive class."""

    rows: int
    bads: int
    bad_rate: float
    mean_pd: float
    auc: float
    auc_low: float
    auc_high: float
    gini: float
    gini_low: float
    gini_high: float
    ks: float
    average_precision: float
    brier: float
    log_loss: float
    calibration_error: float
    accuracy: float
    balanced_accuracy: float
    precision: float
    recall: float
    specificity: float
    f1: float
    mcc: float


class LeaderboardRow(Figures):
    """A row of the leaderboard. Its p-values test it against the model, after Holm's correction."""

    name: str
    role: str
    auc: float
    auc_low: float
    auc_high: float
    brier: float
    delong_p: float | None = None
    fold_p: float | None = None


class EnsembleMember(Figures):
    """A member of the shipped model."""

    name: str
    method: str
    params: dict[str, JsonValue]
    features: int
    weight: float | None


class Ablation(Figures):
    member: str
    auc_without: float
    brier_without: float
    shuffled_auc_loss: float


class Importance(Figures):
    """What shuffling one of the lender's columns does."""

    column: str
    auc_loss: float
    pd_shift: float


class Band(Figures):
    """A tenth of the evaluation rows by PD, with the 95% Jeffreys interval of its bad rate."""

    mean_pd: float
    bad_rate: float
    low: float
    high: float


class Cutoff(Figures):
    pd: float
    approval_rate: float
    bad_rate: float
    bads_declined: float
    goods_declined: float
    score: float | None = None
    """On the default scale."""
    unknown_share: float | None = omitted_if_default(None)
    """Of the approved applicants, the share that was never booked and so is in no bad rate."""


class Grade(Figures):
    name: str
    pd_from: float
    pd_to: float
    rows: int
    bads: int
    mean_pd: float
    bad_rate: float
    jeffreys_p: float
    """Small when the grade's PD is too low."""
    understated: bool
    """Whether that is significant at 5% after Holm's correction over the grades."""
    overstated: bool = False
    """Whether the PD is far too high. Only monitoring and validation test that."""


class Group(Figures):
    """One value of a protected column, at one cut-off."""

    column: str
    value: str
    rows: int
    bads: int
    approval_rate: float
    approval_ratio: float | None
    """To the most approved of the groups that are large enough to compare."""
    goods_declined: float | None
    bads_approved: float | None
    mean_pd: float
    bad_rate: float
    auc: float | None


class GroupRatio(Figures):
    column: str
    value: str
    ratio: float
    """Of the group's approval rate to that of the column's most approved group."""


class ApprovalRatios(Figures):
    """The protected groups when every loan with a PD below the cut-off is approved."""

    cutoff: float
    approval_rate: float
    groups: list[GroupRatio]

    def of(self, column: str, value: str) -> float | None:
        """None for a group that is too small to compare."""
        return next((g.ratio for g in self.groups if (g.column, g.value) == (column, value)), None)


class Segment(Figures):
    """The test rows of one vintage, or with one value of a column. Intervals are at 95%."""

    column: str
    value: str
    rows: int
    bads: int
    share: float
    mean_pd: float
    bad_rate: float
    bad_rate_low: float
    bad_rate_high: float
    auc: float | None
    auc_low: float | None
    auc_high: float | None
    jeffreys_p: float
    """Two-sided. Small when the PD is too low or too high."""
    finding: Literal["too low", "too high"] | None = None
    """What the PD is, if that is significant at 5% after Holm's correction."""


class Weighting(Figures):
    """Of the test rows, when each stands for several loans."""

    loans: float
    effective_rows: float
    """The size of an unweighted sample whose bad rate would be as precise."""


class NeverBooked(Figures):
    """The applications that count in approval rates beside the test rows."""

    rows: int
    share: float
    """Of all applicants."""
    mean_pd: float
    estimated: tuple[str, ...]
    """The inputs that are recorded only at booking, and were taken from similar loans."""

    @property
    def basis(self) -> str:
        said = (
            f"Approval rates and ratios are of everyone who applied. Of those, {self.share:.1%} "
            f"were never booked, as counted from {self.rows:,} applications. Bad rates and sums "
            "of money are of booked loans alone, since nobody else has an outcome."
        )
        if not self.estimated:
            return said
        return (
            f"{said} Where an application lacks what is recorded only at booking "
            f"({', '.join(self.estimated)}), it was scored with the values of similar loans."
        )


class TrainingFit(Figures):
    """The tested model on its own training rows. Under cross-validation, the folds' means."""

    rows: int
    bad_rate: float
    mean_pd: float
    auc: float
    gini: float
    ks: float
    brier: float
    log_loss: float


class InformationValue(Figures):
    """Of one of the lender's columns on its own, on all rows."""

    column: str
    value: float
    bins: int


class BinRule(Figures):
    """The values that a bin takes. An early evaluation has only the label."""

    label: str
    kind: BinKind | None = None
    low: float | None = None
    high: float | None = None
    """A range includes its low end and not its high end. None is no end."""
    levels: list[str] = []
    """Categories, bands or special codes."""
    blank: bool = False
    unlisted: bool = False
    """Whether it is the catch-all, for values that no bin lists."""


class PointsBin(BinRule):
    """A bin of under five rows shows nothing about their outcomes."""

    rows: int
    bad_rate: float | None
    points: float
    share: float | None = None
    goods: int | None = None
    bads: int | None = None
    woe: float | None = None
    """ln(share of goods / share of bads), so a positive weight marks a safer bin."""
    information_value: float | None = None
    fitted_woe: float | None = None
    """The weight that the regression took: smoothed, put in order, and perhaps centred."""


class Characteristic(Figures):
    kind: FeatureKind
    of: tuple[str, ...]
    against: tuple[str, ...]
    """How it is made from the lender's columns, as for a feature of a model file."""
    possible: dict[str, tuple[float, float]]
    """For each column, the least and the most that is not scored as unusual."""
    required: tuple[str, ...] = ()
    """The columns in which a blank is scored as unusual."""
    information_value: float
    coefficient: float | None
    """Of the fitted weight of evidence, in the log-odds of a good loan."""
    standard_error: float | None
    p_value: float | None


class PointsTable(Figures):
    shipped: bool
    """Whether this is the model itself, and not the scorecard that it was compared with."""
    base_points: float
    characteristics: dict[str, list[PointsBin]]
    summaries: dict[str, Characteristic] = {}
    points_per_unit: float | None = None
    """A bin's points are this, times the coefficient, times its fitted weight of evidence."""


class EffectPoint(Figures):
    label: str
    rows: int
    bad_rate: float | None
    """Of the training rows nearest to this value."""
    pd: float
    """The mean PD if a sample of applicants all had this value."""


class Effect(Figures):
    """How the shipped model's PD moves with one of the lender's columns."""

    column: str
    shape: Literal["rising", "falling", "turning", "free", "unordered"]
    points: list[EffectPoint]
    others: list[EffectPoint]
    """A blank, and each special code."""
    against: float
    """The share of applicants whom a value that is clearly worse in the data would help."""


class Proxy(Figures):
    """How well the features tell one group of a protected column from the others."""

    column: str
    group: str
    auc: float
    strongest: str


class Recalibration(Figures):
    """The new log-odds are `intercept` + `slope` * the parent's."""

    parent_model_id: str
    rate: float | None
    """The long-run default rate that was stated. None if later outcomes were fitted."""
    intercept: float
    slope: float
    parent_mean_pd: float
    parent_brier: float
    """Both on this evaluation's test rows."""


class InferenceSide(Figures):
    """The model with reject inference, or without it."""

    auc: float
    brier: float
    mean_pd: float
    """These three are of the tested fit, on the test rows. Those are all booked loans."""
    declined_pd: float
    """The shipped fit's mean PD of the declined."""
    declined_approved: float
    """The share of the declined that it approves, if it approves as many as were booked."""


class Inference(Figures):
    assumption: str
    labels: tuple[str, ...]
    """Of the applications that were taken as declined."""
    odds: float
    rows: int
    share: float
    """The declined, of all that the shipped model was fitted to."""
    assumed_bad_rate: float
    """Of the declined. It follows from the assumption, and was not observed."""
    without: InferenceSide
    with_inference: InferenceSide
    auc_p: float
    """DeLong's, for the difference between the two AUCs."""


class Results(Figures):
    """What follows from the test rows alone. Counts are of rows, and rates honour their weights."""

    cautions: list[str]
    metrics: Metrics
    fold_aucs: list[float]
    leaderboard: list[LeaderboardRow]
    roc: list[tuple[float, float]]
    precision_recall: list[tuple[float, float]]
    calibration: list[Band]
    cutoffs: list[Cutoff]
    grades: list[Grade]
    groups: list[Group]
    groups_approval_rate: float | None = None
    """Of all rows, at the cut-off of `groups`. An early evaluation took the model's threshold."""
    approval_ratios: list[ApprovalRatios] = []
    vintages: list[Segment] = []
    segments: list[Segment] = []
    weighting: Weighting | None = None
    never_booked: NeverBooked | None = omitted_if_default(None)


class Evaluation(Results):
    recipe: str
    effort: Effort
    seed: int
    settings: dict[str, JsonValue]
    description: str
    protocol: str

    rows: int
    bads: int
    left_out: dict[str, int]
    excluded: dict[str, str]
    features: list[str]
    """The lender's columns that the shipped model uses."""
    selected: list[str]
    """Its features, derived ones included."""
    dropped: dict[str, str]
    choices: list[Choice]
    members: list[EnsembleMember]
    threshold: float

    importance: list[Importance]
    ablation: list[Ablation]
    scorecard: PointsTable
    stage_seconds: dict[str, float]
    maturity: MaturityReport | None = None
    effects: list[Effect] = []
    proxies: list[Proxy] = []
    set_by_lender: list[str] = []
    bad_rate: float | None = None
    """Of all rows."""
    training: TrainingFit | None = None
    information: list[InformationValue] = []
    run_cautions: list[str] = []
    """Those of the cautions that do not follow from the test rows."""
    recalibration: Recalibration | None = None
    rebinned: list[str] = []
    """The columns with hand-set bins that the test binned anew on its own training rows."""
    aggregates: tuple[Aggregate, ...] = omitted_if_default(())
    """Those of the features that come from related tables."""
    inference: Inference | None = omitted_if_default(None)
    withdrawn_groups: tuple[str, ...] = omitted_if_default(())
    """In the lasting copy, the protected columns whose figures it lacks."""

    @property
    def protected_columns(self) -> tuple[str, ...]:
        return self.withdrawn_groups or tuple(dict.fromkeys(group.column for group in self.groups))
