"""A validation's pack as one HTML page."""

from pathlib import Path

from scoretrail.pipeline.evaluation.charts import Plot, calibration_plot
from scoretrail.pipeline.evaluation.report import environment
from scoretrail.pipeline.services.validation.figures import ModelValidation
from scoretrail.pipeline.services.validation.outcome_checks import fallen_vintages
from scoretrail.pipeline.services.validation.pack_figures import Pack


def render(pack: Pack) -> str:
    here = Path(__file__).parent
    templates = environment(here, here.with_name("monitoring"))
    templates.globals.update(fallen_vintages=fallen_vintages)
    return templates.get_template("pack.html").render(r=pack, plots_of=_plots)


def _plots(tested: ModelValidation) -> list[Plot]:
    if (details := tested.details) is None:
        return []
    caption = "The solid line is of these loans, and the dashed one of the first test."
    roc = Plot(
        "ROC", caption, "Good loans declined", "Defaults declined", details.roc, details.first_roc
    )
    return [roc, calibration_plot(details.calibration.bands)]
