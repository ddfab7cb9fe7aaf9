"""Commands on trained models: `models`, `predict` and `report`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import Out, command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.pipeline.evaluation.figures import Recalibration
    from scoretrail.pipeline.services.catalogue import ModelDetail

app, _models = group(), group("List, show and export models.")
app.add_typer(_models, name="models")


@command(_models, "list")
def list_(session: Session, portfolio: o.InPortfolio = None) -> None:
    """List the models."""
    from scoretrail.api.cli.output import short
    from scoretrail.pipeline.services import catalogue

    models = catalogue.models(session.home, portfolio)
    session.answer(
        {"models": models},
        lambda output, _: output.table(
            ["Model", "Portfolio", "Recipe", "Effort", "Rows", "AUC", "Brier"],
            [
                (
                    *(short(m.model_id), m.portfolio, m.recipe, m.effort, m.rows),
                    *(m.metrics["auc"], m.metrics["brier"]),
                )
                for m in models
            ],
            empty="There is no model yet. `scoretrail train` makes one.",
        ),
    )


@command(_models, "show")
def show(session: Session, model: o.ModelId) -> None:
    """Show a model's figures, features and leaderboard."""
    from scoretrail.pipeline.services import catalogue

    session.answer(catalogue.model(session.home, model), show_model)


@command(_models, "settings")
def settings(
    session: Session,
    model: o.ModelId,
    bins: Annotated[bool, o.flag("--bins", "Add a scorecard's bins, to edit by hand.")] = False,
    out: Annotated[Path | None, o.option("FILE", "Write them there.", "--out")] = None,
) -> None:
    """Print the run's choices as TOML, for `train --settings`."""
    from scoretrail.pipeline.services.training.requests import as_toml, request_of

    text = as_toml(request := request_of(session.home, model, with_bins=bins))
    if out:
        with session.create_text(out) as file:
            file.write(text)
    session.answer(request, lambda output, _: output.say(f"Wrote {out}." if out else text.rstrip()))


@command(_models, "test-rows")
def export_test_rows(session: Session, model: o.ModelId, out: Out) -> None:
    """Write the test rows' PDs and outcomes as CSV, and note that on the chain."""
    from scoretrail.pipeline.services.committee import exports

    with session.create_text(out) as file:
        exported = exports.export(session.home, model, session.user)
        exported.write(file)
    made = exported.summary
    said = f"Wrote {made.rows:,} test rows to {out} as export {made.export_id}."
    if made.erased:
        said += f" The report also counts {made.erased:,} that have been erased since, and"
        said += f" {made.withheld} more that are left out to hide them."
    session.answer(dict(made) | {"file": out}, lambda output, _: output.say(said))


@command(_models, "export")
def export(
    session: Session,
    model: o.ModelId,
    format: Annotated[
        Literal["pmml", "sql", "python"],
        o.option("FORMAT", "pmml, python, or sql for a scorecard."),
    ],
    out: Out,
) -> None:
    """Write a model for another system to score with, and note that on the chain."""
    from scoretrail.pipeline.services.exports import export_model

    with session.create(out) as file:
        made = export_model(session.home, model, format, session.user)
        file.write(made.content)
    answer = {"export_id": made.id, "model_id": made.model_id, "format": format}
    session.answer(
        answer | {"sha256": made.sha256, "file": out},
        lambda output, _: output.say(f"Wrote {out} as export {made.id}."),
    )


@command(app, "predict")
def predict(
    session: Session,
    model: o.ModelId,
    file: o.File,
    out: Out,
    *,
    reading: o.ReadingOptions,
) -> None:
    """Write each row's probability of default. Nothing is recorded."""
    from scoretrail.ledger.tapes.options import Expected
    from scoretrail.pipeline.services.prediction import Predictor

    predictor = Predictor.open(session.home, model)
    tape = o.tape_at(session, file, reading, Expected.of(predictor.schema))
    with session.create_text(out) as text:
        rows = predictor.write(tape, text)
    session.answer(
        {"model_id": predictor.id, "rows": rows, "skipped": tape.skipped, "file": out},
        lambda output, _: output.say(f"Wrote the PDs of {rows:,} rows to {out}."),
    )


@command(app, "report")
def report(session: Session, model: o.ModelId, out: Out) -> None:
    """Write a model's validation report.

    It is HTML, or the same numbers as JSON if FILE ends in .json.
    """
    import orjson

    from scoretrail.pipeline.services import catalogue

    made = catalogue.report(session.home, model)
    with session.create(out) as file:
        file.write(made.evaluation if out.suffix.lower() == ".json" else made.page)
    answer = {"model_id": made.model_id, "report_hash": made.hash, "file": out}
    session.answer(
        answer | orjson.loads(made.evaluation), lambda output, _: output.say(f"Wrote {out}.")
    )


def _correction(made: "Recalibration", figures: Mapping[str, object]) -> str:
    return (
        f"The log-odds are {made.intercept:+.3f} + {made.slope:.3f} times the parent's. The test "
        f"rows' mean PD goes from {made.parent_mean_pd:.1%} to {figures['mean_pd']:.1%}, and "
        f"{figures['bad_rate']:.1%} of them defaulted."
    )


def show_figures(output: "Output", model: "ModelDetail") -> None:
    figures = model.metrics
    output.facts(
        {
            "Model": model.model_id,
            "Snapshot": f"{model.snapshot_id[:12]} ({model.rows:,} records of {model.portfolio})",
            "Population": ", ".join(model.population),
            "Recipe": f"{model.recipe}, {model.effort} effort, seed {model.seed}",
            "Parent": model.parent_model_id,
            "Correction": model.recalibration and _correction(model.recalibration, figures),
            "AUC": "{auc:.4f} (95% interval {auc_low:.4f} to {auc_high:.4f})".format_map(figures),
            "Brier score": figures["brier"],
            "Accuracy": figures["accuracy"],
            "Specificity": figures["specificity"],
            "Test": model.protocol,
            "Horizon": model.horizon,
            "Loans left out": "; ".join(f"{n:,} {why}" for why, n in model.left_out.items() if n),
        }
    )
    output.say()
    output.table(
        ["Leaderboard", "Role", "AUC", "Brier"],
        [(row["name"], row["role"], row["auc"], row["brier"]) for row in model.leaderboard],
    )


def show_model(output: "Output", model: "ModelDetail") -> None:
    show_figures(output, model)
    output.say(f"\nUses {len(model.features)} columns: {', '.join(model.features)}\n")
    reasons: dict[str, list[str]] = {}
    for column, reason in (model.excluded | model.dropped).items():
        reasons.setdefault(reason, []).append(column)
    output.table(["Left out", "Why"], [(", ".join(names), why) for why, names in reasons.items()])
    for caution in model.cautions:
        output.say(f"Caution: {caution}", "yellow")
    output.say(f"\nThe full report: scoretrail report {model.model_id[:12]} --out report.html")
