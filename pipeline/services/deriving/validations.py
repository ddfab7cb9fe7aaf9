"""The figures of a validation, whole or by segment."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import exact_json
from scoretrail.ledger.formats.artefacts import checked
from scoretrail.ledger.formats.manifests import Validation
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.services.deriving.figures import has_window
from scoretrail.pipeline.services.deriving.sources import Sources
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.loans.held_out import could_give
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training.comparison import same
from scoretrail.pipeline.services.validation.back_test import result_of
from scoretrail.pipeline.services.validation.challengers import Rival, in_population
from scoretrail.pipeline.services.validation.division import Divider
from scoretrail.pipeline.services.validation.figures import (
    BackTest,
    Challenger,
    Division,
    ModelValidation,
    UsedApproval,
    ValidationResult,
)
from scoretrail.pipeline.services.validation.not_booked import NotBooked
from scoretrail.pipeline.services.validation.validations import without_groups


def check_validation(sources: Sources, entry: Entry[Validation]) -> None:
    stated = exact_json.parse(ValidationResult, checked(entry, "result", sources.read))
    provenance = sources.provenance(stated.model.model_id)
    snapshot, division = sources.snapshot(entry.manifest.snapshot_id), stated.division
    if not has_window(sources, entry, snapshot.manifest, provenance):
        sources.contradict(entry, "It counts defaults within another window than its model.")
    if stated.live and not any(sources.policies_before(entry, stated.live.model_id)):
        sources.contradict(entry, "The model that it names as live had never been approved.")
    counted = stated.rows + stated.left_out + (division.elsewhere if division else 0)
    if stated.model.model_id != entry.manifest.model_id or counted != snapshot.manifest.rows:
        is_true = False
    else:
        is_erased = len(snapshot.records) < snapshot.manifest.rows
        why = "some of its records are erased" if is_erased else None
        if not (why or sources.is_of_this_release(entry, provenance)):
            why = "another release made it"
        if division:
            is_true, why = _by_segment(sources, entry, stated, division, snapshot, why)
        else:
            is_true = _whole(sources, entry, stated, snapshot, why)
        if why:
            sources.remark(entry, f"had only its headline figures computed again, since {why}.")
        elif entry.manifest.lasting_result:
            lasting = checked(entry, "lasting_result", sources.read)
            is_true &= exact_json.parse(ValidationResult, lasting) == without_groups(stated)
    if not is_true:
        sources.contradict(entry, "Its model and its records do not give its results.")


def _whole(
    sources: Sources,
    entry: Entry[Validation],
    stated: ValidationResult,
    snapshot: VerifiedSnapshot,
    why: str | None,
) -> bool:
    """Whether it is true. With a reason `why`, only its headline figures are checked."""
    model = _open(sources, stated.model.model_id)
    later = LaterRecords.among(snapshot, sources.inspection.apart(), [model])
    if why:
        return _could_give(sources, stated, later)
    rivals = _rivals(sources, snapshot, stated.challengers)
    not_booked = NotBooked.beside(later, sources.inspection.apart(), model)
    for own, live in product(*(_policies(sources, entry, t) for t in (stated.model, stated.live))):
        theirs = [each._replace(policy=live) if each.role == "live" else each for each in rivals]
        if _is_same(result_of(later, model, own, theirs, not_booked, _cutoff(stated)), stated):
            return True
    return False


def _cutoff(stated: ValidationResult) -> float | None:
    """If whoever validated stated one."""
    details = stated.model.details
    return details.cutoff if details and details.cutoff_basis == "stated" else None


def _policies(
    sources: Sources, entry: Entry[Validation], tested: ModelValidation | None
) -> list[Policy | None]:
    """Those that may have been in force, and have the cut-off that it states."""
    if tested is None:
        return [None]
    signed = sources.policies_before(entry, tested.model_id)
    return [each for each in signed if (each and float(each.cutoff)) == tested.policy_cutoff]


def _rivals(
    sources: Sources, snapshot: VerifiedSnapshot, challengers: Iterable[Challenger]
) -> list[Rival]:
    roles = {each.model_id: each.role for each in challengers}
    return [
        Rival.of(sources.inspection.apart(), snapshot, role, _open(sources, id))
        for id, role in roles.items()
    ]


def _by_segment(
    sources: Sources,
    entry: Entry[Validation],
    stated: ValidationResult,
    division: Division,
    snapshot: VerifiedSnapshot,
    why: str | None,
) -> tuple[bool, str | None]:
    """Whether it is true, and why only its headline figures could be checked, if so."""
    model = _open(sources, entry.manifest.model_id)
    own, live = (_approval(sources, entry, each) for each in (division.own, division.live))
    if own and not own.routes_to(model.id):
        return False, None
    others = (c for each in stated.back_tests for c in each.challengers if c.role != "live")
    rivals = _rivals(sources, snapshot, others)
    divider = Divider(sources.inspection, snapshot, model, own, live, rivals)
    if why is None:
        try:
            if _is_same(divider.result(_cutoff(stated)), stated):
                return True, None
        except BadInput:
            return False, None
        # Each segment's baseline is from training records, which the snapshot need not hold.
        ids = {t.model_id for each in stated.back_tests for t in (each.model, each.live) if t}
        if not any(sources.has_lost_records_since(entry, id) for id in ids):
            return False, None
        why = "some of its models' training records are erased"
    if division.headline is None:
        later = LaterRecords.among(snapshot, sources.inspection.apart(), [model])
        is_true = _could_give(sources, stated, later)
    else:
        top = division.segments[division.headline].result
        is_true = top is not None and all(getattr(stated, name) == own for name, own in top)
    pairs = zip(division.segments, divider.segments(), strict=True)
    return is_true and all(
        each.result.model.model_id == loans.model.id
        and _could_give(sources, each.result, loans.later)
        for each, loans in pairs
        if each.result
    ), why


def _approval(
    sources: Sources, entry: Entry[Validation], used: UsedApproval | None
) -> Approval | None:
    """Raises LookupError unless it had been signed, and those models retired, by then."""
    if used is None:
        return None
    approval = {each.id: each for each in sources.approvals_before(entry)}[used.review_id]
    if not {*used.retired} <= {*approval.retired}:
        raise LookupError("a model that it names as retired was not")
    return Approval(approval.id, approval.model_id, approval.policy, used.retired)


def _open(sources: Sources, model_id: str) -> Predictor:
    return Predictor.of(sources.provenance(model_id), sources.read)


def _is_same(derived: ValidationResult, stated: ValidationResult) -> bool:
    derived = derived.model_copy(update={"decisions": stated.decisions})
    return same(derived.model_dump(mode="json"), stated.model_dump(mode="json"))


def _could_give(sources: Sources, stated: BackTest, later: LaterRecords) -> bool:
    """`later` has the loans that the validated model had not seen."""
    tests = [(stated.model, later)]
    if live := stated.live:
        rival = _open(sources, live.model_id)
        unseen = LaterRecords.among(later.snapshot, sources.inspection.apart(), [rival])
        is_shared = np.isin(later.places, unseen.places)
        if stated.model.details:
            is_shared &= in_population(later.snapshot, rival)[later.places]
        shared = later.only(is_shared)
        # A result with no details is of a release that tested both models on the shared loans.
        tests = [(stated.model, later if stated.model.details else shared), (live, shared)]
    erased = later.snapshot.manifest.rows - len(later.snapshot.records)
    return all(
        could_give(
            each.performance.metrics,
            loans.bad,
            loans.pds(_open(sources, each.model_id)) if len(loans.bad) else np.empty(0),
            loans.weights,
            erased,
        )
        for each, loans in tests
    )
