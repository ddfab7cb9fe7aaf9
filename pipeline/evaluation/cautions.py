"""What a validator should be told before reading any figure."""

from collections.abc import Iterator, Sequence

from scoretrail.pipeline.core.statistics import jeffreys_interval
from scoretrail.pipeline.evaluation.figures import Grade, Group, Metrics

ENOUGH = 100  # of the rarer outcome; with fewer, an AUC's interval is wider than about ±0.05
SUSPICIOUS_AUC = 0.97
FOUR_FIFTHS = 0.8


def cautions(metrics: Metrics, grades: Sequence[Grade], groups: Sequence[Group]) -> Iterator[str]:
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
    low, high = jeffreys_interval(metrics.rows, metrics.bads, 0.99)
    if not low <= metrics.mean_pd <= high:
        yield (
            f"The mean PD on the test rows is {metrics.mean_pd:.1%} but {metrics.bad_rate:.1%} "
            "defaulted, a gap beyond chance. The bad rate may be shifting, or the newest loans "
            "may not have had time to default."
        )
    if understated := [grade.name for grade in grades if grade.understated]:
        noun = "grades" if len(understated) > 1 else "grade"
        yield f"The Jeffreys test finds the PD too low in {noun} {', '.join(understated)}."
    for group in groups:
        if group.approval_ratio is not None and group.approval_ratio < FOUR_FIFTHS:
            yield (
                f"Applicants whose {group.column} is {group.value} are approved at "
                f"{group.approval_ratio:.0%} of the rate of the most approved group."
            )
