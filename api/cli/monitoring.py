"""The `monitor` and `validate` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.pipeline.services.monitoring.figures import (
        Monitoring,
        Stability,
        ValidationView,
    )

app = group()


@command(app, "monitor")
def monitor(
    session: Session,
    portfolio: o.Portfolio,
    model: Annotated[str | None, o.option("MODEL", "[default: the live one]")] = None,
    since: Annotated[str | None, o.option("TIME", "The first decision to take (UTC).")] = None,
    until: Annotated[str | None, o.option("TIME", "The last decision to take (UTC).")] = None,
    out: Annotated[Path | None, o.option("FILE", "Also write an HTML report.")] = None,
) -> None:
    """Check a model's decisions for drift, bias and performance."""
    from scoretrail.pipeline.services.monitoring import monitor, page

    result = monitor.monitor(session.home, portfolio, model, since, until)
    if out:
        with session.create_text(out) as file:
            file.write(page.render(result))
    session.answer(result, _show_monitoring)


@command(app, "validate")
def validate(
    session: Session,
    model: o.ModelId,
    *,
    period: o.PeriodOptions,
) -> None:
    """Test a model, beside the live one, on later records."""
    from scoretrail.pipeline.services.monitoring.back_tests import validate

    session.answer(validate(session.home, model, period, session.user), _show_validation)


def _show_monitoring(output: "Output", result: "Monitoring") -> None:
    done = result.performance
    output.facts(
        {
            "Model": result.model_id,
            "Decisions": result.decisions,
            "Rates": ", ".join(f"{name} {rate:.1%}" for name, rate in result.rates.items()),
            "Outcomes": result.outcomes,
            "AUC": done and f"{done.metrics.auc:.4f}, against {done.initial_auc:.4f} at training",
        }
    )
    _show_stability(output, [result.score, *result.features] if result.score else [])
    output.table(
        ["Protected column", "Group", "Decisions", "Approval rate", "Mean PD"],
        [(g.column, g.value, g.decisions, g.approval_rate, g.mean_pd) for g in result.groups],
    )
    _show_warnings(output, result.alerts, result.cautions)


def _show_validation(output: "Output", result: "ValidationView") -> None:
    output.facts(
        {
            "Validation": result.validation_id,
            "Records": f"{result.rows:,}, without {result.left_out:,} that were trained on",
            "Same AUC (DeLong p)": result.delong_p,
        }
    )
    output.say()
    output.table(
        ["", "Model", "AUC", "At training", "Brier", "Score PSI"],
        [
            (role, s.model_id[:12], p.metrics.auc, p.initial_auc, p.metrics.brier, s.score.psi)
            for role, s in (("tested", result.model), ("live", result.live))
            if s and (p := s.performance)
        ],
    )
    _show_stability(output, result.model.features)
    _show_warnings(output, result.model.alerts, result.cautions)


def _show_stability(output: "Output", found: Sequence["Stability"]) -> None:
    output.say()
    output.table(["Stability", "PSI", "Level"], [(s.name, s.psi, s.level) for s in found[:11]])
    output.say()


def _show_warnings(output: "Output", alerts: Sequence[str], cautions: Sequence[str]) -> None:
    for alert in alerts:
        output.say(f"Alert: {alert}", "bold red")
    for caution in cautions:
        output.say(f"Caution: {caution}", "yellow")
