"""The training rows of one fit. All that a fit learns, it learns through this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.facts import NO_FACTS, Facts
from scoretrail.ledger.messages import Message, Option
from scoretrail.pipeline.automl.eligibility import forced
from scoretrail.pipeline.automl.hand_bins import BLANK, REST, HandBins
from scoretrail.pipeline.core.arrays import Floats, Ints
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Direction, Settings
from scoretrail.pipeline.features import monotone
from scoretrail.pipeline.features.ages import AgeForm
from scoretrail.pipeline.features.bands import as_bands
from scoretrail.pipeline.features.column import InputColumn, column_of, common_levels, read
from scoretrail.pipeline.features.derivation import (
    SAMPLE_ROWS,
    derived_features,
    fault,
    plain_features,
)
from scoretrail.pipeline.features.directions import Trend, direction_beside, trend_of
from scoretrail.pipeline.features.feature import Feature, compute
from scoretrail.pipeline.features.gaps import Gaps
from scoretrail.pipeline.features.special_values import with_usual_values
from scoretrail.pipeline.features.table import Table, by_outcome
from scoretrail.pipeline.leaks.screen import screen
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train


@dataclass(frozen=True)
class ColumnKinds:
    """How columns are read. It is settled once for a run, without a look at any outcome."""

    finds_codes: bool = False
    categories: frozenset[str] = frozenset()
    """Numbers that name something."""
    bands: Mapping[str, InputColumn] = field(default_factory=dict)
    bins: Mapping[str, HandBins] = field(default_factory=dict)
    forced: frozenset[str] = frozenset()
    directed: frozenset[str] = frozenset()
    """The columns whose direction the settings give."""
    redrawn: frozenset[str] = frozenset()
    """The columns of `bins` whose edges each fit finds anew."""

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        facts: Mapping[str, Facts],
        settings: Settings,
        *,
        as_published: bool,
    ) -> Self:
        """A paper's recipe takes the columns as they come, unless they are ages or a user spoke."""
        categories, bands = {*settings.categories}, dict[str, InputColumn]()
        for name in (name for name in frame if name not in categories):
            cells, known = frame[name], facts.get(name, NO_FACTS)
            is_age = known.ground.value == "age"
            is_stated = "user" in (known.scale.source, known.order.source)
            if cells.dtype.kind == "M" or (as_published and not (is_age or is_stated)):
                continue
            if cells.dtype.kind != "f" or known.order.value:
                if band := as_bands(name, common_levels(cells), known):
                    bands[name] = band
            elif known.scale.value == "category":
                is_ordered = is_age or name in (*settings.directions, *settings.bins)
                is_quantity = is_ordered or known.direction.value or (cells % 1).any()
                if is_stated or not is_quantity:
                    categories.add(name)
        bins = {
            n: HandBins.of(n, given, frame[n], bands.get(n)) for n, given in settings.bins.items()
        }
        for name in (name for name in categories if name in bins and bins[name].edges):
            bins[name].refuse("it is listed under `categories`, so give groups and not edges")
        kept = frozenset(forced(settings))
        directed = frozenset(settings.directions)
        return cls(not as_published, frozenset(categories), bands, bins, kept, directed)

    def column_of(self, name: str, cells: pd.Series, special: tuple[float, ...]) -> InputColumn:
        if name in self.bins and self.bins[name].groups:
            return InputColumn(name, "category", self.bins[name].levels)
        if name in self.categories:
            return InputColumn(name, "category", common_levels(cells))
        return self.bands.get(name) or column_of(name, cells, special)


def origin_name(data: Dataset) -> str | None:
    return None if data.dates is None else str(data.dates.name or "origination date")


def inputs(data: Dataset, rows: Ints) -> pd.DataFrame:
    """Rows as a model receives them: the features and the origination date."""
    frame = data.features.iloc[rows].reset_index(drop=True)
    if data.dates is not None:
        frame[origin_name(data)] = data.dates.iloc[rows].reset_index(drop=True)
    return frame


class TrainingRows:
    def __init__(
        self, data: Dataset, groups: Ints, rows: Ints, kinds: ColumnKinds = ColumnKinds()
    ) -> None:
        self.bad, self.groups, self._kinds = data.bad[rows], groups[rows], kinds
        self._known, self._stated_codes, self.blank = data.known, data.special, data.blank
        given = None if data.weights is None else data.weights[rows]
        self.weights, self._shift = by_outcome(given, self.bad)
        frame, origin = inputs(data, rows), origin_name(data)
        dates = None if origin is None else frame[origin]
        features = frame[data.features.columns]
        self.dropped = screen(features, self.bad, dates, data.facts, data.confirmed, data.leaks)
        self.leaks, self._is_own_method = frozenset(self.dropped), kinds.finds_codes
        columns = [
            kinds.column_of(name, frame[name], data.special.get(name, ()))
            for name in frame.columns
            if name not in self.dropped
        ]
        self.readings = read(columns, frame)
        for column in columns:
            if column.name != origin and (reason := fault(column, self.readings[column.name])):
                self.dropped[column.name] = reason
        columns = [column for column in columns if column.name not in self.dropped]
        if origin is None and (days := [c.name for c in columns if c.kind == "date"]):
            # From all rows, so that every fit of a run counts back from the same column.
            origin = max(days, key=lambda name: data.features[name].median())
        self.columns = {c.name: self._complete(c, origin, kinds.finds_codes) for c in columns}
        self._gaps = Gaps(self.columns, self.readings, self.bad, self.weights)

    def _complete(self, column: InputColumn, origin: str | None, find_codes: bool) -> InputColumn:
        if column.kind == "date" and column.name != origin:
            column = replace(column, origin=origin)
        facts = self._known(column.name)
        is_directed = column.name in self._kinds.directed or facts.direction.source == "user"
        keeps_order = is_directed or facts.ground.value == "age"
        column = with_usual_values(
            column, self.readings, self.bad, find_codes=find_codes, keeps_order=keeps_order
        )
        if own := self._kinds.bins.get(column.name):  # Its group speaks for what it lists.
            listed = {value for group in own.groups for value in group}
            marks: dict[Literal["missing", "other"], str] = {"missing": BLANK, "other": REST}
            usual = (kind for kind, mark in marks.items() if mark in listed or kind in column.usual)
            column = replace(column, usual=tuple(usual))
        if form := self._age_form(column):
            column = form.for_every_age(column, self._stated_codes.get(column.name, ()))
        self.readings[column.name][column.is_impossible(self.readings)] = np.nan
        return column

    def features(self, settings: Settings, *, turns: bool = True) -> tuple[Feature, ...]:
        columns, readings, bad = self.columns, self.readings, self.bad
        plain = plain_features(columns, readings, code_blanks=settings.monotone)
        chosen = self._directions(settings)
        if not settings.monotone:
            chosen = {name: chosen.get(name, "free") for name in columns}
        expected = {name: way for name in columns if (way := self._known(name).direction.value)}
        found = list(
            monotone.directed(
                plain, columns, readings, bad, chosen, expected, turns=turns, weights=self.weights
            )
        )
        if settings.monotone:
            found = self._all_directed(found, chosen)
            kept = {(f.kind, f.of) for f in found}
            plain = [f for f in plain if (f.kind, f.of) in kept]
        else:
            found = [replace(f, direction=0) if f.labels(columns) else f for f in found]
        signs = monotone.column_signs(found)

        def admit(feature: Feature) -> Feature | None:
            if settings.monotone and self._gaps.could_hide_risk(feature):
                return None
            derived = monotone.agreeing(feature, signs)
            if not settings.monotone or derived is None or derived.direction:
                return derived
            if derived.kind == "missing":
                return None  # The column's code says the same.
            trend = trend_of(compute([derived], columns, readings)[:, 0], bad, weights=self.weights)
            return replace(derived, direction=trend.direction)

        if settings.derive and plain:
            margins = self._additive_margins(found) if self._is_own_method else None
            found += derived_features(plain, columns, readings, bad, admit, margins)
        if settings.monotone:
            found += self._gaps.joint(found)
        return tuple(found)

    def without_direction(self, settings: Settings) -> list[str]:
        """The columns of a monotone run that may be left free, since "worse" has no meaning."""
        if not (settings.monotone and settings.allow_free):
            return []
        chosen = self._directions(settings)
        return [
            name
            for name, column in self.columns.items()
            if column.kind == "number"
            and not (name in chosen or self._known(name).direction.value)
            and monotone.is_amount(column.quantities(self.readings))
            and not self._trend(name).is_steady
        ]

    def steadied(self, features: Sequence[Feature], free: Collection[str]) -> tuple[Feature, ...]:
        """With a direction for each column that was left free, but is steady in these rows."""
        trends = {name: self._trend(name) for name in free if name in self.columns}
        signs = {name: trend.direction for name, trend in trends.items() if trend.is_steady}
        return tuple(monotone.held_again(features, signs))

    def _trend(self, name: str) -> Trend:
        values = self.columns[name].quantities(self.readings)
        return trend_of(values, self.bad, turns=True, weights=self.weights)

    def uncontradicted(
        self, features: Sequence[Feature], settings: Settings
    ) -> tuple[Feature, ...]:
        """Without the columns whose direction, chosen on fewer rows, these clearly contradict."""
        chosen, wrong = self._directions(settings), set()
        for name, sign in monotone.column_signs(features).items():
            if name in self.columns and name not in (*chosen, *self._kinds.forced):
                trend = self._trend(name)
                if trend.is_clear and trend.turn is None and trend.direction != sign:
                    wrong.add(name)
        kept = [f for f in features if f.is_joint_gap or wrong.isdisjoint(f.sources)]
        if settings.monotone:  # A gap that was unusual in fewer rows may be usual in these.
            kept = [f for f in kept if not self._gaps.could_hide_risk(f)]
        return tuple(kept or features)

    def with_directions_of_bins(self, settings: Settings) -> Settings:
        """Raises BadInput for hand-set bins that these rows cannot honour."""
        chosen, found = self._directions(settings), dict(settings.directions)
        for name, own in self._kinds.bins.items():
            if name not in self.columns:
                own.refuse(f"the column is {self.dropped[name]}")
            wanted = chosen.get(name) or (None if settings.monotone else "free")
            values = self.columns[name].quantities(self.readings)
            if way := own.direction(self.columns[name], values, self.bad, self.weights, wanted):
                found[name] = way
        return settings.model_copy(update={"directions": found})

    def _all_directed(self, found: list[Feature], chosen: Mapping[str, Direction]) -> list[Feature]:
        """Without the features whose direction would be a guess. A wrong one rewards a fault."""
        sure = [f for f in found if f.direction or f.of[0] in chosen]
        if len(sure) == len(found):
            return found
        margins, kept = self._additive_margins(sure), []
        for feature, values in zip(found, self.table(found).values.T, strict=True):
            if feature in sure:
                kept.append(feature)
            elif direction := direction_beside(margins, values, self.bad):
                kept.append(replace(feature, direction=direction))
            elif feature.of[0] in self._kinds.forced:
                trend = trend_of(values, self.bad, weights=self.weights)
                kept.append(replace(feature, direction=trend.direction))
        return kept or [replace(feature, direction=1) for feature in found]

    def _additive_margins(self, features: Sequence[Feature]) -> Floats:
        """Each row's log-odds under a spline regression."""
        base = float(logit(self.bad.mean()))
        if not features:
            return np.full(len(self.bad), base)
        table = self.table(features)
        sample = table.thin(min(SAMPLE_ROWS, table.rows_worth_fitting), 0)
        shift = base - float(logit(sample.bad.mean()))
        return train(Learner("splines"), sample, 0).margin(table) + shift

    def _directions(self, settings: Settings) -> dict[str, Direction]:
        """The user's, and those that keep an older applicant from scoring below a younger one."""
        chosen = dict(settings.directions)
        for name, column in self.columns.items():
            form, stated = self._age_form(column), self._known(name).direction
            lawful = form.direction if form else None
            if stated.value and stated.source == "user":
                chosen.setdefault(name, stated.value)
            if column.kind == "category" and name in chosen:
                raise BadInput(f"A direction is set for {name!r}, whose values have no order.")
            if lawful and chosen.setdefault(name, lawful) != lawful:
                raise BadInput(
                    f"The direction of {name!r} must be {lawful}: an applicant of 62 or over may "
                    "not score below a younger one (12 CFR 1002.6(b)(2))."
                )
        return chosen

    def _age_form(self, column: InputColumn) -> AgeForm | None:
        """None unless the column is an age. Raises BadInput if nothing shows who is older."""
        name, facts = column.name, self._known(column.name)
        if facts.ground.value != "age":
            return None
        if form := AgeForm.of(column, self.readings[name], facts):
            return form
        if column.kind == "category":
            fault = "its values have no order"
            order = Option("fact", f"{name}.order=...")
            advice: str = Message("list them from young to old with {order}, and ", order=order)
        else:
            fault, advice = "its values do not show who is older", ""
        raise BadInput(
            Message(
                "{name!r} is an age, but {fault}, so nothing could keep applicants of 62 and over "
                "from scoring below younger ones. Leave it protected, or {advice}give {falling} "
                "if every greater value is older, or rising if younger.",
                name=name,
                fault=fault,
                advice=advice,
                falling=Option("fact", f"{name}.direction=falling"),
            )
        )

    def table(self, features: Sequence[Feature]) -> Table:
        """The table of those features whose columns are usable in these rows."""
        features = [f for f in features if all(name in self.columns for name in f.sources)]
        if not features:
            reasons = "; ".join(f"{name}: {why}" for name, why in list(self.dropped.items())[:10])
            raise BadInput(
                "No column can be used as a feature. "
                + (reasons or "A date is used only as its distance from another date")
                + "."
            )
        own = [f for f in features if f.kind in ("value", "category", "days")]
        fills, code_risks = self._gaps.scoring(features)
        kinds, values = self._kinds, compute(features, self.columns, self.readings)
        for feature, column in zip(features, values.T, strict=True):
            if feature.direction and feature.name not in fills and not feature.labels(self.columns):
                # Settled here, so that the folds' fits agree on it and can share an input.
                known = column[~np.isnan(column)]
                fills[feature.name] = float(np.median(known)) if len(known) else 0.0
        return Table(
            names=tuple(feature.name for feature in features),
            sizes=tuple(len(feature.labels(self.columns)) for feature in features),
            values=values,
            bad=self.bad,
            groups=self.groups,
            directions={f.name: f.direction for f in features if f.direction},
            weights=self.weights,
            shift=self._shift,
            forced=frozenset(f.name for f in own if f.of[0] in kinds.forced),
            bins={f.name: kinds.bins[f.of[0]].lookup() for f in own if f.of[0] in kinds.bins},
            redrawn=frozenset(f.name for f in own if f.of[0] in kinds.redrawn),
            columns={f.name: f.of[0] for f in features if f.is_plain},
            fills=fills,
            code_risks=code_risks,
            joint_gaps={f.name: f.of for f in features if f.is_joint_gap},
        )
