"""Joins the folds' results and a run's other findings as its evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scoretrail.pipeline.automl.candidates import Candidate
from scoretrail.pipeline.automl.configuration import Fit, LockedConfiguration
from scoretrail.pipeline.automl.plan import CATALOGUE, Plan
from scoretrail.pipeline.automl.training_rows import inputs
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.forecast import REPORT_WORK
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.statistics import among, mean
from scoretrail.pipeline.evaluation import segments
from scoretrail.pipeline.evaluation.applicants import scored_beside
from scoretrail.pipeline.evaluation.fairness import with_age_bands
from scoretrail.pipeline.evaluation.figures import (
    Ablation,
    EnsembleMember,
    Evaluation,
    Importance,
    InformationValue,
    Proxy,
    TrainingFit,
)
from scoretrail.pipeline.evaluation.fold_result import FoldResult
from scoretrail.pipeline.evaluation.held_out import HeldOutRows
from scoretrail.pipeline.evaluation.inference import inference_of
from scoretrail.pipeline.evaluation.inputs import (
    effect_of,
    free_cautions,
    information_value,
    input_cautions,
    proxies_of,
)
from scoretrail.pipeline.evaluation.points import points_table
from scoretrail.pipeline.evaluation.protocol import EvaluationProtocol
from scoretrail.pipeline.evaluation.results import results_of
from scoretrail.pipeline.features.facts import why_protected
from scoretrail.pipeline.scoring.model import Member, ScoringModel
from scoretrail.pipeline.scoring.trees import Trees


def assemble_evaluation(
    data: Dataset,
    plan: Plan,
    protocol: EvaluationProtocol,
    fold_results: Sequence[FoldResult],
    configuration: LockedConfiguration,
    shipped: Fit,
    executor: FitExecutor,
    model: ScoringModel,
) -> tuple[Evaluation, HeldOutRows]:
    """`model` is the shipped fit's, with its aggregates."""
    training = shipped.training
    features = [name for name in model.inputs if name in data.features.columns]
    counted_from = {column.origin for column in model.columns.values()}
    plotted = [name for name in features if name not in counted_from]
    executor.stage("Effects and protected groups", len(plotted), REPORT_WORK)
    free = configuration.free
    effects = executor.steps(partial(effect_of, model, training, data.weights, free), plotted)
    proxies = _proxies(data, shipped, plan.seed, executor)
    information = _information(data, shipped, executor)
    named = Settings.model_validate(plan.settings).segments
    rows = _held_out(
        data,
        protocol,
        fold_results,
        named or segments.few_valued(data, training.columns, information),
    )
    if data.applications:
        loans, groups = inputs(data, np.arange(len(data.bad))), list(rows.protected.columns)
        beside = scored_beside(data.applications, rows.places, model, loans, groups, data.ages)
        rows = replace(rows, applications=beside)
    inference = inference_of(plan, shipped, rows, data.weights)
    members = [member.name for member in model.members]
    results = results_of(rows, plan.recipe, members, is_inferred=inference is not None)
    notes = [
        *([inference.assumption] if inference else []),
        *data.cautions,
        *free_cautions([e.column for e in effects if e.column in free and e.shape == "free"]),
        *input_cautions(effects, proxies),
        *protocol.cautions,
        *configuration.cautions,
    ]
    if late := sorted({n for s in fold_results for n in s.column_effects} & shipped.training.leaks):
        notes.append(
            f"{', '.join(late)} showed as a leak only on all rows. The shipped model leaves it "
            "out, but the tested one used it, so these figures may be too high."
        )
    evaluation = Evaluation(
        **plan.model_dump(),
        **dict(results) | {"cautions": [*results.cautions, *notes]},
        description=CATALOGUE[plan.recipe].summary,
        protocol=protocol.sentence,
        run_cautions=notes,
        inference=inference,
        rows=len(data.bad),
        bads=int(data.bad.sum()),
        bad_rate=mean(data.bad, data.weights),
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
        training=_training_fit(fold_results),
        information=information,
        importance=_importance(fold_results, features),
        ablation=_ablation(fold_results, rows.bad, rows.weights),
        scorecard=fold_results[0].scorecard
        or points_table(model.members[0], model.stack, shipped, model.features, data.weights),
        maturity=data.maturity,
        effects=effects,
        proxies=proxies,
        set_by_lender=[name for name in features if data.known(name).set_by_lender.value],
        stage_seconds=executor.seconds(),
    )
    return evaluation, rows


def _held_out(
    data: Dataset,
    protocol: EvaluationProtocol,
    fold_results: Sequence[FoldResult],
    segment_names: Sequence[str],
) -> HeldOutRows:
    places = np.concatenate([each.test for each in protocol.rounds])
    # A protected column that the user made a feature is still reported by group.
    used = [name for name in data.features if why_protected(data, name)]
    protected = pd.concat([data.protected, data.features[used]], axis=1).iloc[places]
    dates = None if data.dates is None else data.dates.iloc[places]
    by_segment = segments.named_columns(data, segment_names).reindex(places)
    return HeldOutRows(
        places=places,
        bad=data.bad[places],
        pds=np.concatenate([fold_result.pds for fold_result in fold_results]),
        folds=np.repeat(np.arange(len(fold_results)), [len(s.pds) for s in fold_results]),
        thresholds=tuple(fold_result.threshold for fold_result in fold_results),
        challengers=_challengers_of(fold_results),
        weights=among(data.weights, places),
        dates=dates,
        segments=with_age_bands(by_segment, data.ages, dates),
        protected=with_age_bands(protected, data.ages, dates),
    )


def _information(data: Dataset, shipped: Fit, executor: FitExecutor) -> list[InformationValue]:
    """The highest first. A date that others count from is no input of its own."""
    training = shipped.training
    names = [name for name, c in training.columns.items() if c.kind != "date" or c.origin]
    found = executor.each(lambda name: information_value(training, name, data.weights), names)
    return sorted(found, key=lambda row: -row.value)


def _proxies(data: Dataset, shipped: Fit, seed: int, executor: FitExecutor) -> list[Proxy]:
    if data.protected is None:
        return []
    protected = with_age_bands(data.protected, data.ages, data.dates)
    table = shipped.table.keep([feature.name for feature in shipped.model.features])
    found = executor.each(
        lambda name: proxies_of(name, protected[name], table, seed),
        list(protected.columns),
    )
    return [proxy for own in found for proxy in own]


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
            params=_params(candidate, member),
            features=len(set(member.features)),
            weight=stack.weights[place] if stack.meta is None else None,
        )
        for place, (candidate, member) in enumerate(
            zip(configuration.members, shipped.model.members, strict=True)
        )
    ]


def _params(candidate: Candidate, member: Member) -> dict[str, Any]:
    """A bag's `trees` were only a limit on each of its fits."""
    params = candidate.learner.params
    if candidate.bag and isinstance(member.scorer, Trees):
        return params | {"trees": len(member.scorer.trees), "bagged_fits": len(candidate.bag)}
    return params


def _challengers_of(fold_results: Sequence[FoldResult]) -> dict[str, Floats]:
    """A member that stood alone in some fold was the model there."""
    names = dict.fromkeys(name for fold_result in fold_results for name in fold_result.challengers)
    return {
        name: np.concatenate([s.challengers.get(name, s.pds) for s in fold_results])
        for name in names
    }


def _training_fit(fold_results: Sequence[FoldResult]) -> TrainingFit:
    means = {
        name: np.mean([getattr(s.training, name) for s in fold_results])
        for name in TrainingFit.model_fields
    }
    return TrainingFit.model_validate(means | {"rows": round(means["rows"])})


def _ablation(
    fold_results: Sequence[FoldResult], bad: Ints, weights: Floats | None
) -> list[Ablation]:
    """In a fold whose stack did not hold a member, leaving it out changes nothing."""
    rows = []
    for name in dict.fromkeys(name for fold_result in fold_results for name in fold_result.without):
        pds = np.concatenate([s.without.get(name, s.pds) for s in fold_results])
        rows.append(
            Ablation(
                member=name,
                auc_without=statistics.auc(bad, pds, weights),
                brier_without=statistics.brier(bad, pds, weights),
                shuffled_auc_loss=np.mean([s.member_losses.get(name, 0) for s in fold_results]),
            )
        )
    return sorted(rows, key=lambda row: row.auc_without)


def _importance(fold_results: Sequence[FoldResult], columns: Sequence[str]) -> list[Importance]:
    rows = []
    for name in columns:
        loss, shift = np.mean([s.column_effects.get(name, (0, 0)) for s in fold_results], axis=0)
        rows.append(Importance(column=name, auc_loss=loss, pd_shift=shift))
    return sorted(rows, key=lambda row: -row.auc_loss)
