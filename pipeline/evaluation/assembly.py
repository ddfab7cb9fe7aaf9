"""Putting a run's findings together as its evaluation."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from scoretrail.ledger.tapes import vocabulary
from scoretrail.pipeline.automl.configuration import Fit, LockedConfiguration
from scoretrail.pipeline.automl.plan import Plan
from scoretrail.pipeline.automl.recipes.catalogue import CATALOGUE
from scoretrail.pipeline.core.arrays import Flags, Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.evaluation import comparison, performance
from scoretrail.pipeline.evaluation.cautions import cautions
from scoretrail.pipeline.evaluation.effects import effect_of
from scoretrail.pipeline.evaluation.figures import EnsembleMember, Evaluation, Group, Proxy
from scoretrail.pipeline.evaluation.fold_result import FoldResult
from scoretrail.pipeline.evaluation.points import points_table
from scoretrail.pipeline.evaluation.protocol import EvaluationProtocol


def assemble_evaluation(
    data: Dataset,
    plan: Plan,
    protocol: EvaluationProtocol,
    fold_results: Sequence[FoldResult],
    configuration: LockedConfiguration,
    shipped: Fit,
    executor: FitExecutor,
) -> Evaluation:
    model = shipped.model
    tested = np.concatenate([each.test for each in protocol.rounds])
    outcomes = [data.bad[each.test] for each in protocol.rounds]
    bad, pds = data.bad[tested], np.concatenate([fold_result.pds for fold_result in fold_results])
    declined = np.concatenate([fold_result.declined for fold_result in fold_results])
    metrics, grades = performance.metrics(bad, pds, declined), performance.grades(bad, pds)
    features = [name for name in model.inputs if name in data.features.columns]
    counted_from = {column.origin for column in model.columns.values()}
    plotted = [name for name in features if name not in counted_from]
    executor.stage("Effects and protected groups", len(plotted))
    effects = executor.steps(partial(effect_of, model, shipped.training), plotted)
    groups, proxies = _protected_groups(data, shipped, tested, pds, declined, plan.seed, executor)
    notes = [
        *cautions(metrics, grades, groups, effects, proxies),
        *protocol.cautions,
        *configuration.cautions,
    ]
    if late := sorted({n for s in fold_results for n in s.column_effects} & shipped.training.leaks):
        notes.append(
            f"{', '.join(late)} showed as a leak only on all rows. The shipped model leaves it "
            "out, but the tested one used it, so these figures may be too high."
        )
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
            name: _why_dropped(name, configuration, shipped)
            for name in data.features.columns
            if name not in features
        },
        choices=list(configuration.choices),
        members=_members(configuration, shipped),
        threshold=model.threshold,
        metrics=metrics,
        fold_aucs=comparison.fold_aucs(outcomes, [fold_result.pds for fold_result in fold_results]),
        leaderboard=comparison.leaderboard(plan.recipe, members, fold_results, outcomes),
        roc=performance.roc(bad, pds),
        precision_recall=performance.precision_recall(bad, pds),
        calibration=performance.bands(bad, pds),
        cutoffs=performance.cutoffs(bad, pds),
        grades=grades,
        groups=groups,
        importance=comparison.importance(fold_results, features),
        ablation=comparison.ablation(fold_results, bad),
        scorecard=fold_results[0].scorecard
        or points_table(model.members[0], model.stack, shipped, model.features),
        maturity=data.maturity,
        effects=effects,
        proxies=proxies,
        set_by_lender=[name for name in features if vocabulary.is_set_by_lender(name)],
        stage_seconds=executor.seconds(),
    )


def _protected_groups(
    data: Dataset,
    shipped: Fit,
    tested: Ints,
    pds: Floats,
    declined: Flags,
    seed: int,
    executor: FitExecutor,
) -> tuple[list[Group], list[Proxy]]:
    """A protected column that the user made a feature is still reported by group."""
    used = [name for name in data.features if vocabulary.protected_ground(name)]
    protected = pd.concat([data.protected, data.features[used]], axis=1)
    if protected.columns.empty:
        return [], []
    # fairlearn is slow to load.
    from scoretrail.pipeline.evaluation.fairness import by_group, in_years, labels_of
    from scoretrail.pipeline.evaluation.proxies import proxy_of

    protected, table = (
        in_years(protected, data.dates),
        shipped.table.keep([f.name for f in shipped.model.features]),
    )
    unused = [name for name in protected if name not in used]
    found = executor.each(
        lambda name: proxy_of(name, labels_of(protected[name]), table, seed), unused
    )
    return by_group(protected.iloc[tested], data.bad[tested], pds, declined), [
        p for p in found if p
    ]


def _why_dropped(column: str, configuration: LockedConfiguration, shipped: Fit) -> str:
    if column in shipped.training.dropped:
        return shipped.training.dropped[column]
    made = [feature.name for feature in configuration.features if column in feature.sources]
    own = shipped.training.columns[column]
    if not made and own.kind == "date" and own.origin is None:
        return "calendar time is no feature, and there is no other date to count from"
    if not made:
        return "the data shows no steady direction of risk for it"
    if made[0] in configuration.unselected:
        return configuration.unselected[made[0]]
    if any(member.learner.k_best for member in configuration.members):
        return "not selected by any member's SelectKBest"
    return "adds too little to the other features"


def _members(configuration: LockedConfiguration, shipped: Fit) -> list[EnsembleMember]:
    stack = shipped.model.stack
    return [
        EnsembleMember(
            name=member.name,
            method=candidate.learner.method,
            params=candidate.learner.params,
            features=len(member.features),
            weight=stack.weights[place] if stack.meta is None else None,
        )
        for place, (candidate, member) in enumerate(
            zip(configuration.members, shipped.model.members, strict=True)
        )
    ]
