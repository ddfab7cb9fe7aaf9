"""What a run's settings say about columns: which to leave out, which to keep, and the weights."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.messages import Message, Option, revision
from scoretrail.ledger.tapes.defaults import WEIGHS
from scoretrail.pipeline.automl.plan import require_columns
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.features.facts import why_protected
from scoretrail.pipeline.scoring.additive import Additive
from scoretrail.pipeline.scoring.model import ScoringModel

MAX_WEIGHT_RATIO = 1e6


def forced(settings: Settings) -> list[str]:
    """Bins that were left out of the model would not have been honoured."""
    return list(dict.fromkeys((*settings.force, *settings.bins)))


def steered(data: Dataset, settings: Settings) -> Dataset:
    """Doing this twice changes nothing more."""
    _check_names(data, settings)
    weights, left = data.weights, dict.fromkeys(settings.exclude, "it is excluded from this run")
    if settings.weight and weights is None:
        weights, left[settings.weight] = weights_in(data.features, settings.weight), WEIGHS
    dropped = {name: why for name, why in left.items() if name in data.features}
    return replace(
        data,
        features=data.features.drop(columns=list(dropped)),
        excluded={**data.excluded, **dropped},
        confirmed=data.confirmed | {*forced(settings)},
        weights=weights,
    )


def _check_names(data: Dataset, settings: Settings) -> None:
    require_columns(dict(settings), [*data.features.columns, *data.excluded])
    for name in forced(settings):
        if name in (*settings.exclude, settings.weight):
            raise BadInput(f"{name!r} is to be kept or binned, but is also excluded or the weight.")
        if name not in data.features:
            why: str | None = data.excluded[name]
        else:
            why = None if name in data.confirmed else why_protected(data, name)
        if why:
            raise BadInput(
                Message(
                    "One run cannot force {name!r} in: {why}. A protected or after-outcome column "
                    "becomes a feature only by {revising}.",
                    name=name,
                    why=why,
                    revising=revision(Option("feature", placeholder="COLUMN")),
                ),
                field="force",
            )


def weights_in(table: pd.DataFrame, name: str) -> np.ndarray:
    if name not in table or table[name].dtype.kind != "f":
        raise BadInput(f"The weight {name!r} must be a column of numbers that is not protected.")
    weights: np.ndarray = table[name].to_numpy(float)
    if wrong := int((~(np.isfinite(weights) & (weights > 0))).sum()):
        raise BadInput(
            Message(
                "The weight {name!r} is blank, zero or negative in {wrong:,} rows. Leave those "
                "out with {where}.",
                name=name,
                wrong=wrong,
                where=Option("where", f"{name}>0"),
            )
        )
    if len(weights) and weights.max() > MAX_WEIGHT_RATIO * weights.min():
        raise BadInput(f"The largest weight in {name!r} is over a million times the smallest.")
    return weights


def require_kept(model: ScoringModel, settings: Settings, dropped: Mapping[str, str]) -> None:
    """Raises BadInput if the shipped model does not use a column that it was to keep."""
    flat = {
        name
        for member in model.members
        if isinstance(member.scorer, Additive) and len(model.members) == 1
        for name, term in zip(member.features, member.scorer.terms, strict=True)
        if not np.ptp(term.effects)
    }
    flat |= {feature.name for feature in model.features if feature.is_joint_gap}
    for name in forced(settings):
        if not any(name in f.sources and f.name not in flat for f in model.features):
            why = dropped.get(
                name, "beside the others, it has no effect in the direction of its risk"
            )
            raise BadInput(
                f"The model cannot keep {name!r}: {why}. Take it out of `force` and `bins`, or "
                "change its bins, its direction or the other forced columns."
            )
