"""Putting a run's findings together as its evaluation."""

from collections.abc import Sequence

import numpy as np

from scoretrail.pipeline.blueprint import Blueprint, Fit
from scoretrail.pipeline.dataset import Dataset
from scoretrail.pipeline.plan import Plan
from scoretrail.pipeline.recipes.catalogue import CATALOGUE
from scoretrail.pipeline.validation import comparison, performance
from scoretrail.pipeline.validation.cautions import cautions
from scoretrail.pipeline.validation.evaluation import Evaluation, Ingredient
from scoretrail.pipeline.validation.points import card
from scoretrail.pipeline.validation.protocol import Protocol
from scoretrail.pipeline.validation.sitting import Sitting


def account(
    data: Dataset,
    plan: Plan,
    protocol: Protocol,
    sittings: Sequence[Sitting],
    blueprint: Blueprint,
    shipped: Fit,
    seconds: dict[str, float],
) -> Evaluation:
    model = shipped.model
    tested = np.concatenate([each.test for each in protocol.rounds])
    outcomes = [data.bad[each.test] for each in protocol.rounds]
    bad, pds = data.bad[tested], np.concatenate([sitting.pds for sitting in sittings])
    declined = np.concatenate([sitting.declined for sitting in sittings])
    metrics, grades = performance.metrics(bad, pds, declined), performance.grades(bad, pds)
    groups = []
    if data.protected is not None and len(data.protected.columns):
        from scoretrail.pipeline.validation.fairness import by_group  # fairlearn is slow to load

        groups = by_group(data.protected.iloc[tested], bad, pds, declined)

    notes = [*cautions(metrics, grades, groups), *protocol.cautions, *blueprint.cautions]
    if late := sorted({n for s in sittings for n in s.column_effects} & shipped.sample.leaks):
        notes.append(
            f"{', '.join(late)} showed as a leak only on all rows. The shipped model leaves it "
            "out, but the tested one used it, so these figures may be too high."
        )
    features = [name for name in model.inputs if name in data.features.columns]
    members = [member.name for member in model.members]
    return Evaluation(
        **plan.model_dump(),
        description=CATALOGUE[plan.recipe].summary,
        protocol=protocol.sentence,
        cautions=notes,
        rows=len(data.bad),
        bads=int(data.bad.sum()),
        left_out=dict(data.left_out),
        excluded=dict(data.excluded),
        features=features,
        selected=[feature.name for feature in model.features],
        dropped={
            name: _why_dropped(name, blueprint, shipped)
            for name in data.features.columns
            if name not in features
        },
        choices=list(blueprint.choices),
        members=_ingredients(blueprint, shipped),
        threshold=model.threshold,
        metrics=metrics,
        fold_aucs=comparison.fold_aucs(outcomes, [sitting.pds for sitting in sittings]),
        leaderboard=comparison.leaderboard(plan.recipe, members, sittings, outcomes),
        roc=performance.roc(bad, pds),
        precision_recall=performance.precision_recall(bad, pds),
        calibration=performance.bands(bad, pds),
        cutoffs=performance.cutoffs(bad, pds),
        grades=grades,
        groups=groups,
        importance=comparison.importance(sittings, features),
        ablation=comparison.ablation(sittings, bad),
        scorecard=sittings[0].scorecard
        or card(model.members[0], model.stack, shipped, model.features),
        stage_seconds=seconds,
    )


def _why_dropped(column: str, blueprint: Blueprint, shipped: Fit) -> str:
    if column in shipped.sample.dropped:
        return shipped.sample.dropped[column]
    made = [feature.name for feature in blueprint.features if column in feature.sources]
    if not made and shipped.sample.columns[column].kind == "date":
        return "calendar time is no feature, and there is no other date to count from"
    if not made:
        return "unusable on the rows that chose the configuration"
    if made[0] in blueprint.unselected:
        return blueprint.unselected[made[0]]
    if any(member.learner.k_best for member in blueprint.members):
        return "not selected by any member's SelectKBest"
    return "adds too little to the other features"


def _ingredients(blueprint: Blueprint, shipped: Fit) -> list[Ingredient]:
    stack = shipped.model.stack
    return [
        Ingredient(
            name=member.name,
            method=candidate.learner.method,
            params=candidate.learner.params,
            features=len(member.features),
            weight=stack.weights[place] if stack.meta is None else None,
        )
        for place, (candidate, member) in enumerate(
            zip(blueprint.members, shipped.model.members, strict=True)
        )
    ]
