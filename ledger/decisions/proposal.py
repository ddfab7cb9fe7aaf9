"""What a validator asks to sign, and their check of the draft that comes back."""

import datetime
import re
from decimal import Decimal
from typing import Any

from pydantic import Field, field_validator

from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.approvals import LAST_SECOND, Rules, Statement
from scoretrail.ledger.formats.blocks import Registry, Signature
from scoretrail.ledger.formats.moments import EPOCH, now, parse_moment, spelled
from scoretrail.ledger.frozen import Frozen

DEFAULT_TERM = datetime.timedelta(days=365)


class Proposal(Frozen):
    approve: bool = True
    rules: Rules = Rules()
    expires: str | None = None
    """A day or an ISO 8601 time. By default, a year from now."""
    note: str = Field("", max_length=2000)

    @field_validator("rules", mode="before")
    @classmethod
    def _as_typed(cls, rules: object) -> object:
        """A PD may be written as a percentage, and a referral band as "none"."""
        if not isinstance(rules, dict):
            return rules
        if isinstance(grades := rules.get("grades"), dict):
            rules = rules | {"grades": {name: typed_share(start) for name, start in grades.items()}}
        return rules | {
            name: typed_share(rules[name]) for name in ("cutoff", "refer_from") if name in rules
        }

    def expiry(self) -> datetime.datetime:
        asked = parse_moment(self.expires) if self.expires else now() + DEFAULT_TERM
        return min(asked, EPOCH + datetime.timedelta(seconds=LAST_SECOND))


def typed_share(given: object) -> object:
    text = str(given).strip().lower()
    if percent := re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,18})?) ?%", text):
        return Decimal(percent[1]) / 100
    if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,18})?", text) and 1 < Decimal(text) <= 100:
        raise BadInput(f"Write {text}% with its sign, or as the fraction {Decimal(text) / 100}.")
    return None if text == "none" else given


class Signed(Frozen):
    statement: Statement
    signature: Signature

    @field_validator("signature", mode="before")
    @classmethod
    def _as_wallets_write_it(cls, given: object) -> object:
        """With `0x`, in either case, and from some hardware with a `v` of 0 or 1."""
        if not isinstance(given, str):
            return given
        digits = given.strip().lower().removeprefix("0x")
        return digits[:128] + {"00": "1b", "01": "1c"}.get(digits[128:], digits[128:])


class Input(Frozen):
    """One of a model's inputs, as a validator sees it before signing."""

    column: str
    kind: str
    """How the model reads it."""
    direction: str
    """How the model's PD moves as it grows."""
    codes: tuple[float, ...]
    """The numbers that the model takes for codes, whether they were stated or found in training."""
    facts: tuple[str, ...]
    """What the schema said of it when the model was trained, each with its source."""


class Draft(Frozen):
    statement: Statement
    registry: Registry
    typed_data: dict[str, Any]
    """The statement as `eth_signTypedData_v4` takes it, for a wallet."""
    inputs: tuple[Input, ...] = ()

    def signed(self, model: str, proposal: Proposal, report: str, private_key: bytes) -> Signed:
        """Sign, if this is what was asked for: the draft may come from someone else's server."""
        statement, policy = self.statement, self.statement.policy

        def is_asked(name: str, value: object) -> bool:
            """A renewal keeps the rules that are not given."""
            given = name in proposal.rules.model_fields_set and (name, value) != ("cutoff", None)
            return given or not statement.sequence

        asked = {
            "model": statement.model_id.startswith(ids.prefix(model)),
            "report": statement.report == report,
            "verdict": statement.approved == proposal.approve,
            "note": statement.note == proposal.note,
            "expiry": statement.expiry
            <= proposal.expiry().timestamp() + 3600 * (not proposal.expires),
            **{
                name: getattr(policy, name) == value
                for name, value in proposal.rules
                if policy and is_asked(name, value)
            },
        }
        wrong = [name for name, same in asked.items() if not same]
        if wrong == ["expiry"] and not proposal.expires:
            raise BadInput(
                f"Nothing was signed: the draft expires at {spelled(statement.expiry)}, which is "
                "more than a year ahead. The server's clock or this machine's is wrong."
            )
        if wrong:
            message = f"Nothing was signed: the draft has another {', '.join(wrong)} than yours."
            raise IntegrityFailure.of("draft-altered", model, message)
        from eth_account import Account  # Slow to import.

        typed = statement.typed_data(self.registry)  # The draft's own may say something else.
        signature = bytes(Account.sign_typed_data(private_key, full_message=typed).signature)
        return Signed(statement=statement, signature=signature.hex())
