"""A recipe with every setting resolved: all that a run needs besides its data.

Imports no machine learning library, because the server checks requests with it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import JsonValue, ValidationError
from pydantic_core import ErrorDetails

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.frozen import Frozen
from scoretrail.pipeline.automl.recipes import (
    auto,
    bacs,
    ft_ga,
    lr_stack,
    own,
    scorecard,
    tpot_stack,
)
from scoretrail.pipeline.core.settings import (
    BUDGETS,
    COMMON,
    INFERENCE,
    MAX_EDGES,
    OF_SEARCHES,
    Effort,
    Settings,
    without_open_ends,
)
from scoretrail.pipeline.learners.own import own_learner

CATALOGUE = {
    "auto": auto.RECIPE,
    "bacs": bacs.RECIPE,
    "tpot-stack": tpot_stack.RECIPE,
    "lr-stack": lr_stack.RECIPE,
    "ft-ga": ft_ga.RECIPE,
    "scorecard": scorecard.RECIPE,
    "own": own.RECIPE,
}
RECIPES = tuple(CATALOGUE)
DEFAULT_RECIPE = "auto"
MAX_SEED = 2**31 - 1


class Plan(Frozen):
    recipe: str
    effort: Effort
    seed: int
    settings: dict[str, JsonValue]


def make_plan(recipe: str, effort: Effort, seed: int, overrides: Mapping[str, object]) -> Plan:
    """Resolve a recipe's settings. Raises BadInput for anything unknown or out of range."""
    if recipe not in CATALOGUE:
        raise BadInput(f"There is no recipe {recipe!r}. Choose from {', '.join(RECIPES)}.")
    if effort not in BUDGETS:
        raise BadInput(f"There is no effort {effort!r}. Choose from {', '.join(BUDGETS)}.")
    if not 0 <= seed <= MAX_SEED:
        raise BadInput(f"The seed must be from 0 to {MAX_SEED}.")
    own = CATALOGUE[recipe].settings | CATALOGUE[recipe].budgets.get(effort, {})
    known = {*COMMON, *own}
    for name in overrides:
        if name not in known and name in INFERENCE:
            offering = (each for each in RECIPES if name in CATALOGUE[each].settings)
            raise BadInput(
                f"The recipe {recipe} follows a paper that has no reject inference. For that, "
                f"choose from {', '.join(offering)}."
            )
        if name not in known:
            raise BadInput(
                f"The recipe {recipe} has no setting {name!r}. It has {', '.join(sorted(known))}."
            )
    usual = {**Settings().model_dump(), **BUDGETS[effort], **own}
    changed = [name for name, value in overrides.items() if value != usual[name]]
    if "extras" in own and any(name.startswith(OF_SEARCHES) for name in changed):
        usual["extras"] = "always"
    try:
        settings = Settings.model_validate({**usual, **overrides})
    except ValidationError as error:
        faults = dict.fromkeys(_explained(fault, overrides) for fault in error.errors())
        raise BadInput(" ".join(list(faults)[:5])) from None
    if "learner" in known:
        own_learner(settings.learner, settings.params, monotone=settings.monotone)
    _check_inference(settings)
    if settings.weight and settings.sampler not in ("none", "weights"):
        raise BadInput(
            f"The sampler {settings.sampler} makes or drops rows, and so takes no weight."
        )
    resolved = settings.model_dump(mode="json", include=known)
    return Plan(recipe=recipe, effort=effort, seed=seed, settings=resolved)


def _check_inference(settings: Settings) -> None:
    if settings.infer_rejects and settings.sampler not in ("none", "weights"):
        raise BadInput(
            f"The sampler {settings.sampler} makes or drops rows, and so cannot take the weights "
            "of reject inference."
        )
    is_stated = settings.declined or settings.reject_odds != INFERENCE["reject_odds"]
    if is_stated and not settings.infer_rejects:
        raise BadInput.of(
            "{option.reject_odds} and {option.declined} are the assumptions of reject inference, "
            "so give {switch.infer_rejects} too."
        )


def assumption_of(settings: Mapping[str, Any]) -> str | None:
    """What a run with these settings assumes of declined applicants, if it infers anything."""
    if not settings.get("infer_rejects"):
        return None
    labels = " or ".join(map(repr, settings["declined"]))
    return (
        f"This model uses reject inference. It assumes that the applications labelled {labels} "
        f"were declined, and that their odds of default were {settings['reject_odds']:g} times "
        "those of booked loans with the same inputs. No outcome can confirm that, so judge its "
        "source."
    )


def with_weight(settings: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """A column that is `known` to be a weight is the run's, unless the settings deal with it."""
    named = [settings.get(setting) for setting in ("exclude", "force")]
    if settings.get("weight") is not None:
        return dict(settings)
    for name in known:
        if not any(isinstance(names, list) and name in names for names in named):
            return {**settings, "weight": name}
    return dict(settings)


def _explained(fault: ErrorDetails, overrides: Mapping[str, Any]) -> str:
    name, *within = fault["loc"]
    if name == "bins" and within:
        return (
            f"The bins of {within[0]!r} must be edges, such as [20, 35.5], or two or more groups, "
            'such as [["rent"], ["own", "mortgage"]].'
            + _fault_of_bins(overrides["bins"].get(within[0]))
        )
    return f"Setting {name}: {fault['msg']}."


def _fault_of_bins(given: object) -> str:
    bins = without_open_ends(given)
    if not isinstance(bins, list):
        return " These are not a list."
    groups = [each for each in bins if isinstance(each, list)]
    if not groups:
        if not 1 <= len(bins) <= MAX_EDGES:
            return f" These have {len(bins)} finite edges, and need 1 to {MAX_EDGES}."
        return " Every edge must be a number, and only the first and the last may be infinite."
    if len(groups) < len(bins):
        return " These mix groups with single values."
    if len(groups) < 2 or not all(groups):
        return " These have only one group, or an empty one."
    return ' A group holds only words, finite numbers, true and false. Write a blank as "".'
