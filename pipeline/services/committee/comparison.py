"""Two models on rows that neither trained on: paired tests, and the swap set."""

from collections.abc import Callable, Sequence

from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.decisions.serving import approval_of
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.provenance import Provenance
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.core.statistics import Estimate, among, mean
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, USUAL_APPROVAL_RATE, cutoff_approving
from scoretrail.pipeline.services.committee.figures import (
    ComparedModel,
    Comparison,
    ComparisonRequest,
    SwapGroup,
)
from scoretrail.pipeline.services.committee.shadowed import on_applicants
from scoretrail.pipeline.services.committee.shared_rows import SharedRows, shared_rows
from scoretrail.pipeline.services.monitoring.paired import Difference


def compare(
    home: Home,
    first: str,
    second: str,
    request: ComparisonRequest = ComparisonRequest(),
    fewest: Callable[[str], int] = lambda _: 0,
) -> Comparison:
    """Nothing is recorded. Raises BadInput, with the reason, if they cannot be compared.

    Before a portfolio's decisions are read, `fewest` is asked how many must count together.
    """
    models = [verified_provenance(home, typed) for typed in (first, second)]
    shadow = on_applicants(home, models, request, fewest)
    if request.shadow_cutoff and shadow is None:
        message = "Neither model has been a shadow of the other in any decision."
        raise BadInput(message, field="shadow_cutoff")
    try:
        rows = shared_rows(home, *models)
    except BadInput as refusal:
        if shadow is None:
            raise
        why = str(refusal).replace("cannot be compared", "cannot be compared on records", 1)
        return Comparison(source="decisions", basis=why, finding=shadow.finding, shadow=shadow)
    return _on_records(home, models, rows, request).model_copy(update={"shadow": shadow})


def _on_records(
    home: Home, models: Sequence[Provenance], rows: SharedRows, request: ComparisonRequest
) -> Comparison:
    with home.database.reading() as db:
        state = approval_state(db)
    approvals = {each.model.id: approval_of(state, each.model.id) for each in models}
    policies = [each.policy_of(id) if each else None for id, each in approvals.items()]
    limits, swap_basis = _cutoffs(rows, policies, request)
    if not request.approval_rate and any(p and (p.rules or p.segments) for p in policies):
        swap_basis += " No rule or segment is applied to these loans."
    bad, (one, other), weights = rows.bad, rows.pds, rows.weights
    auc = statistics.auc_gain(bad, one, other, weights)
    brier = statistics.mean_estimate((other - bad) ** 2 - (one - bad) ** 2, weights)
    by_first, by_second = one < limits[0], other < limits[1]
    groups = {
        "both": by_first & by_second,
        "first": by_first & ~by_second,
        "second": ~by_first & by_second,
        "neither": ~by_first & ~by_second,
    }
    return Comparison(
        source=rows.source,
        basis=rows.basis,
        rows=len(bad),
        bads=int(bad.sum()),
        bad_rate=mean(bad, weights),
        weighted=weights is not None,
        first=_compared(models[0], one, limits[0], rows),
        second=_compared(models[1], other, limits[1], rows),
        auc=Difference.of(auc),
        brier=Difference.of(brier),
        finding=_finding(auc, brier),
        swap_basis=swap_basis,
        swap_set=[_swap_group(name, within, rows) for name, within in groups.items()],
    )


def _cutoffs(
    rows: SharedRows, policies: Sequence[Policy | None], request: ComparisonRequest
) -> tuple[list[float], str]:
    signed = {place: float(policy.cutoff) for place, policy in enumerate(policies) if policy}
    if request.approval_rate or not signed:
        rate, signed = float(request.approval_rate or USUAL_APPROVAL_RATE), {}
        basis = f"Each model approves as near to {100 * rate:g}% of the loans as its PDs allow."
    else:
        place, limit = next(iter(signed.items()))
        rate = mean(rows.pds[place] < limit, rows.weights)
        basis = (
            "Each model takes the cut-off of its own policy."
            if len(signed) == 2
            else f"The {('first', 'second')[place]} model takes the cut-off of its policy, and the "
            "other approves as near to the same share as its PDs allow."
        )
    limits = [
        signed.get(n) or cutoff_approving(rate, pds, rows.weights) for n, pds in enumerate(rows.pds)
    ]
    return limits, basis


def _compared(model: Provenance, pds: Floats, limit: float, rows: SharedRows) -> ComparedModel:
    auc, low, high = statistics.auc_interval(rows.bad, pds, rows.weights)
    approved = _swap_group("both", pds < limit, rows)
    return ComparedModel(
        model_id=model.model.id,
        recipe=model.run.recipe,
        auc=auc,
        auc_low=low,
        auc_high=high,
        brier=statistics.brier(rows.bad, pds, rows.weights),
        mean_pd=mean(pds, rows.weights),
        cutoff=limit,
        approval_rate=approved.share,
        bad_rate=approved.bad_rate,
    )


def _swap_group(name: str, within: Flags, rows: SharedRows) -> SwapGroup:
    bad, weights, outcomes = rows.bad[within], among(rows.weights, within), {}
    if len(bad) >= MIN_SHOWN:
        low, high = statistics.jeffreys_interval(*statistics.effective_counts(bad, weights))
        outcomes = {"bad_rate": mean(bad, weights), "low": low, "high": high}
    return SwapGroup(approved_by=name, rows=len(bad), share=mean(within, rows.weights), **outcomes)


def _finding(auc: Estimate, brier: Estimate) -> str:
    ranks = f"The {'second' if auc.value > 0 else 'first'} model ranks better by more than chance."
    errs = f"The {'second' if brier.value < 0 else 'first'} model's PDs are nearer to the outcomes."
    return " ".join(
        [
            ranks if auc.p < 0.05 else "The difference in AUC could be chance.",
            errs if brier.p < 0.05 else "The difference in Brier score could be chance.",
        ]
    )
