import pytest
from web3 import Web3

R, M = "RecordRegistry", "ModelRegistry"
PORTFOLIO, SCHEMA, FIRST, SECOND, SNAPSHOT, RUN, MODEL, ACTOR, X = (
    bytes([n]) * 32 for n in range(1, 10)
)


@pytest.fixture(autouse=True)
def batches(admin):
    admin.send(R, "commitSchema", SCHEMA, PORTFOLIO, 1)
    for batch in (FIRST, SECOND):
        admin.send(R, "registerBatch", batch, PORTFOLIO, SCHEMA, X, [batch])


def snapshot(caller, batch, portfolio=PORTFOLIO):
    return caller.send(M, "commitSnapshot", SNAPSHOT, portfolio, batch, X, 1)


def test_a_snapshot_ends_at_a_batch_of_its_own_portfolio(admin):
    assert snapshot(admin, X) == snapshot(admin, X, portfolio=X) == "UnknownBatch"
    admin.send(R, "commitSchema", SCHEMA, X, 1)
    assert snapshot(admin, SECOND, portfolio=X) == "UnknownBatch"
    assert snapshot(admin, FIRST) is None
    assert snapshot(admin, FIRST) == "DuplicateId"


def test_a_run_or_an_export_needs_a_committed_snapshot(admin):
    assert admin.send(M, "startRun", RUN, SNAPSHOT, ACTOR) == "UnknownSnapshot"
    assert admin.send(M, "recordExport", X, SNAPSHOT, ACTOR) == "UnknownSnapshot"


@pytest.mark.parametrize("end", [("finishRun", MODEL, RUN, X, X), ("failRun", X, RUN)])
def test_a_run_ends_once_after_it_started(admin, end):
    snapshot(admin, SECOND)
    assert admin.send(M, *end) == "RunNotOpen"
    assert admin.send(M, "startRun", RUN, SNAPSHOT, ACTOR) is None
    assert admin.send(M, *end) is None
    assert admin.read(M, "runOf", RUN)[0] == (2 if end[0] == "finishRun" else 3)
    assert admin.send(M, "finishRun", X, RUN, X, X) == "RunNotOpen"
    assert admin.send(M, "failRun", X, RUN) == "RunNotOpen"
    assert admin.send(M, "startRun", RUN, SNAPSHOT, ACTOR) == "DuplicateId"


def test_only_the_modeller_who_started_a_run_ends_it(admin, stranger):
    assert snapshot(stranger, SECOND) == "AccessControlUnauthorizedAccount"
    snapshot(admin, SECOND)
    admin.send(M, "startRun", RUN, SNAPSHOT, ACTOR)
    admin.send(M, "grantRole", Web3.keccak(text="MODELLER_ROLE"), stranger.address)
    assert stranger.send(M, "finishRun", MODEL, RUN, X, X) == "NotRunSender"


def test_a_validation_needs_its_model_and_snapshot_and_a_model_a_new_id(admin):
    snapshot(admin, SECOND)
    for run in (RUN, X):
        admin.send(M, "startRun", run, SNAPSHOT, ACTOR)
    assert admin.send(M, "recordValidation", X, MODEL, SNAPSHOT) == "UnknownModel"
    admin.send(M, "finishRun", MODEL, RUN, X, X)
    assert admin.send(M, "finishRun", MODEL, X, X, X) == "DuplicateId"
    assert admin.send(M, "recordValidation", X, MODEL, X) == "UnknownSnapshot"
    assert admin.send(M, "recordValidation", X, MODEL, SNAPSHOT) is None
