import html
import re

import pytest

from scoretrail.api import server
from scoretrail.api.console.forms import worded
from scoretrail.ledger.decisions import log
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.messages import Message
from scoretrail.ledger.queries import explorer, lookup
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from scoretrail.pipeline.services.training import jobs, runs
from scoretrail.pipeline.services.training.job import TrainingRequest
from support import book, service

MARKUP = '"><i id=x>&amp;'


def links(page):
    found = re.findall('(?:href|data-load|src)="(/[^"#]*)', page)
    return {html.unescape(link) for link in found}


def test_every_link_opens_and_markup_stays_text(home, visit):
    name, column = f"a/b {MARKUP}", f"debt {MARKUP}"
    rows = book.loans(300)
    for row in rows:
        row |= {column: row.pop("debt_ratio"), "housing": row["housing"] + MARKUP}
    book.register(home, rows, name)
    book.register(home, [rows[0] | {"income": "1"}], name, amend=True, reason=MARKUP)
    model_id = book.train(home, name, by=MARKUP)
    service.enrol(home)
    service.approve(home, model_id, cutoff="0.1")
    [(_, decision)] = DecisionService(home).decide(name, tape_of(rows[:1]), MARKUP)
    log.override(
        home, decision.decision_id, log.Override(decision="refer", reason=MARKUP), f"local:{MARKUP}"
    )
    anchor(home)
    visitor, seen, marked = visit(home), {"/"}, set()
    visitor.send_form("/audit")
    waiting = ["/", f"/records/{lookup.locate(home, name, ['L000000'])}"]
    while waiting:
        answer = visitor.get(path := waiting.pop())
        assert answer.status_code == 200, path
        assert "<i id=x>" not in answer.text, path
        if "&lt;i id=x&gt;&amp;amp;" in answer.text:
            marked.add(re.sub("[0-9a-f]{64}", "_", path))
        new = {
            link
            for link in links(answer.text) - seen
            if not re.match("/records/|/runs.*like", link)
        }
        seen |= new
        waiting += new
    assert marked >= {
        *("/", "/portfolios/_", "/records/_", "/runs/_", "/lineage/_", "/decisions/_"),
        *("/models/_", "/models/_/report.html", "/models/_/monitoring", "/models/_/what-if"),
    }
    for path, fields in (("/search", {"text": MARKUP}), ("/audit", {"subject": MARKUP})):
        text = visitor.opened(visitor.send_form(path, fields)).text
        assert "&lt;i id=x&gt;" in text
        assert "<i id=x>" not in text


def test_search_lands_on_whatever_is_pasted(live, visit):
    visitor, portfolio = visit(live.home), portfolios.show(live.home, "loans")
    uid, [batch, _] = (
        lookup.locate(live.home, "loans", ["L000007"]),
        portfolios.batches(live.home, "loans", 9),
    )
    [(decision,)] = book.sql(live.home, "SELECT id FROM decisions WHERE number = 2")
    [(job, run)] = book.sql(live.home, "SELECT id, run_id FROM jobs")
    deployment = explorer.show(live.home, 1)
    for text, path in {
        " LOANS ": f"/portfolios/{portfolio.portfolio_id}",
        portfolio.portfolio_id[:12]: f"/portfolios/{portfolio.portfolio_id}",
        "L000007": f"/records/{uid}",
        uid[:12].upper(): f"/records/{uid}",
        "L005001": f"/decisions/{decision}",
        decision: f"/decisions/{decision}",
        live.model_id[:12]: f"/models/{live.model_id}",
        job: f"/runs/{job}",
        run: f"/runs/{run}",
        batch.id: f"/lineage/{batch.id}",
        f"0x{batch.anchor.transaction}": f"/chain/{batch.anchor.block}",
        deployment.hash: "/chain/1",
        deployment.events[0].transaction: "/chain/1",
        "block 3": "/chain/3",
    }.items():
        assert visitor.send_form("/search", {"text": text}).headers.get("location") == path, text
    service.decide(live.home, [live.loans[7]])
    assert visitor.search("L000007").text.count("Key in loans") == 2


def test_a_search_never_jumps_on_a_guess_and_keeps_its_text_out_of_the_address(live, visit):
    visitor = visit(live.home)
    uids = (uid for (uid,) in book.sql(live.home, "SELECT uid FROM records"))
    number = next(uid[:6] for uid in uids if uid[:6].isdigit())
    place = visitor.send_form("/search", {"text": number}).headers["location"]
    assert place.startswith("/search?")
    assert number.encode() not in bytes.fromhex(place.partition("=")[2])
    for words in ("No loan that you may see has this key", "Only the start of its UID"):
        assert words in visitor.get(place).text
    assert number not in visit(live.home, "auditor").get(place).text.partition("<main")[2]


def test_lists_are_paged_without_a_gap(live, visit):
    visitor = visit(live.home)
    first, second = (visitor.get(f"/portfolios/loans/decisions?offset={n}").text for n in (0, 25))
    shown = [link for page in (first, second) for link in links(page) if "/decisions/" in link]
    assert len(shown) == len(set(shown)) == 40
    assert 'rel="next"' in first
    assert 'rel="next"' not in second
    head = explorer.head(live.home).block
    blocks = [b for n in range(0, head + 5, 4) for b in explorer.listing(live.home, 4, n)]
    assert [block.number for block in blocks] == list(range(head, -1, -1))
    sizes = [
        [b.manifest.size for b in portfolios.batches(live.home, "loans", 1, n)] for n in range(3)
    ]
    assert sizes == [[200], [400], []]


def test_a_queued_run_can_be_watched_and_cancelled(trained, visit):
    visitor = visit(trained.home, "modeller")
    refused = visitor.send_form("/runs", {"portfolio": "loans", "seed": "many"})
    assert "“Seed”: Input should be a valid integer" in refused.text
    asked = {"portfolio": "loans", "since": "", "seed": "17", "exclude": "income"}
    path = visitor.send_form("/runs", asked).headers["location"]
    assert "data-poll" in visitor.get(path).text
    assert path in links(visitor.get("/").text)
    visitor.send_form(f"{path}/cancel")
    assert "Cancelled by the modeller" in visitor.get(path).text
    assert "data-poll" not in visitor.get(path).text
    [again] = [link for link in links(visitor.get(path).text) if "again=" in link]
    assert re.search(r'value="17".*exclude = \[&#34;income', visitor.get(again).text, re.DOTALL)


def test_a_run_that_has_begun_is_not_waiting_and_a_cancelled_one_has_not_failed(trained, visit):
    home, visitor = trained.home, visit(trained.home)
    with jobs.begin(home, "loans", TrainingRequest(recipe="scorecard"), "ada") as lease:
        assert "Waiting" not in visitor.get(f"/runs/{lease.job_id}").text

        def cancel(job):
            if job.run_id:
                jobs.cancel(home, job.job_id, "ada")

        with pytest.raises(Conflict, match="Cancelled by ada"):
            runs.run_job(home, lease, cancel)
    run_id = jobs.show(home, lease.job_id).run_id
    for path in (f"/runs/{run_id}", f"/lineage/{run_id}", "/runs"):
        assert "Cancelled" in (text := visitor.get(path).text)
        assert "Failed" not in text


def test_a_refusal_comes_with_its_form_and_names_no_option(live, visit):
    visitor, model = visit(live.home), f"/models/{live.model_id}"
    for path, fields in {
        "/runs": {"portfolio": "loans", "settings": "kept ="},
        "/audit": {"subject": "kept"},
        "/bundle": {"id": "kept"},
        f"{model}/review": {"cutoff": "kept"},
        f"{model}/recalibrations": {"where": "kept"},
        f"{model}/retirement": {"reason": "kept"},
        "/portfolios/loans/erasure": {"keys": "kept"},
        "/portfolios/loans/applicant": {"column:income": "kept"},
    }.items():
        answer = visitor.send_form(path, fields)
        assert answer.status_code in (404, 422), path
        assert re.search('<(input|textarea)[^>]*(value="|>)kept', answer.text), path
    for path in ("/activity", "/portfolios/loans/decisions", f"{model}/monitoring"):
        assert 'value="kept"' in visitor.get(f"{path}?since=kept").text, path
    refusal = visitor.send_form(f"{model}/recalibrations").text
    assert "rate with “Long-run default rate”" in refusal
    advice = Message("Use {option.rename:HEADER=COLUMN}, not {text}", text="'--nil' or `x --y`")
    assert worded(advice) == "Use “Rename”, not '--nil' or `x --y`"
    verdict = visitor.get(visitor.send_form("/audit").headers["location"])
    assert "“Deep” executes them" in verdict.text


def test_downloads_pass_the_offline_check(live, visit, cli, tmp_path):
    visitor = visit(live.home, "auditor")
    bundle = visitor.send_form("/bundle", {"id": live.model_id, "sample": "3", "seed": ""})
    checkpoint = visitor.send_form("/checkpoint").content
    (tmp_path / "bundle.json").write_bytes(bundle.content)
    (tmp_path / "checkpoint.json").write_bytes(checkpoint)
    command = re.search("scoretrail (verify .*?)<", visitor.get("/audit").text)[1]
    assert cli(live.home, *command.split())["verdict"] == "verified"
    audited = visitor.send_form("/audit", files={"checkpoint": ("checkpoint.json", checkpoint)})
    assert "extends your checkpoint" in visitor.get(audited.headers["location"]).text


def test_a_browser_gets_a_page_for_a_wrong_address_and_a_program_gets_a_problem(home, visit):
    visitor = visit(home)
    assert "no page at this" in visitor.get("/nothing", headers={"Accept": "text/html"}).text
    assert visitor.get("/nothing").json()["status"] == 404
    assert "blocks are 0 to" in visitor.get("/chain/999").text


def test_the_first_start_says_how_to_sign_in(home, cli, monkeypatch):
    def start(home, settings, host, port, ready, **_):
        ready(f"http://{host}:{port}")

    monkeypatch.setattr(server, "serve", start)
    command = re.search("scoretrail (users add .*) --home", cli(home, "serve", text=True))[1]
    assert cli(home, *command.split())["role"] == "admin"
    assert "sign in with your token" in cli(home, "serve", text=True)
