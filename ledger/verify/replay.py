"""A decision against what its model and policy give for its sealed inputs.

It follows "Replaying a decision" in docs/formats.md with the reference scorer, and so needs no
machine learning library. The lender wrote the model and the baseline: a file that cannot be read
or applied, or that would take too long, is an integrity failure.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import exact_json, reference_scorer
from scoretrail.ledger.formats.approvals import Policy
from scoretrail.ledger.formats.artefacts import checked
from scoretrail.ledger.formats.baseline import BaselineSpec
from scoretrail.ledger.formats.decisions import Decision, Flag, Outcome, Reason, Sealed
from scoretrail.ledger.formats.model_file import FIRST_LEVEL, MISSING, OTHER, ColumnSpec
from scoretrail.ledger.formats.model_reader import read_model
from scoretrail.ledger.verify.flags import FlagRules
from scoretrail.ledger.verify.provenance import Provenance, require_declared_inputs
from scoretrail.ledger.verify.reasons import (
    Readings,
    principal_reasons,
    referral_reasons,
    shortfalls,
)
from scoretrail.ledger.verify.workload import MAX_STEPS, steps_to_replay

TOLERANCE = 1e-9
_POINTS_TOLERANCE = 1.1e-4
"""Points are stored to four places, and another processor may round the last the other way."""


class Replayed(NamedTuple):
    """The score and the grade are left out: they follow from the PD, which `policy` checks."""

    pd: float
    outcome: Outcome
    reasons: Sequence[Reason]
    flags: Mapping[str, Flag]

    def departures(self, decision: Decision, sealed: Sealed) -> list[str]:
        """The parts in which a decision differs from this."""
        agrees = {
            "PD": _is_same_pd(decision.pd, self.pd),
            "outcome": decision.decision == self.outcome,
            "reasons": len(sealed.reasons) == len(self.reasons)
            and all(map(_is_same_reason, sealed.reasons, self.reasons)),
            "flags": sealed.flags == self.flags,
        }
        return [part for part, agreed in agrees.items() if not agreed]


class Replayer:
    def __init__(
        self, policy: Policy, provenance: Provenance, read: Callable[[str], bytes | None]
    ) -> None:
        """Raises IntegrityFailure if the model's file or baseline is gone, altered or malformed."""
        self._policy, self._schema, self._id = policy, provenance.schema, provenance.model.id
        file, baseline = (checked(provenance.model, field, read) for field in ("file", "baseline"))
        try:
            self._model, self._baseline = read_model(file), exact_json.parse(BaselineSpec, baseline)
        except (ArithmeticError, ValueError):
            raise self._failure("The model's file or its baseline cannot be read.") from None
        require_declared_inputs(provenance, self._model)
        self._document = self._model.model_dump()
        self._steps = steps_to_replay(self._model)
        self._flag_rules = FlagRules(
            policy.version, self._model, self._baseline, provenance.trained.snapshot.rows
        )

    def departures(self, decision: Decision, sealed: Sealed) -> list[str]:
        """The parts of a model's decision that are not what its inputs give. Not for an override.

        Raises IntegrityFailure if the model cannot be applied.
        """
        if not self._schema.spells(sealed.values):
            return ["inputs"]
        if self._steps > MAX_STEPS:
            raise self._failure(f"The model would take more than {MAX_STEPS:,} steps to replay.")
        try:
            return self._replay(decision, sealed).departures(decision, sealed)
        except (ArithmeticError, LookupError, ValueError):
            # The error's own words could quote the applicant's values.
            message = "The model gives no PD, or does not fit its baseline, schema or policy."
            raise self._failure(message) from None

    def _replay(self, decision: Decision, sealed: Sealed) -> Replayed:
        policy, values = self._policy, sealed.values
        readings = self._readings(values)
        pd = self._pd(readings)
        outside = policy.outside(self._schema, values)
        flags, referred = (each | outside for each in self._flag_rules.apply(readings))
        # Two PDs that agree may yet lie on either side of a cut-off. The decision's own counts.
        outcome = policy.outcome(
            decision.pd if decision.pd and _is_same_pd(decision.pd, pd) else pd
        )
        if outcome != "approve":
            reasons = principal_reasons(policy, self._costs(readings), values, sealed.reasons)
            return Replayed(pd, outcome, reasons, flags)
        reasons = referral_reasons(policy, referred, values)
        return Replayed(pd, "refer" if referred else outcome, reasons, flags)

    def _readings(self, values: Mapping[str, str]) -> Readings:
        types, spelled = {each.name: each.type for each in self._schema.columns}, dict(values)
        for column in self._model.columns:
            name = column.name
            if (types[name], column.kind) == ("number", "category") and name in values:
                # Training knew the number as a double, so its level has no more digits than that.
                spelled[name] = f"{Decimal(repr(float(values[name]))).normalize():f}"
        return reference_scorer.read(self._document, spelled)

    def _pd(self, readings: Readings) -> float:
        if math.isnan(pd := reference_scorer.score(self._document, readings)):
            raise ArithmeticError
        return pd

    def _costs(self, readings: Readings) -> dict[str, float]:
        """The points that each column loses against the profile."""
        origin, policy = self._baseline.origin, self._policy
        day = readings[origin] if origin else 0.0
        profile = {
            c.name: day if c.name == origin else _typical(c, policy.profile[c.name], day)
            for c in self._model.columns
        }
        costs = shortfalls(self._document, readings, profile)
        return {name: policy.scale.factor * cost for name, cost in costs.items() if name != origin}

    def _failure(self, message: str) -> IntegrityFailure:
        return IntegrityFailure.of("artefact-malformed", self._id, message)


def _typical(column: ColumnSpec, value: str | None, day: float) -> float:
    """The reading of a profile's value, for an applicant of this origination day."""
    if value is None:
        return MISSING if column.kind == "category" else math.nan
    if column.kind in ("number", "date"):
        return day - float(value) if column.kind == "date" else float(value)
    code = FIRST_LEVEL + column.levels.index(value) if value in column.levels else OTHER
    return code - FIRST_LEVEL if column.kind == "band" else code


def _is_same_pd(stated: float | None, pd: float) -> bool:
    return stated is not None and abs(stated - pd) <= TOLERANCE


def _is_same_reason(one: Reason, other: Reason) -> bool:
    told = (one.column, one.text, one.value) == (other.column, other.text, other.value)
    return told and abs(one.points - other.points) <= _POINTS_TOLERANCE
