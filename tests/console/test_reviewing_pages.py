"""A validator's and an auditor's work: policies, tests, and following the chain to its subjects."""

import html
import re
import shlex

from scoretrail.api.console import graph
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.queries import explorer, lookup
from scoretrail.ledger.queries.lineage import lineage
from scoretrail.ledger.records import erasure
from support import book, service

WORDS = 'Your "debt"; it\'s $(high) = bad'


def heading(visitor, model_id):
    return re.sub("<.*?>", "", visitor.get(f"/models/{model_id}").text.partition("</h1>")[0][-300:])


def test_the_command_on_the_page_signs_exactly_the_policy_that_was_chosen(
    live, visit, cli, tmp_path
):
    (tmp_path / "validator.key").write_text(service.key_of("validator").hex())
    visitor, path = visit(live.home, "validator"), f"/models/{live.model_id}/review"
    assert 'name="refer_from" value="30%"' in visitor.get(path).text
    for fields, expected in [
        (
            {"refer_from": "0.2", "wording:debt_ratio": WORDS, "note": "-x"},
            ("0.2", {"debt_ratio": WORDS}),
        ),
        ({}, (None, {})),
    ]:
        page = visitor.send_form(path, {"cutoff": "35.5%", **fields}).text
        words = shlex.split(html.unescape(re.search("<code>scoretrail (approve .*?)<", page)[1]))
        assert words[-2:] == ["--url", "http://testserver"]
        policy = cli(live.home, *words[:-2])["policy"]
        assert (policy["cutoff"], policy["refer_from"], policy["wording"]) == ("0.355", *expected)
    history = visitor.get(f"/models/{live.model_id}").text
    assert (history.count("A new policy"), "and refers from 20%" in history) == (2, True)


def test_each_way_out_of_service_is_told_apart_and_needs_a_confirmation(live, visit, clock):
    home, first, visitor = live.home, live.model_id, visit(live.home, "validator")
    second = book.train(home, seed=1)
    assert "Not reviewed" in heading(visitor, second)
    service.approve(home, second, cutoff="0.3")
    assert ("Replaced" in heading(visitor, first), "Live" in heading(visitor, second)) == (
        True,
        True,
    )
    assert (
        f'Model <span class="hash"><a href="/models/{second}"'
        in visitor.get(f"/models/{first}").text
    )

    replaced = reviews.live(home, "loans").approval.review_id
    fields = {"reason": "Drift", "confirm": "true", "live": replaced}
    for wrong in ({"confirm": None}, {"live": "0" * 64}):
        sent = {name: value for name, value in (fields | wrong).items() if value}
        assert visitor.send_form(f"/models/{first}/rollback", sent).status_code in (409, 422)
    visitor.send_form(f"/models/{first}/rollback", fields)
    assert reviews.live(home, "loans").model_id == first
    stale = visitor.send_form(f"/models/{first}/retirement", fields)  # From before the rollback.
    assert "The live model has changed meanwhile" in stale.text
    fields["live"] = re.search('name="live" value="(.*?)"', stale.text)[1]
    visitor.send_form(f"/models/{first}/retirement", fields)
    assert "Retired" in heading(visitor, first)
    service.approve(home, first, approve=False)
    assert "Rejected" in heading(visitor, first)
    clock(days=400)
    assert "Expired" in heading(visit(home, "auditor"), second)


def test_a_comparison_and_a_validation_show_their_tests(live, visit, cli):
    home, visitor = live.home, visit(live.home, "validator")
    other = book.train(home, settings={"exclude": ["debt_ratio"]})
    book.register(home, book.loans(400, start=1000))
    compared = visitor.get("/comparison", params={"model": [live.model_id, other]}).text
    assert "best" not in compared
    test = visitor.get(re.search('data-load="(.*?)"', compared)[1]).text
    assert cli(home, "compare", live.model_id, other)["finding"] in html.unescape(test)
    result = visitor.opened(visitor.send_form(f"/models/{other}/validations")).text
    assert "The live model ranks the loans that neither saw better" in result
    assert (
        "/validations/" in visitor.get(f"/models/{other}/validations").text.partition("<tbody>")[2]
    )


def test_monitoring_takes_a_period(live, visit):
    visitor, path = visit(live.home, "auditor"), f"/models/{live.model_id}/monitoring"
    assert "Trend" in visitor.get(f"{path}?since=2020-01-01").text
    assert "no decision in this period" in visitor.get(f"{path}?until=2020-01-01").text


def test_a_model_whose_evidence_failed_is_green_nowhere(live, visit):
    visitor, pages = (
        visit(live.home),
        ("/", "/models", "/portfolios/loans", f"/models/{live.model_id}"),
    )
    assert all("</span> Live<" in visitor.get(path).text for path in pages)
    book.sql(
        live.home, "UPDATE records SET content = replace(content, 'L0', 'X0') WHERE position = 9"
    )
    visitor.send_form("/audit")
    assert all("Suspended: source failed" in visitor.get(path).text for path in pages)
    review, policy = f"/models/{live.model_id}/review", {"cutoff": "40%", "refer_from": "30%"}
    assert 'name="despite_failures"' in visitor.get(review).text
    assert "--key-file" not in visitor.send_form(review, policy).text
    assert (
        "--despite-failures --key-file"
        in visitor.send_form(review, policy | {"despite_failures": "true"}).text
    )


def test_blocks_name_people_and_lead_to_their_decisions_and_records(live, visit):
    home, visitor = live.home, visit(live.home, "auditor")
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L005001"]]), "privacy")
    blocks = "".join(visitor.get(f"/chain/{n}").text for n in range(explorer.head(home).block + 1))
    assert not re.search("<dd>\\s*1[0-9]{9}\\s*<", blocks)
    for words in (">loans</a> by privacy", "by modeller", "by validator", "this installation"):
        assert words in blocks
    assert re.search("<code>role</code></dt>\\s*<dd>\\s*validator", blocks)
    links = re.findall('href="(/lineage/.{64})#parts"', visitor.get("/chain").text)
    found = [re.findall('<li>.*?href="/(\\w+)/', visitor.get(link).text) for link in links[:4]]
    assert found == [["decisions"], ["records"], ["records"], ["decisions"] * 25]


def test_a_group_opens_its_own_batches_and_a_record_shows_the_version_that_was_used(home, visit):
    rows = book.loans(320)
    for start in range(0, 320, 80):
        book.register(home, rows[start : start + 80])
    model_id = book.train(home)
    book.register(home, [rows[0] | {"income": "123"}], amend=True)
    anchor(home)
    visitor, uid = visit(home), lookup.locate(home, "loans", ["L000000"])
    group = re.search(
        'href="([^"]*)#parts"[^>]*aria-label="Batches 4', visitor.get(f"/lineage/{model_id}").text
    )
    assert visitor.get(group[1]).text.count("80 records</li>") == 4
    record = visitor.get(f"/records/{uid}").text
    assert re.search("Version 1</a> <span[^>]*>Amended since", record)
    assert f"income: {rows[0]['income']} → 123" in record
    nodes = {node.kind: node for node in lineage(home, uid).nodes}
    assert set(nodes["snapshot"].sources) == {nodes["batch"].id, nodes["schema"].id}


def test_no_link_of_a_lineage_runs_behind_a_box(live, visit, cli):
    book.register(live.home, [live.loans[0] | {"income": "1"}, *book.loans(90, 3, 900)], amend=True)
    cli(live.home, "validate", live.model_id)
    uid = lookup.locate(live.home, "loans", ["L000000"])
    drawn = visit(live.home).get(f"/lineage/{uid}").text.split("</svg>")[0]
    boxes = [tuple(map(int, each)) for each in re.findall(r"translate\((\d+) (\d+)\)", drawn)]
    crossings = [(int(x), int(y)) for x, y in re.findall(r"L(\d+) (\d+)C", drawn)]
    assert crossings
    assert not set(crossings) & {(x + graph.WIDTH, y + graph.HEIGHT // 2) for x, y in boxes}
    assert len(set(boxes)) == len(boxes)


def test_a_rejection_keeps_its_note_and_a_slip_is_told_in_the_forms_words(live, visit):
    visitor, model = visit(live.home), f"/models/{live.model_id}"
    shown = visitor.send_form(f"{model}/review", {"reject": "true", "note": "Unfair"}).text
    assert f"reject {live.model_id} --note Unfair --key-file" in shown
    assert "no model decides" in shown
    shown = visitor.send_form(f"{model}/review", {"cutoff": "25"}).text
    assert "Write 25% with its sign" in shown
    assert "rules.cutoff" not in shown
    assert "Write 60% with its sign" in visitor.get(f"{model}/cutoffs?lgd=60&margin=1%").text
    period = "since=2020-02-01&until=2020-01-01"
    assert "before it starts" in visitor.get(f"{model}/monitoring?{period}").text
    shown = visitor.send_form("/runs", {"portfolio": "loans", "exclude": "incme"}).text
    assert "there is no such column" in shown
    assert len(book.sql(live.home, "SELECT id FROM jobs")) == 1


def test_a_whole_policy_is_not_shown_as_a_cut_off_and_its_form_drops_nothing(
    lender, visit, cli, tmp_path
):
    (tmp_path / "validator.key").write_text(service.key_of("validator").hex())
    signed = lender.approve(wording={"enquiries": "Your enquiries", "amount": "The amount"}).policy
    visitor, path = visit(lender.home, "validator"), f"/models/{lender.main}"
    assert "also has 2 rules, 1 segment, 1 shadow model" in visitor.get(path).text
    form = visitor.get(f"{path}/review").text
    fields = dict(re.findall('name="(cutoff|wording:[^"]*)" value="([^"]*)"', form))
    page = visitor.send_form(f"{path}/review", fields).text
    assert "kept from the policy that was last in service: rules, segments" in page
    words = shlex.split(html.unescape(re.search("<code>scoretrail (approve .*?)<", page)[1]))
    cli(lender.home, *words[:-2], "--no-trial")
    assert reviews.live(lender.home, "loans").approval.policy == signed
    retiring = visitor.get(f"/models/{lender.returning}/retirement").text
    assert "“returning” are referred to a person" in retiring
