"""An approved model and its policy, applied to applicants. The same input gives the same answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from scoretrail.ledger.decisions.log import PendingDecision
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.approvals import Policy, Review
from scoretrail.ledger.formats.decisions import MAX_REASONS, Flag, Reason, Sealed
from scoretrail.ledger.formats.model_file import MISSING, OTHER
from scoretrail.ledger.formats.scale import grade_of
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.provenance import Manifests, provenance_of
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.evaluation.baseline import relative
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.services.deciding.profile import as_readings
from scoretrail.pipeline.services.deciding.shortfalls import shortfalls
from scoretrail.pipeline.services.prediction import Predictor

_FLAGS: tuple[Flag, ...] = ("missing", "unseen", "out-of-range")
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class PolicyScorer:
    review: Entry[Review]
    policy: Policy
    predictor: Predictor

    @classmethod
    def open(
        cls, manifests: Manifests, review: Entry[Review], read: Callable[[str], bytes | None]
    ) -> Self:
        if review.manifest.policy is None:
            raise BadInput("The model was rejected.")
        provenance = provenance_of(manifests, review.manifest.model_id)
        return cls(review, review.manifest.policy, Predictor.of(provenance, read))

    def decide(
        self, rows: Sequence[Mapping[str, str]], uids: Sequence[str | None]
    ) -> list[PendingDecision]:
        readings = self.predictor.readings(rows)
        pds = self.predictor.model.pd(readings).tolist()
        outcomes = list(map(self.policy.outcome, pds))
        adverse = np.flatnonzero(np.array(outcomes) != "approve")
        reasons = dict(zip(adverse.tolist(), self._reasons(readings, adverse), strict=True))
        pending_decisions = []
        for place, (flags, strange) in enumerate(self._flags(readings)):
            pd, outcome = pds[place], outcomes[place]
            pending_decisions.append(
                PendingDecision(
                    review_id=self.review.id,
                    model_id=self.predictor.id,
                    pd=pd,
                    score=round(self.policy.score(pd), 2),
                    grade=grade_of(pd),
                    decision="refer" if strange and outcome == "approve" else outcome,
                    sealed=Sealed(
                        uid=uids[place],
                        values=rows[place],
                        reasons=reasons.get(place, ()),
                        flags=flags,
                    ),
                )
            )
        return pending_decisions

    def _reasons(self, readings: Readings, rows: np.ndarray) -> list[tuple[Reason, ...]]:
        if not len(rows):
            return []
        model, origin = self.predictor.model, self.predictor.baseline.origin
        applicants = {name: values[rows] for name, values in readings.items()}
        days = applicants[origin] if origin else np.zeros(len(rows))
        names = [name for name in model.inputs if name != origin]
        profile = as_readings(model, origin, self.policy.profile, days)
        points = self.policy.scale.factor * shortfalls(model, names, applicants, profile)
        return [
            tuple(
                Reason(
                    column=names[p],
                    text=self.policy.wording.get(names[p], names[p]),
                    points=round(float(costs[p]), 4),
                )
                for p in np.argsort(-costs, kind="stable")[:MAX_REASONS]
                if costs[p] > _NEGLIGIBLE
            )
            for costs in points
        ]

    def _flags(self, readings: Readings) -> list[tuple[dict[str, Flag], bool]]:
        """Each applicant's flags, and whether most of their inputs are unlike the training rows."""
        baseline = self.predictor.baseline
        values = relative(self.predictor.model, baseline.origin, readings)
        names = list(values)
        marks = np.column_stack([self._marks(name, values[name]) for name in names])
        usually_missing = np.array([baseline.columns[name].shares[MISSING] > 0.5 for name in names])
        strange = ((marks > 1) | ((marks == 1) & ~usually_missing)).mean(axis=1) > 0.5
        return [
            ({names[p]: _FLAGS[row[p] - 1] for p in np.flatnonzero(row)}, bool(odd))
            for row, odd in zip(marks, strange, strict=True)
        ]

    def _marks(self, name: str, values: Floats) -> np.ndarray:
        """0, or one more than the flag's place in _FLAGS."""
        bins = self.predictor.baseline.columns[name]
        if bins.low is None or bins.high is None:
            return np.where(values == OTHER, 2, values == MISSING)
        outside = (values < bins.low) | (values > bins.high)
        for code in bins.special:
            outside &= values != code
        return np.where(outside, 3, np.isnan(values))
