"""A message refers to a request's field, and each way in has its own words for that."""

import pickle

import pytest

from scoretrail.api import Client
from scoretrail.ledger.admin import users
from scoretrail.ledger.errors import BadInput, Conflict, IntegrityFailure, Problem
from scoretrail.ledger.messages import Message, Option, revision
from scoretrail.pipeline.services.training import jobs
from support import book, service
from support.dated_book import ROLES, Habits, tape_of
from support.server import serving

RECORDS = "/v1/portfolios/loans/records"


def with_a_word(rows):
    """The word looks like a flag and like a template, and must pass for neither."""
    return [rows[0] | {"income": "--amend {x}"}, *rows[1:]]


def test_an_error_keeps_its_parts_and_its_fields_when_pickled():
    advice = Message("Give {stating}.", stating=revision(Option("fact", "closed on.lag=180")))
    problem = Problem(row=2, message=Message("needs {switch.amend}"))
    error = pickle.loads(pickle.dumps(Conflict(advice, [problem], field="window")))
    assert str(error) == (
        "Give `scoretrail portfolios revise PORTFOLIO --fact 'closed on.lag=180'`.\n"
        "  row 2: needs --amend"
    )
    assert (type(error), error.field, error.advised) == (Conflict, "window", ("fact", "amend"))
    assert error.problems[0].message.parts == ("needs ", Option("amend", True))
    failure = IntegrityFailure.of("batch-altered", "abc", "It was changed.")
    assert str(pickle.loads(pickle.dumps(failure))) == str(failure)


def test_each_way_in_words_a_rows_problem_and_leaves_the_users_text(home, cli, connect, tmp_path):
    book.register(home, book.loans(50))
    rows = with_a_word(book.loans(3, start=100))

    said = cli(
        home, "import", book.write(tmp_path / "in.csv", rows), "--portfolio", "loans", code=2
    )
    assert "use --skip-invalid to" in said["error"]
    assert said["problems"][0]["message"].endswith("give --missing '--amend {x}'")
    assert (said["field"], said["advised"]) == (None, ["skip_invalid", "missing"])

    api = connect(home)
    said = api.post(RECORDS, json={"records": rows}).json()
    assert "use `skip_invalid: true` to" in said["detail"]
    assert said["problems"][0]["message"].endswith('give `missing: "--amend {x}"`')
    assert said["advised"] == ["skip_invalid", "missing"]
    done = api.post(RECORDS, json={"records": rows, "skip_invalid": True}).json()
    assert done["problems"] == done["records"][0]["problems"] == said["problems"]

    with Client(home.path) as client:
        with pytest.raises(BadInput, match="use `skip_invalid=True` to") as refusal:
            client.register("loans", rows)
        assert refusal.value.advised == ("skip_invalid", "missing")
        [problem] = client.register("loans", rows, skip_invalid=True).problems
        assert problem.message.endswith("give `missing='--amend {x}'`")


def test_an_imports_remark_names_the_route_over_http(home, connect):
    book.register(home, book.loans(50))
    rows = [row | {"status": "odd"} for row in book.loans(3, start=100)]
    remarks = connect(home).post(RECORDS, json={"records": rows}).json()["remarks"]
    assert "with `PUT /v1/portfolios/{portfolio}/schema`, and `bad`, `good`" in remarks[-1]


def test_the_field_at_fault_is_named_whoever_finds_the_fault(home, cli, connect):
    book.register(home, book.loans(50))
    api = connect(home)
    assert api.post("/v1/portfolios/loans/jobs", json={"window": 0}).json()["field"] == "window"
    assert cli(home, "train", "loans", "--window", "9999", code=2)["field"] == "window"
    said = cli(home, "portfolios", "revise", "loans", "--exclude", "incme", code=2)
    assert (said["field"], said["error"][:23]) == ("exclude", "--exclude names 'incme'")
    with Client(home.path) as client, pytest.raises(BadInput) as refusal:
        client.train("loans", window=0)
    assert refusal.value.field == "window"


def test_a_jobs_error_is_stored_with_its_parts_and_an_earlier_one_as_it_is(home, connect):
    book.register(home, tape_of(Habits(months=5), 100), roles=ROLES)
    with Client(home.path) as client, pytest.raises(BadInput, match="a shorter `window`"):
        client.train("loans", window=12)
    [job], api = jobs.listing(home), connect(home)
    assert job.error.endswith("Give a shorter --window.")
    shown = api.get(f"/v1/jobs/{job.job_id}").json()
    assert (shown["error"][-24:], shown["advised"]) == ("Give a shorter `window`.", ["window"])
    book.sql(home, "UPDATE jobs SET error = ?", "Give a shorter --window.")
    assert api.get(f"/v1/jobs/{job.job_id}").json()["error"] == "Give a shorter --window."


def test_a_server_answers_the_client_and_the_command_line_in_their_own_words(
    trained, cli, tmp_path
):
    home, token = trained.home, users.add(trained.home, "admin", "admin").token
    service.enrol(home)
    (tmp_path / "key").write_text(service.key_of("validator").hex())
    with serving(home) as url, Client(url, token) as client:
        remote = "--key-file", "key", "--url", url, "--token", token
        said = cli(home, "approve", trained.model_id, *remote, code=2)
        assert (said["field"], "as --cutoff 0.25 or" in said["error"]) == ("cutoff", True)
        with pytest.raises(BadInput, match=r"as `cutoff='0\.25'` or") as refusal:
            client.model(trained.model_id).approve(tmp_path / "key")
        assert refusal.value.field == "cutoff"
