import pytest
from eth_hash.auto import keccak

from scoretrail.ledger.formats.signatures import sign

R, M, D = "RecordRegistry", "ModelRegistry", "DecisionRegistry"
PORTFOLIO, SCHEMA, UID, X = (bytes([n]) * 32 for n in range(1, 5))
REFUSED = "AccessControlUnauthorizedAccount"


@pytest.fixture
def rotate(home, admin):
    def send(caller, to, signer=None, principal=admin, chain_id=home.registry.chain_id):
        bound = bytes.fromhex(home.registry.addresses[R] + principal.address[2:])
        digest = keccak(b"scoretrail/consent/1\n" + chain_id.to_bytes(32) + bound)
        return caller.send(R, "rotateKey", X, to.address, sign(digest, (signer or to).key))

    return send


def test_a_new_key_takes_over_roles_and_records_in_every_registry(admin, stranger, rotate):
    admin.send(R, "commitSchema", SCHEMA, PORTFOLIO, 1)
    admin.send(R, "registerBatch", X, PORTFOLIO, SCHEMA, X, [UID])
    assert rotate(admin, stranger) is None
    assert admin.read(R, "principalOf", stranger.address) == admin.address
    for call in [
        (R, "eraseRecords", X, PORTFOLIO, [UID]),
        (M, "commitSnapshot", X, PORTFOLIO, X, X, 1),
        (D, "eraseDecisions", X, PORTFOLIO, [UID]),
    ]:
        assert (admin.send(*call), stranger.send(*call)) == (REFUSED, None)


def test_consent_is_the_new_keys_own_for_this_principal_and_chain(admin, stranger, rotate):
    assert rotate(admin, stranger, signer=admin) == "NoConsent"
    assert rotate(admin, stranger, principal=stranger) == "NoConsent"
    assert rotate(admin, stranger, chain_id=1) == "NoConsent"
    assert admin.read(R, "principalOf", stranger.address) == stranger.address


def test_a_key_is_used_once(admin, stranger, rotate):
    assert rotate(admin, admin) == "KeyInUse"
    rotate(admin, stranger)
    assert rotate(stranger, admin) == rotate(stranger, stranger) == "KeyInUse"
    assert rotate(admin, stranger) == REFUSED
