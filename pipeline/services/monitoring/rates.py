"""What became of some decisions: their outcomes, their protected groups and each rule's hits."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain

import pandas as pd

from scoretrail.ledger.decisions.serving import Approval
from scoretrail.ledger.formats.policies import Policy
from scoretrail.pipeline.evaluation.disparity import group_approvals, groups_of
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.services.monitoring.figures import GroupRates, RuleHits


def shares(made: pd.DataFrame) -> dict[str, float]:
    if made.empty:
        return {}
    counts = {name: (made["decision"] == name).sum() for name in ("approve", "refer", "decline")}
    counts["approve-after-overrides"] = (made["final"] == "approve").sum()
    counts["override"] = made["overridden"].sum()
    flags = _counted(made["flags"])
    counts |= {flag: flags[flag] for flag in ("missing", "unseen", "out-of-range")}
    return {name: count / len(made) for name, count in counts.items()}


def summary(rows: pd.DataFrame) -> dict[str, float | None]:
    approved, pds = (rows["final"] == "approve").mean(), rows["pd"][~rows["diverted"]].dropna()
    mean_pd = pds.mean() if len(pds) else None
    return {"decisions": len(rows), "approval_rate": approved, "mean_pd": mean_pd}


def groups(made: pd.DataFrame, protected: pd.DataFrame, fewest: int) -> Iterator[GroupRates]:
    """With `fewest`, none that is so small that it would show single applicants."""
    kept = made[~made["erased"]]
    labels = groups_of(protected.loc[kept.index]).set_axis(kept.index)
    ratios = {
        (g.column, g.value): {"approval_ratio": g.ratio, "ratio_low": g.low, "ratio_high": g.high}
        for g in group_approvals(labels, (kept["final"] == "approve").to_numpy())
    }
    for column in protected.columns:
        for value, rows in made.groupby(labels[column].reindex(made.index, fill_value="(erased)")):
            if len(rows) >= MIN_SHOWN or not fewest:
                ratio = ratios.get((column, str(value)), {})
                yield GroupRates(column=column, value=value, **summary(rows), **ratio)


def rule_hits(
    made: pd.DataFrame, policy: Policy, approvals: Mapping[str, Approval]
) -> Iterator[RuleHits]:
    """A rule counts under each approval that has one of its name with the same conditions."""
    counts = {
        id: (len(rows), _counted(rows["met"]), _counted(rows["blank"]), Counter(rows["rule"]))
        for id, rows in made[~made["erased"]].groupby("review_id")
    }
    rules = {id: {r.name: r.when for r in approvals[str(id)].policy.rules} for id in counts}
    for rule in policy.rules:
        own = [each for id, each in counts.items() if rules[id].get(rule.name) == rule.when]
        yield RuleHits(
            name=rule.name,
            decision=rule.decision,
            decisions=sum(size for size, _, _, _ in own),
            hits=sum(met[rule.name] for _, met, _, _ in own),
            blanks=sum(blank[rule.name] for _, _, blank, _ in own),
            decided=sum(decided[rule.name] for _, _, _, decided in own),
        )


def _counted(names: pd.Series) -> Counter[str]:
    return Counter(chain.from_iterable(names))
