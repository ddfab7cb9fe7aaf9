"""The checks of a pack that need the loans' outcomes. `conclusion` states their rules."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist, fmean

from scoretrail.ledger.messages import listed
from scoretrail.pipeline.evaluation.figures import Segment
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.paired import FEWEST_OF_EACH
from scoretrail.pipeline.services.validation.figures import Challenger, ModelValidation
from scoretrail.pipeline.services.validation.pack_figures import (
    Finding,
)

MATERIAL, _SIGNIFICANT, _WEAK_AUC, _FEW_AT_FIRST = 0.1, 0.05, 0.6, 100
_ROLES = {"live": "The live model", "shadow": "The shadow model", "named": "Model"}


def _enough(tested: ModelValidation) -> Iterator[Finding]:
    if (bads := tested.performance.metrics.bads) < assessment.FEW_DEFAULTS:
        yield "untested", f"With {bads} defaults there are too few to conclude much."


def discrimination(tested: ModelValidation) -> Iterator[Finding]:
    done = tested.performance
    now, first = done.auc or done.metrics.auc, done.initial_auc
    among = f"Among the PDs under {done.below:.1%}, the" if done.below else "The"
    said = f"{among} AUC is {now:.3f}, against {first:.3f} in the first test."
    is_selected = tested.details and tested.details.selected_at and not done.below
    if assessment.has_fallen(done) and is_selected:
        yield "untested", f"{said} The live model chose these loans, which lowers any AUC."
    elif assessment.has_fallen(done):
        is_large = now - 0.5 < (1 - MATERIAL) * (first - 0.5)
        yield "act" if is_large else "watch", f"{said} It has fallen by more than chance."
    elif done.metrics.auc_low <= 0.5 and not any(_enough(tested)) and not done.below:
        yield "act", f"{said} It is not shown to rank better than chance."
    elif now - 0.5 < (1 - 2 * MATERIAL) * (first - 0.5):
        yield "watch", f"{said} That is a large fall, but the defaults are too few to show it."
    else:
        yield "passed", said + (" The fall could be chance." if round(now - first, 3) < 0 else "")
    if tested.details and (bads := tested.details.first.bads) < _FEW_AT_FIRST:
        yield "passed", f"The first test had only {bads} defaults."
    if fallen := fallen_vintages(tested):
        named = listed(f"{each.value} ({each.auc:.3f})" for each in fallen)
        is_newest = tested.details and fallen[-1] == _ranked_vintages(tested)[-1]
        yield "act" if is_newest else "watch", f"It is clearly lower in the vintage of {named}."
    if tested.details and tested.details.cutoff_basis == "assumed" and assessment.has_fallen(done):
        yield "passed", "If a cut-off chose these loans elsewhere, validate again and state it."
    if tested.details and max(tested.details.first.auc, done.metrics.auc) < _WEAK_AUC:
        yield "watch", f"An AUC under {_WEAK_AUC} is weak, even if it holds."
    yield from _enough(tested)


def _ranked_vintages(tested: ModelValidation) -> list[Segment]:
    vintages = tested.details.vintages if tested.details else ()
    return [each for each in vintages if each.auc is not None and each.value != "undated"]


def fallen_vintages(tested: ModelValidation) -> list[Segment]:
    """Those whose AUC is under the mean of the others', by Bonferroni's test and by a tenth."""
    vintages = _ranked_vintages(tested)
    aucs = [each.auc or 0 for each in vintages]
    errors = [
        max(a - (v.auc_low or 0), (v.auc_high or 0) - a) / 1.96
        for v, a in zip(vintages, aucs, strict=True)
    ]
    found = []
    for place, own in enumerate(vintages if vintages[1:] else ()):
        bads = [0 if n == place else each.bads for n, each in enumerate(vintages)]
        usual = fmean(aucs, bads)
        spread = math.hypot(*(n * error / sum(bads) for n, error in zip(bads, errors, strict=True)))
        reach = NormalDist().inv_cdf(1 - _SIGNIFICANT / 2 / len(vintages))
        least = max(reach * math.hypot(errors[place], spread), MATERIAL * (usual - 0.5))
        if usual - aucs[place] > least:
            found.append(own)
    return found


def is_off(bad_rate: float, mean_pd: float) -> bool:
    return abs(bad_rate - mean_pd) > MATERIAL * mean_pd


def calibration(tested: ModelValidation) -> Iterator[Finding]:
    done = tested.performance
    rate, pd = done.metrics.bad_rate, done.metrics.mean_pd
    said = f"The bad rate is {rate:.1%}, against a mean PD of {pd:.1%}."
    fit = tested.details.calibration if tested.details else None
    too_low_p = 0.5 if done.book_p is None else done.book_p
    if min(too_low_p, 1 - too_low_p) >= _SIGNIFICANT / 2:
        yield "passed", f"{said} The difference could be chance."
    elif pd > rate and tested.details and tested.details.assumption:
        expected = "Reject inference raises the PDs above the bad rate of booked loans."
        yield "watch", f"{said} {expected} {tested.details.assumption}"
    elif is_off(rate, pd):
        ends = (fit.bad_rate_low, fit.bad_rate_high) if fit else (rate,)
        is_sure = all(is_off(end, pd) for end in ends)
        way = "low" if pd < rate else "high"
        yield "act" if is_sure else "watch", f"{said} The PDs are too {way}."
    else:
        yield "passed", f"{said} The difference is more than chance, but under a tenth of the PD."
    if fit and fit.slope is not None and fit.slope_low is not None and fit.slope_high is not None:
        said = f"The slope is {fit.slope:.2f} ({fit.slope_low:.2f} to {fit.slope_high:.2f})"
        if fit.slope_low <= 1 <= fit.slope_high or not is_off(fit.slope, 1):
            yield "passed", f"{said}."
        else:
            spread = "widely" if fit.slope < 1 else "narrowly"
            yield "watch", f"{said}, so the PDs are spread too {spread}."
    for way in ("too low", "too high"):
        if wrong := list(_wrong_parts(tested, way)):
            yield "watch", f"The PD is {way} for {listed(wrong)}."
    yield from _enough(tested)


def _wrong_parts(tested: ModelValidation, way: str) -> Iterator[str]:
    for grade in tested.performance.grades:
        is_found = grade.understated if way == "too low" else grade.overstated
        if is_found and is_off(grade.bad_rate, grade.mean_pd):
            yield f"grade {grade.name}"
    for each in (*tested.details.vintages, *tested.details.segments) if tested.details else ():
        if each.finding == way and is_off(each.bad_rate, each.mean_pd):
            yield f"{each.column} {each.value}"


def challengers(beside: Sequence[tuple[str | None, Challenger]]) -> Iterator[Finding]:
    if not beside:
        yield "untested", "No other model is live or a shadow, and none was named."
    for segment, each in beside:
        name = f"{_ROLES[each.role]} {each.model_id[:12]}"
        if segment:
            name = f"{segment}: {name}"
        if each.test is None:
            yield (
                "untested",
                f"{name} has no test. That needs {FEWEST_OF_EACH} defaults and as many good loans "
                f"that are new to both models, and there are {each.bads:,} and "
                f"{each.rows - each.bads:,}.",
            )
            continue
        gain = each.test.auc_gain
        said = f"{name} has an AUC of {each.test.challenger_auc:.3f}, against {each.test.auc:.3f}"
        if gain.p >= _SIGNIFICANT:
            yield "passed", f"{said}, and the difference could be chance."
        elif gain.value > 0:
            yield "watch", f"{said}, so it ranks better by more than chance."
        else:
            yield "passed", f"{said}, so it ranks worse by more than chance."
