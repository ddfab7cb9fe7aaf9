"""The checks of a pack about who applied and who was approved. `conclusion` states their rules."""

from collections.abc import Iterator, Sequence

from scoretrail.ledger.messages import listed
from scoretrail.pipeline.evaluation.disparity_figures import (
    FOUR_FIFTHS,
    FairLending,
    GroupApproval,
    by_concern,
    group_title,
    shown_ratio,
)
from scoretrail.pipeline.evaluation.figures import Segment
from scoretrail.pipeline.services.monitoring import assessment
from scoretrail.pipeline.services.monitoring.figures import Shift
from scoretrail.pipeline.services.validation.outcome_checks import is_off
from scoretrail.pipeline.services.validation.pack_figures import (
    Applicants,
    Decided,
    Finding,
    Part,
    Status,
)


def stability(applicants: Applicants, shifts: Sequence[Shift]) -> Iterator[Finding]:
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


def quality(applicants: Applicants) -> Iterator[Finding]:
    changed = [each.name for each in applicants.quality if each.has_changed]
    if applicants.rows < assessment.FEWEST_ROWS:
        yield "untested", f"It needs {assessment.FEWEST_ROWS} applicants."
    elif changed:
        share = "The share of blank, unseen or out-of-range values"
        yield "watch", f"{share} has changed in {listed(changed)}."
    else:
        yield "passed", "Blank, unseen and out-of-range values are about as common as at training."


def fair_lending(part: Part) -> Iterator[Finding]:
    applicants = part.for_fair_lending
    if applicants is None or applicants.fair_lending is None:
        yield "untested", "No protected column has two groups that are large enough to compare."
        return
    yield from _ratios(applicants.fair_lending)
    if applicants.is_selected:
        yield "untested", "A cut-off chose these loans, which hides a gap among the applicants."
    if part.test is None or (details := part.test.model.details) is None:
        return
    if details.cutoff_basis == "assumed" and not part.decided:
        yield "untested", "Nobody has set that cut-off, and a gap grows as fewer are approved."
    elif details.cutoff_basis == "live" and not part.decided:
        yield "passed", "That cut-off approves as many as the live model does."
    book = part.test.model.performance.metrics
    for way in ("too high", "too low"):
        wrong = [
            f"{group_title(g.column, g.value)} ({g.mean_pd:.1%}, and {g.bad_rate:.1%} defaulted)"
            for g in details.groups
            if g.finding == way and _is_apart(g, book.bad_rate / book.mean_pd)
        ]
        if wrong:
            yield "watch", f"The mean PD is {way} for {listed(wrong, 3)}."


def _is_apart(group: Segment, book_ratio: float) -> bool:
    """Whether its PDs would still be wrong if the whole book's were put right."""
    mended = group.mean_pd * book_ratio
    return (
        is_off(group.bad_rate, mended) and not group.bad_rate_low <= mended <= group.bad_rate_high
    )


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


def final_outcomes(decided: Decided | None) -> Iterator[tuple[str, Finding]]:
    """Rules, limits and people can open a gap that the cut-off alone does not."""
    if low := [each for each in by_concern(decided.groups if decided else ()) if each.is_low]:
        named = listed(f"{each.title} ({shown_ratio(each.ratio)})" for each in low)
        said = f"After rules, referrals and overrides, these are under four fifths: {named}."
        yield "As decided", (_of_gaps(low), said)
    lifted = by_concern(decided.lifted if decided else ())
    if passed_over := [each for each in lifted if each.high < FOUR_FIFTHS]:
        named = listed(
            f"{g.title} ({shown_ratio(g.ratio)} of “{g.reference}”)" for g in passed_over
        )
        said = f"People turn a decline or a referral into an approval far less often for {named}."
        yield "In overrides", ("act", said)


def overrides(decided: Decided | None) -> Iterator[Finding]:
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
