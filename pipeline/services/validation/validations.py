"""Validating a model on records that it was not trained on, and reading the result again."""

from collections.abc import Sequence
from importlib.metadata import version
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection

from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.decisions.serving import Approval, approval_of, live_approval
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats.manifests import Model, Rule, Snapshot, Validation
from scoretrail.ledger.formats.maturity import TOO_YOUNG
from scoretrail.ledger.formats.moments import parse_period
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message
from scoretrail.ledger.queries.model_uses import approvals_naming
from scoretrail.ledger.records import portfolios, snapshots
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.store import decisions, entries, failures, outbox
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.pipeline.core.statistics import rarer_count
from scoretrail.pipeline.services.later import LaterRecords, later_records
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.routing import REFERENCE_CAUTIONS
from scoretrail.pipeline.services.monitoring.watch import approval_to_watch, ranked_approvals
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation.back_test import general_cautions, result_of
from scoretrail.pipeline.services.validation.challengers import Rival
from scoretrail.pipeline.services.validation.division import Divider, dividing
from scoretrail.pipeline.services.validation.figures import (
    BackTest,
    DecisionRange,
    ModelValidation,
    Role,
    ValidationResult,
    ValidationView,
)
from scoretrail.pipeline.services.validation.not_booked import NotBooked

T = TypeVar("T", bound=BackTest)
_LISTED = 25
WITHDRAWN = (
    "The figures by protected group were destroyed when one of these records was erased. Validate "
    "again to have them for the others."
)


def validate(
    home: Home,
    typed: str,
    loans: Vintages,
    by: str,
    challengers: Sequence[str] = (),
    cutoff: float | None = None,
) -> ValidationView:
    """Test on the portfolio's later records, and commit the result with its snapshot."""
    model = Predictor.to_examine(home, typed)
    with home.database.reading() as db:
        approvals, decided = approval_state(db), _decision_range(db, model, loans)
    own, live = approval_of(approvals, model.id), live_approval(approvals, model.portfolio_id)
    if own and live and own.id == live.id:
        live = None
    if own and cutoff:
        raise BadInput("The model has a policy, whose cut-off counts.", field="cutoff")
    is_divided = dividing(own, live) is not None
    others = _challengers(home, model, challengers, own, None if is_divided else live)
    portfolios.commit_facts(home, model.portfolio_id, by)
    later = later_records(home, [model], loans)
    snapshot = later.snapshot
    _require_mature(later)
    with load_evidence(home, Extent(records={model.portfolio_id: END})) as evidence:
        rivals = [Rival.of(Inspection(evidence), snapshot, *each) for each in others]
        if is_divided:
            result = Divider(Inspection(evidence), snapshot, model, own, live, rivals).result(
                cutoff
            )
        else:
            not_booked = NotBooked.beside(later, Inspection(evidence), model)
            result = result_of(
                later, model, own.policy if own else None, rivals, not_booked, cutoff
            )
    result = result.model_copy(update={"decisions": decided})
    files = {"result": result}
    if any(
        each.model.performance.groups or each.model.approval_ratios for each in result.back_tests
    ):
        files["lasting_result"] = without_groups(result)
    manifest = Validation(
        portfolio_id=model.portfolio_id,
        by=by,
        model_id=model.id,
        snapshot_id=snapshot.id,
        release=version("scoretrail"),
        **{
            field: home.artefacts.put(field, figures.model_dump_json().encode())
            for field, figures in files.items()
        },
    )
    with home.writing() as db:
        snapshots.commit(home, db, snapshot)
        id = outbox.enqueue(db, manifest).id
    return show(home, id)


def _decision_range(db: Connection, model: Predictor, loans: Vintages) -> DecisionRange | None:
    """By the newest approval of the period, also if the model has been retired since."""
    deciding = [
        each for each in ranked_approvals(db, model.portfolio_id) if each.routes_to(model.id)
    ]
    _, end = parse_period(None, str(loans.until) if loans.until else None)
    approval = approval_to_watch(db, deciding, model.id, end)
    last = decisions.issued(db).get(model.portfolio_id, 0)
    return DecisionRange(review_id=approval.id, last=last) if approval and last else None


def _challengers(
    home: Home,
    model: Predictor,
    named: Sequence[str],
    own: Approval | None,
    live: Approval | None,
) -> list[tuple[Role, Predictor, Policy | None]]:
    """The live model and the policy's shadows, if they predict the same, and those `named`."""
    unasked: list[tuple[Role, str, Policy | None]] = []
    if live:
        unasked.append(("live", live.model_id, live.policy))
    unasked += [("shadow", id, None) for id in (own.policy.shadow if own else ())]
    found: dict[str, tuple[Role, Predictor, Policy | None]] = {}
    for role, id, policy in unasked:
        if (rival := Predictor.to_examine(home, id)).horizon == model.horizon:
            found.setdefault(id, (role, rival, policy))
    for rival in (Predictor.to_examine(home, typed) for typed in named):
        if rival.id == model.id:
            raise BadInput("A model cannot challenge itself.", field="challengers")
        if (rival.portfolio_id, rival.horizon) != (model.portfolio_id, model.horizon):
            other = "kind of default" if rival.portfolio_id == model.portfolio_id else "portfolio"
            message = f"Model {rival.id[:12]} is for another {other}, so it is no challenger."
            raise BadInput(message, field="challengers")
        found.setdefault(rival.id, ("named", rival, None))
    return [each for id, each in found.items() if id != model.id]


def _require_mature(later: LaterRecords) -> None:
    snapshot = later.snapshot.manifest
    young = snapshot.left_out.get(TOO_YOUNG)
    if not young or rarer_count(later.bad) >= assessment.FEWEST_OF_EACH:
        return
    said = f"Too few of the later records are mature: {young:,} are {TOO_YOUNG}. "
    if observed := snapshot.rule.observed:
        raise BadInput(f"{said}Import later rows of {observed.target.table!r} first.")
    advice = Message(
        "If they are old enough after all, give the portfolio its {option.tape_date}, or "
        "{switch.all_vintages}."
    )
    raise BadInput(said + advice)


def without_groups(result: ValidationResult) -> ValidationResult:
    """Its lasting copy, which has no figure by a protected column."""
    if division := result.division:
        segments = tuple(
            each.model_copy(update={"result": each.result and _without_groups(each.result)})
            for each in division.segments
        )
        division = division.model_copy(update={"segments": segments})
    return _without_groups(result).model_copy(update={"division": division})


def _without_groups(result: T) -> T:
    def plain(tested: ModelValidation) -> ModelValidation:
        performance = tested.performance.model_copy(update={"groups": ()})
        details = tested.details and tested.details.model_copy(
            update={"fair_lending": None, "groups": ()}
        )
        return tested.model_copy(
            update={"performance": performance, "approval_ratios": (), "details": details}
        )

    kept = [each for each in result.cautions if each in REFERENCE_CAUTIONS]
    cautions = (*kept, *general_cautions(result.model), WITHDRAWN)
    live = result.live and plain(result.live)
    return result.model_copy(
        update={"model": plain(result.model), "live": live, "cautions": cautions}
    )


def _loans_in_words(rule: Rule) -> str:
    words = ["Loans with an outcome"]
    words += [f"made from {rule.since}"] if rule.since else []
    words += [f"made up to {rule.until}"] if rule.until else []
    if vintages := rule.observed or rule.maturity:
        words.append(f"mature because they were made by {vintages.until}")
    words += [f"with {' and '.join(rule.population)}"] if rule.population else []
    return ", ".join(words)


def of_model(home: Home, typed: str) -> list[ValidationView]:
    """Newest first, with those of other models that tested it in one of their segments."""
    with home.database.reading() as db:
        model_id = entries.get(db, Model, typed).id
        naming = approvals_naming(db, model_id)
        mains = {review.manifest.model_id for review, role in naming if role == "segment"}
        found = [
            entry
            for id in {model_id, *mains}
            for entry in entries.newest(db, Validation, _LISTED, parent_id=id)
        ]
    views = (show(home, entry.id) for entry in sorted(found, key=lambda each: -each.number))
    own = (each for each in views if each.model_id == model_id or each.segments_testing(model_id))
    return list(islice(own, _LISTED))


def show(home: Home, typed: str) -> ValidationView:
    with home.database.reading() as db:
        entry = entries.get(db, Validation, typed)
        rule = entries.linked(db, Snapshot, entry.manifest.snapshot_id).manifest.rule
        own = (entry.id, entry.manifest.snapshot_id)
        found = [each.finding.message for each in failures.standing(db) if each.entry in own]
    result = ValidationResult.model_validate_json(home.artefacts.get(entry, "result"))
    return ValidationView(
        **dict(result),
        date=entry.anchor.time if entry.anchor else None,
        by=entry.manifest.by,
        loans=_loans_in_words(rule),
        validation_id=entry.id,
        model_id=entry.manifest.model_id,
        snapshot_id=entry.manifest.snapshot_id,
        metrics=result.model.performance.metrics,
        alerts=tuple(result.all_alerts()),
        failure=found[0] if found else None,
    )
