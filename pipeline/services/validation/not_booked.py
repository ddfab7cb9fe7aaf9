"""The later applications that never became loans, which a validation counts beside the loans."""

from typing import NamedTuple, Self

import numpy as np

from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.pipeline.core.arrays import Flags
from scoretrail.pipeline.evaluation.applicants import everyones_readings
from scoretrail.pipeline.evaluation.held_out import ScoredApplications
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.loans.protected import ProtectedColumns
from scoretrail.pipeline.services.loans.table import applications_of
from scoretrail.pipeline.services.prediction import Predictor, seen_in


class NotBooked(NamedTuple):
    scored: ScoredApplications
    readings: Readings

    @classmethod
    def beside(
        cls,
        later: LaterRecords,
        inspection: Inspection,
        model: Predictor,
        chosen: Flags | None = None,
    ) -> Self | None:
        """`later` has all the loans that are new to the model.

        `chosen` marks those of the snapshot's applications that count, as in one segment.
        """
        snapshot = later.snapshot
        if not snapshot.applications:
            return None
        seen = seen_in(inspection, model.id, snapshot)
        names = list(ProtectedColumns(snapshot.schema).of_records([]).columns)
        scored = model.applications_beside(snapshot, later.places, names, seen)
        found = applications_of(snapshot, model.weight, model.related.tables, seen)
        if scored and chosen is not None:
            is_new = np.array([each.uid not in seen for each in snapshot.applications])
            scored = scored.only(chosen[is_new][scored.places])
        if scored is None or found is None or not len(scored.pds):
            return None
        readings, _ = everyones_readings(found, model.model, model.inputs_in(snapshot))
        rows = len(snapshot.records) + scored.places
        return cls(scored, {name: values[rows] for name, values in readings.items()})
