"""Where the offline check starts: it reads a file, and has `bundle` or `receipt` check it.

It proves nothing more than they do. It adds to their verdict what an audit file needs: which bytes
were checked, what was trusted, when, and by which release.
"""

import shlex
from hashlib import sha256
from typing import Literal

from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.bundle import Bundle
from scoretrail.ledger.formats.receipt import Receipt, is_receipt
from scoretrail.ledger.verify.bundle import verify
from scoretrail.ledger.verify.expected import flag, trust_options
from scoretrail.ledger.verify.receipt import verify_receipt
from scoretrail.ledger.verify.trust import Trust
from scoretrail.ledger.verify.verdict import Audit


class Verification(Audit):
    sha256: str
    """The hash of the file that was checked."""
    registry: Registry
    """As the file gives it. Unless the verdict is `verified`, it is only a claim."""
    trusted: tuple[str, ...]
    """What the verifier took on trust."""
    left_to_the_packer: tuple[Literal["period", "sample"], ...]
    """What a bundle has that the verifier did not hold against a choice of their own."""


def verify_file(
    data: bytes, trust: Trust, version: str, *, personal: bool = False, needs_model: bool = True
) -> Verification:
    """`version` is the release of the program that verifies."""
    evidence: Bundle | Receipt
    unasked: list[str] = []
    if is_receipt(data):
        evidence, text = Receipt.read(data)
        result = verify_receipt(evidence, text, trust, personal=personal)
    else:
        evidence = Bundle.read(data)
        result = verify(evidence, trust, personal=personal, needs_model=needs_model)
        if evidence.period and not trust.expected.period:
            unasked.append("period")
        if evidence.sample and not trust.expected.sample:
            unasked.append("sample")
    words = ["scoretrail", "verify", "FILE", *trust.expected.options()]
    words += trust_options(trust.checkpoints, trust.keys)
    words += [word for _ in trust.links for word in (flag("link"), "LINK")]
    switches = {"personal": personal, "without_model": not needs_model}
    words += [flag(name) for name, is_on in switches.items() if is_on]
    return Verification(
        **dict(result.dated(version, shlex.join(words)))
        | {"validators": trust.expected.validators},
        sha256=sha256(data).hexdigest(),
        registry=evidence.checkpoint.registry,
        trusted=tuple(trust.described()),
        left_to_the_packer=tuple(unasked),
    )
