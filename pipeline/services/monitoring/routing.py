"""Where a policy would send a snapshot's loans, and a model's baseline for those of one segment.

A model's baseline and its test cover all its training loans. Under a policy with segments or
knock-outs it scores only a part of the applicants, and that part would seem to have shifted from
the first day. So it is held against the training loans that the policy would send the same way.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.formats.deciding.model import Values
from scoretrail.ledger.formats.deciding.rulebook import Hits, Route
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.policy_provenance import seen_tables
from scoretrail.ledger.verify.provenance import Manifests, provenance_of
from scoretrail.ledger.verify.records import Version
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.statistics import among, rarer_count
from scoretrail.pipeline.evaluation import performance
from scoretrail.pipeline.evaluation.applicants import everyones_readings
from scoretrail.pipeline.evaluation.baseline import relative
from scoretrail.pipeline.services.applicants import spelled_aggregates
from scoretrail.pipeline.services.loans.held_out import matched
from scoretrail.pipeline.services.loans.related import related_loans
from scoretrail.pipeline.services.loans.table import applications_of, outcomes_of, weights_of
from scoretrail.pipeline.services.monitoring.assessment import FEWEST_OF_EACH
from scoretrail.pipeline.services.prediction import Predictor

_FEWEST_TRAINED = 20
"""The shares of fewer loans would tell of single ones."""
_FEW_TRAINED = (
    f"Under {_FEWEST_TRAINED} of the model's training loans would come here, so these are held "
    "against all of them. A shift may show only that it was trained on other applicants."
)
_FEW_TESTED = (
    "Too few of the model's test rows would come here, so the AUC at training is that of them all."
)
REFERENCE_CAUTIONS = (_FEW_TRAINED, _FEW_TESTED)


class Routed(NamedTuple):
    """For each record of a snapshot."""

    places: Ints
    """Of its route."""
    knocked_out: Flags

    def followed_by(self, other: "Routed") -> "Routed":
        places = np.append(self.places, other.places)
        return Routed(places, np.append(self.knocked_out, other.knocked_out))

    def scored_in(self, route: Route) -> Flags:
        return np.asarray((self.places == route.place) & ~self.knocked_out)


class Reference(NamedTuple):
    predictor: Predictor
    """With the baseline and the test figures of one segment's loans."""
    cautions: tuple[str, ...] = ()


def divides(policy: Policy) -> bool:
    """Whether some applicants are decided without the main model's PD, or at another cut-off."""
    declines = any("decline" in (rule.decision, rule.if_blank) for rule in policy.rules)
    return bool(policy.segments) or declines


def is_knocked_out(hits: Hits, collected: Collection[str]) -> bool:
    """A blank counts only in the `collected` columns. Nobody was asked for any other."""
    return any(rule.decision == "decline" for rule in hits.met) or any(
        all(name in collected for each in rule.when for name in each.columns)
        for rule in hits.blank
        if rule.if_blank == "decline"
    )


def routed(
    manifests: Manifests,
    snapshot: VerifiedSnapshot,
    approval: Approval,
    records: Sequence[Version] | None = None,
) -> Routed:
    """Its loans, or other `records`. A column that none of them has was not asked of them."""
    records = snapshot.records if records is None else records
    book, places, hits, collected = approval.rulebook, [], [], set[str]()
    for values in _inputs(manifests, snapshot, approval.policy, records):
        places.append(book.route(values).place)
        hits.append(book.hits(values))
        collected.update(values)
    knocked_out = [is_knocked_out(each, collected) for each in hits]
    return Routed(np.array(places, np.int64), np.array(knocked_out, bool))


def _inputs(
    manifests: Manifests, snapshot: VerifiedSnapshot, policy: Policy, records: Sequence[Version]
) -> Iterator[Values]:
    """A table that had no rows when the snapshot was taken gives its loans no history."""
    aggregates = [each for each in policy.aggregates if each.table in snapshot.tables]
    columns = {}
    if aggregates:
        seen = seen_tables(manifests, policy.table_ids)
        tables = {each.table: seen[each.table].table for each in aggregates}
        loans = related_loans(snapshot, tables, records)
        columns = {name: values.tolist() for name, values in loans.arrays(aggregates).items()}
    for place, record in enumerate(records):
        yield record.values() | spelled_aggregates(columns, place)


class TrainingLoans:
    """A model's own snapshot, as one policy routes it."""

    def __init__(
        self,
        inspection: Inspection,
        model_id: str,
        approval: Approval,
        *,
        of_everyone: bool = False,
    ) -> None:
        """With `of_everyone`, its baselines also count the applications that were never booked."""
        provenance, read = provenance_of(inspection, model_id), inspection.evidence.source.artefact
        snapshot = snapshots.rebuild(inspection, provenance.run.snapshot_id)
        self._predictor = predictor = Predictor.of(provenance, read)
        self._routes, self._bad = routed(inspection, snapshot, approval), outcomes_of(snapshot)
        loans = predictor.inputs_in(snapshot)
        readings = predictor.model.read(loans)
        self._weights = weights_of(snapshot, np.arange(len(self._bad)), predictor.weight)
        if of_everyone:
            self._predictor = predictor = predictor.for_applicants()
            if others := applications_of(snapshot, predictor.weight, predictor.related.tables):
                readings, self._weights = everyones_readings(others, predictor.model, loans)
                theirs = routed(inspection, snapshot, approval, snapshot.applications)
                self._routes = self._routes.followed_by(theirs)
        self._columns = relative(predictor.model, predictor.baseline.origin, readings)
        self._pds = predictor.model.pd(readings)
        self._tested: Ints = np.zeros(0, np.int64)
        self._tested_pds: Floats = np.zeros(0)
        if provenance.model.manifest.test_rows:
            stored, self._tested, own = matched(provenance, read, snapshot)
            self._tested_pds = np.array(stored.pds)[own]

    def reference(self, route: Route) -> Reference:
        whole, chosen = self._predictor, self._routes.scored_in(route)
        if chosen.all():
            return Reference(whole)
        if chosen.sum() < _FEWEST_TRAINED:
            return Reference(whole, (_FEW_TRAINED,))
        baseline = whole.baseline.model_copy(
            update={
                "columns": {
                    name: bins.among(self._columns[name], chosen, self._weights)
                    for name, bins in whole.baseline.columns.items()
                },
                "score": whole.baseline.score.among(self._pds, chosen, self._weights),
            }
        )
        rows = max(1, round(whole.training_rows * chosen.mean()))
        return self._with_test(
            replace(whole, read_baseline=lambda: baseline, training_rows=rows), chosen
        )

    def _with_test(self, predictor: Predictor, chosen: Flags) -> Reference:
        own = chosen[self._tested]
        places, pds = self._tested[own], self._tested_pds[own]
        bad, weights = self._bad[places], among(self._weights, places)
        if rarer_count(bad) < FEWEST_OF_EACH:
            # The test's size says how far a figure may move by chance, so it shrinks with the part.
            whole, share = predictor.metrics, chosen.mean()
            bads, goods = (math.ceil(n * share) for n in (whole.bads, whole.rows - whole.bads))
            metrics = whole.model_copy(update={"rows": bads + goods, "bads": bads})
            return Reference(replace(predictor, read_metrics=lambda: metrics), (_FEW_TESTED,))
        metrics = performance.metrics(bad, pds, pds >= predictor.model.threshold, weights)
        curves = {
            "roc": performance.roc(bad, pds, weights),
            "cutoffs": performance.cutoffs(bad, pds, weights),
        }
        evaluation = predictor.evaluation().model_copy(update=curves)
        return Reference(
            replace(predictor, read_metrics=lambda: metrics, evaluation=lambda: evaluation)
        )
