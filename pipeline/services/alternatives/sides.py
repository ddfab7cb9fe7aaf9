"""The applicants on either side of a model's test: those that choose, and those that judge."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.evaluation.disparity import groups_of
from scoretrail.pipeline.evaluation.protocol import Round
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.services.loans.protected import ProtectedColumns
from scoretrail.pipeline.services.loans.table import inputs_of


class Side(NamedTuple):
    places: Ints
    """Among everyone. The loans come first, and then the applications that were never booked."""
    bad: Ints
    """Of the loans."""
    weights: Floats
    groups: pd.DataFrame


class Everyone:
    """A snapshot's loans, and then its applications. Nobody is on both sides."""

    def __init__(self, snapshot: VerifiedSnapshot, data: Dataset, rows: Round, seed: int) -> None:
        self._snapshot, self._data, self._groups = snapshot, data, _groups(snapshot)
        loans = len(data.bad)
        self._weights = np.ones(loans) if data.weights is None else data.weights
        choosing = judging = np.zeros(0, np.int64)
        if applications := data.applications:
            by_fit, by_test = map(applications.weights_beside, (rows.fit, rows.test))
            weights = by_fit + by_test
            is_tested = np.random.default_rng(seed).random(len(weights)) * weights < by_test
            choosing = loans + np.flatnonzero(~is_tested & (weights > 0))
            judging = loans + np.flatnonzero(is_tested)
            self._weights = np.append(self._weights, weights)
        self.training, self.test = self._side(rows.fit, choosing), self._side(rows.test, judging)

    def _side(self, loans: Ints, applications: Ints) -> Side:
        places = np.append(loans, applications)
        groups = self._groups.iloc[places].reset_index(drop=True)
        return Side(places, self._data.bad[loans], self._weights[places], groups)

    def loans(self, model: ScoringModel) -> pd.DataFrame:
        """What the model reads of each loan."""
        tables = {name: each.table for name, each in self._snapshot.tables.items()}
        return inputs_of(self._snapshot, model, tables)

    def with_applications(self, loans: pd.DataFrame, model: ScoringModel) -> pd.DataFrame:
        """These columns of the loans, and then of the applications."""
        if (applications := self._data.applications) is None:
            return loans
        theirs, _ = applications.inputs(loans, self._data.weights, model.aggregates)
        return pd.concat([loans, theirs], ignore_index=True)

    def readings(self, model: ScoringModel, side: Side) -> Readings:
        return model.read(self.with_applications(self.loans(model), model).iloc[side.places])


def _groups(snapshot: VerifiedSnapshot) -> pd.DataFrame:
    """If no application has a column, they are in none of its groups."""
    table = ProtectedColumns(snapshot.schema).of_records(
        [*snapshot.records, *snapshot.applications]
    )
    loans, found = len(snapshot.records), pd.DataFrame(index=table.index)
    for name, cells in table.items():
        asked = cells if cells.iloc[loans:].notna().any() else cells.iloc[:loans]
        found[name] = groups_of(asked.to_frame())[name]
    return found
