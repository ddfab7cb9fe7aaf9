"""Another model beside the one that is validated, on the loans that neither was trained on."""

from typing import NamedTuple, Self

import numpy as np

from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import trained_on
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.monitoring.paired import FEWEST_OF_EACH, Difference
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation.figures import Challenger, PairedTest, Role


class Rival(NamedTuple):
    role: Role
    predictor: Predictor
    policy: Policy | None
    unseen: Flags
    """For each record of the snapshot, whether it is of this model's population and new to it."""

    @classmethod
    def of(
        cls,
        inspection: Inspection,
        snapshot: VerifiedSnapshot,
        role: Role,
        predictor: Predictor,
        policy: Policy | None = None,
    ) -> Self:
        records = snapshot.records
        seen = trained_on(inspection, predictor.id, {record.uid for record in records})
        unseen = np.array([record.uid not in seen for record in records], bool)
        unseen &= in_population(snapshot, predictor)
        return cls(role, predictor, policy, unseen)

    def beside(self, shared: LaterRecords, own: Floats, other: Floats) -> Challenger:
        """`own` are the validated model's PDs of the shared loans, and `other` this one's."""
        bad, weights, test = shared.bad, shared.weights, None
        if statistics.rarer_count(bad) >= FEWEST_OF_EACH:
            errors = (other - bad) ** 2 - (own - bad) ** 2
            test = PairedTest(
                auc=statistics.auc(bad, own, weights),
                challenger_auc=statistics.auc(bad, other, weights),
                auc_gain=Difference.of(statistics.auc_gain(bad, own, other, weights)),
                brier=statistics.brier(bad, own, weights),
                challenger_brier=statistics.brier(bad, other, weights),
                brier_change=Difference.of(statistics.mean_estimate(errors, weights)),
            )
        return Challenger(
            model_id=self.predictor.id, role=self.role, rows=len(bad), bads=bad.sum(), test=test
        )


def in_population(snapshot: VerifiedSnapshot, model: Predictor) -> Flags:
    """Which records meet those of the model's conditions that the snapshot was not taken by."""
    further = {*model.population} - {*snapshot.manifest.rule.where}
    if not further:
        return np.ones(len(snapshot.records), bool)
    rows = (record.values() for record in snapshot.records)
    return np.array([all(c.holds(snapshot.schema, row) for c in further) for row in rows], bool)
