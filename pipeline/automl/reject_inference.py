"""Reject inference by parcelling: a configuration is fitted again, with the declined added.

The fit to booked loans scores each declined application, and its odds of default are multiplied by
the stated factor. Outcomes are then dealt out in the order of those PDs, so that every band of them
has its assumed bad rate. The members and their calibration are fitted to loans and declined alike.

Inferred outcomes reach nothing else. The columns, their directions, which values are unusual and
the learners' settings were all chosen on observed outcomes, and so the monotone guarantee holds as
it does without inference. Each fit infers from its own training rows, so no test row has a say.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.reference_scorer import LARGEST
from scoretrail.pipeline.automl.configuration import Declined, Fit, LockedConfiguration
from scoretrail.pipeline.automl.training_rows import inputs
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.features.column import Readings, read
from scoretrail.pipeline.features.feature import compute
from scoretrail.pipeline.features.monotone import with_worst
from scoretrail.pipeline.features.table import by_outcome


def with_declined(
    configuration: LockedConfiguration,
    booked: Fit,
    data: Dataset,
    rows: Ints,
    aggregates: Sequence[Aggregate],
    settings: Settings,
    seed: int,
    executor: FitExecutor,
) -> Fit:
    """`booked` was fitted to these rows. The result still has only them as its training rows."""
    own = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    readings, weights = _declined(booked, data, rows, own, aggregates, settings.declined)
    assumed = expit(logit(booked.model.pd(readings)) + np.log(settings.reject_odds))
    table, bad = booked.table, np.append(booked.table.bad, parcelled(assumed, seed))
    within, shift = by_outcome(np.append(own, weights), bad)
    everyone = replace(
        table,
        values=np.vstack([table.values, _values(configuration, booked, readings)]),
        bad=bad,
        groups=np.append(table.groups, table.groups.max() + 1 + np.arange(len(weights))),
        weights=within,
        shift=shift,
    )
    recalibrating = replace(configuration, stack_folds=settings.inner_folds)
    executor.stage("Reject inference", *recalibrating.effort(everyone))
    fit = recalibrating.fit(booked.training, everyone, seed, executor)
    return replace(fit, table=table, declined=Declined(booked.model, readings, weights, assumed))


def parcelled(pds: Floats, seed: int) -> Ints:
    """Outcomes whose defaults, in any band of PDs, are within one of the expected number."""
    order, start = np.argsort(pds, kind="stable"), np.random.default_rng(seed).random()
    bad = np.empty(len(pds), np.int64)
    bad[order] = np.diff(np.floor(start + np.cumsum(pds[order])), prepend=0)
    return bad


def _declined(
    booked: Fit,
    data: Dataset,
    rows: Ints,
    own: Floats,
    aggregates: Sequence[Aggregate],
    labels: Sequence[str],
) -> tuple[Readings, Floats]:
    """The readings and weights of those who were declined while these loans were made."""
    if data.applications is None:
        raise BadInput("Reject inference needs declined applications, and the data has none.")
    weights = data.applications.weights_beside(rows)
    chosen = np.isin(data.applications.labels, labels) & (weights > 0)
    if not chosen.any():
        raise BadInput(
            "No declined application is from the months of the loans that the test trains on, so "
            "reject inference could not be tested. Import the earlier ones too."
        )
    columns = booked.training.columns
    frame, _ = data.applications.inputs(inputs(data, rows)[list(columns)], own, aggregates)
    return read(columns.values(), frame[chosen]), weights[chosen]


def _values(configuration: LockedConfiguration, booked: Fit, readings: Readings) -> Floats:
    """The features as the model will score them, so an unusual value is its column's worst."""
    table, by_name = booked.table, {each.name: each for each in configuration.features}
    features = tuple(by_name[name] for name in table.names)
    if configuration.guarded:
        features = with_worst(features, table)
    values = compute(features, booked.training.columns, readings)
    # A quantity's worst is written as the largest number, to which no line could be fitted.
    ends = np.fmin.reduce(table.values), np.fmax.reduce(table.values)
    return np.where(np.abs(values) >= LARGEST, np.clip(values, *ends), values)
