"""A model's report as one HTML page, with no script and no outside asset."""

import re
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment

from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.pages import templates
from scoretrail.pipeline.core.settings import spell_edge
from scoretrail.pipeline.evaluation.charts import effect_charts, plots, vintage_charts
from scoretrail.pipeline.evaluation.disparity_figures import by_concern, shown_ratio
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN
from scoretrail.pipeline.evaluation.figures import ABOUT_AGGREGATES, Evaluation

SIGNIFICANT = 0.05


def _listed(value: object) -> str:
    """A setting's value for one column or parameter, with numbers as a person writes them."""
    if isinstance(value, list):
        return f"[{', '.join(map(_listed, value))}]"
    return spell_edge(value) if isinstance(value, float) else str(value)


def _setting(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name} {_listed(each)}" for name, each in value.items()]
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)


def _against_scorecard(evaluation: Evaluation) -> str:
    """Whether the model is worth its complexity, in a sentence."""
    card = next((row for row in evaluation.leaderboard if row.name == "Scorecard"), None)
    if card is None or card.delong_p is None:
        return ""
    opening = f"A plain scorecard reaches an AUC of {card.auc:.3f} on the same loans"
    if card.delong_p >= SIGNIFICANT:
        return f"{opening}, and the difference could be chance."
    winner = "the scorecard" if card.auc > evaluation.metrics.auc else "this model"
    return f"{opening}, and {winner} is better by more than chance."


def environment(*folders: Path) -> Environment:
    """The templates of these folders and of the report, with the filters that format figures."""
    found = templates.environment(*folders, Path(__file__).parent / "templates")
    found.filters.update(
        loans=lambda rows: f"under {MIN_SHOWN}" if 0 < rows < MIN_SHOWN else f"{rows:,}",
        setting=_setting,
    )
    found.globals.update(
        about_aggregates=ABOUT_AGGREGATES, by_concern=by_concern, shown_ratio=shown_ratio
    )
    return found


def render(
    evaluation: Evaluation, lineage: Mapping[str, str], ledger_seconds: Mapping[str, float]
) -> str:
    ledger = [(f"Ledger: {stage}", seconds) for stage, seconds in ledger_seconds.items()]
    return (
        environment()
        .get_template("page.html")
        .render(
            e=evaluation,
            m=evaluation.metrics,
            plots=plots(evaluation),
            effect_charts=effect_charts(evaluation),
            vintage_charts=vintage_charts(evaluation.maturity),
            against_scorecard=_against_scorecard(evaluation),
            scale=Scale(),
            blanks={each.name: each.blank for each in evaluation.aggregates},
            times=[*ledger, *evaluation.stage_seconds.items()],
            lineage=lineage,
        )
    )


def without_timings(page: str) -> str:
    """The page with the figures of its table of stage times left out, and nothing else."""
    before, opening, rest = page.partition('<section id="times">')
    times, closing, after = rest.partition("</section>")
    untimed = re.sub(r"(?<=>)[0-9,]+\.[0-9]{2}(?=<)|(?<=width:)[0-9.]+(?=%)", "", times)
    return before + opening + untimed + closing + after
