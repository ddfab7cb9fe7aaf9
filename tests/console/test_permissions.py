import re

import pytest

from scoretrail.api.console import site
from scoretrail.ledger.admin import sessions, users
from scoretrail.ledger.queries import lookup
from support import book

EVERYONE = ("provider", "modeller", "validator", "decider", "auditor")
EXAMINERS = ("modeller", "validator", "auditor")
# Each route, with an address that works and the roles besides admin that may use it.
ROUTES = {
    "GET /": ("/", EVERYONE),
    "POST /search": ("/search", EVERYONE),
    "GET /search": ("/search", EVERYONE),
    "GET /activity": ("/activity", ("auditor",)),
    "GET /new-portfolio": ("/new-portfolio", ("provider",)),
    "POST /new-portfolio/file": ("/new-portfolio/file", ("provider",)),
    "POST /decisions/{id}/overrides": ("/decisions/{decision}/overrides", ("decider",)),
    "GET /validations/{id}": ("/validations/{validation}", EXAMINERS),
    "GET /validations/{id}/pack.html": ("/validations/{validation}/pack.html", EXAMINERS),
    "GET /models/{id}/comparison/{other}": ("/models/{model}/comparison/{model}", EXAMINERS),
    **{
        f"{method} /{folder}/{{id}}/{page}": (f"/{folder}/{subject}/{page}", roles)
        for folder, subject, methods, pages, roles in [
            ("portfolios", "loans", "GET", "profile profile.html roll-rates.html", EXAMINERS),
            ("portfolios", "loans", "GET", "referrals", ("decider", "auditor")),
            ("portfolios", "loans", "GET POST", "erasure rows", ("provider",)),
            ("models", "{model}", "GET", "effects cutoffs validations exports", EXAMINERS),
            ("models", "{model}", "POST", "exports test-rows", EXAMINERS),
            ("models", "{model}", "POST", "validations", ("modeller", "validator")),
            ("models", "{model}", "POST", "recalibrations", ("modeller",)),
            ("models", "{model}", "GET POST", "review retirement rollback", ("validator",)),
        ]
        for method in methods.split()
        for page in pages.split()
    },
    "GET /chain": ("/chain", EVERYONE),
    "GET /chain/{number}": ("/chain/5", EVERYONE),
    "GET /portfolios/{id}": ("/portfolios/loans", EVERYONE),
    "GET /portfolios/{id}/bad-rate": ("/portfolios/loans/bad-rate", ("provider", *EXAMINERS)),
    "GET /imports": ("/imports?portfolio=loans", ("provider",)),
    "POST /imports": ("/imports", ("provider",)),
    "GET /records/{id}": ("/records/{uid}", ("provider", "auditor")),
    "GET /runs": ("/runs", EVERYONE),
    "POST /runs": ("/runs", ("modeller",)),
    "GET /runs/{id}": ("/runs/{job}", EVERYONE),
    "POST /runs/{id}/cancel": ("/runs/{job}/cancel", ("modeller",)),
    "GET /models": ("/models", EVERYONE),
    "GET /comparison": ("/comparison?model={model}&model={model}", EVERYONE),
    "GET /models/{id}": ("/models/{model}", EVERYONE),
    "GET /models/{id}/report": ("/models/{model}/report", EXAMINERS),
    "GET /models/{id}/report.html": ("/models/{model}/report.html", EXAMINERS),
    "GET /models/{id}/monitoring": ("/models/{model}/monitoring", EXAMINERS),
    "GET /models/{id}/monitoring.html": ("/models/{model}/monitoring.html", EXAMINERS),
    "GET /models/{id}/what-if": ("/models/{model}/what-if", EXAMINERS),
    "POST /models/{id}/what-if": ("/models/{model}/what-if", EXAMINERS),
    "GET /portfolios/{id}/decisions": ("/portfolios/loans/decisions", ("decider", "auditor")),
    "POST /decisions/{id}/receipt": ("/decisions/{decision}/receipt", ("decider", "auditor")),
    "GET /decisions/{id}": ("/decisions/{decision}", ("decider", "auditor")),
    "GET /portfolios/{id}/applicant": ("/portfolios/loans/applicant", ("decider",)),
    "POST /portfolios/{id}/applicant": ("/portfolios/loans/applicant", ("decider",)),
    "GET /lineage/{id}": ("/lineage/{decision}", EVERYONE),
    "GET /audit": ("/audit", EVERYONE),
    "POST /audit": ("/audit", EXAMINERS),
    "POST /checkpoint": ("/checkpoint", EVERYONE),
    "POST /bundle": ("/bundle", ("auditor",)),
    "POST /sign-out": ("/sign-out", EVERYONE),
}


def requests(live):
    [(decision,)] = book.sql(live.home, "SELECT id FROM decisions WHERE number = 1")
    [(job,)] = book.sql(live.home, "SELECT id FROM jobs")
    uid = lookup.locate(live.home, "loans", ["L000001"])
    for route, (path, roles) in ROUTES.items():
        path = path.format(
            model=live.model_id, decision=decision, job=job, uid=uid, validation="0" * 64
        )
        yield route.split()[0], path, roles


def test_the_table_covers_every_route_and_openapi_lists_none(home, visit):
    routes = [route for module in site.MODULES for route in module.routes.routes]
    listed = {f"{method} {route.path}" for route in routes for method in route.methods}
    assert listed == {*ROUTES, "GET /sign-in", "POST /sign-in"}
    paths = visit(home).get("/openapi.json").json()["paths"]
    assert not {route.path for route in routes} & paths.keys()


@pytest.mark.parametrize("role", [*EVERYONE, "admin"])
def test_a_role_opens_only_its_pages_each_under_a_strict_policy(live, visit, role):
    visitor = visit(live.home, role)
    for method, path, roles in list(requests(live)):
        answer = visitor.get(path) if method == "GET" else visitor.send_form(path)
        if role in (*roles, "admin"):
            opens = method == "GET" and not re.search(
                "/comparison/|^/validations/|/roll-rates", path
            )
            assert answer.status_code in ((200,) if opens else (200, 303, 404, 409, 422)), path
        else:
            assert answer.status_code == 403, path
            assert f"The role {role} may not do this" in answer.text
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy or policy.endswith("sandbox")
        assert answer.headers["cache-control"] == "no-store"


def test_a_stranger_is_sent_to_sign_in(live, visit):
    visitor = visit(live.home, None)
    for method, path, _ in requests(live):
        answer = visitor.request(method, path)
        assert (answer.status_code, answer.headers["location"][:8]) == (303, "/sign-in"), path


def test_a_form_needs_this_sessions_token_and_this_site(live, visit):
    visitor, other = visit(live.home), visit(live.home, "auditor")
    attempts = [
        {},
        {"data": {"csrf": other.csrf()}},
        {"data": {"csrf": "é"}},
        {"data": {"csrf": visitor.csrf()}, "headers": {"Sec-Fetch-Site": "same-site"}},
    ]
    posts = [path for method, path, _ in requests(live) if method == "POST"]
    for path in (*posts, "/sign-in"):
        for attempt in attempts:
            answer = visitor.post(path, **attempt)
            assert answer.status_code == 403, path
            assert "out of date" in answer.text


@pytest.mark.real_parts
def test_a_session_ends_with_its_token_its_time_or_on_signing_out(home, visit):
    revoked, left, late = (visit(home, role) for role in ("auditor", "modeller", "decider"))
    assert [each.get("/").status_code for each in (revoked, left, late)] == [200] * 3
    users.revoke(home, "the auditor", "admin")
    users.add(home, "the auditor", "auditor")
    assert revoked.get("/").status_code == 303

    first = left.cookies[sessions.COOKIE]
    left.sign_in(left.token)
    second = left.cookies[sessions.COOKIE]
    left.send_form("/sign-out")
    assert [sessions.user_of(home, cookie) for cookie in (first, second)] == [None, None]

    assert late.get("/").status_code == 200
    book.sql(home, "UPDATE sessions SET expires = expires - ?", sessions.LIFETIME_SECONDS)
    assert late.get("/").status_code == 303


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE users SET role = 'admin' WHERE role = 'decider'",
        "UPDATE users SET name = 'somebody else' WHERE role = 'decider'",
        "UPDATE sessions SET token_hash = (SELECT token_hash FROM users WHERE role = 'admin')",
    ],
)
def test_whoever_writes_to_the_database_gains_no_role_or_name(home, visit, edit):
    users.add(home, "root", "admin")
    visitor = visit(home, "decider")
    assert visitor.get("/").status_code == 200
    book.sql(home, edit)
    assert visitor.get("/").status_code == 303


def test_a_token_that_was_put_into_the_database_or_revived_there_is_nobodys(home):
    old = users.add(home, "old", "admin").token
    users.revoke(home, "old", "admin")
    users.add(home, "root", "admin")
    book.sql(home, "UPDATE users SET revoked = false")
    book.sql(home, "UPDATE users SET token_hash = ? WHERE name = 'root'", users.digest("mine"))
    assert [users.authenticate(home, token) for token in (old, "mine")] == [None, None]


def test_a_cookie_does_not_open_the_api_and_is_not_stored(home, visit):
    visitor = visit(home)
    cookie = visitor.cookies[sessions.COOKIE]
    assert visitor.get("/v1/portfolios").status_code == 401
    as_token = {"Authorization": f"Bearer {cookie}"}
    assert visitor.get("/v1/portfolios", headers=as_token).status_code == 401
    assert not book.files_holding(home, cookie.encode())


def test_signing_in_sets_a_guarded_cookie_and_stays_on_this_site(home, visit):
    visitor = visit(home, None, base_url="https://testserver")
    token = users.add(home, "auditor", "auditor").token
    assert "not known here" in visitor.sign_in("st_wrong").text
    assert visitor.get("/").status_code == 303
    assert visitor.sign_in(token, to="//elsewhere.invalid").headers["location"] == "/"
    answer = visitor.sign_in(token, to="/chain/1")
    assert answer.headers["location"] == "/chain/1"
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(answer.headers["set-cookie"].split("; "))


def test_only_a_signed_in_upload_may_be_large(home, visit):
    file = {"file": ("loans.csv", b"a,b\n" + b" " * 100_000)}
    assert visit(home, None).post("/imports", files=file).status_code == 413
    provider = visit(home, "provider", max_json_bytes=1000)
    assert provider.send_form("/search", files=file).status_code == 413
    assert provider.send_form("/imports", files=file).status_code == 404
    assert provider.send_form("/new-portfolio/file", files=file).status_code == 422


def test_what_a_page_tells_follows_the_role(live, visit):
    visit(live.home, "auditor").send_form("/audit")
    modeller, decider = visit(live.home, "modeller"), visit(live.home, "decider")
    assert "Nothing that you may see" in modeller.search("L000001").text
    assert "Nothing that you may see" in modeller.search("L005001").text
    assert "Nothing that you may see" in decider.search("L000001").text
    for path in ("/", "/audit", f"/lineage/{live.model_id}"):
        assert "</span> Verified" in modeller.get(path).text
        assert "</span> Verified" not in decider.get(path).text
