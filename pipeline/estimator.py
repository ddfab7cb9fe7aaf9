"""Any recipe as a scikit-learn classifier, for use on a data frame without a ledger."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.automl.plan import DEFAULT_RECIPE, make_plan
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.settings import Effort
from scoretrail.pipeline.development import develop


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

    def fit(self, X: Any, y: Any, dates: str | None = None, borrowers: Any = None) -> Self:
        """`dates` names the column of origination dates, which makes the test out of time."""
        plan = make_plan(self.recipe, self.effort, self.seed, self.settings or {})
        frame, labels = _frame(X), np.asarray(y)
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
        data = Dataset(
            confirmed=frozenset(self.confirmed),
            features=frame.drop(columns=[dates] if dates else []),
            bad=(labels == bad).astype(int),
            dates=frame[dates] if dates else None,
            borrowers=None if borrowers is None else pd.Series(borrowers),
        )
        development = develop(data, plan, Progress())
        self.model_, self.evaluation_ = development.model, development.evaluation
        self.classes_, self.bad_place_ = classes, classes.tolist().index(bad)
        self.feature_names_in_ = np.array(frame.columns, dtype=object)
        self.n_features_in_ = frame.shape[1]
        return self

    def predict_pd(self, X: Any) -> Floats:
        check_is_fitted(self)
        frame = _frame(X)
        if not isinstance(X, pd.DataFrame):
            if frame.shape[1] != self.n_features_in_:
                raise BadInput(f"Expected {self.n_features_in_} columns, not {frame.shape[1]}.")
            frame.columns = self.feature_names_in_
        return self.model_.predict_pd(frame)

    def predict_proba(self, X: Any) -> Floats:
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
        return tags


def _frame(X: Any) -> pd.DataFrame:
    """Any table, with columns of the three types that the learners take."""
    frame = pd.DataFrame(X).infer_objects().rename(columns=str).reset_index(drop=True)
    for place, (_, cells) in enumerate(frame.items()):
        kind = pd.api.types.infer_dtype(cells)
        if kind in ("date", "datetime", "datetime64"):
            cells = pd.to_datetime(cells, utc=True).dt.tz_localize(None)
        elif kind in ("boolean", "decimal", "floating", "integer", "mixed-integer-float"):
            cells = cells.astype("Float64").astype(float)
        else:
            cells = cells.astype("str")
        frame.isetitem(place, cells)
    return frame
