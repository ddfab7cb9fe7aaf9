"""A search for alternatives to a model: choose some, train each by the recipe, and test them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.decisions.serving import approval_of
from scoretrail.ledger.errors import BadInput, NotFound
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.manifests import Snapshot
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message, Option, revision
from scoretrail.ledger.records import portfolios, snapshots
from scoretrail.ledger.store import entries
from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows
from scoretrail.pipeline.core import statistics
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.development import fit_for_test, prepared
from scoretrail.pipeline.evaluation import disparity
from scoretrail.pipeline.evaluation.disparity_figures import GroupApproval, by_concern
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, USUAL_APPROVAL_RATE, cutoff_approving
from scoretrail.pipeline.evaluation.figures import MIN_COMPARED
from scoretrail.pipeline.features.column import read
from scoretrail.pipeline.scoring.model import ScoringModel
from scoretrail.pipeline.services.alternatives import findings
from scoretrail.pipeline.services.alternatives.figures import (
    LEAST_RATE,
    MOST_RATE,
    Alternative,
    Alternatives,
    AlternativesRequest,
    Change,
)
from scoretrail.pipeline.services.alternatives.search import Sample, search, spread
from scoretrail.pipeline.services.alternatives.sides import Everyone
from scoretrail.pipeline.services.loans.table import training_data
from scoretrail.pipeline.services.monitoring.paired import Difference
from scoretrail.pipeline.services.prediction import Predictor
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import TrainingRequest
from scoretrail.pipeline.services.training.requests import as_settings, as_toml, request_of

_SEARCH_ROWS = 40_000
_TOO_COARSE = "The model has too few different PDs to approve anybody at this rate."


def alternatives(
    home: Home, typed: str, asked: AlternativesRequest, progress: Progress | None = None
) -> Alternatives:
    model, progress = Predictor.to_examine(home, typed), progress or Progress()
    with home.database.reading() as db:
        portfolio = portfolios.get(db, model.portfolio_id).name
        approval = approval_of(approval_state(db), model.id)
    policy = approval.policy_of(model.id) if approval else None
    study = _Study(home, portfolio, _request_again(home, model.id), progress)
    allowed = study.comparable(asked.group)
    rate = float(asked.approval_rate or USUAL_APPROVAL_RATE)
    if policy and not asked.approval_rate:
        rate = study.rate_of(model.model, float(policy.cutoff))
    own = study.trained(study.request, "The model's own settings")
    target = study.target(own, rate, allowed)
    progress.stage("Searching for alternatives")
    tested, cautions = [study.tested(own, rate, target, ())], []
    choices = study.choices(own, rate, target, asked.count)
    for number, changes in enumerate(choices, 1):
        try:
            other = study.trained(
                _changed(study.request, changes), f"Choice {number} of {len(choices)}"
            )
        except BadInput as refusal:
            cautions.append(f"One alternative could not be trained. {refusal}")
        else:
            tested.append(study.tested(other, rate, target, changes))
    found = list(_distinct(tested))
    return Alternatives(
        date=now(),
        release=version("scoretrail"),
        portfolio=portfolio,
        model_id=model.id,
        approval_rate=rate,
        column=target.column,
        group=target.value,
        count=asked.count,
        training_rows=len(study.everyone.training.bad),
        test_rows=len(study.everyone.test.bad),
        test_bads=study.everyone.test.bad.sum(),
        protocol=study.protocol.sentence,
        alternatives=found,
        finding=findings.finding(found, target),
        cautions=[*cautions, *findings.cautions(found, target, int(study.everyone.test.bad.sum()))],
        limits=list(findings.limits(found, has_applications=study.data.applications is not None)),
    )


def _request_again(home: Home, model_id: str) -> TrainingRequest:
    """On the records that the model had, and with one set of test rows in place of any folds."""
    request, run = request_of(home, model_id), verified_provenance(home, model_id).trained
    with home.database.reading() as db:
        anchor = entries.linked(db, Snapshot, run.run.snapshot_id).anchor
    as_of = f"block:{anchor.block}" if anchor else None
    with suppress(NotFound):
        first = jobs.show(home, run.model.manifest.run_id).request
        as_of = first.as_of if first and first.as_of else as_of
    settings = request.settings | {"nested_below": 0}
    return request.model_copy(update={"as_of": as_of, "settings": settings})


def _changed(request: TrainingRequest, changes: Sequence[Change]) -> TrainingRequest:
    own, settings = Settings.model_validate(request.settings), dict[str, Any](request.settings)
    left_out = [each.column for each in changes if each.kind == "exclude"]
    settings["exclude"] = [*own.exclude, *left_out]
    settings["force"] = [name for name in own.force if name not in left_out]
    if "bins" in settings:
        settings["bins"] = {n: bins for n, bins in settings["bins"].items() if n not in left_out}
    for each in changes:
        if each.kind == "split":
            settings["bins"] = {**settings.get("bins", {}), each.column: [each.edge]}
        elif each.kind != "exclude":
            settings["directions"] = {**settings.get("directions", {}), each.column: each.kind}
    return request.model_copy(update={"settings": settings})


def _without_comments(toml: str) -> str:
    return "".join(f"{line}\n" for line in toml.splitlines() if line and line[0] != "#")


def _distinct(tested: Sequence[Alternative]) -> Iterator[Alternative]:
    """Leaving out a column that the recipe would not have taken gives the same model again."""
    firsts: dict[tuple[float, float], Alternative] = {}
    for each in tested:
        firsts.setdefault((each.auc, each.ratio), each)
    for number, each in enumerate(firsts.values()):
        yield each.model_copy(update={"number": number})


class _Study:
    """It takes its records as `train` would, so an alternative's settings give the same test."""

    def __init__(
        self, home: Home, portfolio: str, request: TrainingRequest, progress: Progress
    ) -> None:
        self._home, self._progress, self.request = home, progress, request
        self._snapshot = snapshots.verified(
            home, portfolio, request, needs_outcome=True, mature=request.maturity
        )
        self._plan = plan = request.plan(self._snapshot.schema)
        self.data, self._groups, self.protocol = prepared(
            training_data(self._snapshot, plan.settings), plan
        )
        self.everyone = Everyone(self._snapshot, self.data, self.protocol.rounds[0], plan.seed)
        self._first_pds: Floats | None = None

    def comparable(self, asked: str | None) -> set[tuple[str, str]]:
        """The groups that both sides have enough of, beside another of their column."""
        sides = self.everyone.training, self.everyone.test
        if sides[0].groups.columns.empty:
            raise BadInput.of(
                "The portfolio has no protected column, so there is no gap to narrow. Name one "
                "with {revising}.",
                revising=revision(Option("protected", placeholder="COLUMN")),
            )
        on_each = (
            disparity.group_approvals(side.groups, np.ones(len(side.places), bool))
            for side in sides
        )
        found = set.intersection(*({(g.column, g.value) for g in each} for each in on_each))
        if not found:
            raise BadInput(
                f"No protected column has two groups of {MIN_COMPARED} among the "
                f"{len(sides[1].places):,} test rows, so no approval ratio can be judged."
            )
        if asked is None:
            return found
        wanted = tuple(fold_name(part.strip()) for part in asked.split("=", 1))
        if named := {g for g in found if tuple(map(fold_name, g))[: len(wanted)] == wanted}:
            return named
        listed = "; ".join(f"{column}={value}" for column, value in sorted(found)[:40])
        message = f"{asked!r} is no protected group with enough test rows. These are: {listed}."
        raise BadInput(message, field="group")

    def rate_of(self, model: ScoringModel, cutoff: float) -> float:
        side = self.everyone.training
        rate = statistics.mean(model.pd(self.everyone.readings(model, side)) < cutoff, side.weights)
        if not LEAST_RATE <= rate <= MOST_RATE:
            said = f"The policy's cut-off approves {rate:.1%} of the training rows. "
            raise BadInput(said + Message("Give {option.approval_rate:SHARE}."))
        return round(rate, 3)

    def trained(self, request: TrainingRequest, heading: str) -> ScoringModel:
        self._progress.stage(heading)
        plan = request.plan(self._snapshot.schema)
        data = training_data(self._snapshot, plan.settings)
        return fit_for_test(data, plan, Progress(), self._home.backends.dask_address)

    def _on_training_rows(self, model: ScoringModel, rate: float) -> Iterator[GroupApproval]:
        side = self.everyone.training
        pds = model.pd(self.everyone.readings(model, side))
        approved = pds < cutoff_approving(rate, pds, side.weights)
        return disparity.group_approvals(side.groups, approved, side.weights)

    def target(
        self, model: ScoringModel, rate: float, allowed: set[tuple[str, str]]
    ) -> GroupApproval:
        found = [g for g in self._on_training_rows(model, rate) if (g.column, g.value) in allowed]
        if not found:
            raise BadInput(_TOO_COARSE, field="approval_rate")
        return next(iter(by_concern(found)), found[0])

    def choices(
        self, model: ScoringModel, rate: float, target: GroupApproval, count: int
    ) -> list[tuple[Change, ...]]:
        settings = Settings.model_validate(self._plan.settings)
        sample = self._sample(model, settings, target)
        path = search(sample, rate, settings, frozenset(self._plan.settings))
        return [tuple(step.changes.values()) for step in spread(path, count)]

    def _sample(self, model: ScoringModel, settings: Settings, target: GroupApproval) -> Sample:
        """With every column that the training rows' screens pass, and the model's aggregates."""
        side, data = self.everyone.training, self.data
        own = self.everyone.loans(model)
        added = [each.name for each in model.aggregates if each.name not in data.features]
        data = replace(data, features=data.features.join(own[added]))
        kinds = ColumnKinds.of(data.features, data.facts, settings, as_published=False)
        columns = TrainingRows(data, self._groups, side.places[: len(side.bad)], kinds).columns
        loans = data.features if data.dates is None else data.features.join(data.dates)
        step = len(side.places) // _SEARCH_ROWS + 1
        frame = self.everyone.with_applications(loans[list(columns)], model).iloc[
            side.places[::step]
        ]
        codes, values = pd.factorize(side.groups[target.column].iloc[::step])
        origins = {column.origin for column in columns.values()}
        return Sample(
            columns={n: c for n, c in columns.items() if n in data.features and n not in origins},
            readings=read(columns.values(), frame),
            bad=side.bad[::step],
            weights=side.weights[::step],
            groups=codes,
            target=list(values).index(target.value),
        )

    def tested(
        self, model: ScoringModel, rate: float, target: GroupApproval, changes: Sequence[Change]
    ) -> Alternative:
        """The first to be tested is the one that the others are held against."""
        side, request = self.everyone.test, _changed(self.request, changes)
        readings = self.everyone.readings(model, side)
        pds, bad = model.pd(readings), side.bad
        cutoff = cutoff_approving(rate, pds, side.weights)
        fair = disparity.fair_lending(model, readings, pds, side.groups, cutoff, side.weights)
        if fair is None:
            raise BadInput(_TOO_COARSE, field="approval_rate")
        [own] = [g for g in fair.groups if (g.column, g.value) == (target.column, target.value)]
        pds, weights = pds[: len(bad)], side.weights[: len(bad)]
        if self._first_pds is None:
            self._first_pds = pds
        auc, low, high = statistics.auc_interval(bad, pds, weights)
        approved = pds < cutoff
        is_shown = min(approved.sum(), (~approved).sum()) >= MIN_SHOWN
        trained = self._on_training_rows(model, rate)
        return Alternative(
            number=0,
            changes=changes,
            exclude=Settings.model_validate(request.settings).exclude,
            inputs=model.inputs,
            auc=auc,
            auc_low=low,
            auc_high=high,
            auc_change=Difference.of(statistics.auc_gain(bad, self._first_pds, pds, weights)),
            approval_rate=fair.approval_rate,
            bad_rate=statistics.mean(bad[approved], weights[approved]) if is_shown else None,
            ratio=own.ratio,
            ratio_low=own.low,
            ratio_high=own.high,
            training_ratio=next((g.ratio for g in trained if g.title == target.title), None),
            groups=fair.groups,
            settings=as_settings(request),
            toml=_without_comments(as_toml(request)),
        )
