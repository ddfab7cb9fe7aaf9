"""Several servers, workers and clients on one home."""

import os
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from sqlalchemy import text

from scoretrail.ledger.admin import users
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records.imports import ImportOptions, Watcher, import_tape
from scoretrail.ledger.store import versions
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training import jobs
from scoretrail.pipeline.services.training.job import TrainingRequest
from support import book, service
from support.checks import audit
from support.server import serving, start
from support.tools import until


@pytest.mark.real_parts
def test_fifty_clients_on_two_servers_register_each_uid_once_and_share_transactions(home):
    rows = book.loans(201)
    book.register(home, rows[:1])
    tokens = [users.add(home, f"client{n}", "provider").token for n in range(50)]
    with (
        serving(home, "--no-worker") as one,
        serving(home, "--no-worker") as other,
        httpx.Client(timeout=120) as http,
    ):

        def client(n):
            url = f"{(one, other)[n % 2]}/v1/portfolios/loans/records"
            own = rows[1 + 4 * n : 5 + 4 * n] + random.Random(n).sample(rows, 3)
            # One in ten also sends a conflict, which must not spoil the batch that it would share.
            own += [rows[0] | {"income": "1"}] * (n % 10 == 0)
            headers = {"Authorization": f"Bearer {tokens[n]}"}
            return [(n, http.post(url, json={"records": [row]}, headers=headers)) for row in own]

        with ThreadPoolExecutor(50) as pool:
            answers = [each for made in pool.map(client, range(50)) for each in made]
    assert Counter(answer.status_code for _, answer in answers) == {201: 200, 409: 155}
    accepted = {a.json()["records"][0]["uid"]: n for n, a in answers if a.status_code == 201}
    assert len(accepted) == 200
    for uid, n in list(accepted.items())[::10]:
        assert lookup.show(home, uid).versions[0].by == f"client{n}"
    result = audit(home)
    assert (result.verdict, result.checked["record"]) == ("verified", 201)
    assert result.checked["batch"] < 100


@pytest.mark.real_parts
def test_decisions_go_on_while_a_file_is_checked(home):
    book.register(home, book.loans(400))
    service.enrol(home)
    service.approve(home, book.train(home))
    made = []

    class Deciding(Watcher):
        def classified(self, result):
            made.extend(pool.submit(service.decide, home, book.loans(1)).result(timeout=60))

    with ThreadPoolExecutor(1) as pool:
        import_tape(
            home, "loans", tape_of(book.loans(2, start=400)), ImportOptions(), "x", Deciding()
        )
    anchor(home)
    result = audit(home)
    assert (result.verdict, result.checked["record"]) == ("verified", 402)
    assert result.checked["decision"] == len(made) == 2


def test_on_postgresql_others_write_while_an_import_is_stored(open_home, monkeypatch):
    home, add, seen = open_home(postgres=True), versions.add, []

    def aside():
        with home.database.writing("no-manifest") as db:
            return db.scalar(text("SELECT count(*) FROM manifests"))

    def adding(*arguments):
        add(*arguments)
        seen.append(pool.submit(aside).result(timeout=60))

    monkeypatch.setattr(versions, "add", adding)
    with ThreadPoolExecutor(1) as pool:
        book.register(home, book.loans(2))
    assert seen == [0]


def test_a_killed_workers_job_is_taken_up_by_another_and_published_once(open_home):
    home = open_home(postgres=True)
    book.register(home, book.loans(400))
    job = jobs.submit(
        home, "loans", TrainingRequest(recipe="scorecard", effort="quick"), "modeller"
    )
    with ExitStack() as stack:
        first = stack.enter_context(start(home, "worker"))
        stack.callback(first.kill)
        until(lambda: jobs.show(home, job.job_id).run_id)
        first.kill()  # Its subprocess lives on, and tries to publish too.
        first.wait()
        jobs.reap(home)
        second = stack.enter_context(start(home, "worker"))
        stack.callback(os.kill, second.pid, signal.SIGTERM)
        model_id = until(lambda: jobs.show(home, job.job_id).model_id)
        again = jobs.submit_reproduction(home, model_id, "auditor")
        assert until(lambda: jobs.show(home, again.job_id).reproduction).outcome == "reproduced"
    assert second.returncode == 0
    assert [run.state for run in catalogue.runs(home)] == ["failed", "finished"]
    assert (audit(home).verdict, audit(home).checked["model"]) == ("verified", 1)
