"""An applicant's shortfalls and reasons, by "Replaying a decision" in docs/formats.md.

Two scorers may differ in the last bits of a shortfall. Where that could change which reasons are
given, or their order, the decision's own choice stands.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from scoretrail.ledger.formats.approvals import Policy
from scoretrail.ledger.formats.decisions import MAX_REASONS, Flag, Reason
from scoretrail.ledger.formats.reference_scorer import Json, score

Readings = Mapping[str, float]

_MATERIAL, _NEGLIGIBLE = 0.1, 1e-9
_SLACK = 1e-9
"""In log-odds. At the highest PD, its last bit alone is worth 1e-10 of them."""


def shortfalls(model: Json, applicant: Readings, profile: Readings) -> dict[str, float]:
    """Each column's cost in log-odds: the mean of its change in the model's order and reversed.

    The walks leave the joint gaps out. What each then changes is divided among its columns.
    """
    joints = [feature for feature in model["features"] if feature["kind"] == "joint"]
    models = [_without(model, joints[count:]) for count in range(len(joints) + 1)]
    costs, start = dict.fromkeys(applicant, 0.0), _margin(models[0], profile)
    changed = [name for name, value in applicant.items() if value != profile[name]]
    for order in (changed, changed[::-1]):
        point, before = dict(profile), start
        for name in order:
            point[name] = applicant[name]
            after = _margin(models[0], point)
            costs[name] += (after - before) / 2
            before = after
    if joints:
        gaps = [_margin(each, applicant) - _margin(each, profile) for each in models]
        for joint, (before, after) in zip(joints, pairwise(gaps), strict=True):
            for name in joint["of"]:
                costs[name] += (after - before) / len(joint["of"])
    return costs


def _without(model: Json, joints: Sequence[Json]) -> Json:
    """The model in which these joint gaps never apply."""
    names = {joint["name"] for joint in joints}
    features = [
        {**each, "gaps": [()] * len(each["of"])} if each["name"] in names else each
        for each in model["features"]
    ]
    return {**model, "features": features}


def _margin(model: Json, readings: Readings) -> float:
    if math.isnan(pd := score(model, readings)):
        raise ArithmeticError
    return math.log(pd / (1 - pd))


def principal_reasons(
    policy: Policy, costs: Mapping[str, float], values: Mapping[str, str], stated: Sequence[Reason]
) -> tuple[Reason, ...]:
    """`costs` are in points. `stated` are the decision's reasons, which settle only near-ties."""
    slack = _SLACK * policy.scale.factor
    totals = {names: sum(costs[name] for name in names) for names in _groups(policy, costs)}
    reasons: list[Reason] = []
    while totals and (place := len(reasons)) < MAX_REASONS:
        best = max(totals.values())
        tied = {
            name: names
            for names, total in totals.items()
            if total >= best - slack
            for largest in [max(costs[name] for name in names)]
            for name in names
            if costs[name] >= largest - slack
        }
        is_stated = place < len(stated) and stated[place].column in tied
        name = stated[place].column if is_stated else next(iter(tied))
        total = totals.pop(tied[name])
        least = _MATERIAL * float(policy.doubling) if place and policy.version > 1 else _NEGLIGIBLE
        # A column that changes nothing costs exactly 0 in every scorer, so it is given no slack.
        if total <= max(0, least - slack if is_stated else least + slack):
            break
        value = values.get(name, "") if policy.version > 1 else None
        text = policy.reason_text(name)
        reasons.append(Reason(column=name, text=text, points=round(total, 4), value=value))
    return tuple(reasons)


def referral_reasons(
    policy: Policy, flags: Mapping[str, Flag], values: Mapping[str, str]
) -> tuple[Reason, ...]:
    return tuple(
        Reason(
            column=name, text=policy.reason_text(name, flag), points=0, value=values.get(name, "")
        )
        for name, flag in list(flags.items())[: MAX_REASONS * (policy.version > 1)]
    )


def _groups(policy: Policy, names: Iterable[str]) -> list[tuple[str, ...]]:
    """The columns that give one reason between them: those that are alike or share a wording."""
    if policy.version == 1:
        return [(name,) for name in names]
    worded, groups = defaultdict(list), defaultdict(list)
    for name in (names := list(names)):
        worded[policy.reason_text(name).casefold()].append(name)
    linked: dict[str, frozenset[str]] = {}
    for group in (*worded.values(), *policy.alike):
        joined = frozenset(group).union(*{linked[name] for name in group if name in linked})
        linked |= dict.fromkeys(joined, joined)
    for name in names:
        groups[linked[name]].append(name)
    return list(map(tuple, groups.values()))
