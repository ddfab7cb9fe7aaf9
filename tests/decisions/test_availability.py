"""Deciding goes on beside waiting writes and through an outage, and stops when it must."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient
from web3 import HTTPProvider

from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import users
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Conflict, IntegrityFailure, Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.options import Roles
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from scoretrail.pipeline.services.monitoring.monitor import monitor
from support import book
from support.checks import audit
from support.forgery import SAFE, forge, judged
from support.parts import Anvil, impatient
from support.server import serving
from support.service import approve, decide, enrol
from support.tools import until


def go_live(home):
    book.register(home, book.loans(400))
    enrol(home)
    return approve(home, book.train(home)).model_id


def test_waiting_writes_hold_up_no_decision_or_sign_in_and_get_503(open_home, anvil, monkeypatch):
    home = open_home(node=anvil, replace_seconds=1)
    model = go_live(home)
    token = users.add(home, "admin", "admin").token
    monkeypatch.setenv("SCORETRAIL_MAX_QUEUE_SECONDS", "3")
    headers = {"Authorization": f"Bearer {token}"}
    with (
        serving(home, "--no-worker") as url,
        httpx.Client(base_url=url, headers=headers, timeout=170) as api,
        ThreadPoolExecutor(90) as pool,
    ):
        anvil("evm_setAutomine", False)

        def register(number):
            body = {"records": book.loans(1, start=1000 + number), "amend": number % 3 > 0}
            return api.post("/v1/portfolios/loans/records", json=body).status_code

        writes = [pool.submit(register, number) for number in range(90)]
        until(lambda: any(each.done() for each in writes))
        assert (
            api.post("/v1/portfolios/loans/decisions", json={"records": [SAFE]}).status_code == 201
        )
        csrf = api.get("/sign-in").text.split('name="csrf" value="')[1][:64]
        assert api.post("/sign-in", data={"csrf": csrf, "token": token}).status_code == 303
        assert until(lambda: "mines no transaction" in api.get("/readyz").text)
        assert {each.result() for each in writes if each.done()} == {503}
        assert not all(each.done() for each in writes)
        anvil("evm_setAutomine", True)
        anvil("evm_mine")
        statuses = [each.result() for each in writes]
        assert until(lambda: api.get("/readyz").status_code == 200)
    result = audit(home)
    assert (result.verdict, result.checked["record"]) == ("verified", 400 + statuses.count(201))
    assert (set(statuses), reviews.live(home, "loans").model_id) == ({201, 503}, model)


def test_while_the_node_is_down_a_new_process_decides_and_a_model_is_retired(open_home, tmp_path):
    node = Anvil("--state", str(tmp_path / "state.json"))
    with node:
        model = go_live(home := open_home(node=node))
    with Home(home.path, home.backends) as restarted, Home(home.path, home.backends) as other:
        decision_service = DecisionService(restarted)
        assert decide(restarted, [SAFE], decision_service=decision_service)[0].model_id == model
        retired = reviews.retire(other, model, "", "validator")
        assert (retired.model_id, retired.history[-1].anchor) == (None, None)
        for each in (decision_service, DecisionService(restarted)):
            with pytest.raises(Conflict, match="no live model"):
                decide(restarted, [SAFE], decision_service=each)
    with node:
        anchor(home)
        result = audit(home)
        assert (result.verdict, result.checked["decision"]) == ("verified", 1)
        assert reviews.live(home, "loans").model_id is None
    book.sql(home, "DELETE FROM manifests WHERE kind = 'retirement'")
    with pytest.raises(IntegrityFailure, match="manifest-missing"):
        decide(home, [SAFE])


def test_an_approval_that_the_chain_never_confirmed_decides_nothing(live, tmp_path):
    path = shutil.copytree(live.home.path, tmp_path / "copy")
    shutil.rmtree(path / "confirmed")
    (path / "chain.sqlite").unlink()
    with Home(path) as home, pytest.raises(Unavailable):
        decide(home, [SAFE])


def test_a_renewal_that_waits_for_the_chain_is_refused_at_once_and_not_waited_for(open_home, anvil):
    model = go_live(home := open_home(node=anvil))
    anvil("evm_setAutomine", False)
    with impatient(home) as hurried:
        with pytest.raises(Unavailable, match="stay pending"):
            approve(hurried, model)
        with pytest.raises(Unavailable, match="live model is changing"):
            decide(hurried, [SAFE])
    anvil("evm_mine")
    assert decide(home, [SAFE])[0].model_id == model


def test_an_approval_warns_before_it_expires_and_is_not_ready_after(live, cli, clock):
    home, headers = (
        live.home,
        {"Authorization": f"Bearer {users.add(live.home, 'a', 'admin').token}"},
    )
    api = TestClient(create_app(home, Settings(home=home.path)), headers=headers)
    assert cli(home, "live", "loans")["warnings"] == []
    clock(days=340)
    values = [word for pair in SAFE.items() for word in ("--value", "=".join(pair))]
    for said in (
        cli(home, "live", "loans", text=True),
        cli(home, "decide", "loans", *values, text=True),
        monitor(home, "loans").alerts[0],
    ):
        assert "approval expires at" in said
    assert "scoretrail_approval_seconds_left{" in api.get("/v1/metrics").text
    assert api.get("/readyz").status_code == 200
    clock(days=366)
    assert "expired" in api.get("/readyz").json()["detail"]
    reviews.retire(home, live.model_id, "", "validator")
    assert api.get("/readyz").status_code == 200


def test_a_live_model_stops_once_an_input_is_protected(live, cli, clock):
    home, decision_service = live.home, DecisionService(live.home)
    decide(home, [SAFE], decision_service=decision_service)
    pending = judged(home, SAFE)
    said = cli(home, "portfolios", "revise", "loans", "--protected", "income", text=True)
    assert "Warning: The model uses 'income'" in said
    with pytest.raises(Conflict, match="now marks as protected"):
        decide(home, [SAFE], decision_service=decision_service)
    assert reviews.live(home, "loans").state == "suspended"
    clock(hours=1)
    forge(home, pending)
    assert any(
        "used 'income', and reached the chain after" in limit for limit in audit(home).limits
    )
    portfolios.revise(home, "loans", None, Roles(feature=("income",)), "lender")
    assert decide(home, [SAFE], decision_service=decision_service)[0].model_id == live.model_id


def test_a_frozen_node_holds_up_one_caller_and_no_page_probe_or_retirement(
    open_home, anvil, monkeypatch
):
    monkeypatch.setattr("scoretrail.ledger.chain.node._QUICK_SECONDS", 2)
    model = go_live(home := open_home(node=anvil))
    asked, ask = [], HTTPProvider.make_batch_request
    monkeypatch.setattr(HTTPProvider, "make_batch_request", lambda *a: asked.append(a) or ask(*a))
    anvil._process.send_signal(signal.SIGSTOP)
    try:
        with Home(home.path, home.backends) as fresh, ThreadPoolExecutor(8) as pool:
            api = TestClient(create_app(fresh, Settings(home=home.path)))
            assert "cannot be reached" in api.get("/readyz").json()["detail"]
            answers = list(pool.map(lambda _: api.get("/readyz").status_code, range(8)))
            assert set(answers) == {503}
            assert len(asked) <= 3
            assert reviews.retire(fresh, model, "", "validator").model_id is None
            anvil._process.send_signal(signal.SIGCONT)
            assert api.get("/readyz").status_code == 200
    finally:
        anvil._process.send_signal(signal.SIGCONT)
