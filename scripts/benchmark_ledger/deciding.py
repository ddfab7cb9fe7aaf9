"""Decisions with the `auto` model, and their bundles."""

import csv
import itertools
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from bench import FLAGS, latencies, loans, percentiles, run, say, serving, tape

from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.services.deciding.decision_service import DecisionService

_PEER = """
import sys, time, pandas
from autogluon.tabular import TabularPredictor
data, target = pandas.read_csv(sys.argv[1]).drop(columns="ID"), "default_payment_next_month"
model = TabularPredictor(target, eval_metric="roc_auc", path=sys.argv[2], verbosity=0)
model.fit(data, presets="medium_quality", excluded_model_types=["NN_TORCH", "FASTAI"])
model.persist()
for row in range(300):
    applicant = data.iloc[[row]].drop(columns=target)
    started = time.perf_counter()
    model.predict_proba(applicant)
    print(1000 * (time.perf_counter() - started))
"""


def deciding(scratch, options):
    home, file = scratch / "home", options.taiwan or tape(scratch / "t.csv", loans(30_000))
    with file.open(newline="") as text:
        rows = list(csv.DictReader(text))
    run(home, "import", file, *FLAGS)
    model = run(home, "train", "p").answer["model_id"]
    run(home, "users", "add", "validator", "--role", "validator", "--key-file", scratch / "key")
    run(home, "approve", model, "--cutoff", "0.25", "--key-file", scratch / "key")
    if options.peers:
        peer = subprocess.run(
            [options.peers, "-c", _PEER, file, scratch / "peer"], capture_output=True, check=True
        )
        say(
            "AutoGluon's predict_proba, one row: p50 {:.1f} ms, p99 {:.1f} ms".format(
                *percentiles(map(float, peer.stdout.split()))
            )
        )
    declined = _in_process(home, rows)
    _over_http(home, rows)
    many = tape(scratch / "many.csv", itertools.islice(itertools.cycle(rows), 100_000))
    run(home, "checkpoint", "--out", scratch / "checkpoint")
    run(home, "bundle", declined, "--out", scratch / "bundle")
    say(
        "checking a decision's bundle: "
        f"{run(home, 'verify', scratch / 'bundle', '--checkpoint', scratch / 'checkpoint')}"
    )
    cost = run(home, "decide", "p", many, "--out", scratch / "decisions.csv")
    say(f"a file of 100,000, of which {cost.answer['decline']:,} declined: {cost}")


def _in_process(path, rows):
    with Home(path) as home:
        decision_service = DecisionService(home)
        made = list(decision_service.decide("p", tape_of(rows[:2000]), "benchmark"))
        for outcome in ("approve", "decline"):
            chosen = [
                rows[row.number - 1] for row, decision in made if decision.decision == outcome
            ]
            times = latencies(
                lambda row: list(decision_service.decide("p", tape_of([row]), "benchmark")),
                chosen[:300],
            )
            say(
                "one decision in process, stored ({}): p50 {:.1f} ms, p99 {:.1f} ms".format(
                    outcome, *times
                )
            )
    return next(decision.decision_id for _, decision in made if decision.reasons)


def _over_http(home, rows):
    token = run(home, "users", "add", "decider", "--role", "decider").answer["token"]
    with (
        serving(home) as url,
        httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120
        ) as client,
    ):

        def decide(row):
            started = time.perf_counter()
            client.post("/v1/portfolios/p/decisions", json={"records": [row]}).raise_for_status()
            return 1000 * (time.perf_counter() - started)

        decide(rows[0])
        for clients in (1, 8):
            started = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                median, slow = percentiles(pool.map(decide, rows[:1500]))
            rate = 1500 / (time.perf_counter() - started)
            say(
                f"over HTTP, {clients} at a time: {rate:.0f} a second, p50 {median:.1f} "
                f"ms, p99 {slow:.1f} ms"
            )
