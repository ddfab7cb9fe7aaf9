"""Every number of a model's report. Imports no machine learning, and never holds NaN."""

from typing import Literal

from pydantic import ConfigDict, JsonValue

from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.core.maturity import MaturityReport
from scoretrail.pipeline.core.progress import Choice
from scoretrail.pipeline.core.settings import Effort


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


class Group(Figures):
    """One value of a protected column, at the model's threshold."""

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


class PointsBin(Figures):
    label: str
    rows: int
    bad_rate: float | None
    points: float


class PointsTable(Figures):
    shipped: bool
    """Whether this is the model itself, and not the scorecard that it was compared with."""
    base_points: float
    characteristics: dict[str, list[PointsBin]]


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


class Evaluation(Figures):
    recipe: str
    effort: Effort
    seed: int
    settings: dict[str, JsonValue]
    description: str
    protocol: str
    cautions: list[str]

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

    metrics: Metrics
    fold_aucs: list[float]
    leaderboard: list[LeaderboardRow]
    roc: list[tuple[float, float]]
    precision_recall: list[tuple[float, float]]
    calibration: list[Band]
    cutoffs: list[Cutoff]
    grades: list[Grade]
    groups: list[Group]
    importance: list[Importance]
    ablation: list[Ablation]
    scorecard: PointsTable
    stage_seconds: dict[str, float]
    maturity: MaturityReport | None = None
    effects: list[Effect] = []
    proxies: list[Proxy] = []
    set_by_lender: list[str] = []
