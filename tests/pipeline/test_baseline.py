"""The score's baseline is the distribution of the shipped model's PDs on fresh applicants."""

import numpy as np
import pytest

from scoretrail.pipeline.automl.training_rows import inputs
from scoretrail.pipeline.services.training.artefacts import RunResult

TENTHS_BY_CHANCE = 21.7
"""Times 1/rows, the PSI that the tenths of a true sample exceed once in a hundred."""


def psi_of_fresh_and_shifted(development, data, loans):
    fresh, _ = loans(20_000, seed=99)
    pds = development.model.predict_pd(inputs(fresh, np.arange(20_000)))
    bins = RunResult.of(development, data).baseline.score
    shifted = np.repeat(pds, np.where(pds > np.median(pds), 3, 1))
    return bins.psi(bins.counts(pds)), bins.psi(bins.counts(shifted))


@pytest.mark.parametrize("recipe", ["auto", "scorecard"])
def test_it_is_as_near_as_a_fresh_sample_of_the_book_s_size(recipe, trained, loans):
    data = loans()[0]
    fresh, shifted = psi_of_fresh_and_shifted(trained(recipe)[0], data, loans)
    assert fresh < TENTHS_BY_CHANCE / len(data.bad)
    assert shifted > 0.2


def test_it_holds_for_a_model_that_has_learnt_its_rows_by_heart(train, loans):
    data = loans()[0]
    development = train(data, "own", monotone=False)
    assert development.evaluation.training.auc > 0.95
    fresh, shifted = psi_of_fresh_and_shifted(development, data, loans)
    assert fresh < 0.05 < 0.15 < shifted
