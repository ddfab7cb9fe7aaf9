"""A run that commits other files or figures than training gives."""

from dataclasses import replace

import pytest

from scoretrail.ledger.formats.legacy.exports import FormerModelExport
from scoretrail.ledger.formats.manifests import Export
from scoretrail.ledger.store import outbox
from scoretrail.pipeline import development
from scoretrail.pipeline.core.progress import Progress, Trial
from scoretrail.pipeline.evaluation.baseline import Baseline
from scoretrail.pipeline.services.exports import export_model
from scoretrail.pipeline.services.training import artefacts, jobs, runs
from scoretrail.pipeline.services.training.reproduction import reproduce
from support import book
from support.book import found
from support.checks import audit
from support.forgery import other_snapshot, verified


def flattered(made):
    metrics = made.evaluation.metrics.model_copy(update={"gini": 0.95})
    changes = {"metrics": metrics, "groups": []}
    return replace(made, evaluation=made.evaluation.model_copy(update=changes))


def with_a_back_door(made):
    """No training row lacks a value, so every PD of those stays as it was."""
    [member] = made.model.members
    terms = tuple(replace(term, missing=-9.0) for term in member.scorer.terms)
    member = replace(member, scorer=replace(member.scorer, terms=terms))
    return replace(made, model=replace(made.model, members=(member,)))


LIES = {
    "figures": (development, "develop", flattered),
    "model file": (development, "develop", with_a_back_door),
    "report": (artefacts, "report_of", lambda page: page.replace("<h2>Stage times", "<h2>Superb")),
    "baseline": (Baseline, "of", lambda made: made.model_copy(update={"columns": {}})),
}


def trained_with(home, monkeypatch, lie, release=None):
    (owner, name, change), installed = LIES[lie], runs.library_versions()
    honest = getattr(owner, name)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *arguments: change(honest(*arguments)))
        if release:
            patch.setattr(runs, "library_versions", lambda: installed | {"scoretrail": release})
        return book.train(home)


@pytest.mark.parametrize("lie", LIES)
def test_everything_but_timings_is_compared(trained, monkeypatch, lie):
    result = reproduce(trained.home, trained_with(trained.home, monkeypatch, lie), Progress())
    figures = ("headline figures", "evaluation.metrics", "evaluation.groups")
    assert (result.verdict, result.differs) == ("failed", figures if lie == "figures" else (lie,))
    assert result.largest_difference == 0
    assert result.findings[0].code == "reproduction-mismatch"


def test_trials_that_were_never_run(trained, monkeypatch):
    close, invented = jobs.close_trials, Trial(stage="x", params={}, score=1, error=None, seconds=1)
    monkeypatch.setattr(jobs, "close_trials", lambda *given: close(*given[:3], [invented]))
    assert reproduce(trained.home, book.train(trained.home), Progress()).differs == ("trials",)


@pytest.mark.parametrize("lie", ["figures", "report"])
def test_a_model_of_an_earlier_release_that_differs_is_incomplete(trained, monkeypatch, lie):
    model = trained_with(trained.home, monkeypatch, lie, release="0.1.0")
    result = reproduce(trained.home, model, Progress())
    assert (result.verdict, list(result.libraries)) == ("incomplete", ["scoretrail"])


@pytest.mark.parametrize("recipe", ["scorecard", "auto"])
def test_an_honest_model_is_reproduced_whole(trained, recipe):
    result = reproduce(trained.home, book.train(trained.home, recipe=recipe), Progress())
    assert (result.verdict, result.differs) == ("verified", ())
    assert "Timings were not compared" in result.limits[0]


def test_headline_figures_that_are_not_the_evaluations(trained, monkeypatch):
    honest = artefacts.Model
    monkeypatch.setattr(
        artefacts, "Model", lambda metrics, **rest: honest(metrics=metrics | {"gini": 0.95}, **rest)
    )
    model = book.train(trained.home)
    for result in (audit(trained.home), verified(trained.home, model)):
        assert found(result) == {("manifest-contradicted", model)}


@pytest.mark.parametrize("lie", ["snapshot", "rows"])
def test_an_export_that_its_model_or_snapshot_contradicts(trained, lie):
    home = trained.home
    id = export_model(home, trained.model_id, "sql", "modeller").id
    assert "No exported file was seen" in str(audit(home, id).limits)
    other = other_snapshot(home, needs_outcome=False)
    claim = {"model_id": trained.model_id, "format": "sql", "sha256": "ab" * 32}
    export = (Export if lie == "rows" else FormerModelExport)(
        portfolio_id=home.pseudonyms.portfolio("loans"),
        snapshot_id=other,
        by="modeller",
        actor=home.pseudonyms.actor("modeller"),
        **({"rows": 601} if lie == "rows" else claim),
    )
    with home.writing() as db:
        id = outbox.enqueue(db, export).id
    assert found(audit(home)) == found(audit(home, id)) == {("link-broken", id)}
