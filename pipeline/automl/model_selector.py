"""Choosing among candidates by their out-of-fold log-odds, and keeping the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from scoretrail.pipeline.automl.candidates import Candidate
from scoretrail.pipeline.automl.configuration import LockedConfiguration, side_by_side
from scoretrail.pipeline.automl.stacking import Stacking, best_threshold
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.bin_statistics import Z_95
from scoretrail.pipeline.core.executor import FitExecutor
from scoretrail.pipeline.core.progress import Choice
from scoretrail.pipeline.core.settings import Settings, Stacker
from scoretrail.pipeline.core.statistics import auc, brier, log_losses
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.features.table import Table
from scoretrail.pipeline.learners.learner import Learner

SCORECARD = "Scorecard"
YARDSTICKS = {SCORECARD: Learner("scorecard"), "Logistic regression": Learner("logistic")}


@dataclass(eq=False)
class ModelSelector:
    features: tuple[Feature, ...]
    table: Table
    settings: Settings
    seed: int
    executor: FitExecutor
    _choices: list[Choice] = field(default_factory=list)
    _unselected: dict[str, str] = field(default_factory=dict)
    _cautions: list[str] = field(default_factory=list)
    _free: tuple[str, ...] = ()

    def note(self, stage: str, outcome: str) -> None:
        self._choices.append(Choice(stage=stage, outcome=outcome))

    def caution(self, sentence: str) -> None:
        self._cautions.append(sentence)

    def set_free(self, columns: Sequence[str], features: tuple[Feature, ...], table: Table) -> None:
        """From now on the model is made of these features, which leave the columns free."""
        self._free, self.features, self.table = tuple(columns), features, table

    def note_selection(self, selector: str, kept: tuple[str, ...]) -> None:
        names = self.table.names
        self.note(selector, f"Selected {len(kept)} of {len(names)} features.")
        if kept:
            self._unselected = {n: f"not selected by {selector}" for n in names if n not in kept}
        else:
            self._cautions.append(f"{selector} found no feature better than chance, so all stay.")

    def helps(
        self, stage: str, before: Sequence[Candidate], after: Sequence[Candidate], errors: float = 1
    ) -> bool:
        """Whether a blend's log loss falls out of fold, by so many standard errors."""
        kept, figures = self._compared(before, after, errors, "with it", "without")
        self.note(stage, f"{'Kept' if kept else 'Left out'}: {figures}")
        return kept

    def trees_lead(self, trees: Candidate, additive: Candidate) -> bool:
        """Whether trees are clearly better out of fold, and so their settings worth a search."""
        lead, figures = self._compared([additive], [trees], Z_95, "for them", "for it")
        verdict = "Run, as trees" if lead else "Skipped, as trees do not"
        self.note("Searches", f"{verdict} clearly beat the regression: {figures}")
        return lead

    def _compared(
        self,
        before: Sequence[Candidate],
        after: Sequence[Candidate],
        errors: float,
        of_after: str,
        of_before: str,
    ) -> tuple[bool, str]:
        old, new = self.executor.each(
            lambda each: self._out_of_fold(each, Stacking()), [before, after]
        )
        bad = self.table.bad
        gains = log_losses(bad, old) - log_losses(bad, new)
        error = gains.std() / np.sqrt(len(gains))
        return bool(gains.mean() > errors * error), (
            f"AUC {auc(bad, new):.4f} {of_after} and {auc(bad, old):.4f} {of_before}; "
            f"change in log loss {-gains.mean():+.5f} ± {error:.5f}."
        )

    def better(self, stage: str, candidates: Sequence[Candidate]) -> Candidate:
        """The first candidate with the best AUC on the rows that were held out from it."""
        margins = self._margins(candidates).values
        held = ~np.isnan(margins[:, 0])
        scores = [auc(self.table.bad[held], margin) for margin in margins[held].T]
        found = ", ".join(f"{c.name} {s:.4f}" for c, s in zip(candidates, scores, strict=True))
        best = candidates[int(np.argmax(scores))]
        self.note(stage, f"Kept the {best.name}. Validation AUC: {found}.")
        return best

    def best_stacking(self, members: Sequence[Candidate], stackers: Sequence[Stacker]) -> Stacking:
        """The meta-learner with the best AUC, calibrated if that gives the better Brier score."""
        bad, raws = self.table.bad, [Stacking(stacker, sigmoid=False) for stacker in stackers]
        self.executor.stage("Choosing the meta-learner", len(raws))
        out_of_fold = self.executor.steps(
            lambda stacking: self._out_of_fold(members, stacking), raws
        )
        best = int(np.argmax([auc(bad, pds) for pds in out_of_fold]))
        calibrated = self.executor.run(lambda: self._out_of_fold(members, Stacking(stackers[best])))
        raw, sigmoid = (brier(bad, pds) for pds in (out_of_fold[best], calibrated))
        self.note(
            "Meta-learner",
            f"Chose {stackers[best]} (AUC {auc(bad, out_of_fold[best]):.4f}). "
            f"Brier score {raw:.4f} raw and {sigmoid:.4f} after a sigmoid; the lower is used.",
        )
        return Stacking(stackers[best], sigmoid=sigmoid <= raw)

    def lock(
        self,
        members: Sequence[Candidate],
        stacking: Stacking | Stacker = "blend",
        challengers: Sequence[Candidate] = (),
        stack_folds: int = 0,
    ) -> LockedConfiguration:
        """Calibrate, choose the threshold and end the choosing."""
        self.executor.stage("Calibration")
        method = stacking if isinstance(stacking, Stacking) else Stacking(stacking)
        if method.stacker == "logistic" and self.table.directions:
            method = Stacking()  # A negative weight would turn a member's directions round.
        margins = self._margins(members)
        stack = self.executor.run(lambda: method.fit(margins, self.seed))
        if stack.meta is None and 0 in stack.weights:
            idle = [m for m, weight in zip(members, stack.weights, strict=True) if weight == 0]
            for member in idle:
                self.note(member.name, "Left out: the blend gave it no weight.")
            active = [member for member in members if member not in idle]
            return self.lock(active, method, [*idle, *challengers], stack_folds)
        pds = stack.pd(margins.values)
        if stack.meta is not None:  # trees would flatter the rows that they were fitted on
            pds = self.executor.run(lambda: method.out_of_fold(margins, self.seed))
            pds = expit(logit(pds) + margins.shift) if margins.shift else pds
        # The yardsticks get the lender's own columns, as they would from a modeller.
        own = tuple(f.name for f in self.features if f.is_plain or f.is_joint_gap)
        taken = {member.name for member in members}
        yardsticks = [Candidate(n, each, own) for n, each in YARDSTICKS.items() if n not in taken]
        return LockedConfiguration(
            features=self.features,
            table=self.table,
            free=self._free,
            members=tuple(members),
            challengers=(*challengers, *yardsticks),
            stacking=method,
            margins=margins,
            stack=stack,
            threshold=best_threshold(
                pds, margins.bad, self.settings.threshold_rule, margins.book_weights
            ),
            stack_folds=stack_folds,
            bag_folds=self.settings.inner_folds,
            guarded=self.settings.monotone,
            choices=tuple(self._choices),
            unselected=self._unselected,
            cautions=tuple(self._cautions),
        )

    def _margins(self, candidates: Sequence[Candidate]) -> Table:
        return side_by_side(self.table, {each.name: each.margins for each in candidates})

    def _out_of_fold(self, candidates: Sequence[Candidate], stacking: Stacking) -> Floats:
        return stacking.out_of_fold(self._margins(candidates), self.seed)
