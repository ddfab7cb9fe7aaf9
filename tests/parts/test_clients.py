"""Other clients than anvil: real ones, and the answers of those that cannot be run here."""

import itertools
import json
import subprocess

import pytest
from fastapi.testclient import TestClient

from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import consortium
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.signatures import address_of
from scoretrail.ledger.home import Home
from scoretrail.pipeline.services.exports import export_model
from support import book, service
from support.book import loans, register
from support.checks import audit, verify
from support.clients import EthereumJs, Hardhat, Proxy
from support.tools import foundry


def error(message, code=-32000):
    return {"error": {"code": code, "message": message}}


def decide_and_prove(home):
    service.enrol(home)
    service.approve(home, model_id := book.train(home))
    export_model(home, model_id, "sql", "modeller")  # It is a general entry.
    [made] = service.decide(home, loans(1))
    anchor(home)
    kept = checkpoint(home)
    assert audit(home, checkpoints=[kept]).findings == ()
    assert verify(pack(home, made.decision_id), kept).verdict == "verified"


def test_the_whole_path_on_ethereumjs(tmp_path):
    with Home(tmp_path / "home", Backends(node_url="http://127.0.0.1:1")) as home:
        funded = f"0x{address_of(bytes.fromhex(home.keys.signing_keys[0]))}"
    with EthereumJs(tmp_path, funded) as node, Home(home.path, Backends(node_url=node.url)) as home:
        consortium.deploy(home)
        register(home, loans(150))
        decide_and_prove(home)


def test_a_registry_goes_on_across_the_amsterdam_fork(open_home, tmp_path):
    with Hardhat(tmp_path, "osaka") as before, Proxy(before) as node:
        home = open_home(node=node)
        register(home, loans(100))
        early, size = checkpoint(home), home.relay.batch_size()
        with Hardhat(tmp_path, "amsterdam", before.url) as after:

            def fork_at_the_first_transaction(method, params, forward):
                node.node = after if method == "eth_sendRawTransaction" else node.node
                return forward()

            node.answer = fork_at_the_first_transaction
            assert register(home, loans(140)).registered == 40  # Signed at the old prices
            assert home.relay.batch_size() < size / 4
            assert register(home, loans(400)).registered == 260
            decide_and_prove(home)
            assert audit(home, checkpoints=[early]).verdict == "verified"

            def as_besu(method, params, forward):
                return json.loads(json.dumps(forward()).replace("blockAccessListHash", "balHash"))

            node.answer = as_besu
            assert audit(home).verdict == "verified"
            assert register(open_home(node=node), loans(2)).registered == 2


def test_a_fresh_geth_that_is_still_indexing_takes_a_deployment(open_home, anvil):
    def as_geth(method, params, forward):
        answer = forward()
        if method in ("eth_getTransactionReceipt", "eth_getTransactionByHash"):
            asked.append(params[0])
            if answer["result"] is None or asked.count(params[0]) < 3:
                return error("transaction indexing is in progress")
        return answer

    asked = []
    with Proxy(anvil, as_geth) as node:
        home = open_home(node=node)
        assert register(home, loans(3)).registered == 3
        assert audit(home).verdict == "verified"


def test_a_deployment_that_is_run_again_starts_where_it_began_and_audits_on_a_pruned_node(
    open_home, anvil
):
    def fails_once(method, params, forward):
        return error("internal error") if method == "eth_getTransactionReceipt" else forward()

    def pruned(method, params, forward):
        is_old = method == "eth_getBlockByNumber" and params[0] in map(hex, range(1, 290))
        return error("pruned history unavailable", 4444) if is_old else forward()

    anvil("anvil_mine", hex(300))
    with Proxy(anvil, fails_once) as node:
        home = open_home(node=node, deploy=False)
        with pytest.raises(Unavailable):
            consortium.deploy(home)
        node.answer = pruned
        consortium.deploy(home)
        register(home, loans(3))
        assert (home.registry.first_block, audit(home).verdict) == (300, "verified")


@pytest.mark.parametrize("way", ["by number", "null by hash", "not at all"])
def test_receipts_are_read_however_the_node_gives_them(open_home, anvil, way):
    def answer(method, params, forward):
        if method != "eth_getBlockReceipts" or (way != "not at all" and len(params[0]) < 66):
            return forward()
        return {"result": None} if way == "null by hash" else error("Invalid params", -32602)

    with Proxy(anvil, answer) as node:
        home = open_home(node=node)
        register(home, loans(3))
        assert audit(home).verdict == "verified"


@pytest.mark.parametrize(
    "said", ["already known", "Known transaction", "this transaction is already in the TxPool"]
)
def test_a_transaction_in_the_pool_need_not_be_visible_by_its_hash(open_home, anvil, said):
    def answer(method, params, forward):
        if method == "eth_sendRawTransaction":
            sent.append(params)
            return error(said)
        if method == "eth_getTransactionReceipt" and sent and next(polls) % 3 == 2:
            anvil("eth_sendRawTransaction", *sent.pop(0))
        return {"result": None} if method == "eth_getTransactionByHash" else forward()

    sent, polls = [], itertools.count()
    with Proxy(anvil, answer) as node:
        assert register(open_home(node=node), loans(3)).registered == 3


def test_an_approval_that_cast_signed_is_taken(trained):
    token = service.enrol(trained.home).token
    app, path = create_app(trained.home, Settings(home=trained.home.path)), trained.model_id
    api = TestClient(app, headers={"Authorization": f"Bearer {token}"})
    draft = api.post(f"/v1/models/{path}/review-drafts", json={"rules": {"cutoff": "0.3"}}).json()
    command = [foundry("cast"), "wallet", "sign", "--data", json.dumps(draft["typed_data"])]
    command += ["--private-key", service.key_of("validator").hex()]
    signature = subprocess.check_output(command, text=True).strip()
    assert signature.startswith("0x")
    signed = {"statement": draft["statement"], "signature": signature}
    assert api.post(f"/v1/models/{path}/reviews", json=signed).json()["approved"]
    assert audit(trained.home).verdict == "verified"
