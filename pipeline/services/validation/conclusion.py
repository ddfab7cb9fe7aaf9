"""A pack's conclusion, from one check of each topic.

A difference counts only if it is both significant and large enough to matter.

- Discrimination is `watch` if the AUC has fallen significantly, or was never 0.6. It is `act` if
  the fall has also cost a tenth of the Gini, or if the model is not shown to beat chance.
- Calibration is `act` if the bad rate is significantly off the mean PD by a tenth of it, either
  way. It is `watch` if a grade, vintage or segment is, or if the slope is significantly off 1 by
  a tenth. With reject inference, PDs that are too high are only `watch`.
- Stability is `act` if the score has shifted. It is `watch` if the score has moved moderately, or
  an input has shifted at any time.
- Data quality is `watch` if an input's blank, unseen or out-of-range share has moved by 5
  points, or has doubled and gained 2.
- Fair lending is `watch` if an approval ratio is under four fifths, and `act` if its whole interval
  is.
- Overrides are `act` if the loans that people approved against a decline defaulted significantly
  more often than the cut-off allows, and `watch` if they did so more often than their PDs said.
- The challenger is `watch` if it ranks significantly better.

With under 30 defaults a test that finds nothing is `untested`, and the pack is inconclusive.
"""

from collections.abc import Iterable, Iterator, Sequence

from scoretrail.ledger.messages import listed
from scoretrail.pipeline.evaluation.disparity_figures import (
    FOUR_FIFTHS,
    FairLending,
    GroupApproval,
    by_concern,
    shown_ratio,
)
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.figures import Shift
from scoretrail.pipeline.services.monitoring.paired import FEWEST_OF_EACH
from scoretrail.pipeline.services.validation.figures import Challenger, ModelValidation
from scoretrail.pipeline.services.validation.pack_figures import (
    Applicants,
    Check,
    Conclusion,
    Decided,
    PackFigures,
    Part,
    Status,
    Topic,
)

Finding = tuple[Status, str]
MATERIAL, _SIGNIFICANT, _WEAK_AUC = 0.1, 0.05, 0.6
_ORDER: tuple[Status, ...] = ("passed", "untested", "watch", "act")
_ROLES = {"live": "The live model", "shadow": "The shadow model", "named": "Model"}


def conclude(pack: PackFigures) -> Conclusion:
    checks = [check for part in pack.parts for check in _checks(pack, part)]
    checks += _final_outcomes(pack.decided)
    checks.append(_check("Overrides", None, _overrides(pack.decided)))
    if pack.failure:
        summary = f"An audit failed here, so do not rely on these results. {pack.failure}"
        return Conclusion(status="act", summary=summary, checks=checks)

    def topics(status: Status) -> str:
        return listed(dict.fromkeys(c.topic.lower() for c in checks if c.status == status), 7)

    act, watch, untested = topics("act"), topics("watch"), topics("untested")
    rest = f" Not tested: {untested}." if untested else ""
    if act:
        summary = f"The model needs action on {act}." + (f" Also watch {watch}." if watch else "")
        return Conclusion(status="act", summary=summary + rest, checks=checks)
    if "discrimination" in untested or "calibration" in untested:
        summary = "The outcomes are not enough to say whether the model is sound."
        summary += f" Watch {watch}." if watch else ""
        return Conclusion(status="inconclusive", summary=summary + rest, checks=checks)
    if watch:
        summary = f"The model is fit for use, but watch {watch}.{rest}"
        return Conclusion(status="watch", summary=summary, checks=checks)
    return Conclusion(status="sound", summary=f"The model is fit for use.{rest}", checks=checks)


def _checks(pack: PackFigures, part: Part) -> Iterator[Check]:
    if part.test is None:
        yield _check("Discrimination", part.title, [("untested", part.why_not or "")])
    else:
        yield _check("Discrimination", part.title, _discrimination(part.test.model))
        yield _check("Calibration", part.title, _calibration(part.test.model))
    if applicants := part.applicants:
        shifts = part.decided.shifts if part.decided else ()
        yield _check("Stability", part.title, _stability(applicants, shifts))
        yield _check("Data quality", part.title, _quality(applicants))
        yield _check("Fair lending", part.title, _fair_lending(part.for_fair_lending))
    if part.test:
        yield _check("Challenger", part.title, _challengers(pack.challengers_of(part)))


def _check(topic: Topic, part: str | None, findings: Iterable[Finding]) -> Check:
    found = list(findings)
    status = max((status for status, _ in found), key=_ORDER.index)
    return Check(topic=topic, part=part, status=status, finding=" ".join(s for _, s in found))


def _enough(tested: ModelValidation) -> Iterator[Finding]:
    if (bads := tested.performance.metrics.bads) < assessment.FEW_DEFAULTS:
        yield "untested", f"With {bads} defaults there are too few to conclude much."


def _discrimination(tested: ModelValidation) -> Iterator[Finding]:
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
    else:
        yield "passed", said + (" The fall could be chance." if round(now - first, 3) < 0 else "")
    if tested.details and max(tested.details.first.auc, done.metrics.auc) < _WEAK_AUC:
        yield "watch", f"An AUC under {_WEAK_AUC} is weak, even if it holds."
    yield from _enough(tested)


def _is_off(bad_rate: float, mean_pd: float) -> bool:
    return abs(bad_rate - mean_pd) > MATERIAL * mean_pd


def _calibration(tested: ModelValidation) -> Iterator[Finding]:
    done = tested.performance
    rate, pd = done.metrics.bad_rate, done.metrics.mean_pd
    said = f"The bad rate is {rate:.1%}, against a mean PD of {pd:.1%}."
    too_low_p = 0.5 if done.book_p is None else done.book_p
    if min(too_low_p, 1 - too_low_p) >= _SIGNIFICANT / 2:
        yield "passed", f"{said} The difference could be chance."
    elif pd > rate and tested.details and tested.details.assumption:
        expected = "Reject inference raises the PDs above the bad rate of booked loans."
        yield "watch", f"{said} {expected} {tested.details.assumption}"
    elif _is_off(rate, pd):
        yield "act", f"{said} The PDs are too {'low' if pd < rate else 'high'}."
    else:
        yield "passed", f"{said} The difference is more than chance, but under a tenth of the PD."
    fit = tested.details.calibration if tested.details else None
    if fit and fit.slope is not None and fit.slope_low is not None and fit.slope_high is not None:
        said = f"The slope is {fit.slope:.2f} ({fit.slope_low:.2f} to {fit.slope_high:.2f})"
        if fit.slope_low <= 1 <= fit.slope_high or not _is_off(fit.slope, 1):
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
        if is_found and _is_off(grade.bad_rate, grade.mean_pd):
            yield f"grade {grade.name}"
    for each in (*tested.details.vintages, *tested.details.segments) if tested.details else ():
        if each.finding == way and _is_off(each.bad_rate, each.mean_pd):
            yield f"{each.column} {each.value}"


def _stability(applicants: Applicants, shifts: Sequence[Shift]) -> Iterator[Finding]:
    score, level = applicants.score, applicants.score.level
    said = f"The score's PSI is {score.psi:.3f} among {applicants.title}."
    shifted = [each.name for each in applicants.features if each.level == "shifted"]
    if applicants.is_selected:
        yield "untested", f"{said} A cut-off chose them, so they do not show who applied."
    elif level == "too-few":
        yield "untested", f"{said} Stability needs {assessment.FEWEST_ROWS}."
    elif level == "stable":
        yield "passed", said + (" So few can give that by chance." if score.psi >= 0.1 else "")
    else:
        moved = "has shifted" if level == "shifted" else "has moved moderately"
        yield "act" if level == "shifted" else "watch", f"{said} It {moved} since training."
    if shifted and not applicants.is_selected:
        yield "watch", f"These inputs have shifted: {listed(shifted)}."
    past = {*shifted, *([score.name] if level == "shifted" else [])}
    if earlier := dict.fromkeys(each.name for each in shifts if each.name not in past):
        yield "watch", f"For a time, {listed(earlier)} had shifted."


def _quality(applicants: Applicants) -> Iterator[Finding]:
    changed = [each.name for each in applicants.quality if each.has_changed]
    if not applicants.quality or applicants.rows < assessment.FEWEST_ROWS:
        yield "untested", f"It needs {assessment.FEWEST_ROWS} applicants."
    elif changed:
        share = "The share of blank, unseen or out-of-range values"
        yield "watch", f"{share} has changed in {listed(changed)}."
    else:
        yield "passed", "Blank, unseen and out-of-range values are about as common as at training."


def _fair_lending(applicants: Applicants | None) -> Iterator[Finding]:
    if applicants is None or applicants.fair_lending is None:
        yield "untested", "No protected column has two groups that are large enough to compare."
        return
    yield from _ratios(applicants.fair_lending)
    if applicants.is_selected:
        yield "untested", "A cut-off chose these loans, which hides a gap among the applicants."


def _ratios(fair: FairLending) -> Iterator[Finding]:
    at = f"At a cut-off of {fair.cutoff:.1%}"
    low = [each for each in by_concern(fair.groups) if each.is_low]
    worst = low[0] if low else min(fair.groups, key=lambda g: g.ratio)
    ratio = f"{shown_ratio(worst.ratio)} ({worst.low:.2f} to {worst.high:.2f})"
    if not low:
        yield "passed", f"{at}, the lowest approval ratio is {ratio}, for {worst.title}."
        return
    said = f"{at}, the approval ratio of {worst.title} is {ratio}, which is under four fifths."
    if worst.drivers:
        said += f" The gap comes most from {listed(d.column for d in worst.drivers[:2])}."
    if low[1:]:
        said += f" Also under four fifths: {listed(each.title for each in low[1:])}."
    yield _of_gaps(low), said


def _of_gaps(low: Sequence[GroupApproval]) -> Status:
    return "act" if any(each.high < FOUR_FIFTHS for each in low) else "watch"


def _final_outcomes(decided: Decided | None) -> Iterator[Check]:
    """Rules, limits and people can open a gap that the cut-off alone does not."""
    if low := [each for each in by_concern(decided.groups if decided else ()) if each.is_low]:
        named = listed(f"{each.title} ({shown_ratio(each.ratio)})" for each in low)
        said = f"After rules, referrals and overrides, these are under four fifths: {named}."
        yield _check("Fair lending", "As decided", [(_of_gaps(low), said)])


def _overrides(decided: Decided | None) -> Iterator[Finding]:
    if decided is None:
        yield "untested", "The model made no decision here in this period."
        return
    changed = {(o.decision, o.final): o for o in decided.overrides if o.decision != o.final}
    up, down = (changed.get(pair) for pair in (("decline", "approve"), ("approve", "decline")))
    settled = sum(each.decisions for each in changed.values() if each.decision == "refer")
    yield (
        "passed",
        f"Of {decided.decisions:,} decisions, people approved {up.decisions if up else 0:,} "
        f"declines, declined {down.decisions if down else 0:,} approvals and settled {settled:,} "
        "referrals.",
    )
    cutoff = max((each.cutoff for each in decided.segments), default=1)
    for name, each in (("declines", up), ("referrals", changed.get(("refer", "approve")))):
        if each and each.low is not None and each.mean_pd is not None:
            said = (
                f"Of the approved {name}, {each.bad_rate:.1%} defaulted, against a mean PD of "
                f"{each.mean_pd:.1%}."
            )
            if each.low > cutoff:
                yield "act", f"{said} That is clearly more than the cut-off allows."
            else:
                yield "watch" if each.low > each.mean_pd else "passed", said
        elif each and each is up:
            yield "untested", "Too few of the approved declines have an outcome to judge them."


def _challengers(beside: Sequence[tuple[str | None, Challenger]]) -> Iterator[Finding]:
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
