"""Searches on a real Dask cluster."""

from functools import partial

import pytest
from distributed import Client, LocalCluster

from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.tape import tape_of
from scoretrail.pipeline.core.executor import open_executor
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.related import aggregation
from scoretrail.pipeline.related.candidates import candidates_of
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.loans.related import related_loans
from scoretrail.pipeline.services.prediction import Predictor
from support import book, related_book

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


def test_a_cluster_gives_the_same_model_as_local_cores(trained):
    settings = {"extras": "always", "trees": 40}
    with LocalCluster(
        n_workers=1, threads_per_worker=2, worker_dashboard_address="127.0.0.1:0", **LOOPBACK
    ) as cluster:
        with Home(trained.home.path, Backends(dask_address=cluster.scheduler_address)) as home:
            remote = book.train(home, recipe="auto", settings=settings)
        with Client(cluster, set_as_default=False) as client:
            [executed] = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    local = book.train(trained.home, recipe="auto", settings=settings)
    trials = catalogue.run(trained.home, catalogue.model(trained.home, remote).run_id).trials
    assert executed > len(trials) > 0
    here, there = (
        [
            pd
            for _, pd in Predictor.open(trained.home, id).score(
                trained.home, tape_of(trained.loans)
            )
        ]
        for id in (local, remote)
    )
    assert here == there


def test_a_cluster_with_no_worker_fails_the_run_and_says_so(trained):
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Home(trained.home.path, Backends(dask_address=cluster.scheduler_address)) as home,
        pytest.raises(Unavailable, match="no worker"),
    ):
        book.train(home)
    assert catalogue.runs(trained.home)[-1].state == "failed"


def test_aggregates_are_computed_on_the_cluster_by_partitions(home, monkeypatch):
    related_book.register(home, related_book.lender(200))
    snapshot = book.snapshot(home, needs_outcome=False)
    table = snapshot.tables["earlier_loans"].table
    loans = related_loans(snapshot, {table.name: table})
    aggregates = candidates_of(table, loans.of(table.name))
    whole = loans.frame(aggregates)
    monkeypatch.setattr(aggregation, "PARTITION_BYTES", 10_000)
    with LocalCluster(
        n_workers=1, processes=False, worker_dashboard_address="127.0.0.1:0", **LOOPBACK
    ) as cluster:
        with open_executor(Progress(), cluster.scheduler_address) as executor:
            assert loans.frame(aggregates, partial(executor.each, portable=True)).equals(whole)
        assert cluster.workers[0].state.executed_count > 3
