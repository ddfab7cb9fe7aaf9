"""Any recipe as a scikit-learn classifier, for use on a data frame without a ledger."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.facts import MAX_ORDERED
from scoretrail.pipeline.automl.eligibility import MAX_WEIGHT_RATIO
from scoretrail.pipeline.automl.plan import DEFAULT_RECIPE, Plan, make_plan, with_weight
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.settings import Effort
from scoretrail.pipeline.development import develop
from scoretrail.pipeline.features.facts import facts_of

_SECONDS_A_DAY = 86_400
# In scikit-learn's own words, which its users filter warnings by.
_COLUMN_VECTOR = "A column-vector y was passed when a 1d array was expected. It was flattened."


class CreditClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`, `model_` is the model and `evaluation_` holds the numbers of its report.

    `bad` is the label of a default. It defaults to the greater of two numbers, or the rarer of
    two words. `confirmed` names columns to use although they look protected or like leaks.
    """

    def __init__(
        self,
        recipe: str = DEFAULT_RECIPE,
        effort: Effort = "standard",
        seed: int = 0,
        settings: Mapping[str, object] | None = None,
        bad: object = None,
        confirmed: Sequence[str] = (),
    ) -> None:
        self.recipe = recipe
        self.effort = effort
        self.seed = seed
        self.settings = settings
        self.bad = bad
        self.confirmed = confirmed

    def fit(
        self,
        X: Any,
        y: Any,
        dates: str | None = None,
        borrowers: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """`dates` names the column of origination dates, which makes the test out of time.

        `sample_weight` says how many loans each row stands for. A row of weight zero is left out.
        """
        plan = make_plan(self.recipe, self.effort, self.seed, self.settings or {})
        frame = _frame(X)
        labels = _one_for_each_row(y, "y", len(frame))
        if np.ndim(y) == 2:
            warnings.warn(_COLUMN_VECTOR, DataConversionWarning, stacklevel=2)
        if borrowers is not None:
            borrowers = _one_for_each_row(borrowers, "borrowers", len(frame))
        weights = None
        if sample_weight is not None:
            weights = _weights(sample_weight, len(frame))
            kept = weights > 0
            frame, labels = frame[kept].reset_index(drop=True), labels[kept]
            borrowers = None if borrowers is None else borrowers[kept]
            weights = _unless_equal(weights[kept], plan)
        if pd.isna(labels).any():
            raise BadInput("Some loans have no outcome. Leave them out.")
        classes, counts = np.unique(labels, return_counts=True)
        if len(classes) != 2:
            raise BadInput(f"The outcome must take two values, not {len(classes)}.")
        bad = self.bad
        if bad is None:
            bad = classes[counts.argmin() if isinstance(classes[0], str) else 1]
        if bad not in classes.tolist():
            raise BadInput(f"The outcome takes the values {classes.tolist()}, and not {bad!r}.")
        if dates is not None and dates not in frame:
            raise BadInput(f"There is no column {dates!r} of origination dates.")
        if unknown := [name for name in self.confirmed if name not in frame]:
            raise BadInput(f"There is no column {unknown[0]!r} to confirm.")
        facts = facts_of(frame, _orders(X))
        if weights is None:
            named = [name for name in facts if facts[name].meaning.value == "weight"]
            named = [name for name in named if name not in self.confirmed]
            settings = with_weight(self.settings or {}, named)
            plan = make_plan(self.recipe, self.effort, self.seed, settings)
        data = Dataset(
            confirmed=frozenset(self.confirmed),
            features=frame.drop(columns=[dates] if dates else []),
            bad=(labels == bad).astype(int),
            dates=frame[dates] if dates else None,
            borrowers=None if borrowers is None else pd.Series(borrowers),
            weights=weights,
            facts=facts,
        )
        development = develop(data, plan, Progress())
        self.model_, self.evaluation_ = development.model, development.evaluation
        self.classes_, self.bad_place_ = classes, classes.tolist().index(bad)
        self.feature_names_in_ = np.array(frame.columns, dtype=object)
        self.n_features_in_ = frame.shape[1]
        return self

    def predict_pd(self, X: Any) -> Floats:
        """Each row's probability of default."""
        check_is_fitted(self)
        frame = _frame(X)
        if not isinstance(X, pd.DataFrame):
            if frame.shape[1] != self.n_features_in_:
                raise BadInput(f"Expected {self.n_features_in_} columns, not {frame.shape[1]}.")
            frame.columns = self.feature_names_in_
        return self.model_.predict_pd(frame)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each outcome, in the order of `classes_`."""
        pds = self.predict_pd(X)
        return np.column_stack([1 - pds, pds] if self.bad_place_ else [pds, 1 - pds])

    def predict(self, X: Any) -> Any:
        """Bad from the model's own threshold, which is seldom one half."""
        declined = self.predict_pd(X) >= self.model_.threshold
        return self.classes_[np.where(declined, self.bad_place_, 1 - self.bad_place_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags


def _one_for_each_row(given: Any, name: str, rows: int) -> Any:
    """As a flat array, also if it came as a table of one column."""
    values = np.asarray(given)
    if values.shape not in ((rows,), (rows, 1)):
        raise BadInput(
            f"{name} must have one value for each of the {rows:,} rows, and not the shape "
            f"{values.shape}."
        )
    return values.ravel()


def _weights(given: Any, rows: int) -> Floats:
    if np.isscalar(given):
        given = [given] * rows
    values = _one_for_each_row(given, "sample_weight", rows)
    weights = np.asarray(pd.to_numeric(values, errors="coerce"), dtype=float)
    if wrong := int((~np.isfinite(weights) | (weights < 0)).sum()):
        raise BadInput(f"sample_weight is negative, or is no finite number, in {wrong:,} rows.")
    if not weights.any():
        raise BadInput("Every weight in sample_weight is zero.")
    return weights


def _unless_equal(weights: Floats, plan: Plan) -> Floats | None:
    """Equal weights are the same as none. Others must meet the rules of the setting `weight`."""
    if weights.min() == weights.max():
        return None
    if plan.settings.get("weight"):
        raise BadInput("Give either sample_weight or the setting weight, and not both.")
    if (sampler := plan.settings.get("sampler", "none")) not in ("none", "weights"):
        raise BadInput(
            f"The sampler {sampler} makes or drops rows, and so takes no sample_weight. Give "
            "settings={'sampler': 'weights'}."
        )
    if weights.max() > MAX_WEIGHT_RATIO * weights.min():
        raise BadInput(
            "The largest sample_weight is over a million times the smallest. Give the rows that "
            "should not count a weight of zero."
        )
    return weights


def _orders(X: Any) -> dict[str, tuple[str, ...]]:
    """The categories of each column that has them in order."""
    types = X.dtypes.items() if isinstance(X, pd.DataFrame) else ()
    return {
        str(name): tuple(map(str, kind.categories))
        for name, kind in types
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered
        if len(kind.categories) <= MAX_ORDERED
    }


def _frame(X: Any) -> pd.DataFrame:
    """Any table, with columns of the three types that the learners take."""
    if issparse(X):
        X = X.toarray()
    frame = pd.DataFrame(X).infer_objects().rename(columns=str).reset_index(drop=True)
    for place, (_, cells) in enumerate(frame.items()):
        if isinstance(cells.dtype, pd.SparseDtype):
            cells = cells.sparse.to_dense()
        kind = pd.api.types.infer_dtype(cells)
        if cells.isna().all():  # Blanks alone tell no type, and any column can take these.
            cells = pd.Series(np.nan, cells.index)
        elif kind in ("timedelta", "timedelta64"):
            cells = pd.to_timedelta(cells).dt.total_seconds().astype(float) / _SECONDS_A_DAY
        elif kind in ("date", "datetime", "datetime64"):
            cells = pd.to_datetime(cells, utc=True).dt.tz_localize(None)
        elif kind in ("boolean", "decimal", "floating", "integer", "mixed-integer-float"):
            cells = cells.astype("Float64").astype(float)
        else:
            cells = cells.astype("str")
        frame.isetitem(place, cells)
    return frame
