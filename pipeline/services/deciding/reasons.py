"""An applicant's principal reasons, from what each column costs them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scoretrail.ledger.formats.approvals import Policy
from scoretrail.ledger.formats.decisions import MAX_REASONS, Flag, Reason
from scoretrail.pipeline.features.column import Readings
from scoretrail.pipeline.scoring.model import ScoringModel

MATERIAL = 0.1
"""A reason after the first must cost this share of the points that double the odds."""
ALIKE = 0.95
"""The rank correlation from which two columns say the same thing."""
_NEGLIGIBLE, _ROWS = 1e-9, 10_000


def reason_groups(policy: Policy, names: Sequence[str]) -> list[list[str]]:
    """The columns that count as one reason, because they are alike or share their wording."""
    worded: dict[str, list[str]] = defaultdict(list)
    for name in names:
        worded[policy.reason_text(name).casefold()].append(name)
    shared = _joined([*(same for same in worded.values() if same[1:]), *policy.alike])
    return list(filter(None, ([name for name in names if name in group] for group in shared)))


def principal_reasons(
    policy: Policy,
    groups: Sequence[Sequence[str]],
    costs: Mapping[str, float],
    values: Mapping[str, str],
) -> tuple[Reason, ...]:
    """`costs` are in points."""
    if policy.version == 1:
        ranked = sorted(costs, key=lambda name: -costs[name])[:MAX_REASONS]
        return tuple(
            Reason(column=name, text=policy.reason_text(name), points=round(costs[name], 4))
            for name in ranked
            if costs[name] > _NEGLIGIBLE
        )
    totals = dict(costs)
    for names in groups:
        total = sum(map(totals.pop, names))
        totals[max(names, key=costs.__getitem__)] = total
    ranked = sorted(totals, key=lambda name: -totals[name])[:MAX_REASONS]
    return tuple(
        Reason(
            column=name,
            text=policy.reason_text(name),
            points=round(totals[name], 4),
            value=values.get(name, ""),
        )
        for place, name in enumerate(ranked)
        if totals[name] > (MATERIAL * float(policy.doubling) if place else _NEGLIGIBLE)
    )


def referral_reasons(
    policy: Policy, flags: Mapping[str, Flag], values: Mapping[str, str]
) -> tuple[Reason, ...]:
    """For an applicant whom the PD would approve, but whose inputs a person must look at."""
    return tuple(
        Reason(
            column=name, text=policy.reason_text(name, flag), points=0, value=values.get(name, "")
        )
        for name, flag in list(flags.items())[: MAX_REASONS * (policy.version > 1)]
    )


def alike_columns(
    model: ScoringModel, readings: Readings, least: float = ALIKE
) -> tuple[tuple[str, ...], ...]:
    """The groups of ordered columns that rank the training rows almost alike."""
    step = len(next(iter(readings.values()))) // _ROWS + 1
    ordered = {
        name: column.quantities(readings)[::step]
        for name, column in model.columns.items()
        if column.kind in ("number", "band") or column.origin
    }
    ties = pd.DataFrame(ordered).rank().corr(min_periods=30).abs()
    pairs = [
        (ties.index[a], ties.index[b]) for a, b in np.argwhere(ties.to_numpy() >= least) if a < b
    ]
    return tuple(tuple(sorted(group)) for group in _joined(pairs))


def _joined(groups: Sequence[Sequence[str]]) -> list[set[str]]:
    """The groups, with any that overlap made one."""
    joined: list[set[str]] = []
    for group in map(set, groups):
        touched = [each for each in joined if each & group]
        joined = [each for each in joined if not each & group] + [group.union(*touched)]
    return joined
