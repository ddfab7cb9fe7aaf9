"""Takes out the columns that no model may use, whatever the outcomes say about them."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from scoretrail.pipeline.automl.steering import steered
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.features.facts import why_protected, with_proposals
from scoretrail.pipeline.leaks.screen import screen
from scoretrail.pipeline.leaks.without_outcomes import (
    LifetimeLeaks,
    lifetime_leaks,
    remainders,
    serial_numbers,
)


def eligible(data: Dataset, settings: Settings) -> Dataset:
    """Without the columns that are protected, label a loan or follow its age, unless confirmed."""
    data = steered(with_proposals(data), settings)
    frame = data.features.reset_index(drop=True)
    open_to_screens = [name for name in frame if name not in data.confirmed]
    grounds = {name: why for name in open_to_screens if (why := why_protected(data, name))}
    protected = frame[list(grounds)]
    if data.protected is not None:
        protected = pd.concat([data.protected.reset_index(drop=True), protected], axis=1)
    candidates = [name for name in open_to_screens if name not in grounds]
    serials, lifetime = dict(serial_numbers(frame[candidates])), LifetimeLeaks({}, {})
    if data.dates is not None:
        loans = pd.concat(
            [frame.assign(**{str(data.dates.name): data.dates.to_numpy()}), data.younger]
        )
        lifetime = lifetime_leaks(loans[candidates], loans[str(data.dates.name)])
    leaks = lifetime.calendar | lifetime.growing
    left = _remainders(data, frame[candidates], leaks)
    if data.labelled_bad is not None:
        # A leak follows the label, so later defaults that count as good would hide it from a fit.
        by_label = screen(frame[candidates], data.labelled_bad, data.dates, data.facts, frozenset())
        left = by_label | left
    dropped = grounds | leaks | left | serials
    return replace(
        data,
        features=frame.drop(columns=list(dropped)),
        protected=protected if len(protected.columns) else None,
        excluded={**data.excluded, **dropped},
        leaks=data.leaks | {*left, *lifetime.growing},
    )


def _remainders(data: Dataset, features: pd.DataFrame, found: Collection[str]) -> dict[str, str]:
    named = [
        name
        for name in features
        if name in found
        or data.known(name).timing.value == "after-decision"
        or data.known(name).meaning.value == "calendar"
    ]
    known = None if data.later is None else data.later.reset_index(drop=True)
    leaks = pd.concat([known, features[named]], axis=1)
    return dict(remainders(features.drop(columns=named), leaks))
