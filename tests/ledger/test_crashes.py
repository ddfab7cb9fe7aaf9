"""Real processes, killed or side by side, on one home."""

import json
from types import SimpleNamespace

from scoretrail.ledger.backends import Backends
from scoretrail.ledger.home import Home
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training import jobs
from support import book
from support.checks import audit
from support.server import start
from support.tools import until


def test_an_import_that_is_killed_completes_when_run_again(home, cli, tmp_path):
    arguments = ["import", book.write(tmp_path / "t.csv", book.loans(8000)), "--portfolio", "p"]
    with start(home, *arguments, *book.FLAGS) as process:
        until(lambda: home.chain.head()[0] >= 6)
        process.kill()
    assert book.sql(home, "SELECT count(*) FROM outbox") != [(0,)]
    assert cli(home, *arguments)["received"] == 8000
    result = audit(home)
    assert (result.verdict, result.checked["record"], result.checked["batch"]) == (
        "verified",
        8000,
        8,
    )


def test_processes_that_start_one_new_home_together_register_each_row_once(tmp_path):
    rows = book.loans(900)
    files = [book.write(tmp_path / f"{n}.csv", rows[n * 200 : n * 200 + 500]) for n in range(3)]
    new = SimpleNamespace(path=tmp_path / "new", backends=Backends())
    running = [start(new, "import", f, "--portfolio", "p", *book.FLAGS) for f in files]
    answers = [json.loads(process.communicate()[0]) for process in running]
    assert sum(answer["registered"] for answer in answers) == 900
    with Home(tmp_path / "new") as home:
        assert audit(home).checked["record"] == 900


def test_a_training_that_is_killed_ends_on_chain_as_failed(trained):
    home = trained.home
    with start(home, "train", "loans", "--recipe", "bacs", "--effort", "paper") as process:
        until(
            lambda: [run for run in catalogue.runs(home) if run.state == "started" and run.started]
        )
        process.kill()
    run = catalogue.runs(home)[-1]
    assert (run.state, run.error) == ("failed", "The process that ran it stopped.")
    assert run.ended.block > run.started.block
    assert jobs.listing(home)[0].state == "failed"
    assert audit(home).verdict == "verified"
