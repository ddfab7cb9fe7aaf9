"""A search for alternatives as one HTML page."""

import shlex
from pathlib import Path

from scoretrail.pipeline.evaluation.charts import Axis
from scoretrail.pipeline.evaluation.disparity_figures import FOUR_FIFTHS
from scoretrail.pipeline.evaluation.report import environment
from scoretrail.pipeline.services.alternatives.figures import Alternatives


def render(result: Alternatives) -> str:
    found = result.alternatives
    ratios = [FOUR_FIFTHS, *(end for each in found for end in (each.ratio_low, each.ratio_high))]
    changes = (end for each in found for end in (each.auc_change.low, each.auc_change.high))
    templates = environment(Path(__file__).parent)
    return templates.get_template("alternatives.html").render(
        r=result,
        across=Axis.around(ratios, 58, 404),
        up=Axis.around([found[0].auc + change for change in changes], 250, 14),
        quoted=shlex.quote,
    )
