import csv
import gzip
import io
import json

import httpx
import pytest

from scoretrail.ledger.admin import users
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import canonical, commitment, leaf
from support import book
from support.server import serving
from support.tools import until

RECORDS = "/v1/portfolios/loans/records"
ROLES = book.ROLES.model_dump(mode="json")


@pytest.mark.real_parts
def test_a_portfolio_is_created_and_records_are_registered_once(home, connect):
    api, rows = connect(home, "provider"), book.loans(30)
    assert api.post(RECORDS, json={"records": rows}).status_code == 404
    new = {"name": "loans", "sample": rows, "roles": ROLES}
    assert api.post("/v1/portfolios", json=new).status_code == 201
    assert api.post("/v1/portfolios", json=new).status_code == 409

    first = api.post(RECORDS, json={"records": rows[:2]})
    mixed = api.post(RECORDS, json={"records": rows[1:3]})
    again = api.post(RECORDS, json={"records": rows[:2]})
    assert [answer.status_code for answer in (first, mixed, again)] == [201, 201, 409]
    assert [record["status"] for record in mixed.json()["records"]] == ["duplicate", "registered"]
    assert again.json()["duplicates"] == 2
    assert again.json()["records"][0]["uid"] == first.json()["records"][0]["uid"]

    for change, status in [({"income": 5}, 409), ({"income": "plenty"}, 422)]:
        refusal = api.post(RECORDS, json={"records": [rows[5], rows[0] | change]})
        assert refusal.status_code == refusal.json()["status"] == status
        assert refusal.headers["content-type"] == "application/problem+json"
        assert refusal.json()["problems"][0]["column"] == "income"
    assert api.get("/v1/portfolios/loans").json()["records"] == 3


def test_a_record_comes_with_a_proof_that_holds(trained, connect):
    api = connect(trained.home, "auditor")
    record = api.post("/v1/portfolios/loans/lookups", json={"key": ["L000123"]}).json()
    assert api.get(f"/v1/records/{record['uid'][:10]}").json() == record
    [version] = record["versions"]
    proof = version["proof"]
    committed = commitment(bytes.fromhex(version["salt"]), canonical(version["content"]))
    node = merkle.leaf_hash(leaf(bytes.fromhex(record["uid"]), 1, committed))
    root, *path = map(bytes.fromhex, [proof["root"], *proof["path"]])
    assert merkle.includes(root, proof["size"], proof["index"], node, path)
    assert api.get(f"/v1/lineage/{record['uid']}").json()["models"] == [trained.model_id]


def test_a_long_number_keeps_every_digit(trained, connect):
    api = connect(trained.home)
    body = json.dumps({"records": [trained.loans[0] | {"loan_id": 10**30, "income": "X"}]})
    content = body.replace('"X"', "12345678901234567.891")
    answer = api.post(RECORDS, content=content, headers={"content-type": "application/json"})
    stored = api.get(f"/v1/records/{answer.json()['records'][0]['uid']}").json()["versions"][0]
    assert stored["content"]["income"] == "12345678901234567.891"
    assert stored["content"]["loan_id"] == str(10**30)


def test_upload_export_predict_and_erase(trained, connect, tmp_path):
    api, model = connect(trained.home), trained.model_id
    tape = book.write(tmp_path / "t.csv", book.loans(20, seed=3)).read_bytes()
    upload = {"files": {"file": ("t.csv.gz", gzip.compress(tape))}}
    flags = {"target": "status", "bad": ["default"], "key": ["loan_id"]}
    dry = api.post("/v1/portfolios/new/imports", data=flags | {"dry_run": True}, **upload)
    real = api.post("/v1/portfolios/new/imports", data=flags, **upload)
    assert (dry.status_code, real.status_code, real.json()["registered"]) == (200, 201, 20)

    assert (
        api.post("/v1/portfolios/new/erasures", json={"keys": [["L000004"]]}).json()["erased"] == 1
    )
    export = api.post("/v1/portfolios/new/exports")
    rows = list(csv.DictReader(io.StringIO(export.text)))
    assert len(rows) == 19
    noted = api.get(f"/v1/lineage/{export.headers['scoretrail-export-id']}").json()["nodes"][-1]
    assert (noted["facts"]["by"], noted["anchor"] is None) == ("admin-0", False)

    from_json = api.post(f"/v1/models/{model}/predictions", json={"records": rows}).json()["pd"]
    from_file = api.post(f"/v1/models/{model}/predictions/file", files={"file": export.content})
    assert [float(row["pd"]) for row in csv.DictReader(io.StringIO(from_file.text))] == from_json
    assert api.get(f"/v1/models/{model}/evaluation").json()["metrics"]["auc"] > 0.75
    assert "sandbox" in api.get(f"/v1/models/{model}/report").headers["content-security-policy"]
    assert api.get("/v1/audit").json()["verdict"] == "verified"


def test_lists_are_paged(home, connect):
    for name in "abc":
        book.register(home, book.loans(1), name)
    api = connect(home, "decider")
    first = api.get("/v1/portfolios?limit=2").json()
    second = api.get(f"/v1/portfolios?limit=2&offset={first['next_offset']}").json()
    assert [item["name"] for item in first["items"] + second["items"]] == ["a", "b", "c"]
    assert second["next_offset"] is None


def test_a_token_is_stored_hashed_and_can_be_revoked(home, connect):
    api = connect(home, "auditor")
    assert not book.files_holding(home, api.headers["authorization"].split()[1].encode())
    assert api.get("/v1/portfolios").status_code == 200
    users.revoke(home, "auditor-0", "admin")
    assert api.get("/v1/portfolios").status_code == 401
    assert api.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"{", 400),
        (b"[" * 40 + b"]" * 40, 413),
        (b"[" * 9000, 413),
        (b" " * 10_001, 413),
        (iter([b" " * 6000] * 2), 413),
        (b'{"records": [{"\\ud800": 1}]}', 400),
    ],
    ids=["broken", "nested", "very-nested", "large", "large-in-chunks", "half-a-character"],
)
def test_a_bad_body_is_refused_as_a_problem(trained, connect, content, status):
    api = connect(trained.home, max_json_bytes=10_000)
    answer = api.post(RECORDS, content=content, headers={"content-type": "application/json"})
    assert (answer.status_code, answer.json()["status"]) == (status, status)


def test_requests_past_the_rate_are_refused(home, connect, monkeypatch):
    monkeypatch.setattr("scoretrail.api.web.authentication.monotonic", lambda: 5.0)
    api = connect(home, max_requests_per_second=3)
    assert [api.get("/v1/models").status_code for _ in range(4)] == [200, 200, 200, 429]


def test_a_job_runs_beside_the_server_and_the_cli_and_can_be_cancelled(trained, cli, tmp_path):
    home = trained.home
    headers = {"Authorization": f"Bearer {users.add(home, 'm', 'modeller').token}"}
    with serving(home) as url, httpx.Client(base_url=url, headers=headers, timeout=120) as api:
        assert url.startswith("http://127.0.0.1:")
        start = "/v1/portfolios/loans/jobs"
        assert api.post(start, json={"settings": {"nonsense": 1}}).status_code == 422
        slow = api.post(start, json={"recipe": "bacs", "effort": "paper"}).headers["location"]
        quick = api.post(start, json={"recipe": "scorecard", "effort": "quick"}).headers["location"]
        run_id = until(lambda: api.get(slow).json()["run_id"])
        tape = book.write(tmp_path / "t.csv", book.loans(5, start=9000))
        assert cli(home, "import", tape, "--portfolio", "loans")["registered"] == 5
        assert api.post(f"{slow}/cancel").json()["state"] == "cancelled"
        assert api.post(f"{slow}/cancel").status_code == 409
        model_id = until(lambda: api.get(quick).json()["model_id"])
        assert api.get(f"/v1/runs/{run_id}").json()["error"] == "Cancelled by m."
        assert api.get(f"/v1/models/{model_id}").json()["rows"] == 605
        assert api.get(f"/v1/audit/{model_id}").json()["verdict"] == "verified"
