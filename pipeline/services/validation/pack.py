"""A validation's pack. The same validation gives the same pack until something is erased."""

from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.evidence import evidence_of
from scoretrail.ledger.formats.manifests import Rule, Snapshot
from scoretrail.ledger.formats.moments import parse_period
from scoretrail.ledger.formats.policy_terms import terms_of
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.provenance import provenance_of
from scoretrail.pipeline.services.later import LaterRecords
from scoretrail.pipeline.services.monitoring.decided import Scope, approvals_of
from scoretrail.pipeline.services.monitoring.watch import Watch
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.validation import validations
from scoretrail.pipeline.services.validation.conclusion import conclude
from scoretrail.pipeline.services.validation.decided import decided_in
from scoretrail.pipeline.services.validation.figures import ValidationView
from scoretrail.pipeline.services.validation.pack_figures import Decided, Pack, PackFigures


def pack_of(home: Home, typed: str, fewest_of: Callable[[str], int] = lambda _: 0) -> Pack:
    """`fewest_of` a portfolio is how many decisions must count together for this reader."""
    view = validations.show(home, typed)
    model = Predictor.to_examine(home, view.model_id)
    with home.database.reading() as db:
        snapshot = entries.linked(db, Snapshot, view.snapshot_id).manifest
        portfolio = portfolios.get(db, model.portfolio_id)
        approvals = approvals_of(db, portfolio.id)
        made = provenance_of(entries.Linked(db), model.id)
    named = view.decisions or (view.division and view.division.own)
    approval = approvals[named.review_id] if named else None
    decided, notes, fewest = None, [], fewest_of(portfolio.name) if view.decisions else 0
    try:
        decided = _decided(home, portfolio, model, approvals, view, snapshot.rule, fewest)
    except Conflict as too_few:
        notes.append(f"The decisions are left out. {too_few}")
    if decided and fewest:
        notes.append(
            f"Your role may not read single decisions, so they count in whole runs of {fewest}, "
            "and the newest few are left out. An auditor's pack has them all."
        )
    trained = f", committed on {made.model.anchor.time.date()}" if made.model.anchor else ""
    maturity = model.evaluation().maturity
    figures = PackFigures(
        **dict(view),
        release=version("scoretrail"),
        portfolio=portfolio.name,
        model_name=f"{made.run.recipe}{trained}",
        horizon=maturity.horizon if maturity else None,
        review_id=approval.id if approval else None,
        policy=list(terms_of(approval.policy)) if approval else (),
        snapshot_left_out=snapshot.left_out,
        decided=decided,
    )
    return Pack(**dict(figures), conclusion=conclude(figures), limits=[*notes, *_limits(figures)])


def _decided(
    home: Home,
    portfolio: portfolios.Portfolio,
    model: Predictor,
    approvals: Mapping[str, Approval],
    view: ValidationView,
    rule: Rule,
    fewest: int,
) -> Decided | None:
    """Raises Conflict if they are too few for this reader."""
    if view.decisions is None:
        return None
    start, end = parse_period(*(str(day) if day else None for day in (rule.since, rule.until)))
    current, last = approvals[view.decisions.review_id], view.decisions.last
    scope = Scope(current=current, start=start, end=end, fewest=fewest, last=last)
    watch = Watch(home, portfolio, model, approvals, scope)
    if watch.period.made["uid"].isna().all():
        return decided_in(watch, {})
    with evidence_of(home, view.validation_id) as evidence:
        snapshot = snapshots.rebuild(Inspection(evidence), view.snapshot_id)
        later = LaterRecords.among(snapshot, Inspection(evidence), [model])
    uids = (snapshot.records[place].uid.hex() for place in later.places)
    return decided_in(watch, dict(zip(uids, map(bool, later.bad), strict=True)))


def _limits(pack: PackFigures) -> Iterator[str]:
    yield (
        "Only booked loans have outcomes, so nothing here shows how the model does on applicants "
        "who were declined."
    )
    if pack.decided:
        yield (
            "The applicants are those who were decided here. One who applied twice counts twice, "
            "and one who was turned away earlier does not count."
        )
    if pack.decided and pack.decided.routed_otherwise:
        yield (
            f"Another {pack.decided.routed_otherwise:,} decisions were made under policies with "
            "other segments, and are left out. Monitoring shows them, if it ends when one was live."
        )
    if pack.decided and pack.decided.erased:
        yield f"{pack.decided.erased:,} decisions are erased, and count only in the rates."
    if not all(each.model.details for each in pack.back_tests):
        yield "An earlier release made this validation. Validate again to have every test."
    if validations.WITHDRAWN in pack.cautions:
        yield validations.WITHDRAWN
    yield (
        "Intervals are at 95%, and treat the loans as independent. A bad year for the economy "
        "moves all of them at once, so it can fail a model that is right in the long run."
    )
    yield (
        "An approval ratio compares groups as they applied, and a low one need not be unlawful. It "
        "takes the most approved group as given, so among many small groups it errs low."
    )
    yield (
        "The conclusion follows from fixed rules. It does not judge the model's design or whether "
        "the records are true, and it approves nothing."
    )
