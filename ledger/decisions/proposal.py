"""What a validator asks to sign."""

import datetime
import re
from decimal import Decimal
from typing import Annotated

from pydantic import Field, field_validator

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.approvals import LAST_SECOND, Policy, Rules, Statement
from scoretrail.ledger.formats.blocks import Signature
from scoretrail.ledger.formats.moments import EPOCH, now, parse_moment
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Message, Option
from scoretrail.ledger.shown import Shown

DEFAULT_TERM = datetime.timedelta(days=365)


class Terms(Frozen):
    """What a validator signs beside a policy's rules."""

    expires: Annotated[str | None, Shown(form="TIME")] = None
    """The day or time at which the approval ends. By default, a year from now."""
    note: str = Field("", max_length=2000)
    """It is kept for good, with the review."""
    despite_failures: bool = False
    """Let the model go on although it has failed a check. The policy then lists the findings."""


class Proposal(Terms):
    approve: bool = True
    rules: Rules = Rules()

    @field_validator("rules", mode="before")
    @classmethod
    def _as_typed(cls, rules: object) -> object:
        """A PD may be written as a percentage, and a referral band as "none"."""
        if not isinstance(rules, dict):
            return rules
        if isinstance(grades := rules.get("grades"), dict):
            rules = rules | {
                "grades": {name: typed_share(start, "grades") for name, start in grades.items()}
            }
        return rules | {
            name: typed_share(rules[name], name)
            for name in ("cutoff", "refer_from")
            if name in rules
        }

    def rules_after(self, last: Policy | None) -> Rules:
        """The model's last policy, with what the validator gives in place of its own."""
        kept = last.model_dump(include=set(Rules.model_fields)) if last else {}
        rules = kept | self.rules.model_dump(exclude_unset=True)
        rules["cutoff"] = self.rules.cutoff or kept.get("cutoff")
        if rules.get("refer_from") and rules["cutoff"] and rules["refer_from"] >= rules["cutoff"]:
            raise BadInput(
                Message(
                    "The referral band starts at {start}, which must be below the cut-off, "
                    "{cutoff}. Give another {option.refer_from}, or {no_band}.",
                    start=rules["refer_from"],
                    cutoff=rules["cutoff"],
                    no_band=Option("refer_from", "none"),
                ),
                field="refer_from",
            )
        return Rules.model_validate(rules)

    def expiry(self) -> datetime.datetime:
        asked = parse_moment(self.expires, "expires") if self.expires else now() + DEFAULT_TERM
        return min(asked, EPOCH + datetime.timedelta(seconds=LAST_SECOND))


def typed_share(given: object, field: str | None = None) -> object:
    text = str(given).strip().lower()
    if percent := re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,18})?) ?%", text):
        return Decimal(percent[1]) / 100
    if re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,18})?", text) and 1 < Decimal(text) <= 100:
        advice = f"Write {text}% with its sign, or as the fraction {Decimal(text) / 100}."
        raise BadInput(advice, field=field)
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
        r_and_s, v = digits[:128], digits[128:]
        return r_and_s + {"00": "1b", "01": "1c"}.get(v, v)
