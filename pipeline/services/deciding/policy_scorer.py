"""An approved model and its policy, applied to applicants. The same input gives the same answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from scoretrail.ledger.decisions.log import PendingDecision
from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.approvals import Policy, Review
from scoretrail.ledger.formats.decisions import Flag, Reason, Sealed
from scoretrail.ledger.formats.model_file import MISSING, OTHER
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.verify.provenance import Manifests, provenance_of
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.evaluation.baseline import relative
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.features.special_values import has_evidence, is_far_outside
from scoretrail.pipeline.services.deciding.profile import as_readings
from scoretrail.pipeline.services.deciding.reasons import (
    principal_reasons,
    reason_groups,
    referral_reasons,
)
from scoretrail.pipeline.services.deciding.shortfalls import shortfalls
from scoretrail.pipeline.services.prediction import Predictor

_FLAGS: tuple[Flag, ...] = ("missing", "unseen", "out-of-range")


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

    @classmethod
    def standing(cls, home: Home, predictor: Predictor) -> Self | None:
        """Under the model's approval, if it has one, and whether or not it is live."""
        with home.database.reading() as db:
            review = approval_state(db).standing.get(predictor.id)
        policy = review.manifest.policy if review else None
        return cls(review, policy, predictor) if review and policy else None

    def decide(
        self, rows: Sequence[Mapping[str, str]], uids: Sequence[str | None]
    ) -> list[PendingDecision]:
        readings = self.predictor.readings(rows)
        pds = self.predictor.model.pd(readings).tolist()
        outcomes = list(map(self.policy.outcome, pds))
        adverse = np.flatnonzero(np.array(outcomes) != "approve")
        costs = dict(zip(adverse.tolist(), self._costs(readings, adverse), strict=True))
        pending_decisions = []
        for place, (flags, to_refer) in enumerate(self._flags(readings)):
            pd, outcome, values = pds[place], outcomes[place], rows[place]
            if outside := self.policy.outside(self.predictor.schema, values):
                flags, to_refer = flags | outside, [*to_refer, *outside]
            reasons: tuple[Reason, ...] = ()
            if place in costs:
                reasons = principal_reasons(self.policy, self._groups, costs[place], values)
            if outcome == "approve" and to_refer:
                outcome = "refer"
                reasons = referral_reasons(self.policy, {n: flags[n] for n in to_refer}, values)
            pending_decisions.append(
                PendingDecision(
                    review_id=self.review.id,
                    model_id=self.predictor.id,
                    pd=pd,
                    score=round(self.policy.score(pd), 2),
                    grade=self.policy.master_scale.grade(pd),
                    decision=outcome,
                    sealed=Sealed(
                        uid=uids[place],
                        values=values,
                        reasons=reasons,
                        flags=flags,
                    ),
                )
            )
        return pending_decisions

    def trial(self, tape: Tape) -> PendingDecision:
        """What one applicant would get. Nothing is recorded."""
        [[row]] = self.predictor.chunks(tape, self.predictor.present(tape, self.other_columns()))
        return self.decide([row.values], [None])[0]

    def other_columns(self) -> list[str]:
        """Besides the model's inputs, those that a decision keeps if they are sent."""
        limited = [condition.column for condition in self.policy.population]
        schema = self.predictor.schema
        others = [*schema.names("key", "protected"), *limited]
        if schema.origination and any(c.known.ground.value == "age" for c in schema.columns):
            others.append(schema.origination)  # An age is taken on that day.
        return [name for name in dict.fromkeys(others) if name not in self.predictor.model.columns]

    @cached_property
    def _names(self) -> list[str]:
        """The columns that can be a reason."""
        origin = self.predictor.baseline.origin
        return [name for name in self.predictor.model.inputs if name != origin]

    @cached_property
    def _groups(self) -> list[list[str]]:
        return reason_groups(self.policy, self._names)

    def _costs(self, readings: Readings, rows: np.ndarray) -> list[dict[str, float]]:
        """For each of these rows, the points that each column loses against the profile."""
        if not len(rows):
            return []
        model, origin = self.predictor.model, self.predictor.baseline.origin
        applicants = {name: values[rows] for name, values in readings.items()}
        days = applicants[origin] if origin else np.zeros(len(rows))
        profile = as_readings(model, origin, self.policy.profile, days)
        points = self.policy.scale.factor * shortfalls(model, self._names, applicants, profile)
        return [dict(zip(self._names, costs, strict=True)) for costs in points.tolist()]

    def _flags(self, readings: Readings) -> list[tuple[dict[str, Flag], list[str]]]:
        """Each applicant's flags, and those of them for which a person must look at an approval."""
        model, baseline = self.predictor.model, self.predictor.baseline
        values = relative(model, baseline.origin, readings)
        names = list(values)
        marks = np.column_stack([self._marks(name, values[name]) for name in names])
        found: list[tuple[dict[str, Flag], list[str]]] = [({}, []) for _ in marks]
        if not marks.any():
            return found
        if self.policy.version == 1:
            usually_missing = np.array([baseline.columns[n].shares[MISSING] > 0.5 for n in names])
            most = ((marks > 1) | ((marks == 1) & ~usually_missing)).mean(axis=1) > 0.5
            refers = (marks > 0) & most[:, None]
        else:
            unusual = np.column_stack(
                [self._is_unusual(n, readings, m) for n, m in zip(names, marks.T, strict=True)]
            )
            doubtful = np.column_stack(
                [self._is_doubtful(n, values[n], m) for n, m in zip(names, marks.T, strict=True)]
            )
            marks *= unusual | doubtful | (marks == 3)
            # Where the model scores an unusual value as the worst, its approval holds for any.
            unguarded = {name for f in model.features if f.worst is None for name in f.sources}
            refers = (marks > 0) & (
                unusual & np.isin(names, list(unguarded))
                | doubtful
                | ((marks > 0).mean(axis=1) > 0.5)[:, None]
            )
        for row, place in np.argwhere(marks).tolist():
            flags, to_refer = found[row]
            flags[names[place]] = _FLAGS[marks[row, place] - 1]
            if refers[row, place]:
                to_refer.append(names[place])
        return found

    def _is_doubtful(self, name: str, values: Floats, marks: np.ndarray) -> Flags:
        """Values that are likely to be a slip, or that training says little about."""
        bins = self.predictor.baseline.columns[name]
        doubtful: Flags = (marks == 1) & bins.filled_lately
        if bins.low is None or bins.high is None:
            return doubtful
        doubtful |= (marks == 3) & is_far_outside(values, bins.low, bins.high)
        return doubtful

    def _is_unusual(self, name: str, readings: Readings, marks: np.ndarray) -> Flags:
        """Whether training gives no evidence for each value."""
        column, shares = (
            self.predictor.model.columns[name],
            self.predictor.baseline.columns[name].shares,
        )
        rows, unusual = self.predictor.training_rows, np.zeros(len(marks), bool)
        for mark, code, kind in ((1, MISSING, "missing"), (2, OTHER, "other")):
            is_usual = kind in column.usual and has_evidence(round(shares[code] * rows), rows)
            unusual |= (marks == mark) & (not is_usual)
        # A model of format 1 knows no range but that of its training rows.
        return unusual | (marks == 3 if column.low is None else column.is_impossible(readings))

    def _marks(self, name: str, values: Floats) -> np.ndarray:
        """0, or one more than the flag's place in _FLAGS."""
        bins = self.predictor.baseline.columns[name]
        if bins.low is None or bins.high is None:
            return np.where(values == OTHER, 2, values == MISSING)
        outside = (values < bins.low) | (values > bins.high)
        for code in bins.special:
            outside &= values != code
        if self.predictor.model.columns[name].kind == "band":
            return np.where(values < 0, 2, np.isnan(values))
        return np.where(outside, 3, np.isnan(values))
