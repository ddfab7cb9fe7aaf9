"""A shadow model beside the model that decided, from the PDs that real decisions recorded.

In the swap set, either model approves an applicant whom no rule stops and whose PD is under its
cut-off. Flags, offers and overrides are left out on both sides, since a shadow model has none.

The deciding model chose which applicants got loans. That narrows its own PDs among them more than
the shadow model's, and so favours the shadow model's AUC. The loans that both would approve are
narrowed alike, so the test is also made on those.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries
from scoretrail.ledger.verify.provenance import provenance_of
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Flags, Floats
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, cutoff_approving
from scoretrail.pipeline.services.monitoring.outcomes import Loans
from scoretrail.pipeline.services.monitoring.paired import (
    FEWEST_OF_EACH,
    Difference,
    PairedAuc,
    ShadowComparison,
    ShadowSwap,
)

_SIGNIFICANT = 0.05
_ONLY_BOOKED = (
    "Only booked loans have outcomes, so little is known of those whom only the shadow model would "
    "approve. The deciding model chose the loans, which tends to favour the shadow model's AUC."
)
_OTHER_DEFAULT = (
    "The shadow model predicts another kind of default. Both are judged by the deciding model's."
)


class SwapTerms(NamedTuple):
    """By default, the shadow model approves as many as the deciding model did."""

    shadow_cutoff: float | None = None
    approval_rate: float | None = None
    """Of both models, among all the applicants that have both PDs."""


def beside(made: pd.DataFrame, approvals: Mapping[str, Approval], shadow_id: str) -> pd.DataFrame:
    """The decisions that the shadow model was to score too, with its PD as `shadow_pd`."""
    naming = [id for id, each in approvals.items() if shadow_id in each.policy.shadow]
    rows = made[made["review_id"].isin(naming) & ~made["erased"] & ~made["diverted"]]
    pds = [(own or {}).get(shadow_id, np.nan) for own in rows["shadows"]]
    return rows.assign(shadow_pd=np.array(pds, float))


def with_outcomes(rows: pd.DataFrame, loans: Loans, shadow_id: str) -> pd.DataFrame:
    """`bad` is set at each mature loan's last decision, unless either model was trained on it."""
    seen = loans.trained_on.get(shadow_id, set())
    last = rows["uid"].where(~rows["uid"].duplicated(keep="last") & ~rows["uid"].isin(seen))
    return rows.assign(bad=np.array([loans.outcomes.get(uid, np.nan) for uid in last], float))


def compared(
    shadow_id: str, rows: pd.DataFrame, terms: SwapTerms, *, is_other_default: bool = False
) -> ShadowComparison:
    """`rows` are from `beside` and `with_outcomes`."""
    scored = rows[rows["shadow_pd"].notna()]
    counts = {"shadow_id": shadow_id, "decisions": len(rows), "without_pd": len(rows) - len(scored)}
    if scored.empty:
        return ShadowComparison(**counts, finding="The shadow model has given no PD.")
    own, other, bad = (scored[name].to_numpy(float) for name in ("pd", "shadow_pd", "bad"))
    passes, by_live = scored["passes"].to_numpy(bool), scored["under_cutoff"].to_numpy(bool)
    if terms.approval_rate:
        by_live = own < _approving(terms.approval_rate, own, passes)
    by_live = by_live & passes
    cutoff = terms.shadow_cutoff or _approving(terms.approval_rate or by_live.mean(), other, passes)
    by_shadow = (other < cutoff) & passes
    groups = {
        "both": by_live & by_shadow,
        "live": by_live & ~by_shadow,
        "shadow": ~by_live & by_shadow,
        "neither": ~by_live & ~by_shadow,
    }
    is_mature = ~np.isnan(bad)
    booked, agreed = (_paired(bad, own, other, is_mature & each) for each in (True, groups["both"]))
    notes = [_ONLY_BOOKED] if is_mature.any() else []
    return ShadowComparison(
        **counts,
        stopped_by_rules=int((~passes).sum()),
        shadow_cutoff=cutoff,
        approval_rate=by_live.mean(),
        shadow_approval_rate=by_shadow.mean(),
        swap_basis=_basis(terms),
        swap_set=[_swap(name, within, own, other, bad) for name, within in groups.items()],
        outcomes=int(is_mature.sum()),
        booked=booked,
        approved_by_both=agreed,
        finding=" ".join(_finding(booked, agreed)),
        cautions=[*notes, _OTHER_DEFAULT] if notes and is_other_default else notes,
    )


def predicts_other(home: Home, shadow_id: str, horizon: object) -> bool:
    with home.database.reading() as db:
        return provenance_of(entries.Linked(db), shadow_id).snapshot.rule.horizon != horizon


def _approving(rate: float, pds: Floats, passes: Flags) -> float:
    """The cut-off that approves this share of all, although the rules stop some."""
    return cutoff_approving(rate / passes.mean(), pds[passes], None) if passes.any() else 0.0


def _basis(terms: SwapTerms) -> str:
    live, shadow = "the policy's cut-off", "approves as near to the same share as its PDs allow"
    if terms.approval_rate:
        live = f"the cut-off that comes nearest to approving {100 * terms.approval_rate:g}%"
    if terms.shadow_cutoff:
        shadow = f"takes {terms.shadow_cutoff:g}"
    return (
        f"The deciding model takes {live}, and the shadow model {shadow}. The rules apply to both. "
        "Flags, limits and overrides apply to neither."
    )


def _swap(name: str, within: Flags, own: Floats, other: Floats, bad: Floats) -> ShadowSwap:
    known, figures = bad[within & ~np.isnan(bad)], dict[str, float]()
    if within.sum() >= MIN_SHOWN:
        figures |= {"mean_pd": own[within].mean(), "mean_shadow_pd": other[within].mean()}
    if len(known) >= MIN_SHOWN:
        low, high = statistics.jeffreys_interval(len(known), known.sum())
        figures |= {"bad_rate": known.mean(), "low": low, "high": high}
    return ShadowSwap(
        approved_by=name, rows=within.sum(), share=within.mean(), outcomes=len(known), **figures
    )


def _paired(outcomes: Floats, own: Floats, other: Floats, rows: Flags) -> PairedAuc | None:
    bad, own, other = outcomes[rows].astype(np.int64), own[rows], other[rows]
    if statistics.rarer_count(bad) < FEWEST_OF_EACH:
        return None
    return PairedAuc(
        rows=len(bad),
        bads=bad.sum(),
        auc=statistics.auc(bad, own),
        shadow_auc=statistics.auc(bad, other),
        gain=Difference.of(statistics.auc_gain(bad, own, other)),
    )


def _finding(booked: PairedAuc | None, agreed: PairedAuc | None) -> Iterator[str]:
    if booked is None:
        yield (
            f"A paired test of the AUCs needs {FEWEST_OF_EACH} defaults and {FEWEST_OF_EACH} good "
            "loans that are mature."
        )
    elif booked.gain.p >= _SIGNIFICANT:
        yield "The difference in AUC on the booked loans could be chance."
    elif booked.gain.value < 0:
        yield "The deciding model ranks the booked loans better by more than chance."
    else:
        yield "The shadow model ranks the booked loans better by more than chance."
        if agreed and agreed.gain.value > 0 and agreed.gain.p < _SIGNIFICANT:
            yield "It also does among those that both would approve."
        else:
            yield (
                "That is not shown among those that both would approve, so it may come from the "
                "deciding model's having chosen the loans."
            )


def any_of(found: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of several segments. A loan that was decided in two counts by its last decision."""
    rows = pd.concat(found).sort_values("number")
    return rows.assign(bad=rows["bad"].where(~rows["uid"].duplicated(keep="last")))
