"""Which rows choose a configuration, which fit it and which test it.

In every round the tested rows share no row or copy with the other two kinds. They share no borrower
either, unless the test is out of time: a later book has returning borrowers too.

Dated loans are tested on about the newest fifth. The date moves back, to half the rows at most,
until each side has 10 defaults and 10 good loans. Otherwise a book with fewer than `nested_below`
of the rarer outcome gets nested cross-validation, and any other a stratified random fifth.
"""

from dataclasses import dataclass

import numpy as np

from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.core.splits import MIN_SIDE, Split, by_date, folds, holdout
from scoretrail.pipeline.core.statistics import rarer_count
from scoretrail.pipeline.features.column import InputColumn

DISCOVERY_ROWS, DISCOVERY_BADS, MAX_DISCOVERY = 2000, 200, 0.4


@dataclass(frozen=True, eq=False)
class Round:
    choose: Ints
    fit: Ints
    test: Ints


@dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    rounds: list[Round]
    choose: Ints
    """The rows that choose the shipped configuration. The same array means the same choices."""
    sentence: str
    cautions: list[str]

    @property
    def choices(self) -> int:
        """How many times a configuration is chosen."""
        return 1 + sum(each.choose is not self.choose for each in self.rounds)


def choose_protocol(
    data: Dataset, groups: Ints, copies: Ints, settings: Settings, seed: int, discovery: bool
) -> EvaluationProtocol:
    bad, rows = data.bad, np.arange(len(data.bad))
    dated, sentence, cautions = _out_of_time(data, groups, copies, settings)
    cross_validated = dated is None and rarer_count(bad) < settings.nested_below

    if cross_validated and discovery:
        locked, choose = _discovery(rows, bad, groups, settings, seed)
        splits = folds(bad[locked], groups[locked], settings.outer_folds, seed)
        rounds = [Round(choose, locked[fit], locked[test]) for fit, test in splits]
        sentence = (
            f"Every choice was made on a discovery part of {len(choose):,} rows, then tested by "
            f"{len(rounds)}-fold cross-validation on the other {len(locked):,}."
        )
        return EvaluationProtocol(rounds, choose, sentence, cautions)
    if cross_validated:
        splits = folds(bad, groups, settings.outer_folds, seed)
        sentence = (
            f"Tested by nested {len(splits)}-fold cross-validation on all {len(rows):,} rows, "
            "with every choice made anew inside each fold."
        )
        return EvaluationProtocol(
            [Round(fit, fit, test) for fit, test in splits], rows, sentence, cautions
        )

    fit, test = dated or holdout(bad, groups, settings.holdout, seed)
    choose = _discovery(fit, bad, groups, settings, seed)[1] if discovery else fit
    sentence = sentence or (
        f"Tested on a stratified random hold-out of {len(test):,} rows, which played no part in "
        f"any choice; trained on the other {len(fit):,}."
    )
    return EvaluationProtocol([Round(choose, fit, test)], choose, sentence, cautions)


def _discovery(rows: Ints, bad: Ints, groups: Ints, settings: Settings, seed: int) -> Split:
    """The locked part, and a discovery part that grows on small data to be worth searching."""
    needed = max(DISCOVERY_ROWS / len(rows), DISCOVERY_BADS / rarer_count(bad[rows]))
    share = max(settings.discovery, min(needed, MAX_DISCOVERY))
    locked, discovery = holdout(bad[rows], groups[rows], share, seed)
    return rows[locked], rows[discovery]


def _out_of_time(
    data: Dataset, groups: Ints, copies: Ints, settings: Settings
) -> tuple[Split | None, str, list[str]]:
    if data.dates is None or not settings.out_of_time:
        return None, "", []
    days = InputColumn(str(data.dates.name), "date").read(data.dates)
    split = by_date(days, data.bad, groups, copies, settings.holdout)
    if split is None:
        caution = (
            f"The test is not out of time: no date leaves {MIN_SIDE} defaults and {MIN_SIDE} good "
            "loans on each side with enough rows to train on. Later loans may score worse."
        )
        return None, "", [caution]
    fit, test = split
    sentence = (
        f"Tested out of time on {len(test):,} loans from {_span(days[test])}, which played no "
        f"part in any choice; trained on {len(fit):,} from {_span(days[fit])}"
    )
    if unused := len(days) - len(fit) - len(test):
        sentence += f", with {unused:,} set aside as copies of tested loans"
    if data.borrowers is not None:
        returning = data.borrowers.iloc[test].isin(data.borrowers.iloc[fit].dropna()).mean()
        sentence += f". Of the tested loans, {returning:.0%} went to a borrower seen in training"
    undated = int(np.isnan(days).sum())
    cautions = [f"{undated:,} loans have no date and were counted as earlier."] if undated else []
    return split, sentence + ".", cautions


def _span(days: Floats) -> str:
    if np.isnan(days).all():
        return "unknown dates"
    first, last = (np.datetime64(int(end(days)), "D") for end in (np.nanmin, np.nanmax))
    return str(first) if first == last else f"{first} to {last}"
