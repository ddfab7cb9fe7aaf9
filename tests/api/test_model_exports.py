from hashlib import sha256

import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.legacy.exports import FormerModelExport
from scoretrail.ledger.formats.manifests import NOTHING, Export
from scoretrail.pipeline.services.exports import export_model
from support import book, engines, service


def test_an_export_is_on_chain_and_is_told_from_an_export_of_records(trained, cli, tmp_path):
    home, model = trained.home, trained.model_id
    made = cli(home, "models", "export", model[:8], "--format", "python", "--out", "model.py")
    records = cli(home, "export", "loans", "--out", "in.csv")["export_id"]
    cli(home, "predict", model, "in.csv", "--out", "pds.csv")
    exported, _ = engines.python("model.py", "in.csv")
    for own, predicted in zip(exported, book.read(tmp_path / "pds.csv"), strict=True):
        assert own | {"pd": pytest.approx(float(own["pd"]), abs=1e-12)} == predicted | {
            "pd": float(predicted["pd"])
        }

    node = cli(home, "lineage", model)["nodes"][-1]
    assert (node["id"], node["kind"]) == (made["export_id"], "model-export")
    assert node["anchor"]
    assert node["facts"]["sha256"] == sha256((tmp_path / "model.py").read_bytes()).hexdigest()
    uid = cli(home, "record", "loans", "--key", "L000003")["uid"]
    lineage = cli(home, "lineage", uid)
    assert (lineage["exports"], lineage["model_exports"]) == ([records], [made["export_id"]])

    def told(*options):
        items = cli(home, "activity", *options)["items"]
        return [(i["action"], i["subject"], i["count"]) for i in items if "export" in i["action"]]

    assert told("--action", "export-model") == [("export-model", model, 1)]
    assert told("--subject", model) == [("export-model", model, 1)]
    assert told("--subject", uid) == [("export", records, 600)]
    cli(home, "erase", "loans", "--uid", uid)
    affected = cli(home, "impact")["snapshots"]
    assert [(each["exports"], each["model_exports"]) for each in affected] == [
        ([], [made["export_id"]]),
        ([records], []),
    ]
    assert cli(home, "audit")["verdict"] == "verified"
    assert cli(home, "audit", made["export_id"])["verdict"] == "verified"


def test_a_live_scorecard_scores_and_words_as_its_decisions_do(live, connect, cli):
    wording = {"debt_ratio": "Debts are <b>too high</b>", "income": "It's too low"}
    service.approve(live.home, live.model_id, points="700", doubling="40", wording=wording)
    rows = book.loans(30, seed=3, start=7000)
    decisions = service.decide(live.home, rows)
    api, path = connect(live.home, "validator"), f"/v1/models/{live.model_id}/exports"
    answer = api.post(path, json={"format": "sql"})
    assert live.model_id[:12] in answer.headers["content-disposition"]
    results = engines.sqlite(answer.text, rows)
    assert [round(each["score"], 2) for each in results] == [each.score for each in decisions]
    firsts = [
        (r["reason_1"], d.reasons[0].text)
        for r, d in zip(results, decisions, strict=True)
        if d.reasons
    ]
    assert wording["debt_ratio"] in {own for own, _ in firsts}
    assert all(own == decided for own, decided in firsts)
    noted = api.get(f"/v1/lineage/{answer.headers['scoretrail-export-id']}").json()["nodes"][-1]
    assert noted["facts"]["sha256"] == sha256(answer.content).hexdigest()
    assert noted["facts"]["by"].startswith("validator")
    assert api.post(path, json={"format": "onnx"}).status_code == 422
    assert len(cli(live.home, "activity", "--action", "export")["items"]) == 1


def test_what_is_refused_is_neither_written_nor_recorded(trained, cli, tmp_path):
    home, command = trained.home, ["models", "export", trained.model_id, "--format", "pmml"]
    with pytest.raises(BadInput, match="no format 'onnx'"):
        export_model(home, trained.model_id, "onnx", "modeller")
    cli(home, *command, "--out", "no/such/folder.pmml", code=2)
    file = book.artefact(home, trained.model_id)
    file.chmod(0o600)
    file.write_bytes(file.read_bytes() + b" ")
    assert "artefact-altered" in cli(home, *command, "--out", "model.pmml", code=1, text=True)
    assert not (tmp_path / "model.pmml").exists()
    assert book.sql(home, "SELECT id FROM manifests WHERE kind LIKE '%export'") == []


def test_an_export_of_records_keeps_its_body_and_a_models_has_all_its_fields():
    fields = {"portfolio_id": NOTHING, "snapshot_id": NOTHING, "actor": NOTHING, "by": "a"}
    assert Export(**fields).model_dump().keys() == {*fields, "nonce"}
    with pytest.raises(ValueError, match="needs the model, the format and the file's hash"):
        FormerModelExport(**fields, format="sql")
