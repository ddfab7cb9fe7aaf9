"""Kills an operation after each of its durable steps in turn: python -m support.crashing HOME MODEL

Each try runs in a fork, so that the libraries are imported once. After each kill another fork does
what a user would, which is to run the operation again, and checks the outcome.
"""

import gc
import itertools
import json
import os
import shutil
import signal
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import httpx
import psycopg
from sqlalchemy import Connection

from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.chain.embedded import EmbeddedChain
from scoretrail.ledger.chain.node import Node
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure, portfolios
from scoretrail.pipeline import development
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training import runs
from support import book, service
from support.checks import audit

CLIENT = httpx.Client(headers={"Connection": "close"})
NEW = book.loans(4, seed=3, start=9000)
CHANGED = [{"loan_id": f"L00000{n}", "income": "5"} for n in range(4)]


def operations(model_id):
    """For each: the operation, and what must hold once it has run to its end."""
    return {
        "register": (
            lambda h: book.register(h, NEW),
            lambda h: portfolios.show(h, "loans").records == 604,
        ),
        "amend": (
            lambda h: book.register(h, CHANGED, amend=True),
            lambda h: portfolios.show(h, "loans").amendments == 4,
        ),
        "train": (
            book.train,
            lambda h: {run.state for run in catalogue.runs(h)} <= {"finished", "failed"},
        ),
        "approve": (
            lambda h: service.approve(h, model_id, cutoff="0.5"),
            lambda h: reviews.live(h, "loans").approval.policy.cutoff == 0.5,
        ),
        "decide": (
            lambda h: (service.decide(h, NEW, "retry"), anchor(h)),
            lambda h: listing(h, "loans", 1)[0].number == 44,
        ),
        "erase": (
            lambda h: erasure.erase(
                h, "loans", erasure.ErasureRequest(keys=[["L000001"]]), "lender"
            ),
            lambda h: not book.files_holding(h, b"L000001"),
        ),
        "rotate": (
            lambda h: rotate(h, "admin"),
            lambda h: book.register(h, CHANGED, amend=True).amended == 4,
        ),
    }


def die_after(step):
    steps = itertools.count(1)

    def counted(function):
        def run(*arguments):
            result = function(*arguments)
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return run

    durable = (Connection, "commit"), (EmbeddedChain, "send"), (Node, "send"), (Path, "replace")
    for owner, name in durable:
        setattr(owner, name, counted(getattr(owner, name)))
    runs.JobProgress._save = lambda _: None  # Progress is no step that anything depends on.


def learn_once():
    """Learning writes nothing, and each try gives it the same loans. So its result is kept."""
    develop, trials, results = development.develop, [], []

    class Recording(Progress):
        trial = staticmethod(trials.append)

    def recalled(data, plan, progress, *others):
        if not results:
            results.append(develop(data, plan, Recording(), *others))
        for trial in trials:
            progress.trial(trial)
        return results[0]

    development.develop = recalled


@contextmanager
def copied(template):
    """A copy of the home, with a copy of its database. A node is wound back afterwards."""

    def node(method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return CLIENT.post(node_url, json=request).json()["result"]

    path = shutil.copytree(template, template.with_name("crashed"))
    url, node_url = (os.environ.get(f"SCORETRAIL_{name}_URL") for name in ("DATABASE", "NODE"))
    if url is None:
        yield path, Backends()
    else:
        server, _, name = url.rpartition("/")
        with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
        moment = node("evm_snapshot")
        yield path, Backends(database_url=f"{url}_copy", node_url=node_url)
        assert node("evm_revert", moment)
        with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name}_copy WITH (FORCE)")
    shutil.rmtree(path)


def forked(copy, action):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        with Home(*copy) as home:
            home.relay.batch_size = lambda: 2
            action(home)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def try_once(template, operation, holds, step):
    """Whether the operation was killed."""

    def recover(home):
        operation(home)
        assert holds(home)
        assert audit(home).findings == ()

    with copied(template) as copy:
        code = forked(copy, lambda home: (die_after(step), operation(home)))
        assert code in (0, -signal.SIGKILL)
        assert forked(copy, recover) == 0, f"after step {step}"
    return code != 0


if __name__ == "__main__":
    kills = {}
    learn_once()
    with copied(Path(sys.argv[1])) as copy, Home(*copy) as warm:
        # So that no fork has anything to import. Training is first, to see the loans as they were.
        each = operations(sys.argv[2])
        for operation, _ in (each.pop("train"), *each.values()):
            operation(warm)
        audit(warm)
    gc.freeze()
    for name, (operation, holds) in operations(sys.argv[2]).items():
        survived = (
            n for n in itertools.count(1) if not try_once(Path(sys.argv[1]), operation, holds, n)
        )
        kills[name] = next(survived) - 1
    print(json.dumps(kills))
