"""Commands on trained models: `models`, `predict` and `report`."""

from typing import TYPE_CHECKING

from scoretrail.api.cli import options as o
from scoretrail.api.cli.session import Out, Session, command, group

if TYPE_CHECKING:
    from scoretrail.api.cli.screen import Screen
    from scoretrail.pipeline.ledgered.catalogue import ModelDetail

app, _models = group(), group("List and show models.")
app.add_typer(_models, name="models")


@command(_models, "list")
def list_(session: Session, portfolio: o.InPortfolio = None) -> None:
    """List the models."""
    from scoretrail.api.cli.screen import short
    from scoretrail.pipeline.ledgered import catalogue

    models = catalogue.models(session.home, portfolio)
    session.answer(
        {"models": models},
        lambda screen, _: screen.table(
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
    from scoretrail.pipeline.ledgered import catalogue

    session.answer(catalogue.model(session.home, model), show_model)


@command(app, "predict")
def predict(
    session: Session,
    model: o.ModelId,
    file: o.File,
    out: Out,
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    rename: o.Rename = None,
) -> None:
    """Write each row's probability of default. Nothing is recorded."""
    from scoretrail.pipeline.ledgered.prediction import Predictor

    predictor = Predictor.open(session.home, model)
    reading = o.reading_of(date_order, decimal, encoding, sheet, rename)
    tape = o.tape_at(session, file, reading, predictor.schema.names())
    with session.create_text(out) as text:
        rows = predictor.write(tape, text)
    session.answer(
        {"model_id": predictor.id, "rows": rows, "skipped": tape.skipped, "file": out},
        lambda screen, _: screen.say(f"Wrote the PDs of {rows:,} rows to {out}."),
    )


@command(app, "report")
def report(session: Session, model: o.ModelId, out: Out) -> None:
    """Write a model's validation report.

    It is HTML, or the same numbers as JSON if FILE ends in .json.
    """
    import orjson

    from scoretrail.ledger.audit.provenance import verified_provenance

    entry = verified_provenance(session.home, model).model
    numbers = session.home.artefacts.get(entry, "evaluation")
    page = session.home.artefacts.get(entry, "report")
    with session.create(out) as file:
        file.write(numbers if out.suffix.lower() == ".json" else page)
    answer = {"model_id": entry.id, "report_hash": entry.manifest.report, "file": out}
    session.answer(answer | orjson.loads(numbers), lambda screen, _: screen.say(f"Wrote {out}."))


def show_figures(screen: "Screen", model: "ModelDetail") -> None:
    figures = model.metrics
    screen.facts(
        {
            "Model": model.model_id,
            "Snapshot": f"{model.snapshot_id[:12]} ({model.rows:,} records of {model.portfolio})",
            "Recipe": f"{model.recipe}, {model.effort} effort, seed {model.seed}",
            "AUC": "{auc:.4f} (95% interval {auc_low:.4f} to {auc_high:.4f})".format_map(figures),
            "Brier score": figures["brier"],
            "Accuracy": figures["accuracy"],
            "Specificity": figures["specificity"],
            "Tested": model.protocol,
        }
    )
    screen.say()
    screen.table(
        ["Leaderboard", "Role", "AUC", "Brier"],
        [(row["name"], row["role"], row["auc"], row["brier"]) for row in model.leaderboard],
    )


def show_model(screen: "Screen", model: "ModelDetail") -> None:
    show_figures(screen, model)
    screen.say(f"\nUses {len(model.features)} columns: {', '.join(model.features)}\n")
    reasons: dict[str, list[str]] = {}
    for column, reason in (model.excluded | model.dropped).items():
        reasons.setdefault(reason, []).append(column)
    screen.table(["Left out", "Why"], [(", ".join(names), why) for why, names in reasons.items()])
    for caution in model.cautions:
        screen.say(f"Caution: {caution}", "yellow")
    screen.say(f"\nThe full report: scoretrail report {model.model_id[:12]} --out report.html")
