"""The monitoring report as one HTML page, in the style of a model's report."""

from pathlib import Path

from scoretrail.pipeline.evaluation.report import environment
from scoretrail.pipeline.services.monitoring.figures import Monitoring


def render(result: Monitoring) -> str:
    return environment(Path(__file__).parent).get_template("monitoring.html").render(r=result)
