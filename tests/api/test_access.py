"""Every route against every role, and against generated requests."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from scoretrail.ledger.admin import users
from support import book
from support.server import serving

P, M, V, D, A = "provider", "modeller", "validator", "decider", "auditor"
# Besides an admin. This is the table of roles, written out apart from the code.
ALLOWED = {
    (P, M, V, D, A): """
        GET /portfolios, GET /portfolios/_, GET /impact, GET /jobs, GET /jobs/_, GET /runs,
        GET /runs/_, GET /models, GET /models/_, GET /portfolios/_/live, GET /lineage/_,
        GET /checkpoint, GET /metrics, GET /chain, GET /chain/headers, POST /rpc,
        GET /notice-template,
        GET /log/consistency, GET /witnesses, GET /witnesses/key, GET /portfolios/_/tables,
        GET /portfolios/_/policy""",
    (): "GET /users, GET /witnesses/logs",
    (P,): (
        "POST /portfolios, POST /portfolios/_/records, POST /portfolios/_/imports, POST "
        "/portfolios/_/erasures"
    ),
    (P, M): "PUT /portfolios/_/schema, PUT /portfolios/_/tables",
    (P, A): """
        GET /records/_, POST /portfolios/_/lookups, POST /portfolios/_/row-lookups,
        POST /portfolios/_/link-lookups""",
    (M,): "POST /portfolios/_/jobs, POST /jobs/_/cancel, POST /models/_/recalibrations",
    (M, V): (
        "POST /models/_/validations, GET /models/_/alternatives, GET /models/_/alternatives/report"
    ),
    (M, V, A): """
        POST /portfolios/_/exports, GET /models/_/report, GET /models/_/evaluation,
        POST /models/_/predictions, POST /models/_/predictions/file, POST /models/_/reproductions,
        GET /portfolios/_/monitoring, GET /portfolios/_/monitoring/report, GET /validations/_,
        GET /models/_/validations, GET /validations/_/pack, GET /validations/_/pack/report,
        GET /portfolios/_/profile, GET /portfolios/_/profile/report, GET /models/_/settings,
        GET /portfolios/_/roll-rates, GET /portfolios/_/roll-rates/report,
        GET /audit, GET /audit/_, POST /audit, POST /audit/report,
        POST /models/_/test-rows, GET /models/_/cutoffs,
        GET /models/_/comparison/_, POST /models/_/exports, GET /models/_/report/files,
        POST /models/_/trials, POST /models/_/trials/file""",
    (V,): """
        POST /models/_/review-drafts, POST /models/_/reviews, POST /models/_/retirement,
        POST /portfolios/_/rollback""",
    (D,): """POST /portfolios/_/decisions, POST /portfolios/_/decisions/file,
        POST /portfolios/_/what-ifs, POST /portfolios/_/what-ifs/file,
        POST /decisions/_/overrides""",
    (D, A): "GET /portfolios/_/decisions, GET /decisions/_, GET /decisions/_/receipt",
    (A,): """
        GET /bundles/_, GET /evidence/index, GET /evidence/blocks, GET /evidence/records,
        GET /evidence/decisions, GET /evidence/strays, GET /evidence/matches/_,
        GET /evidence/artefacts/_, GET /activity, GET /activity/file,
        GET /portfolios/_/reconciliation, GET /portfolios/_/reconciliation/report,
        GET /portfolios/_/reconciliation/file, POST /portfolios/_/reconciliation,
        POST /portfolios/_/reconciliation/report, POST /portfolios/_/reconciliation/file,
        GET /models/_/records, GET /models/_/records/report, GET /models/_/records/file""",
}
ROUTES = {route.strip(): roles for roles, routes in ALLOWED.items() for route in routes.split(",")}


def test_the_table_covers_every_route(home, connect):
    paths = connect(home).get("/openapi.json").json()["paths"]
    listed = {
        f"{method.upper()} {re.sub('{[a-z]+}', '_', path)}"
        for path in paths
        for method in paths[path]
    }
    assert listed == {route.replace(" ", " /v1") for route in ROUTES} | {
        "GET /healthz",
        "GET /readyz",
    }


@pytest.mark.parametrize("role", [P, M, V, D, A, "admin", None])
def test_each_route_admits_exactly_its_roles(home, connect, role):
    api = connect(home, role or "admin")
    if role is None:
        del api.headers["authorization"]
    for route, roles in ROUTES.items():
        method, path = route.split()
        status = api.request(method, "/v1" + path.replace("_", "abcd")).status_code
        refusal = 401 if role is None else None if role in (*roles, "admin") else 403
        assert status == refusal if refusal else status in (200, 404, 422), route


def test_logs_and_metrics_hold_no_record_or_secret(live, capfd):
    token = users.add(live.home, "admin", "admin").token
    row = live.loans[0] | {"loan_id": "Zebulon", "income": "Zebulon"}
    with (
        serving(live.home) as url,
        httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}) as api,
    ):
        assert api.post("/v1/portfolios/loans/records", json={"records": [row]}).status_code == 422
        api.get("/v1/portfolios/Zebulon?key=Zebulon")
        assert api.get("/readyz").status_code == 200
        metrics = api.get("/v1/metrics").text
    logs = capfd.readouterr().err
    assert 'route="/v1/portfolios/{portfolio}/records",status="422"} 1.0' in metrics
    assert 'scoretrail_waiting{kind="transactions"} 0.0' in metrics
    lines = [json.loads(line) for line in logs.splitlines()]
    assert [(line["status"], line["user"]) for line in lines][:2] == [
        (422, "admin"),
        (400, "admin"),
    ]
    assert not any(secret in logs + metrics for secret in ("Zebulon", token))


def test_generated_requests_find_no_server_error(live, tmp_path):
    token = users.add(live.home, "admin", "admin").token
    [(decision,)] = book.sql(live.home, "SELECT id FROM decisions WHERE number = 1")
    settings = f'[parameters]\nportfolio = "loans"\nid = "{live.model_id}"\n'
    settings += '[[operations]]\ninclude-path-regex = "^/v1/decisions"\n'
    settings += f'parameters = {{ id = "{decision}" }}\n'
    (tmp_path / "schemathesis.toml").write_text(settings)
    with serving(live.home, "--no-worker") as url:
        options = "--checks not_a_server_error --phases examples,fuzzing --max-examples 12 --seed 1"
        options += " --generation-database none --suppress-health-check all --no-shrink"
        options += " --request-timeout 300"  # The first prediction imports every learner.
        program = Path(sys.executable).with_name("schemathesis")
        command = [program, "run", f"{url}/openapi.json", "-H", f"Authorization: Bearer {token}"]
        done = subprocess.run(
            [*command, *options.split()], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout[-6000:]
    assert f"Tested: {len(ROUTES) + 2}" in done.stdout
