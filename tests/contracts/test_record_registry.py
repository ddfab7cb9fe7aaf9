import random
from hashlib import sha256
from itertools import count

import pytest
from web3 import Web3

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import leaf

R = "RecordRegistry"
PORTFOLIO, OTHER, SCHEMA, ROOT, A, B, C = (bytes([n]) * 32 for n in range(1, 8))
UNKNOWN, REGISTERED, AMENDED, ERASED = range(4)
_IDS = count()


def fresh():
    return sha256(b"%d" % next(_IDS)).digest()


def register(caller, uids, portfolio=PORTFOLIO, schema=SCHEMA):
    return caller.send(R, "registerBatch", fresh(), portfolio, schema, ROOT, uids)


def amend(caller, uids, versions, portfolio=PORTFOLIO):
    return caller.send(R, "amendBatch", fresh(), portfolio, SCHEMA, ROOT, uids, versions)


def erase(caller, uids, portfolio=PORTFOLIO):
    return caller.send(R, "eraseRecords", fresh(), portfolio, uids)


@pytest.fixture(autouse=True)
def opened(admin):
    assert admin.send(R, "commitSchema", SCHEMA, PORTFOLIO, 1) is None


def test_a_duplicate_of_an_earlier_batch_reverts_the_whole_batch(admin):
    assert register(admin, [A]) is None
    assert register(admin, [B, A]) == "DuplicateRecord"
    assert admin.read(R, "recordOf", A) == [REGISTERED, 1, admin.address]
    assert admin.read(R, "recordOf", B)[0] == UNKNOWN


def test_a_duplicate_inside_one_batch_reverts(admin):
    assert register(admin, [A, B, A]) == "DuplicateRecord"


def test_a_batch_needs_records_a_portfolio_its_current_schema_and_a_new_id(admin):
    assert register(admin, []) == erase(admin, []) == "EmptyBatch"
    assert register(admin, [A], portfolio=OTHER) == "UnknownPortfolio"
    assert register(admin, [A], schema=OTHER) == "StaleSchema"
    assert admin.send(R, "registerBatch", C, PORTFOLIO, SCHEMA, ROOT, [A]) is None
    assert admin.send(R, "registerBatch", C, PORTFOLIO, SCHEMA, ROOT, [B]) == "DuplicateBatch"


def test_schema_versions_follow_one_another(admin):
    assert admin.send(R, "commitSchema", A, PORTFOLIO, 1) == "WrongSchemaVersion"
    assert admin.send(R, "commitSchema", A, PORTFOLIO, 3) == "WrongSchemaVersion"
    assert admin.send(R, "commitSchema", A, PORTFOLIO, 2) is None
    assert admin.read(R, "schemaOf", PORTFOLIO) == [A, 2]


def test_an_account_with_no_role_writes_nothing(admin, stranger):
    register(admin, [A])
    refused = "AccessControlUnauthorizedAccount"
    assert stranger.send(R, "commitSchema", A, OTHER, 1) == refused
    assert register(stranger, [B]) == amend(stranger, [A], [2]) == erase(stranger, [A]) == refused


def test_a_second_provider_can_add_records_but_not_touch_the_firsts(admin, stranger):
    admin.send(R, "grantRole", Web3.keccak(text="PROVIDER_ROLE"), stranger.address)
    register(admin, [A])
    assert register(stranger, [A]) == "DuplicateRecord"
    assert amend(stranger, [A], [2]) == erase(stranger, [A]) == "NotRecordProvider"
    assert stranger.send(R, "commitSchema", A, PORTFOLIO, 2) == "NotPortfolioOwner"
    assert register(stranger, [B]) is None


def test_a_record_stays_in_its_portfolio(admin):
    admin.send(R, "commitSchema", SCHEMA, OTHER, 1)
    register(admin, [A])
    assert amend(admin, [A], [2], OTHER) == erase(admin, [A], OTHER) == "WrongPortfolio"
    assert amend(admin, [A], [2, 3]) == "LengthMismatch"


def test_a_batch_of_amendments_passes_whole_or_not_at_all(admin):
    register(admin, [A, B, C])
    erase(admin, [C])
    assert amend(admin, [A, B], [2, 3]) == amend(admin, [A, A], [2, 2]) == "WrongVersion"
    assert amend(admin, [A, B], [2, 1]) == amend(admin, [A, B], [2, 0]) == "WrongVersion"
    assert amend(admin, [A, C, B], [2, 2, 2]) == "IllegalTransition"
    assert admin.read(R, "recordOf", A)[:2] == [REGISTERED, 1]
    assert amend(admin, [A, B, A], [2, 2, 3]) is None
    assert [admin.read(R, "recordOf", uid)[:2] for uid in (A, B)] == [[AMENDED, 3], [AMENDED, 2]]


@pytest.mark.parametrize(("beyond", "passes"), [(0, True), (1 << 32, False), (1 << 255, False)])
def test_a_version_has_no_bits_beyond_its_own(admin, home, beyond, passes):
    """They would be stored over the numbers of the portfolio and the provider, or be logged."""
    register(admin, [A])
    arguments = fresh(), PORTFOLIO, SCHEMA, ROOT, [A], [2]
    data = bytes.fromhex(admin.contract(R).encode_abi("amendBatch", arguments)[2:])
    data = data[:-32] + (2 | beyond).to_bytes(32)
    refusal = home.chain.revert_data(admin.address[2:], home.registry.recipient(R), data)
    assert (refusal is None) == passes


def test_only_legal_transitions_pass_in_any_order(admin):
    rng, model, answers = random.Random(5), {}, set()
    for _ in range(70):
        uid = bytes([100 + rng.randrange(5)]) * 32
        state, version = model.get(uid, (UNKNOWN, 0))
        illegal = "IllegalTransition" if state in (UNKNOWN, ERASED) else None
        action = rng.choices(["register", "amend", "skip", "erase"], [3, 5, 2, 1])[0]
        if action == "register":
            answer, after = register(admin, [uid]), (REGISTERED, 1)
            assert answer == (None if state == UNKNOWN else "DuplicateRecord")
        elif action == "erase":
            answer, after = erase(admin, [uid]), (ERASED, version)
            assert answer == illegal
        else:
            given = version + 1 + (action == "skip")
            answer, after = amend(admin, [uid], [given]), (AMENDED, given)
            assert answer == illegal or (action, answer) == ("skip", "WrongVersion")
        answers.add(answer)
        if answer is None:
            model[uid] = after
        assert tuple(admin.read(R, "recordOf", uid)[:2]) == model.get(uid, (UNKNOWN, 0))
    assert answers == {None, "DuplicateRecord", "IllegalTransition", "WrongVersion"}


@pytest.mark.parametrize("size", [1, 2, 5, 7])
def test_the_contract_accepts_exactly_our_inclusion_proofs(admin, size):
    uids, batch = [fresh() for _ in range(size)], fresh()
    leaves = [merkle.leaf_hash(leaf(uid, 1, C)) for uid in uids]
    admin.send(R, "registerBatch", batch, PORTFOLIO, SCHEMA, merkle.Tree(leaves).root(), uids)
    for index, uid in enumerate(uids):
        path = merkle.inclusion_path(leaves, index)
        assert admin.read(R, "includes", batch, index, uid, 1, C, path)
    for wrong in (
        (batch, index + 1, uid, 1, C, path),
        (batch, index, uid, 2, C, path),
        (batch, index, uid, 1, A, path),
        (batch, index, uid, 1, C, [*path, A]),
        (fresh(), index, uid, 1, C, path),
    ):
        assert not admin.read(R, "includes", *wrong)
