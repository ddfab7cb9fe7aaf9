"""The `monitor` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, short
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.shadows import percent, show_shadow
from scoretrail.api.operations import monitoring
from scoretrail.pipeline.services.monitoring.figures import (
    Monitoring,
    SegmentMonitoring,
    Stability,
    Watched,
)

app = group()


@command(app, "monitor", remote=True)
def monitor(
    session: Session,
    portfolio: o.Portfolio,
    request: monitoring.MonitoringRequest,
    out: Annotated[Path | None, o.option("FILE", "Also write an HTML report.")] = None,
) -> None:
    result = session.run(monitoring.monitoring, portfolio, request)
    if out:
        from scoretrail.pipeline.services.monitoring import page

        session.write(out, page.render(result))
    session.answer(result, _show_monitoring)


def _show_monitoring(output: Output, result: Monitoring) -> None:
    _show_facts(output, result, result.model_id)
    if result.segments:
        output.say()
        output.table(
            ["Segment", "Model", "Cut-off", "Decisions", "Approved", "Score PSI", "AUC", "Alerts"],
            map(_segment_cells, result.segments),
        )
    if result.rules:
        output.say()
        output.table(
            ["Rule", "Decision", "Applicants", "Hits", "Blanks", "Decided"],
            [(r.name, r.decision, r.decisions, r.hits, r.blanks, r.decided) for r in result.rules],
        )
    _show_tables(output, result)
    for segment in (each for each in result.segments if each.decisions):
        output.say(segment.title, "bold")
        _show_facts(output, segment, segment.model_id)
        _show_tables(output, segment)
    for shadow in result.shadows:
        show_shadow(output, shadow)
    _show_warnings(output, result.alerts, result.cautions)


def _segment_cells(segment: SegmentMonitoring) -> list[object]:
    return [
        *(segment.name or segment.title, short(segment.model_id), segment.cutoff),
        *(segment.decisions, percent(segment.rates.get("approve-after-overrides"))),
        segment.score and segment.score.psi,
        segment.performance and segment.performance.auc,
        len(segment.alerts),
    ]


def _show_facts(output: Output, result: Watched, model_id: str) -> None:
    done = result.performance
    under = f", both under a PD of {done.below:.1%}" if done and done.below else ""
    output.facts(
        {
            "Model": model_id,
            "Decisions": result.decisions,
            "Before overrides": _rates(result, "approve", "refer", "decline"),
            "After overrides": (result.rates or None)
            and f"approve {result.rates['approve-after-overrides']:.1%}",
            "With": _rates(result, "override", "missing", "unseen", "out-of-range"),
            "Knocked out": result.knocked_out or None,
            "Above their limit": result.above_limit,
            "Mature loans": result.outcomes,
            "Bad rate": done
            and f"{done.metrics.bad_rate:.1%}, against a mean PD of {done.metrics.mean_pd:.1%}",
            "AUC": done and f"{done.auc:.4f}, against {done.initial_auc:.4f} at training{under}",
        }
    )


def _show_tables(output: Output, result: Watched) -> None:
    if result.score:
        output.say(f"\nThe latest {result.latest:,} decisions", "bold")
        _show_stability(output, [result.score, *result.features])
    output.table(
        [
            "Up to",
            "Decisions",
            "Approved, after overrides",
            "Mean PD",
            "Score PSI",
            "Level",
            "Shifted inputs",
        ],
        [
            (t.last, t.decisions, t.approval_rate, t.mean_pd, t.psi, t.level, ", ".join(t.shifted))
            for t in result.trend[-8:]
        ],
    )
    output.say()
    output.table(
        ["Protected column", "Group", "Decisions", "Approved, after overrides", "Ratio", "Mean PD"],
        [
            (g.column, g.value, g.decisions, g.approval_rate, g.approval_ratio, g.mean_pd)
            for g in result.groups
        ],
    )
    if result.groups:
        output.say()


def _rates(result: Watched, *names: str) -> str:
    return ", ".join(f"{name} {result.rates[name]:.1%}" for name in names if result.rates)


def _show_stability(output: Output, found: Sequence[Stability]) -> None:
    output.say()
    output.table(["Stability", "PSI", "Level"], [(s.name, s.psi, s.level) for s in found[:11]])
    output.say()


def _show_warnings(output: Output, alerts: Sequence[str], cautions: Sequence[str]) -> None:
    for alert in alerts:
        output.say(f"Alert: {alert}", "bold red")
    for caution in cautions:
        output.say(f"Caution: {caution}", "yellow")
