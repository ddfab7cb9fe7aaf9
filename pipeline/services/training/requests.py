"""What a modeller may ask of a run, and the file in which a request is printed and edited."""

import math
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BeforeValidator, Field, JsonValue, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from scoretrail.ledger.decisions.choices import typed_share
from scoretrail.ledger.errors import BadInput, NotFound, invalid_request
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.maturity import Window
from scoretrail.ledger.formats.model_file import (
    FIRST_LEVEL,
    MISSING,
    OTHER,
    AdditiveSpec,
    ColumnSpec,
    ModelSpec,
    TermSpec,
)
from scoretrail.ledger.formats.model_reader import read_model
from scoretrail.ledger.formats.targets import Target
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.period import Vintages
from scoretrail.ledger.shown import Shown
from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core.settings import spell_edge, without_open_ends
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import TrainingRequest

_OWN = TrainingRequest.model_fields.keys() - {"settings"}
_LISTS = {"where", "exclude", "force", "categories", "segments", "aggregates", "declined"}
_ADDING = {"where", "exclude", "force", "directions", "aggregates"}


class Weighting(Frozen):
    weight: Annotated[str | None, Shown(form="COLUMN")] = None
    """The column that says how many loans each row stands for."""


class Steering(Weighting):
    """The settings that a modeller changes most, which therefore need no file."""

    exclude: Annotated[tuple[str, ...], Shown("Excluded columns", "COLUMN")] = ()
    """A column to leave out of this run."""
    force: Annotated[tuple[str, ...], Shown("Forced columns", "COLUMN")] = ()
    """A column to keep in the model."""
    directions: Annotated[dict[str, str], Shown(form="COLUMN=WAY", option="direction")] = {}
    """How risk goes with a column: COLUMN=rising, falling or free."""
    aggregates: Annotated[tuple[str, ...], Shown("Added aggregates", "FORMULA", "aggregate")] = ()
    """A feature to add from a related table, such as max(earlier.paid - earlier.due, 12)."""
    learner: Annotated[str | None, Shown(form="NAME")] = None
    """Your own, such as lightgbm or xgboost."""
    infer_rejects: bool = False
    """Also learn from the applications that were declined."""
    reject_odds: Annotated[float | None, Shown("Odds of the declined", "FACTOR")] = None
    """Their odds of default, over those of booked loans with the same inputs. By default, 2."""
    declined: Annotated[tuple[str, ...], Shown("Labels of the declined", "LABEL")] = ()
    """A label of applications that the lender declined, if others were withdrawn."""


Rate = Annotated[
    Decimal,
    Field(ge=Decimal("0.0001"), le=Decimal("0.9999"), decimal_places=20),
    BeforeValidator(typed_share),
]


class RecalibrationRequest(Vintages):
    rate: Annotated[Rate | None, Shown("Long-run default rate", "SHARE")] = None
    """The rate to meet, as 0.04 or 4%. By default, the PDs are fitted to later outcomes."""

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.rate and any(value for name, value in self if name != "rate"):
            raise ValueError("a stated rate is met on the model's own loans, so it takes no others")
        return self


def request_from(*layers: Mapping[str, Any]) -> TrainingRequest:
    """Each layer has a request's fields and settings side by side. A later one takes precedence.

    Conditions, exclusions, forced columns and directions add up instead.
    """
    given: dict[str, Any] = {}
    for name, value in (pair for layer in layers for pair in layer.items() if pair[1] is not None):
        earlier, value = given.get(name) if name in _ADDING else None, _plain(name, value)
        if isinstance(earlier, dict) and isinstance(value, dict):
            value = earlier | value
        elif isinstance(earlier, list) and isinstance(value, list):
            value = [*earlier, *value]
        given[name] = value
    if isinstance(bins := given.get("bins"), dict):  # A request travels as JSON, with no infinity.
        given["bins"] = {column: without_open_ends(each) for column, each in bins.items()}
    if "learner" in given:
        given.setdefault("recipe", "own")
    own = {name: given.pop(name) for name in _OWN & given.keys()}
    try:
        return TrainingRequest.model_validate(own | {"settings": given})
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def _plain(name: str, value: object) -> Any:
    """As JSON has it, although Python may give a tuple, an array, or one name for a list."""

    def listed(other: Any) -> object:
        if not hasattr(other, "tolist"):
            raise BadInput(f"Setting {name} cannot hold a {type(other).__name__}.")
        return other.tolist()

    is_one = isinstance(value, str) and name in _LISTS
    return [value] if is_one else to_jsonable_python(value, fallback=listed)


def request_of(home: Home, typed: str, *, with_bins: bool = False) -> TrainingRequest:
    """What trains a model again. `with_bins`, a scorecard's own bins are set as if by hand."""
    provenance = verified_provenance(home, typed).trained
    run, rule = provenance.run, provenance.snapshot.rule
    settings = dict(run.settings)
    if with_bins:
        if run.recipe != "scorecard":
            raise BadInput(f"Only a scorecard has bins, and this model's recipe is {run.recipe}.")
        settings |= _as_by_hand(read_model(home.artefacts.get(provenance.model, "file")), settings)
    all_vintages = False
    with suppress(NotFound):  # A rule with no maturity does not say whether that was asked for.
        asked = jobs.show(home, provenance.model.manifest.run_id).request
        all_vintages = bool(asked and asked.all_vintages)
    return TrainingRequest(
        **run.model_dump(include={"recipe", "effort", "seed"}),
        since=rule.since,
        until=rule.until,
        where=rule.population,
        **_as_asked(rule.horizon),
        all_vintages=all_vintages,
        settings=settings,
    )


def _as_asked(horizon: Window | Target | None) -> dict[str, Any]:
    if isinstance(horizon, Target):
        return {
            "window": horizon.months,
            "bad_when": horizon.spelled(horizon.bad),
            "indeterminate_when": horizon.spelled(horizon.indeterminate),
            "closed_when": horizon.spelled(horizon.closed),
            "max_gap": horizon.gap,
        }
    return {"window": horizon.months, "outcome_date": horizon.outcome_date} if horizon else {}


def from_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{name} is not valid TOML: {error}.") from None


def chosen_settings(request: TrainingRequest) -> dict[str, JsonValue]:
    """Those that are not as the recipe has them. The others are left to follow a new effort."""
    usual = make_plan(request.recipe, request.effort, request.seed, {}).settings
    return {n: v for n, v in request.settings.items() if v != usual.get(n) or n == "learner"}


def as_settings(request: TrainingRequest) -> dict[str, Any]:
    """What `request_from` takes to give it again, without what is as usual."""
    own = request.model_dump(mode="json", exclude={"settings"}, exclude_defaults=True)
    return own | chosen_settings(request)


def as_toml(request: TrainingRequest) -> str:
    """The settings that are as the recipe has them are comments."""
    usual = make_plan(request.recipe, request.effort, request.seed, {}).settings
    own = request.model_dump(mode="json", include=_OWN, exclude_none=True)
    if not request.bad_when:
        own = {name: value for name, value in own.items() if not name.endswith("_when")}
    chosen = chosen_settings(request)
    plain = {name: value for name, value in chosen.items() if not isinstance(value, dict)}
    lines = [_line(name, value) for name, value in (own | plain).items()]
    lines += ["", "# These are the recipe's own. To change one, take away its #."]
    lines += [
        f"# {_line(n, v)}" for n, v in usual.items() if n not in chosen and v not in (None, {})
    ]
    for name, table in chosen.items():
        if isinstance(table, dict):
            lines += [
                "",
                f"[{name}]",
                *(_line(key, value) for key, value in table.items() if value is not None),
            ]
    return "\n".join(lines) + "\n"


def _line(name: str, value: object) -> str:
    """On one line, where tomli-w would give each item of a list its own."""
    if isinstance(value, list | tuple):
        return _line(name, 0).removesuffix("0") + _item(value)
    return tomli_w.dumps({name: value}).rstrip("\n")


def _item(value: object) -> str:
    """A list or one of its items. An edge has no exponent and no idle decimal."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_item, value))}]"
    if isinstance(value, float) and math.isfinite(value):
        return spell_edge(value)
    return _line("item", value).removeprefix("item = ")


def _as_by_hand(model: ModelSpec, settings: Mapping[str, Any]) -> dict[str, JsonValue]:
    [member], columns = model.members, {column.name: column for column in model.columns}
    features, bins = {feature.name: feature for feature in model.features}, dict[str, Any]()
    assert isinstance(member.scorer, AdditiveSpec)
    for name, term in zip(member.features, member.scorer.terms, strict=True):
        feature = features[name]
        if feature.kind in ("value", "category", "days") and len(set(term.effects)) > 1:
            found = list(_bins(columns[feature.of[0]], term))
            if len(found) > (term.shape == "levels"):
                bins[feature.of[0]] = found
    return {"bins": bins | settings.get("bins", {})}


def _bins(column: ColumnSpec, term: TermSpec) -> Iterator[float | list[str]]:
    if term.shape == "levels":
        groups: dict[float, list[str]] = defaultdict(list)
        for level, effect in zip(column.levels, term.effects[FIRST_LEVEL:], strict=True):
            groups[effect].append(level)
        if "other" in column.usual and term.effects[OTHER] in groups:
            groups[term.effects[OTHER]].append("*")
        if "missing" in column.usual and term.effects[MISSING] in groups:
            groups[term.effects[MISSING]].append("")
        yield from (groups[effect] for effect in sorted(groups))
        return
    steps = zip(term.knots, term.effects, term.effects[1:], strict=False)
    edges = [knot for knot, below, above in steps if below != above]
    if column.kind == "band":
        starts = [0, *map(math.ceil, edges), len(column.levels)]
        yield from (list(column.levels[start:end]) for start, end in pairwise(starts))
    else:
        yield from (float(f"{edge:.7g}") for edge in edges)
