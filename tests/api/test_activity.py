"""Who did what and when, and that no way in hands over an applicant's data unlogged."""

import csv
import datetime
import io
from base64 import urlsafe_b64encode
from functools import partial
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event

from scoretrail.api.console import site
from scoretrail.api.http.routing import needs, router
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.activity import committed, decided, logged, numbers
from scoretrail.ledger.activity.items import COMMITTED, Filter
from scoretrail.ledger.activity.listing import listing
from scoretrail.ledger.activity.log import Event, note
from scoretrail.ledger.admin import sessions, users
from scoretrail.ledger.decisions import log
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.decisions import Sealed
from scoretrail.ledger.formats.kinds import KINDS
from scoretrail.ledger.formats.manifests import NOTHING, Batch
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure, portfolios
from scoretrail.ledger.records.batching import Batcher
from scoretrail.ledger.store import entries
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import TrainingRequest
from support import book

START = datetime.datetime(2020, 3, 1, 12, tzinfo=datetime.UTC)


def told(home, *fields, **wanted):
    """Oldest first."""
    items = listing(home, Filter(**wanted))[::-1]
    return [tuple(getattr(item, name) for name in fields) for item in items]


def signed_in(home, name, role="admin", limited_to=()):
    token = users.add(home, name, role, by="operator", limited_to=limited_to).token
    cookies = {sessions.COOKIE: sessions.start(home, token)}
    app = create_app(home, Settings(home=home.path))
    headers = {"Authorization": f"Bearer {token}"}
    client = TestClient(app, headers=headers, cookies=cookies, follow_redirects=False)
    client.form = {"csrf": sessions.form_token(cookies[sessions.COOKIE])}
    return client


def decide(home, by, count, seconds):
    """Stores decisions that were made so long after START, with no need of a model."""
    sealed = Sealed(uid=None, values={}, reasons=(), flags={})
    pending = log.PendingDecision(NOTHING, NOTHING, 0.1, 600.0, "A", "approve", sealed)
    time, id = START + datetime.timedelta(seconds=seconds), home.pseudonyms.portfolio("loans")
    with home.database.writing() as db:
        return [each.decision_id for each in log.append(db, id, [pending] * count, by, time)]


def test_what_a_home_did_before_it_had_a_log_is_listed_by_name(live):
    book.sql(live.home, "DELETE FROM activity")
    assert sorted(told(live.home, "user", "action", "portfolio", "count"), key=str) == [
        ("admin", "enrol-validator", None, 1),
        ("decider", "decide", "loans", 40),
        ("lender", "commit-schema", "loans", 1),
        ("lender", "import", "loans", 200),
        ("lender", "import", "loans", 400),
        ("modeller", "finish-run", "loans", 1),
        ("modeller", "train", "loans", 1),
        ("validator", "approve", "loans", 1),
    ]
    assert told(live.home, "action", subject=live.model_id[:12]) == [("finish-run",), ("approve",)]


def test_each_kind_of_manifest_that_a_user_causes_has_an_action():
    assert KINDS.keys() - COMMITTED.keys() == {"snapshot", "decision-batch", "review"}


def test_every_route_that_shows_an_applicant_logs_who_read_it(live):
    home, client = live.home, signed_in(live.home, "reader")
    uid = lookup.locate(home, "loans", ["L000001"])
    [(decision, owner)] = book.sql(home, "SELECT id, portfolio_id FROM decisions WHERE number = 38")
    [(batch,)] = book.sql(home, "SELECT batch FROM records WHERE uid = ?", uid)
    [(content,)] = book.sql(home, "SELECT content FROM records WHERE uid = ?", uid)
    [(sealed,)] = book.sql(home, "SELECT sealed FROM decisions WHERE id = ?", decision)
    raw, pd = (
        [urlsafe_b64encode(t.encode()).decode() for t in (content, sealed)],
        log.show(home, decision).pd,
    )
    marks = {uid: ["L000001", raw[0]], decision: [str(pd), f"{pd:.4f}", f"{pd:.1%}", raw[1]]}
    paths = client.app.openapi()["paths"]
    routes = [(m, p) for p, methods in paths.items() for m in methods]
    pages = [route for module in site.MODULES for route in module.routes.routes]
    routes += [(m.lower(), route.path) for route in pages for m in route.methods]
    query = {"batch": batch, "portfolio_id": owner, "first": 36, "size": 5, "last": 1}
    disclosing = set()
    for method, route in routes:
        if "sign-" in route:
            continue
        for id in marks if "{id}" in route or method == "post" else [uid]:
            path = route.replace("portfolios/{id}", "portfolios/loans")
            path = path.format(id=id[:10], other=id[:10], portfolio="loans", number=1, name="none")
            body = {"json": {"key": ["L000001"]} if "lookups" in path else {}}
            body = body if path.startswith("/v1") else {"data": client.form | {"id": id[:10]}}
            taken = paths.get(route, {}).get(method, {}).get("parameters", ())
            own = {
                each["name"]: query[each["name"]]
                for each in taken
                if each["in"] == "query" and each["name"] in query
            }
            options = {"params": own} if method == "get" else body
            book.sql(home, "DELETE FROM activity")
            answer = client.request(method, path, **options)
            for subject, secrets in marks.items():
                if answer.is_success and any(secret in answer.text for secret in secrets):
                    disclosing.add(route)
                    action = "export" if route.endswith("exports") else "read"
                    assert told(home, subject=subject, user="reader", action=action), route
    assert disclosing >= {
        *("/v1/records/{id}", "/records/{id}", "/v1/portfolios/{portfolio}/lookups"),
        *("/v1/decisions/{id}", "/decisions/{id}", "/v1/lineage/{id}", "/lineage/{id}"),
        *("/v1/portfolios/{portfolio}/decisions", "/portfolios/{id}/decisions"),
        *("/v1/bundles/{id}", "/bundle", "/v1/portfolios/{portfolio}/exports"),
        *("/v1/evidence/records", "/v1/evidence/decisions"),
    }


def test_a_new_route_is_logged_by_its_permission_and_gives_nothing_if_it_cannot_be(home):
    book.register(home, book.loans(2))
    first, second = (lookup.locate(home, "loans", [key]) for key in ("L000000", "L000001"))
    client, routes = signed_in(home, "reader"), router("New")
    routes.get("/new/{id}", **needs("read-records"))(lambda id: "secret")
    client.app.include_router(routes)
    assert client.get(f"/v1/new/{first[:8]}", params={"id": second}).status_code == 400
    assert client.get(f"/v1/new/{first[:8]}").json() == "secret"
    assert client.get("/v1/records/ffffffffff").status_code == 404
    assert told(home, "user", "action", "portfolio", "subject", "detail", action="read") == [
        ("reader", "read-record", "loans", first, "GET /v1/new/{id}")
    ]
    book.sql(home, "DROP TABLE activity")
    answer = client.get(f"/v1/new/{first}")
    assert (answer.status_code, "secret" in answer.text) == (503, False)


def test_repeated_requests_for_evidence_are_one_item_and_a_waiting_entry_comes_first(home, clock):
    book.register(home, book.loans(1))
    book.sql(home, "UPDATE manifests SET time = NULL, block = NULL WHERE kind = 'batch'")
    clock(seconds=61 - now().second)  # The requests must fall within one minute.
    note(home, "ann", *[Event("read-evidence", detail="blocks")] * 3, Event("read-evidence"))
    assert told(home, "action", "count") == [
        *(("commit-schema", 1), ("read-evidence", 3), ("read-evidence", 1), ("import", 1))
    ]
    assert told(home, "time", action="import") == [(None,)]


def test_commands_log_their_reads_and_a_list_says_which_decisions(live, cli):
    home, since = live.home, now().isoformat()
    uid = cli(home, "record", "loans", "--key", "L000001")["uid"]
    shown = cli(home, "decisions", "list", "loans", "--limit", 3, "--offset", 1)["decisions"]
    cli(home, "decisions", "show", shown[0]["decision_id"][:9])
    [(unseen,)] = book.sql(home, "SELECT id FROM decisions WHERE number = 40")
    items = cli(home, "activity", "--since", since, "--action", "read")["items"]
    assert [(i["action"], i["subject"], i["count"], i["detail"]) for i in items] == [
        ("read-decision", shown[0]["decision_id"], 1, ""),
        ("read-decision", None, 3, "numbers 37-39"),
        ("read-record", uid, 1, ""),
    ]
    assert all(item["user"].startswith("local:") for item in items)
    assert told(home, "action", subject=unseen) == [("decide",)]
    assert told(home, "action", subject=shown[2]["decision_id"]) == [
        ("decide",),
        ("read-decision",),
    ]
    text = cli(home, "activity", "--limit", 2, text=True)
    assert "numbers 37-39" in text
    assert "older items" in text
    assert "read-record" not in text


def test_keys_and_searches_are_logged_but_never_stored(home):
    book.register(home, book.loans(2))
    client = signed_in(home, "clerk", "provider")
    for key, status in (("L000001", 200), ("Zebulon", 404)):
        assert (
            client.post("/v1/portfolios/loans/lookups", json={"key": [key]}).status_code == status
        )
        found = client.post("/search", data=client.form | {"text": key})
        if found.headers["location"].startswith("/search"):
            client.get(found.headers["location"])
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000001"]]), "lender")
    assert [action for (action,) in told(home, "action", user="Clerk")] == [
        *("sign-in", "look-up-key", "read-record", "search", "look-up-key", "search")
    ]
    assert book.files_holding(home, b"L000001") == book.files_holding(home, b"Zebulon") == []
    uid = lookup.locate(home, "loans", ["L000001"])
    assert {*told(home, "action", subject=uid)} == {("import",), ("read-record",), ("erase",)}


def test_users_jobs_audits_backups_and_restores_are_logged(home, cli, tmp_path):
    book.register(home, book.loans(2))
    job = jobs.submit(home, "loans", TrainingRequest(recipe="scorecard"), "ann")
    jobs.cancel(home, job.job_id[:8], "bob")
    assert told(home, "user", "action", subject=job.job_id) == [
        ("ann", "queue-job"),
        ("bob", "cancel-job"),
    ]
    cli(home, "users", "add", "Cy", "--role", "auditor", "--portfolio", "loans")
    cli(home, "users", "revoke", "cy")
    cli(home, "audit", "loans")
    cli(home, "backup", "--out", "saved.zip")
    copy = SimpleNamespace(path=tmp_path / "copy", backends=home.backends)
    cli(copy, "restore", "saved.zip")
    [(operator,)] = told(home, "user", action="backup")
    assert told(home, "action", "portfolio", "detail", user=operator) == [
        ("add-user", None, "cy as auditor, limited to loans"),
        ("revoke-user", None, "cy"),
        ("audit", "loans", "portfolio, verified"),
        ("backup", None, ""),
    ]
    with Home(copy.path) as restored:
        assert told(restored, "action", "genuine", user=operator)[-3:] == [
            *(("audit", True), ("restore", True), ("audit", True))
        ]


def test_an_import_is_one_item_and_a_shared_batch_names_each_sender(home):
    book.register(home, book.loans(1))
    portfolio, uids = portfolios.named(home, "loans"), [f"{n:x}" * 64 for n in range(1, 9)]
    for senders in (["ann"] * 5, ["bob", "cy", "bob"]):
        size = 2 if "ann" in senders else 3
        with home.writing(records=True) as db, Batcher(home, portfolio, size) as batcher:
            for by in senders:
                batcher.add(uids.pop(), 1, b"{}", by)
            batcher.store(db)
    with home.database.reading() as db:
        assert len(entries.listed(db, Batch, portfolio.id)) == 5
    assert sorted(told(home, "user", "count", action="import")) == [
        *(("ann", 5), ("bob", 2), ("cy", 1), ("lender", 1))
    ]
    assert told(home, "user", "count", subject="2" * 64) == [("cy", 1)]


@pytest.mark.real_parts
def test_decisions_are_grouped_and_every_filter_narrows_the_list(home, monkeypatch):
    monkeypatch.setattr(decided, "WINDOW", 10)
    book.register(home, book.loans(2))
    odd = 'b","decision":"\\é'
    for by, count, seconds in (("ann", 2, 0), (odd, 1, 1), ("ann", 3, 2), ("ann", 7, 61)):
        ids = decide(home, by, count, seconds)
    made = log.override(home, ids[0], log.Override(decision="refer", reason="Guarantor"), "cy")
    note(home, "dee", Event("read-decision", portfolio="LOANS", decisions=[7, 9, 10, 99]))
    assert told(home, "user", "count", "detail", action="decide") == [
        (odd, 1, "number 3"),
        ("ann", 5, "numbers 1-6"),
        ("ann", 3, "numbers 7-9"),
        ("ann", 4, "numbers 10-13"),
    ]
    assert told(home, "count", user=odd) == [(1,)]
    second = {"since": "2020-03-01T13:00:01+01:00", "until": "2020-03-01T12:00:02"}
    assert told(home, "detail", **second) == [("number 3",), ("numbers 4-6",)]
    assert told(home, until="2020-02-29") == []
    assert sum(count for (count,) in told(home, "count", until="2020-03-01")) == 13
    assert told(home, "user", "action", "detail", subject=made.decision_id, portfolio="loans") == [
        ("ann", "decide", "number 7"),
        ("cy", "override", f"number 14, in place of {ids[0][:12]}"),
        ("dee", "read-decision", "numbers 7, 9-10"),
    ]
    assert told(home, "user", subject=ids[1]) == [("ann",)]
    everything = listing(home, Filter())
    assert len(everything) == 8
    assert all(item.genuine for item in everything)
    assert listing(home, Filter(), 3, 2) == everything[2:5]


@pytest.mark.real_parts
def test_a_row_that_was_changed_in_the_database_is_not_genuine(home, cli):
    book.register(home, book.loans(1))
    decide(home, "ann", 1, 0)
    for name in ("a", "b", "c", "d", "e"):
        note(home, name, Event("search"))
    copied = 'SELECT 6, time + 1, "by", action, portfolio_id, subject, numbers, detail, voucher'
    for statement in (
        """UPDATE activity SET "by" = 'z' WHERE number = 1""",
        "UPDATE activity SET action = 'nothing' WHERE number = 2",
        "DELETE FROM activity WHERE number = 3",
        f"INSERT INTO activity {copied} FROM activity WHERE number = 5",
        "UPDATE decisions SET body = replace(body, 'ann', 'bob')",
        "UPDATE manifests SET body = replace(body, 'lender', 'bob') WHERE kind = 'batch'",
    ):
        book.sql(home, statement)
    items = cli(home, "activity", code=1)["items"]
    assert sorted((i["user"] or "", i["action"]) for i in items if not i["genuine"]) == [
        *(("", "unknown"), ("", "unknown"), ("b", "nothing"), ("bob", "decide")),
        *(("e", "search"), ("z", "search")),
    ]
    assert sorted(i["user"] for i in items if i["genuine"]) == ["d", "e", "lender"]


def test_the_api_pages_writes_csv_and_narrows_a_limited_token(home, cli, tmp_path):
    for name in ("loans", "cards"):
        book.register(home, book.loans(1), name)
    uid = lookup.locate(home, "loans", ["L000000"])
    note(home, "=cmd()", Event("read-record", uid))
    limited, whole = signed_in(home, "own", "auditor", ["cards"]), signed_in(home, "all", "auditor")
    first = whole.get("/v1/activity", params={"limit": 5}).json()
    rest = whole.get("/v1/activity", params={"offset": first["next_offset"]}).json()
    assert first["items"] + rest["items"] == cli(home, "activity")["items"]
    assert cli(home, "activity", "--out", "all.csv")["rows"] == 9
    rows = list(csv.DictReader(io.StringIO(whole.get("/v1/activity/file").text)))
    assert rows == book.read(tmp_path / "all.csv")
    assert [row["user"] for row in rows if row["subject"] == uid] == ["'=cmd()"]
    assert [i["portfolio"] for i in limited.get("/v1/activity").json()["items"]] == ["cards"] * 2
    assert len(limited.get("/v1/activity/file").text.splitlines()) == 3
    for foreign in ({"portfolio": "loans"}, {"subject": uid}):
        assert limited.get("/v1/activity/file", params=foreign).status_code == 403


def test_the_newest_page_and_a_recent_period_cost_no_more_in_an_older_home(home, monkeypatch):
    def steps():
        counted.clear()
        for wanted in (Filter(), Filter(since="2020-03-01T12:00:00"), Filter(user="ann")):
            assert len(listing(home, wanted, 3)) == 3
        return len(counted)

    def age(first, last):
        blocks = (
            f"WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n LIMIT {last})"
        )
        values = "i, i, 'decision-batch', '', NULL, '', '', i, i"
        book.sql(home, f"{blocks} INSERT INTO manifests SELECT {values} FROM n")
        values = "i, i, 'old', 'search', NULL, NULL, NULL, '', ''"
        book.sql(home, f"{blocks} INSERT INTO activity SELECT {values} FROM n")
        decide(home, "old", last // 10, -600)
        for minute in range(20):
            decide(home, "ann", 1, 60 * minute)

    for module, name in ((decided, "WINDOW"), (committed, "STRIDE"), (logged, "STRIDE")):
        monkeypatch.setattr(module, name, 10)
    book.register(home, book.loans(1))
    counted, engine = [], home.database._engine.engine
    count = partial(counted.append, 1)  # SQLite calls it after every ten steps of its own.
    event.listen(engine, "checkout", lambda raw, *_: raw.set_progress_handler(count, 10))
    age(10_000, 500)
    young = steps()
    age(20_000, 5_000)
    assert steps() < 1.3 * young


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"since": "March"}, "Write the moment 'March'"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "before it starts"),
        ({"action": "reed"}, "no action 'reed'. There are: accept-table"),
        ({"portfolio": "lonas"}, "no portfolio 'lonas'"),
        ({"subject": "L000001"}, "is not an ID"),
        ({"subject": "ffffffff"}, "No record, decision"),
        ({"user": "a\0"}, "printable"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(home, wanted, cause):
    with pytest.raises(BadInput, match=cause):
        listing(home, Filter(**wanted))


def test_numbers_are_spelled_as_runs_and_read_back():
    assert numbers.spell([9, 3, 2, 1, 7, 10]) == "1-3,7,9-10"
    assert numbers.parse("1-3,7,9-10") == [range(1, 4), range(7, 8), range(9, 11)]
