"""What an earlier release stored still opens, audits, scores and takes new work."""

import json
import random
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from scoretrail.ledger.audit import receipts
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from scoretrail.pipeline.services.exports import export_model
from scoretrail.pipeline.services.prediction import Predictor
from support import book, engines, service
from support.checks import audit
from support.forgery import every_check
from support.related_book import add_rows, decide

pytestmark = pytest.mark.usefixtures("nobody_anchors")


def applying(expected):
    """The release erased the second applicant, who therefore comes under a new key."""
    first, erased, *others = expected["applicants"]
    return [first, erased | {"loan_id": "L999999"}, *others]


def restored(fixture, cli, folder):
    with zipfile.ZipFile(Path(__file__).with_name(fixture)) as archive:
        archive.extractall(folder)
    place = SimpleNamespace(path=folder / "home", backends=Backends())
    cli(place, "restore", "backup.zip")
    return place, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("fixture", ["format-1.zip", "format-2.zip"])
def test_a_released_home_and_its_evidence_are_whole(fixture, cli, tmp_path):
    place, expected = restored(fixture, cli, tmp_path)
    trust = ["--checkpoint", "checkpoint.json"]
    for each in cli(place, "witness", "list")["items"]:  # Its port may be anyone's by now.
        cli(place, "witness", "remove", each["name"])
    for subject in ("record", "model", "decision"):
        assert cli(place, "verify", f"{subject}.bundle", *trust)["subject"] == subject
    checked = cli(place, "audit", "--deep", *trust)["checked"]
    counts = [checked[kind] for kind in ("record", "model", "decision", "rescored")]
    assert counts == [402, len(expected["pds"]), 13, 11]
    listed = (cli(place, "validations", "list", model)["validations"] for model in expected["pds"])
    [stored] = next(filter(None, listed))
    pack = cli(place, "validations", "show", stored["validation_id"], "--out", "pack.html")
    assert pack["metrics"] == stored["metrics"]
    assert "did not test it" in (tmp_path / "pack.html").read_text()

    with Home(place.path) as home:
        unerased = "SELECT id FROM decisions WHERE sealed IS NOT NULL AND overrides IS NULL"
        # The audit of one decision takes the reference scorer, and the deep audit the fast path.
        alone = [audit(home, id, Rescorer()) for [id] in book.sql(home, unerased)]
        assert [(each.verdict, each.checked["rescored"]) for each in alone] == [
            ("verified", 1)
        ] * 11
        for model_id, pds in expected["pds"].items():
            scored = Predictor.open(home, model_id).score(home, tape_of(expected["applicants"]))
            # The last bits of exp() depend on the processor.
            assert [pd for _, pd in scored] == pytest.approx(pds, abs=1e-12)
            (tmp_path / "model.py").write_bytes(export_model(home, model_id, "python", "a").content)
            file = book.write(tmp_path / "applicants.csv", expected["applicants"])
            exported, _ = engines.python(tmp_path / "model.py", file)
            assert [float(each["pd"]) for each in exported] == pytest.approx(pds, abs=1e-12)
        with pytest.raises(Conflict, match="row 2: has been erased"):
            service.decide(home, expected["applicants"])
        with pytest.raises(Conflict, match="has been erased"):
            service.decide(home, applying(expected), "retry")
        again = DecisionService(home).decide("loans", tape_of(applying(expected)), "b", "retry")
        assert min(made.number for _, made in again) == 14
        made = service.decide(home, applying(expected))
        assert [
            each.model_dump(mode="json", include={"decision", "score", "reasons"}) for each in made
        ] == expected["decisions"]
        assert book.counts(book.register(home, book.loans(401), amend=True)) == (1, 398, 1, 1)
        assert cli(home, "relay")["sent"] == 1
        assert cli(home, "audit", *trust)["newer"]["records"] == 2


@pytest.mark.parametrize("fixture", ["format-1.zip", "format-2.zip"])
def test_a_released_portfolio_gains_its_facts_and_goes_on_deciding(fixture, cli, tmp_path):
    place, expected = restored(fixture, cli, tmp_path)
    with Home(place.path) as home:
        before = portfolios.show(home, "loans")
        model = book.train(home)
        after = portfolios.show(home, "loans")
        assert (before.definition.has_facts, after.schema_version - before.schema_version) == (0, 1)
        assert after.definition.column("sex").known.ground.value == "sex"
        assert after.definition.names("feature") == before.definition.names("feature")
        made = service.decide(home, applying(expected))
        assert [each.score for each in made] == [each["score"] for each in expected["decisions"]]
        assert audit(home, model).verdict == "verified"


@pytest.mark.parametrize("fixture", ["format-1.zip", "format-2.zip"])
def test_a_released_portfolio_gains_a_table_and_decides_with_it(fixture, cli, tmp_path):
    place, expected = restored(fixture, cli, tmp_path)
    for each in cli(place, "witness", "list")["items"]:  # Its port may be anyone's by now.
        cli(place, "witness", "remove", each["name"])
    rng, applicant = random.Random(0), expected["applicants"][0] | {"loan_id": "N1"}
    bureau = [
        {"loan_id": loan["loan_id"], "searches": str(rng.randrange(5) + 3 * is_bad)}
        for loan in book.loans(400)
        for is_bad in [loan["status"] == "default"]
    ]
    with Home(place.path) as home:
        summary = add_rows(home, "bureau", bureau, link="loan_id")
        assert (summary.registered, summary.erased) == (399, 1)  # The release erased one loan.
        model = book.train(home)
        service.enrol(home, "successor")
        service.approve(home, model, name="successor", cutoff="0.4")
        add_rows(home, "bureau", [{"loan_id": "N1", "searches": "7"}])
        made = decide(home, applicant)
        assert [*log.show(home, made.decision_id).related.aggregates.values()] == ["7"]
    cli(place, "checkpoint", "--out", "new.json")
    cli(place, "bundle", made.decision_id, "--out", "new.bundle")
    assert cli(place, "verify", "new.bundle", "--checkpoint", "new.json")["checked"]["row"] == 1
    checked = cli(place, "audit", "--deep", "--checkpoint", "checkpoint.json")["checked"]
    assert (checked["row"], checked["rescored"]) == (400, 12)


def test_a_released_home_gains_a_log_that_links_its_old_evidence(cli, tmp_path):
    place, _ = restored("format-1.zip", cli, tmp_path)
    old = json.loads((tmp_path / "decision.bundle").read_text())["subject_id"]
    with Home(place.path) as home:
        [(id,)] = book.sql(home, "SELECT id FROM decisions WHERE sealed LIKE '%points%' LIMIT 1")
        assert portfolios.show(home, "loans").records == 399
        book.register(home, book.loans(1, start=9000))
    cli(place, "checkpoint", "--out", "new.json")
    cli(place, "bundle", id, "--out", "new.bundle")
    assert (
        cli(place, "verify", "new.bundle", "--checkpoint", "new.json")["checked"]["rescored"] == 1
    )
    for bundle, kept in (("new.bundle", "checkpoint.json"), ("decision.bundle", "new.json")):
        cli(place, "verify", bundle, "--checkpoint", kept, code=3)
        cli(place, "link", bundle, kept, "--out", "link.json")
        cli(place, "verify", bundle, "--checkpoint", kept, "--link", "link.json")
    shown = cli(place, "decisions", "show", id)
    assert not shown["has_receipt"]
    assert {shown["values"].get(r["column"], "") == r["value"] for r in shown["reasons"]} == {True}
    assert "release 0.1.0" in cli(place, "receipt", old, "--out", "r", code=2)["error"]
    cli(place, "checkpoint", "--out", "checkpoint.json")


def test_a_released_checkpoint_is_linked_to_every_block_of_later_evidence(cli, tmp_path):
    place, expected = restored("format-1.zip", cli, tmp_path)
    with Home(place.path) as home:
        [made] = service.decide(home, applying(expected)[1:2])
    cli(place, "checkpoint", "--out", "new.json")
    kept = ["--checkpoint", "checkpoint.json", "--checkpoint", "new.json", "--link", "link.json"]
    for kind in ("receipt", "bundle"):
        cli(place, kind, made.decision_id, "--out", kind)
        cli(place, "link", kind, "checkpoint.json", "--out", "link.json")
        cli(place, "verify", kind, *kept)
        link = json.loads((tmp_path / "link.json").read_text())
        (tmp_path / "link.json").write_text(json.dumps(link | {"headers": link["headers"][:-1]}))
        assert cli(place, "verify", kind, *kept, code=3)["verdict"] == "incomplete"


def test_released_witnesses_receipts_results_and_activity_are_whole(cli, tmp_path):
    place, expected = restored("format-2.zip", cli, tmp_path)
    for file in ("receipt.txt", "decision.bundle"):
        assert len(cli(place, "verify", file, *expected["keys"])["witnessed"]) == 1
    issued = (tmp_path / "receipt.txt").read_text().partition("-----BEGIN")[0]
    with Home(place.path) as home:
        again = receipts._packed(
            home, issued.split("Reference: ")[1][:64], checkpoint(home, among=())
        )
    assert again.text() == issued.strip()
    witness = SimpleNamespace(path=tmp_path / "witness", backends=Backends())
    cli(witness, "restore", "witness.zip")
    assert cli(witness, "witness", "key")["key"] == expected["keys"][-1]
    cli(witness, "witness", "logs", "--out", "kept")
    [kept], [listed] = (tmp_path / "kept").iterdir(), cli(place, "witness", "list")["items"]
    cli(place, "witness", "remove", listed["name"])
    referred = cli(place, "decisions", "list", "loans", "--decision", "refer")["decisions"]
    assert len(referred) == expected["referrals"] > 0
    [export] = cli(place, "activity", "--action", "export-model")["items"]
    [former] = cli(place, "lineage", export["subject"])["model_exports"]
    assert cli(place, "audit", former)["subject"] == "export"
    read = cli(place, "activity", "--user", "auditor", "--action", "read")["items"]
    assert [each["action"] for each in read] == ["read-decision"]
    with Home(place.path) as home:
        book.register(home, book.loans(1, start=9000))
    assert cli(place, "audit", "--checkpoint", kept, *expected["keys"][:2])["newer"]["records"] == 1
    assert cli(place, "audit", "--resume", "result.json")["checked"]["record"] == 1


@pytest.mark.parametrize("fixture", ["format-1.zip", "format-2.zip"])
def test_a_released_model_serves_in_a_whole_policy(fixture, cli, tmp_path):
    place, expected = restored(fixture, cli, tmp_path)
    for each in cli(place, "witness", "list")["items"]:  # Its port may be anyone's by now.
        cli(place, "witness", "remove", each["name"])
    (main, _), *_, (other, pds) = expected["pds"].items()
    with Home(place.path) as home:
        service.enrol(home, "successor")
        service.approve(
            home,
            main,
            name="successor",
            rules=[{"name": "a", "when": "accounts>50", "decision": "decline", "reason": "Many"}],
            segments=[{"name": "b", "when": "accounts<=50", "model": other, "cutoff": "0.3"}],
            shadow=[other],
            grades={"All": 0},
            offers={"All": {"rate": "9%"}},
            counter_offer="debt_ratio",
        )
        first, *_ = applicants = applying(expected)
        *made, many = service.decide(home, [*applicants, first | {"accounts": "51"}])
        assert [each.pd for each in made] == pytest.approx(pds, abs=1e-12)
        assert (many.rule, many.model_id) == ("a", main)
        countered = next(each for each in made if each.counter_offer)
        anchor(home)
        assert every_check(home, countered.decision_id) == ("verified",)
    assert cli(place, "audit", "--deep")["checked"]["rescored"] == 12 + len(made)


def test_a_period_of_release_0_2_is_packed_without_the_pds_in_its_bodies(cli, tmp_path):
    place, _ = restored("format-2.zip", cli, tmp_path)
    for each in cli(place, "witness", "list")["items"]:
        cli(place, "witness", "remove", each["name"])
    asked = ("loans", "--since", "2020-01-01", "--sample", 2, "--seed", 1)
    audited = cli(place, "audit", *asked, "--bundle", "period.bundle")["period"]
    cli(place, "checkpoint", "--out", "new.json")
    verified = cli(place, "verify", "period.bundle", "--checkpoint", "new.json")["period"]
    assert (verified["approvals"], verified["sample"]) == (audited["approvals"], audited["sample"])
    bodies = json.loads((tmp_path / "period.bundle").read_text())["period"]["bodies"].values()
    assert sum('"pd"' in str(body) for batch in bodies for body in batch) == 2


def test_a_period_of_release_0_1_is_audited_but_not_packed(cli, tmp_path):
    place, _ = restored("format-1.zip", cli, tmp_path)
    asked = ("loans", "--since", "2020-01-01")
    assert cli(place, "audit", *asked)["period"]["decisions"] == 12
    assert "its PD" in cli(place, "bundle", *asked, "--out", "period.bundle", code=2)["error"]
