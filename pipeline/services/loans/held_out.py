"""A model's committed test rows, joined with its verified snapshot."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.evidence import evidence_of
from scoretrail.ledger.formats.artefacts import checked
from scoretrail.ledger.formats.held_out import HeldOutPds, row_key
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.ledger.verify.records import Version
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.statistics import auc, brier, mean, rarer_count
from scoretrail.pipeline.evaluation.fairness import with_age_bands
from scoretrail.pipeline.evaluation.figures import Evaluation, Metrics
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.services.loans.table import (
    columns_of,
    dataset_of,
    outcomes_of,
    weight_column,
    weights_of,
)

_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class ModelTest:
    evaluation: Evaluation
    snapshot: VerifiedSnapshot
    rows: HeldOutRows
    """In the snapshot's order, without those that have been erased."""
    erased_pds: Floats
    """The committed PDs of the test rows that have been erased. They belong to nobody now."""
    withheld: int = 0
    """How many other rows are left out, to hide the erased ones among."""

    @classmethod
    def of(cls, home: Home, provenance: Provenance) -> Self:
        with evidence_of(home, provenance.model.id) as evidence:
            return cls.within(Inspection(evidence), provenance)

    @classmethod
    def within(cls, inspection: Inspection, provenance: Provenance) -> Self:
        model, read = provenance.model, inspection.evidence.source.artefact
        if model.manifest.test_rows is None:
            raise BadInput(
                f"Model {model.id[:12]} was trained by a release that kept no test rows. "
                "Train it again."
            )
        evaluation = Evaluation.model_validate_json(checked(model, "evaluation", read))
        snapshot = snapshots.rebuild(inspection, provenance.run.snapshot_id)
        stored, places, own = matched(provenance, read, snapshot)
        if not len(places):
            raise BadInput(f"Every test row of model {model.id[:12]} has been erased.")
        rows = replace(
            rows_of(snapshot, places, evaluation, np.array(stored.pds)[own]),
            folds=np.array(stored.folds)[own],
            thresholds=tuple(stored.thresholds),
            challengers={name: np.array(pds)[own] for name, pds in stored.challengers.items()},
        )
        return cls(evaluation, snapshot, rows, np.delete(stored.pds, own))

    @property
    def erased(self) -> int:
        return len(self.erased_pds)

    @property
    def erased_applications(self) -> int:
        return self.snapshot.manifest.applications - len(self.snapshot.applications)

    @property
    def records(self) -> list[Version]:
        return [self.snapshot.records[place] for place in self.rows.places]

    def column(self, name: str) -> pd.Series:
        return columns_of(self.snapshot, [name])[name].iloc[self.rows.places]


def matched(
    provenance: Provenance, read: Callable[[str], bytes | None], snapshot: VerifiedSnapshot
) -> tuple[HeldOutPds, Ints, Ints]:
    """The test rows, and the places of those that are left: in the snapshot, and among them all.

    Raises IntegrityFailure unless they give the model's headline figures.
    """
    model = provenance.model
    try:
        stored = HeldOutPds.model_validate_json(checked(model, "test_rows", read))
    except ValueError:
        message = "The model's test rows cannot be read."
        raise IntegrityFailure.of("artefact-malformed", model.id, message) from None
    found = pd.Index(stored.keys).get_indexer(
        pd.Index([row_key(record.salt or b"") for record in snapshot.records])
    )
    places = np.flatnonzero(found >= 0)
    own, erased = found[places], len(stored.keys) - len(places)
    if erased > snapshot.manifest.rows - len(snapshot.records):
        message = "The model's test rows are not all records of its snapshot."
        raise IntegrityFailure.of("manifest-contradicted", model.id, message)
    outcomes = outcomes_of(snapshot)[places]
    weights = weights_of(snapshot, places, weight_column(provenance.trained.run.settings))
    metrics = Metrics.model_validate(model.manifest.metrics)
    weighting = Evaluation.model_validate_json(checked(model, "evaluation", read)).weighting
    loans = weighting.loans if weighting else None
    if not could_give(metrics, outcomes, np.array(stored.pds)[own], weights, erased, loans):
        message = "The model's test rows do not give its figures."
        raise IntegrityFailure.of("manifest-contradicted", model.id, message)
    return stored, places, own


def could_give(
    metrics: Metrics,
    bad: Ints,
    pds: Floats,
    weights: Floats | None,
    erased: int,
    loans: float | None = None,
) -> bool:
    """Whether these rows, with at most so many others that are erased, have these figures.

    `loans` is the sum of all the rows' weights. Without it, an erased row may have had any weight.
    """
    gone, bads_gone = metrics.rows - len(bad), metrics.bads - int(bad.sum())
    if not 0 <= bads_gone <= gone <= erased:
        return False
    if not rarer_count(bad):
        return True
    # The erased rows move a figure by their share at most.
    if gone and weights is not None:
        if loans is None:
            return True
        weight_gone, of_outcomes = max(0, loans - weights.sum()), np.bincount(bad, weights)
        of_all, of_pairs = weight_gone / weights.sum(), weight_gone / of_outcomes.min()
    else:
        of_all = gone / len(bad)
        of_pairs = bads_gone / bad.sum() + (gone - bads_gone) / (len(bad) - bad.sum())
    own_auc = auc(bad, pds, weights)
    figures = [
        (metrics.auc, own_auc, of_pairs),
        (metrics.gini, 2 * own_auc - 1, 2 * of_pairs),
        (metrics.bad_rate, mean(bad, weights), of_all),
        (metrics.mean_pd, mean(pds, weights), of_all),
        (metrics.brier, brier(bad, pds, weights), of_all),
    ]
    return all(abs(stated - found) <= slack + _ROUNDING for stated, found, slack in figures)


def rows_of(
    snapshot: VerifiedSnapshot, places: Ints, evaluation: Evaluation, pds: Floats
) -> HeldOutRows:
    """These records as one fold, with the weights, segments and groups that the evaluation has."""
    data = dataset_of(snapshot)
    segments = dict.fromkeys(segment.column for segment in evaluation.segments)
    protected = evaluation.protected_columns
    table = columns_of(snapshot, {*segments, *protected}).iloc[places]
    dates = None if data.dates is None else data.dates.iloc[places]
    table = with_age_bands(table, data.ages, dates)
    return HeldOutRows(
        places=places,
        bad=data.bad[places],
        pds=pds,
        folds=np.zeros(len(places), np.int64),
        thresholds=(evaluation.threshold,),
        weights=weights_of(snapshot, places, weight_column(evaluation.settings)),
        dates=dates,
        segments=table[[name for name in segments if name in table]],  # The others are aggregates.
        protected=table[list(protected)],
    )
