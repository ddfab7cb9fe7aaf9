"""The audit of an honest lender's period, and its bundle, by every way in."""

import datetime
import json
import random
import re
import subprocess
import sys
from collections import Counter
from hashlib import sha256

import pytest
from fastapi.testclient import TestClient

from scoretrail.api import Client
from scoretrail.api.remote import Remote
from scoretrail.api.remote_audit import audit_remote
from scoretrail.api.server import create_app
from scoretrail.api.settings import Settings
from scoretrail.ledger.admin import consortium, users
from scoretrail.ledger.audit import page
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.period_bundles import pack_period
from scoretrail.ledger.formats.bundle import Sample
from scoretrail.ledger.formats.decision_periods import DecisionPeriod
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from support import book
from support.checks import audit, codes, verify
from support.period_book import FIRST, PERIOD, SECOND, day, days, decide

SAMPLE = Sample(size=8, seed=4711)
ASKED = ("--since", day(10), "--until", day(19), "--sample", 8, "--seed", 4711)


def both(home, period, sample=None):
    """The figures, on which the audit and the bundle's check must agree."""
    kept = checkpoint(home)
    audited = audit(home, "loans", Rescorer(), period=period, sample=sample, checkpoints=[kept])
    verified = verify(pack_period(home, "loans", period, sample), kept, personal=False)
    assert codes(audited) == codes(verified) == ("verified",)
    apart = {"erased", "completeness", "has_ended", "open_end"}
    assert audited.period.model_dump(exclude=apart) == verified.period.model_dump(exclude=apart)
    assert audited.period.is_complete
    # An audit that falls back on the whole chain would hide a fault in the excerpt's plan.
    assert any("Only the blocks that concern it" in limit for limit in audited.limits)
    return audited, verified


def connect(home, role, **options):
    token = users.add(home, role, role, **options).token
    app = create_app(home, Settings(home=home.path))
    return TestClient(app, headers={"Authorization": f"Bearer {token}"}), token


def test_a_period_has_exactly_the_decisions_that_are_dated_in_it(period_home, period_template):
    made, figures = period_template.made, both(period_home, PERIOD, SAMPLE)[0].period
    assert (figures.decisions, figures.has_ended, figures.neighbours) == (50, True, 6)
    assert (figures.first_number, figures.last_number) == (made[0].number, made[-1].number)
    assert Counter(figures.outcomes) == Counter(each.decision for each in made)
    assert Counter(figures.overrides) == Counter(period_template.overrides)
    assert [each.after for each in figures.overridden] == period_template.overrides
    assert figures.overridden[-1].before not in (None, figures.overridden[-1].after)
    assert {each.by for each in figures.overridden} == {None}
    plain, whole = figures.approvals
    assert [plain.review_id, whole.review_id] == period_template.approvals
    assert [(e.validator, e.decisions) for e in figures.approvals] == [(FIRST, 22), (SECOND, 28)]
    assert dict(plain.policy)["Declines"] == "from a PD of 0.3"
    assert dict(whole.policy)["Rule 1: bankrupt"].startswith("decline when bankruptcies > 0")
    by_model = Counter(each.model_id for each in made[22:])
    assert [(m.role, m.decisions) for m in whole.models] == [
        (role, by_model[m.model_id])
        for role, m in zip(("main", "segment", "shadow"), whole.models, strict=True)
    ]

    def documented_lot(each):
        about = f'["{period_home.pseudonyms.portfolio("loans")}",4711,{each.number}]'
        return sha256(f"scoretrail/period-sample/1\n{about}".encode()).digest()

    lowest = {each.decision_id for each in sorted(made, key=documented_lot)[:8]}
    assert {(e.decision_id, e.replay) for e in figures.sample.decisions} == {
        (id, "agrees") for id in lowest
    }


@pytest.mark.parametrize(
    ("first", "last", "decisions", "has_ended"),
    [
        (6, 8, 0, True),
        (0, 9, 17, True),
        (19, 19, 3, True),
        (22, 35, 7, True),
        (30, 60, 3, False),
        (50, 60, 0, False),
    ],
)
def test_periods_that_are_empty_late_last_or_not_over(
    period_home, first, last, decisions, has_ended
):
    figures = both(period_home, days(first, last))[0].period
    assert (figures.decisions, figures.has_ended) == (decisions, has_ended)


def test_a_period_may_begin_and_end_at_any_moment(period_home):
    bodies = [json.loads(body) for [body] in book.sql(period_home, "SELECT body FROM decisions")]
    dates = [datetime.datetime.fromisoformat(b["time"]) for b in bodies if not b["overrides"]]
    rng, kept = random.Random(0), checkpoint(period_home)
    for _ in range(8):
        shifts = (rng.choice([-301, -299, -1e-6, 0, 1e-6, 299, 301]) for _ in range(2))
        since, until = sorted(rng.choice(dates) + datetime.timedelta(seconds=s) for s in shifts)
        packed = pack_period(period_home, "loans", DecisionPeriod(since=since, until=until), None)
        assert verify(packed, kept).period.decisions == sum(since <= d <= until for d in dates)


def test_a_portfolio_that_never_decided(period_home):
    kept = checkpoint(period_home)
    packed = pack_period(period_home, "other", PERIOD, SAMPLE)
    for result in (verify(packed, kept), audit(period_home, "other", period=PERIOD)):
        assert (result.verdict, result.period.decisions) == ("verified", 0)


def test_what_is_read_does_not_grow_with_later_decisions(period_home):
    before = both(period_home, PERIOD)
    for _ in range(5):
        decide(period_home, 1)
    after = both(period_home, PERIOD)
    assert before[1].checked == after[1].checked
    assert before[0].checked == after[0].checked


def test_a_decision_that_waits_for_the_chain_leaves_its_period_incomplete(
    period_home, nobody_anchors
):
    decide(period_home, 1, anchored=False)
    waiting = audit(period_home, "loans", period=days(30, 45))
    assert (*codes(waiting), waiting.period.is_complete) == ("incomplete", "pending", False)
    assert codes(audit(period_home, "loans", period=PERIOD)) == ("verified",)


def test_a_period_past_the_checkpoint(period_home):
    kept, period = checkpoint(period_home), days(30, 45)
    decide(period_home, 2)
    result = audit(period_home, "loans", period=period, checkpoints=[kept])
    assert (result.verdict, result.newer.decisions) == ("verified", 2)
    assert "newer than the auditor's checkpoint" in page.render(result)
    packed = pack_period(period_home, "loans", period, None)
    assert codes(verify(packed, kept)) == ("incomplete", "checkpoint-too-old")
    # Entries of other portfolios are shown, but need not be in the checkpoint.
    kept = checkpoint(period_home)
    book.register(period_home, book.loans(1, start=50), portfolio="other")
    assert codes(verify(pack_period(period_home, "loans", period, None), kept)) == ("verified",)


def test_an_erased_decision_still_counts_and_is_not_replaced_in_the_sample(period_home, cli):
    drawn = both(period_home, PERIOD, SAMPLE)[0].period.sample.decisions
    cli(
        period_home, "erase", "loans", "--decision", drawn[0].decision_id, "--reason", "Xavier asks"
    )
    audited, verified = both(period_home, PERIOD, SAMPLE)
    assert (audited.period.decisions, audited.period.erased) == (50, 1)
    assert [(each.number, each.replay) for each in verified.period.sample.decisions] == [
        (each.number, "agrees" if place else "erased") for place, each in enumerate(drawn)
    ]
    assert b"Xavier" not in pack_period(period_home, "loans", PERIOD, SAMPLE).encode()
    rest = [word for each in drawn[1:] for word in ("--decision", each.decision_id)]
    cli(period_home, "erase", "loans", *rest)
    audited = audit(period_home, "loans", Rescorer(), period=PERIOD, sample=SAMPLE)
    verified = verify(pack_period(period_home, "loans", PERIOD, SAMPLE), checkpoint(period_home))
    assert codes(audited) == codes(verified) == ("incomplete", "sample-erased")


def test_a_bundle_has_each_model_once_and_only_the_samples_values(period_home):
    packed = pack_period(period_home, "loans", PERIOD, SAMPLE)
    data, opened = packed.encode().decode(), {each.number for each in packed.period.opened}
    assert len(set(packed.artefacts.values())) == len(packed.artefacts) == 6
    for number, sealed in book.sql(period_home, "SELECT number, sealed FROM decisions"):
        content = json.loads(sealed)
        if content["values"]:
            found = [content["uid"] in data, repr(content["pd"]) in data]
            # Two applicants in the same bins have one PD.
            assert all(found) if number in opened else not found[0]
    assert data.count(r"\"values\":{") == len(opened) == 8
    assert not re.search(r'"(pd|score)"', "".join(sum(packed.period.bodies.values(), ())))


def test_one_command_makes_the_pack_and_the_verifier_alone_checks_it(period_home, cli, tmp_path):
    cli(period_home, "checkpoint", "--out", "c")
    pins = ("--validator", FIRST.upper(), "--validator", SECOND, "--checkpoint", "c")
    for _ in range(2):  # Each file may replace its own kind.
        made = cli(period_home, "audit", "loans", *ASKED, *pins, "--out", "a.html", "--bundle", "b")
    assert (
        cli(period_home, *made["again"].replace("CHECKPOINT", "c").split()[1:])["period"]
        == (made["period"])
    )
    script = "from scoretrail.api.cli.verifier import main; main()"
    words = ["b", *map(str, ASKED), *pins, "--out", "v.html"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert (done.returncode, "agrees 8" in done.stdout) == (0, True), done.stderr
    for name in ("a.html", "v.html"):
        html = (tmp_path / name).read_text()
        for said in ("Verified", SECOND, "4711", "bankruptcies &gt; 0", made["version"]):
            assert said in html
        assert not re.search("(?i)zenobia|quentin|debt_ratio|<script", html)
    assert "not known to be" in cli(period_home, "audit", "--out", "v.html", code=2)["error"]
    cli(period_home, "verify", "b", "--checkpoint", "c", "--personal", "--out", "v.html")
    assert "chose its period and its sample" in (tmp_path / "v.html").read_text()
    assert re.search("zenobia.*debt_ratio", (tmp_path / "v.html").read_text(), re.DOTALL)
    sampled = made["period"]["sample"]["decisions"][0]["decision_id"]
    assert cli(period_home, "activity", "--subject", sampled, "--action", "read")["items"]


def test_any_result_is_a_page_or_dated_json_without_personal_data(live, cli, tmp_path):
    home = live.home
    [(id, sealed)] = book.sql(
        home, "SELECT id, sealed FROM decisions WHERE body LIKE '%decline%' LIMIT 1"
    )
    value = json.loads(sealed)["reasons"][0]["value"]
    cli(home, "audit", "--out", "all.json")
    saved = json.loads((tmp_path / "all.json").read_text())
    assert saved["time"].startswith(day(0)[:4])
    assert cli(home, "audit", "--resume", "all.json", "--out", "all.json")["version"]
    cli(home, "checkpoint", "--out", "c")
    cli(home, "bundle", id, "--out", "b")
    for name in ("v.html", "v.json"):
        cli(home, "verify", "b", "--checkpoint", "c", "--out", name)
        assert not re.search(rf'[">]\s*{value}\s*["<]|decider', (tmp_path / name).read_text())
    cli(home, "receipt", id, "--out", "r")
    cli(home, "verify", "r", "--checkpoint", "c", "--validator", FIRST, "--out", "v.html", code=3)
    assert re.search("Incomplete.*signer-unproved", (tmp_path / "v.html").read_text(), re.DOTALL)
    book.register(home, book.loans(2), portfolio="<b>x")
    cli(home, "audit", "<b>x", "--since", day(0), "--out", "a.HTML")
    html = (tmp_path / "a.HTML").read_text()
    assert "&lt;b&gt;x" in html
    assert "<b>x" not in html


def test_without_a_seed_each_sample_is_another(period_home):
    with Client(period_home.path) as client:
        samples = [client.audit("loans", since=day(10), sample=1).period.sample for _ in range(2)]
    assert samples[0].seed != samples[1].seed


def test_http_python_and_a_remote_audit_agree(period_home, tmp_path):
    local = audit(period_home, "loans", Rescorer(), period=PERIOD, sample=SAMPLE).period
    asked = {"since": day(10), "until": day(19), "sample": 8, "seed": 4711}
    api, token = connect(period_home, "auditor")
    request = asked | {"subject": "loans", "validators": [FIRST, SECOND]}
    assert api.post("/v1/audit", json=request).json()["period"] == local.model_dump(mode="json")
    assert "server made this audit" in api.post("/v1/audit/report", json=request).text
    assert api.post("/v1/audit", json=request | {"validators": ["0x12"]}).status_code == 422
    modeller, _ = connect(period_home, "modeller")
    for path in ("/v1/audit", "/v1/audit/report"):
        assert modeller.post(path, json=request).status_code == 403
    with Remote("http://testserver", token, api._transport) as server:
        remote = audit_remote(server, AuditOptions("loans", period=PERIOD, sample=SAMPLE))
    assert remote.period == local
    assert any("Only the blocks that concern it" in limit for limit in remote.limits)

    with Client(period_home.path) as client:
        result = client.audit("loans", **asked | {"since": PERIOD.since.date()})
        client.bundle("Loans", tmp_path / "b", **asked)
        client.checkpoint(tmp_path / "c")
        checked = client.verify(tmp_path / "b", checkpoints=tmp_path / "c", **asked)
    assert (result.period, checked.period.sample) == (local, local.sample)
    for name, each in (("a", result), ("v", checked)):
        each.save(tmp_path / f"{name}.html")
        each.page.save(tmp_path / f"{name}.html")
        each.save(tmp_path / f"{name}.json")
        assert json.loads((tmp_path / f"{name}.json").read_text())["period"]["decisions"] == 50


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("audit --since 2030-01-01", "Name it"),
        ("audit nothing --since 2030-01-01", "no portfolio"),
        ("audit loans --since March", "Write the moment"),
        ("audit loans --since 2030-02-01 --until 2030-01-01", "before it starts"),
        ("audit loans --since 2030-01-01 --seed 3", "--sample"),
        ("audit loans --until 1960-01-01", "No decision can"),
        ("audit loans --since=", "is empty"),
        ("bundle loans --out b", "give a period"),
        ("audit loans --bundle b", "--since"),
        ("audit loans --since 2030-01-01 --bundle b --out b", "of their own"),
        ("audit --validator 0x1234", "40 hexadecimal"),
        ("verify b --log k --validator vera", "40 hexadecimal"),
        ("verify b --log k --seed 3", "both"),
    ],
)
def test_refusals(live, cli, line, said):
    assert said in cli(live.home, *line.split(), code=2)["error"]


def test_a_period_is_typed_again_as_it_was_meant():
    for ends in [("2030-03-01", "2030-03-31"), ("2030-03-01T00:00:00+02:00", None), (None, None)]:
        period = DecisionPeriod.parse(*ends)
        assert DecisionPeriod.parse(*period.typed()) == period


def test_a_period_on_a_shared_node_whose_later_blocks_were_mined_again(open_home, anvil):
    home, member = open_home(node=anvil), open_home(node=anvil, deploy=False)
    book.register(home, book.loans(2))
    invitation = consortium.invite(home, consortium.status(member).address, "admin")
    consortium.attach(member, invitation.model_dump_json().encode())
    book.register(member, book.loans(2), portfolio="the member's own")
    before = anvil("evm_snapshot")
    book.register(home, book.loans(5))
    checkpoint(home)
    anvil("evm_revert", before)
    anvil("anvil_mine", 3)
    book.register(home, book.loans(7))
    packed = pack_period(home, "loans", days(-1, 1), None)
    assert packed.period.undone
    assert codes(verify(packed, packed.checkpoint)) == ("verified",)
    assert codes(audit(home, "loans", period=days(-1, 1))) == ("verified",)
    cut = packed.model_copy(update={"period": packed.period.model_copy(update={"undone": ()})})
    assert codes(verify(cut.with_digest(), packed.checkpoint)) == ("failed", "period-incomplete")
