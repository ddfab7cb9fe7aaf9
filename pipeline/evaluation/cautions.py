"""What a validator should be told before reading any figure."""

from collections.abc import Iterator, Sequence

from scoretrail.ledger.messages import Message
from scoretrail.pipeline.core.statistics import jeffreys_interval
from scoretrail.pipeline.evaluation.approval_ratios import ratio_cautions
from scoretrail.pipeline.evaluation.figures import (
    ApprovalRatios,
    Effect,
    Grade,
    Metrics,
    Proxy,
    Segment,
)

ENOUGH = 100  # of the rarer outcome; with fewer, an AUC's interval is wider than about ±0.05
SUSPICIOUS_AUC = 0.93
PROXY_AUC = 0.8


def cautions(
    metrics: Metrics,
    grades: Sequence[Grade],
    ratios: Sequence[ApprovalRatios],
    segments: Sequence[Segment] = (),
    *,
    effective: tuple[float, float] | None = None,
    is_stated: bool = False,
) -> Iterator[str]:
    """About the test rows. If they are weighted, `effective` gives their effective counts.

    `is_stated` if the level of the PDs was set to a long-run rate.
    """
    rarer, kind = min((metrics.bads, "defaults"), (metrics.rows - metrics.bads, "good loans"))
    if rarer < ENOUGH:
        yield (
            f"The test rows hold only {rarer} {kind}: too few to conclude which model is best, "
            "or whether the PDs of a grade or a group are right."
        )
    if metrics.auc_low <= 0.5:
        yield "The model is not shown to rank loans better than chance. Do not lend on it."
    if metrics.auc > SUSPICIOUS_AUC:
        yield (
            f"An AUC of {metrics.auc:.3f} is rare in credit scoring. Check that the most "
            "important columns were known when the loan was decided."
        )
    rows, bads = effective or (metrics.rows, metrics.bads)
    low, high = jeffreys_interval(rows, bads, 0.99)
    if not low <= metrics.mean_pd <= high:
        cause = (
            "The stated long-run rate makes that gap, so judge its source."
            if is_stated
            else Message(
                "The bad rate may be shifting, or the newest loans may not have had time to "
                "default, which {option.window} or {option.until} would mend."
            )
        )
        yield (
            f"The mean PD on the test rows is {metrics.mean_pd:.1%} but {metrics.bad_rate:.1%} "
            f"defaulted, a gap beyond chance. {cause}"
        )
    if understated := [grade.name for grade in grades if grade.understated]:
        noun = "grades" if len(understated) > 1 else "grade"
        yield f"The Jeffreys test finds the PD too low in {noun} {', '.join(understated)}."
    # Where the whole book's PD is too low, so is most segments', and that has been said.
    if metrics.mean_pd >= low and (
        parts := [f"{s.column} is {s.value}" for s in segments if s.finding == "too low"]
    ):
        yield f"The Jeffreys test finds the PD too low where {'; '.join(parts)}."
    yield from ratio_cautions(ratios)


def input_cautions(effects: Sequence[Effect], proxies: Sequence[Proxy]) -> Iterator[str]:
    if against := [
        f"{effect.column} ({effect.against:.0%})" for effect in effects if effect.against
    ]:
        yield (
            "These inputs run against the data. For the share of applicants shown, a value that "
            f"defaults more often lowers the PD: {', '.join(against)}."
        )
    for proxy in proxies:
        if proxy.auc >= PROXY_AUC:
            yield (
                f"The features tell whose {proxy.column} is {proxy.group} with an AUC of "
                f"{proxy.auc:.2f}, above all by {proxy.strongest}. They could stand in for it."
            )
