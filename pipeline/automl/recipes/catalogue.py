"""The recipes, by name."""

from scoretrail.pipeline.automl.recipes import (
    auto,
    bacs,
    ft_ga,
    lr_stack,
    own,
    scorecard,
    tpot_stack,
)

CATALOGUE = {
    "auto": auto.RECIPE,
    "bacs": bacs.RECIPE,
    "tpot-stack": tpot_stack.RECIPE,
    "lr-stack": lr_stack.RECIPE,
    "ft-ga": ft_ga.RECIPE,
    "scorecard": scorecard.RECIPE,
    "own": own.RECIPE,
}
