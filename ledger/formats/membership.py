"""The manifests that say which keys and installations may write to a registry."""

from scoretrail.ledger.formats.blocks import Address, Signature
from scoretrail.ledger.formats.manifests import NOTHING, Hash, UserManifest


class Rotation(UserManifest):
    kind, contract = "rotation", "RecordRegistry"
    function, event = "rotateKey", "KeyRotated"
    summary, action = "0x{key} signs, by {by}", "rotate-key"

    portfolio_id: Hash = NOTHING
    principal: Address
    key: Address
    consent: Signature
    """By the new key, for the contract."""
    endorsement: Signature
    """By the old key, for checkpoints."""


class Admission(UserManifest):
    summary = "0x{account}, by {by}"

    portfolio_id: Hash = NOTHING
    account: Address


class ProviderAdmission(Admission):
    kind, contract = "provider-admission", "RecordRegistry"
    function, event = "admitProvider", "ProviderAdmitted"
    action = "admit-provider"


class ModellerAdmission(Admission):
    kind, contract = "modeller-admission", "ModelRegistry"
    function, event = "admitModeller", "ModellerAdmitted"
    action = "admit-modeller"
