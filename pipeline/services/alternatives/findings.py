"""What a search for alternatives found, in sentences."""

from collections.abc import Iterator, Sequence

from scoretrail.ledger.messages import listed
from scoretrail.pipeline.evaluation.disparity_figures import (
    FOUR_FIFTHS,
    GroupApproval,
    by_concern,
    shown_ratio,
)
from scoretrail.pipeline.services.alternatives.figures import Alternative

_FEW_DEFAULTS, _OFF_RATE, _WIDE = 100, 0.02, 0.25


def finding(found: Sequence[Alternative], target: GroupApproval) -> str:
    """It names the first alternative to reach four fifths, or else the highest ratio."""
    own, *others = found
    said = (
        f"With the model's own settings, the approval ratio of {target.title} is "
        f"{_ratio(own)} and the AUC is {own.auc:.3f}."
    )
    if not others:
        return f"{said} The search found no change that raises that ratio."
    if not (better := [each for each in others if round(each.ratio, 2) > round(own.ratio, 2)]):
        return f"{said} No alternative raised that ratio on the test rows."
    best = max(better, key=lambda each: round(each.ratio, 2))
    if own.ratio < FOUR_FIFTHS:
        best = next((each for each in better if each.ratio >= FOUR_FIFTHS), best)
    change = best.auc_change
    chance = "could be chance" if change.p >= 0.05 else "is more than chance"
    return (
        f"{said} Alternative {best.number} has a ratio of {_ratio(best)} and an AUC of "
        f"{best.auc:.3f}. That change in AUC {chance}."
    )


def _ratio(each: Alternative) -> str:
    return f"{shown_ratio(each.ratio)} ({each.ratio_low:.2f} to {each.ratio_high:.2f})"


def cautions(found: Sequence[Alternative], target: GroupApproval, bads: int) -> Iterator[str]:
    own, *others = found
    if bads < _FEW_DEFAULTS:
        yield f"The test rows hold only {bads} defaults, so a real loss of AUC can pass for chance."
    if own.ratio_high - own.ratio_low > _WIDE:
        yield (
            "A group is small, so each ratio is uncertain. With the model's own settings "
            f"it is {shown_ratio(target.ratio)} on the training rows."
        )
    if low := [g.title for g in by_concern(own.groups) if g.is_low and g.title != target.title]:
        yield f"Also under four fifths: {listed(low)}. A search is for one group at a time."
    for each in others:
        befores = ((g, own.of(g.column, g.value)) for g in by_concern(each.groups))
        harmed = [g.title for g, was in befores if was and g.is_low and g.high < was.ratio]
        if harmed:
            yield f"Alternative {each.number} is clearly worse for {listed(harmed)}."
        if abs(each.approval_rate - own.approval_rate) > _OFF_RATE:
            yield (
                f"Alternative {each.number} has so few different PDs that it approves "
                f"{each.approval_rate:.0%}. A ratio rises with the share that is approved."
            )


def limits(found: Sequence[Alternative], *, has_applications: bool) -> Iterator[str]:
    yield (
        "The search is greedy and uses a simpler model than the recipe, so it can miss a better "
        "alternative. Finding none does not show that there is none."
    )
    yield (
        "The alternatives were chosen without the test rows. Picking the best of them by these "
        "figures flatters it a little, so confirm it on later loans."
    )
    yield (
        "Number 0 was trained without the test rows, as each alternative was. So its inputs and "
        "its gaps can differ a little from those of the model that decides."
    )
    if has_applications:
        yield "The ratios count the applications that were never booked. The AUC is of loans alone."
    else:
        yield "The records hold only booked loans, among which a gap is often smaller than it was."
    yield "No rule, segment or override of a policy is applied. No run is recorded on the chain."
    if any("bins" in each.settings for each in found):
        yield (
            "Given bins are tested here as they are. A run's own report may bin such a column "
            "anew for its test, and then differs from these figures."
        )
    yield "Whether a gap is justified, or an alternative is required, is a question of law."
