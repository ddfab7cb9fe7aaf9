"""What each role, and a token that is limited to a portfolio, can read in any answer."""

import re

import pytest
from fastapi.testclient import TestClient

from scoretrail.api.console import site
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import sessions, users
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.errors import NotFound
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.queries import links, lookup
from scoretrail.ledger.records import erasure, portfolios
from support import book, service, used
from support.forgery import RISKY, forge, judged
from support.related_book import add_rows


class Caller:
    """Sends every route of the API and the console each of several subjects."""

    paths = None  # Every application has the same, and describing them takes a second.

    def __init__(self, home, role, limited_to=()):
        token = users.add(home, f"the {role}", role, limited_to=limited_to).token
        cookie, app = sessions.start(home, token), create_app(home, Settings(home=home.path))
        self.csrf = sessions.form_token(cookie)
        self.client = TestClient(
            app, headers={"Authorization": f"Bearer {token}"}, cookies={sessions.COOKIE: cookie}
        )
        Caller.paths = paths = Caller.paths or app.openapi()["paths"]
        self.routes = [(method.upper(), path) for path in paths for method in paths[path]]
        pages = (route for module in site.MODULES for route in module.routes.routes)
        self.routes += [(m, r.path) for r in pages for m in r.methods if "sign-" not in r.path]

    def answers(self, portfolio, subjects):
        for method, route in self.routes:
            for subject in subjects if "{id}" in route or "{" not in route else subjects[:1]:
                path = route.replace("{portfolio}", portfolio).replace("{number}", "5")
                path = path.format(id=subject, other=subject, name=f"{subject}.json")
                fields = dict.fromkeys(("subject", "text", "id"), subject) | {
                    "portfolio": portfolio
                }
                if method == "GET":
                    taken = route.endswith(("/activity", "/activity/file", "/evidence/index"))
                    names = (
                        ("of", "like", "subject")
                        if not path.startswith("/v1")
                        else ["subject"] * taken
                    )
                    query = dict.fromkeys(names if "{" not in route else (), subject)
                    options = {"params": query}
                elif path.startswith("/v1"):
                    options = {"json": {"subject": subject} if route == "/v1/audit" else {}}
                else:
                    options = {"data": fields | {"csrf": self.csrf}}
                yield f"{method} {path}", self.client.request(method, path, **options)


@pytest.mark.parametrize("role", ["provider", "modeller", "validator", "decider"])
def test_no_answer_shows_a_decisions_fields_to_a_role_that_may_not_read_it(live, role):
    honest = judged(live.home, RISKY | {"income": "15431"})
    id = forge(live.home, honest._replace(pd=0.87654321))  # An audit has a finding on it.
    log.override(live.home, id, log.Override(decision="refer", reason="Guarantor"), "local:manager")
    anchor(live.home)
    secrets = ("0.8765", "87.7%", str(honest.score), "15431", "Guarantor", "manager")
    marks = re.compile(
        "|".join([*map(re.escape, secrets), '"decision":"', "decline,", "<dt>Grade"])
    )
    shown = {
        request
        for request, answer in Caller(live.home, role).answers("loans", [id])
        if marks.search(re.sub("[0-9a-f]{10,}|[0-9]*\\.[0-9]{10,}", "", answer.text))
    }
    assert bool(shown) == (role == "decider"), shown


def test_monitoring_shows_a_modeller_no_single_decision(live, connect):
    window = {"since": now().isoformat()}
    forge(live.home, judged(live.home, RISKY))
    for role, status in (("modeller", 409), ("auditor", 200)):
        answer = connect(live.home, role).get("/v1/portfolios/loans/monitoring", params=window)
        assert answer.status_code == status


def test_a_limited_token_reaches_nothing_of_another_portfolio(live):
    home = live.home
    book.register(home, book.loans(3, start=700), "cards")
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000002"]]), "lender")
    add_rows(home, "performance", used.MONTHS)
    foreign = [
        links.locate(home, "loans", "performance", "L000001"),
        *book.sql(home, "SELECT id, parent_id FROM manifests WHERE kind = 'row-batch'")[0],
        portfolios.show(home, "loans").portfolio_id,
        live.model_id,
        lookup.locate(home, "loans", ["L000001"]),
        *book.sql(home, "SELECT id FROM decisions WHERE number = 1")[0],
        *book.sql(home, "SELECT id, run_id FROM jobs")[0],
    ]
    caller = Caller(home, "admin", ["CARDS"])
    public = ("/chain", "/v1/metrics")  # The chain shows every entry's ID to anyone.
    for request, answer in caller.answers("loans", [*foreign, "loans", "L000001"]):
        sent = [*answer.history, answer][0].request
        path, asked = request.split()[1], str(sent.url) + str(sent.content)
        if "loans" in path or any(id in path for id in foreign):
            assert answer.status_code == 403, request
        if not path.startswith(public):
            leaks = [
                mark for mark in (*foreign, '"loans"', ">loans<") if mark.strip('"<>') not in asked
            ]
            assert not [mark for mark in leaks if mark in answer.text], request
    own = lookup.locate(home, "cards", ["L000701"])
    for path in (
        f"/v1/records/{own}",
        f"/v1/bundles/{own}",
        "/v1/audit/cards",
        "/portfolios/cards",
        "/",
    ):
        assert caller.client.get(path).status_code == 200, path
    assert [each["name"] for each in caller.client.get("/v1/portfolios").json()["items"]] == [
        "cards"
    ]
    for path in ("/v1/audit", "/v1/evidence/index", "/v1/models?portfolio=loans"):
        assert caller.client.get(path).status_code == 403, path


def test_a_limit_names_a_portfolio_that_exists_and_cannot_be_edited_away(trained, cli):
    with pytest.raises(NotFound, match="'lonas'"):
        users.add(trained.home, "p", "provider", limited_to=["lonas"])
    added = cli(trained.home, "users", "add", "p", "--role", "provider", "--portfolio", "Loans")
    assert users.authenticate(trained.home, added["token"]).portfolios == ("loans",)
    book.sql(trained.home, "UPDATE users SET portfolios = NULL")
    assert users.authenticate(trained.home, added["token"]) is None


def test_a_request_whose_only_record_was_erased_is_a_conflict(home, connect):
    book.register(home, rows := book.loans(2))
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000001"]]), "lender")
    for records in (rows[1:], rows):
        answer = connect(home).post("/v1/portfolios/loans/records", json={"records": records})
        assert (answer.status_code, answer.json()["type"]) == (409, "urn:scoretrail:erased")


def test_no_two_monitoring_periods_differ_by_a_single_decision(live, connect):
    for seed in range(3):
        service.decide(live.home, book.loans(7, seed, start=6000))
    times = sorted({made.time.isoformat() for made in listing(live.home, "loans", 100)})
    modeller = connect(live.home, "modeller")
    answers = [
        modeller.get("/v1/portfolios/loans/monitoring", params={end: time}).json()
        for time in times
        for end in ("since", "until")
    ]
    assert {answer["decisions"] for answer in answers} == {20, 40, 60}


def test_metrics_name_only_a_limited_tokens_own_portfolios(live, connect):
    book.register(live.home, book.loans(3, start=700), "cards")
    token = users.add(live.home, "limited", "auditor", limited_to=["cards"]).token
    client, id = connect(live.home, "auditor"), live.home.pseudonyms.portfolio("loans")
    assert id in client.get("/v1/metrics").text
    assert id not in client.get("/v1/metrics", headers={"Authorization": f"Bearer {token}"}).text
