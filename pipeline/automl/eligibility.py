"""Takes out the columns that no model may use, whatever the outcomes say about them."""

from dataclasses import replace

import pandas as pd

from scoretrail.ledger.tapes import vocabulary
from scoretrail.pipeline.automl.steering import steered
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.leaks.lifetime import lifetime_leaks


def eligible(data: Dataset, settings: Settings) -> Dataset:
    """Without the columns that are protected or follow a loan's age, unless they are confirmed."""
    data = steered(data, settings)
    frame = data.features.reset_index(drop=True)
    open_to_screens = [name for name in frame if name not in data.confirmed]
    grounds = {
        name: ground for name in open_to_screens if (ground := vocabulary.protected_ground(name))
    }
    protected = frame[list(grounds)]
    if data.protected is not None:
        protected = pd.concat([data.protected.reset_index(drop=True), protected], axis=1)
    leaks = {}
    if data.dates is not None:
        loans = pd.concat(
            [frame.assign(**{str(data.dates.name): data.dates.to_numpy()}), data.younger]
        )
        candidates = [name for name in open_to_screens if name not in grounds]
        leaks = dict(lifetime_leaks(loans[candidates], loans[str(data.dates.name)]))
    return replace(
        data,
        features=frame.drop(columns=[*grounds, *leaks]),
        protected=protected if len(protected.columns) else None,
        excluded={**data.excluded, **{n: f"named for {g}" for n, g in grounds.items()}, **leaks},
        leaks=data.leaks | {name for name in leaks if "grows" in leaks[name]},
    )
