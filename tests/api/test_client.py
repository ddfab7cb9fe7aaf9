"""The Python client gives the same on a home and on a server."""

import asyncio
import html
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from scoretrail.api import Client
from scoretrail.ledger.admin import users
from scoretrail.ledger.errors import BadInput, Conflict, NotFound, ScoretrailError
from support import book, service
from support.server import serving

ROLES = {"key": "loan_id", "target": "status", "bad": "default", "good": "repaid"}


def frame_of(loans):
    return pd.DataFrame(loans).astype({"income": int, "debt_ratio": float}).set_index("loan_id")


def test_a_frame_goes_to_a_verified_model_and_to_decisions_with_reasons(home, tmp_path):
    loans = frame_of(book.loans(400))
    service.enrol(home)
    (key := tmp_path / "key").write_text(service.key_of("validator").hex())
    with Client(home.path) as client:
        assert client.register("loans", loans, **ROLES).registered == 400
        assert client.register("loans", loans).duplicates == 400
        profile = client.profile("loans", where="housing!=own")
        assert profile.bins("housing")["label"].tolist().count("own") == 0
        assert profile.columns().loc["debt_ratio", "iv"] > 0.1

        card = client.train("loans", recipe="scorecard", effort="quick", exclude="accounts")
        settings = card.settings(bins=True)
        settings["bins"]["debt_ratio"] = [0.3, 0.7]
        card = client.train("loans", settings)
        points = card.points().query("characteristic == 'debt_ratio' and kind == 'range'")
        assert points["high"].tolist()[:2] == [0.3, 0.7]
        rows = card.test_rows()
        assert roc_auc_score(rows["bad"], rows["pd"]) == pytest.approx(card.metrics["auc"])
        assert card.leaderboard().set_index("role").loc["model", "auc"] == card.metrics["auc"]
        assert card.cutoffs("income", "60%", 0.2)["best"].sum() == 1
        assert html.escape(card.report().html) in card.report()._repr_html_()
        assert card.recalibrate(0.05).predict(loans).mean() == pytest.approx(0.05)

        rival = client.train("loans", learner=LogisticRegression(C=0.5), effort="quick")
        assert rival.settings()["params"] == {"C": 0.5}
        assert card.compare(rival).rows == len(rows)
        assert len(client.models("loans")) == 4

        card.approve(key, cutoff=0.3)
        applicants = frame_of(book.loans(20, start=900)).drop(columns="status").iloc[::-1]
        decided = client.decide("loans", applicants)
        assert decided.index.equals(applicants.index)
        assert list(decided.reset_index()).count("loan_id") == 1
        assert decided["pd"].tolist() == card.predict(applicants).tolist()
        assert decided["reason_1"].notna().tolist() == (decided["decision"] != "approve").tolist()
        assert client.audit(decided["decision_id"].iloc[0]).verdict == "verified"


def test_a_frames_own_types_are_read_as_they_are_meant(trained):
    loans = frame_of(trained.loans[:4])
    with Client(trained.home.path) as client:
        model = client.model(trained.model_id[:8])
        expected = model.predict(loans).to_numpy()
        odd = loans.astype({"housing": "category", "accounts": object}).reset_index(drop=True)
        odd.loc[0, "accounts"] = int(odd.loc[0, "accounts"])  # A number among texts.
        odd[7] = pd.cut(odd["income"], 2)
        odd = odd.reindex([0, 1, 9, 2, 3])  # One row is empty.

        async def in_a_notebook():
            return model.predict(odd).to_numpy()

        np.testing.assert_array_equal(asyncio.run(in_a_notebook()), np.insert(expected, 2, np.nan))
        with pytest.raises(BadInput, match="row 2, column 'income', value 'much'"):
            model.predict(loans.assign(income=["1", "much", "2", "3"]))
        with pytest.raises(BadInput, match="Two columns are named 'income'"):
            model.predict(pd.concat([loans, loans["income"]], axis="columns"))
        with pytest.raises(BadInput, match="tagret"):
            client.register("loans", loans, tagret="status")
        with pytest.raises(NotFound):
            client.profile("other")
        with pytest.raises(Conflict):
            client.decide("loans", loans)


def test_a_server_trains_for_a_modeller_and_is_audited_from_an_auditors_machine(trained, tmp_path):
    tokens = {role: users.add(trained.home, role, role).token for role in ("modeller", "auditor")}
    with serving(trained.home) as url, Client(url, tokens["modeller"]) as client:
        model = client.train("loans", recipe="scorecard", effort="quick")
        assert model.metrics == client.model(trained.model_id).metrics
        with pytest.raises(BadInput, match="no setting 'depht'"):
            client.train("loans", depht=3)
        with pytest.raises(ScoretrailError, match="may not do this"):
            client.register("loans", trained.loans)
        own = client.audit(model)
        assert (own.verdict, "audit of itself" in own.limits[0]) == ("verified", True)
        with Client(url, tokens["auditor"]) as auditor:
            assert auditor.audit(model.id).limits == own.limits[1:]
        model.export("python", tmp_path / "model.py")
        tape = book.write(tmp_path / "applicants.csv", trained.loans[:3])
        printed = subprocess.check_output([sys.executable, tmp_path / "model.py", tape], text=True)
        assert str(model.predict(tape).iloc[0])[:12] in printed
