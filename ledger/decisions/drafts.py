"""The draft of a review, and the validator's own check of it before they sign.

It may come from someone else's server. So it brings the manifests behind the model, which hash up
to the ID that the validator typed, and the model's last review, which bears its own signature.
"""

from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from scoretrail.ledger.decisions.choices import Choices
from scoretrail.ledger.decisions.composing import LENDERS_PARTS, Earlier, Typical, compose
from scoretrail.ledger.decisions.policy_changes import changes
from scoretrail.ledger.decisions.proposal import Proposal, Signed
from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats import ids, signatures
from scoretrail.ledger.formats.approvals import Review, Statement
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.kinds import parse_manifest
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.moments import spelled
from scoretrail.ledger.formats.policies import Grid, Policy
from scoretrail.ledger.formats.signatures import address_of, signer_of
from scoretrail.ledger.formats.stored import Entry, M
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Message
from scoretrail.ledger.records.descriptions import notes_on
from scoretrail.ledger.tapes.inference import with_all_facts
from scoretrail.ledger.verify.policy_provenance import policy_provenance
from scoretrail.ledger.verify.provenance import Provenance

_CLOCKS_DIFFER = 3600
"""In seconds. By default an approval expires a year ahead, by the server's clock."""


_SAID = {"schema_id": "schema", "table_ids": "list of tables", "counter_offer": "counter-offer"}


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


def facts_of_inputs(provenance: Provenance) -> dict[str, tuple[str, ...]]:
    schema, names = with_all_facts(provenance.trained.schema), provenance.model.manifest.features
    formulas = {each.name: (each.formula(),) for each in provenance.model.manifest.aggregates}
    return {
        name: formulas.get(name) or tuple(notes_on(schema.column(name), schema)) for name in names
    }


def kept_parts(policy: Policy, choices: Choices) -> tuple[str, ...]:
    unsaid = (part for part in LENDERS_PARTS if part not in choices.model_fields_set)
    return tuple(part for part in unsaid if getattr(policy, part))


def free_inputs(inputs: Sequence[Input]) -> str:
    """What an approver accepts with the inputs that have no direction. Empty if all have one."""
    names = ", ".join(each.column for each in inputs if each.direction == "free")
    return names and (
        f"These inputs are free, so a larger value may raise or lower the PD: {names}. An "
        "applicant who would be approved with a value that training rarely saw is referred. A "
        "blank that training often saw is scored as those loans defaulted, and can lower the PD."
    )


class Draft(Frozen):
    statement: Statement
    registry: Registry
    typed_data: dict[str, Any]
    """The statement as `eth_signTypedData_v4` takes it, for a wallet."""
    inputs: tuple[Input, ...] = ()
    other_inputs: dict[str, tuple[Input, ...]] = {}
    """By ID, those of the segments' models and the shadow models."""
    kept: tuple[str, ...] = ()
    """The parts, such as `rules`, that were not given and so stay as they were in service."""
    lineage: dict[str, str] = {}
    """By ID, the bodies of the manifests that the policy names, and of all their sources."""
    last: Review | None = None
    """The model's last review, whose cut-off, scale and wording a renewal keeps."""
    in_service: Review | None = None
    """The portfolio's last live approval, whose rules, segments and offers are kept."""

    @property
    def changes(self) -> list[str]:
        """What it would change in the policy that was last in service, as sentences."""
        return changes(self.in_service.policy if self.in_service else None, self.statement.policy)

    @property
    def colleagues(self) -> list[str]:
        """The keys that signed what it goes on from. A home that is at hand has enrolled them."""
        return [each.validator for each in (self.last, self.in_service) if each]

    def require(self, id: str, cls: type[M]) -> Entry[M]:
        """A manifest of the lineage, which must hash to its ID."""
        body = self.lineage.get(id, "").encode()
        manifest = parse_manifest(cls.kind, body) if manifest_id(cls.kind, body) == id else None
        if not isinstance(manifest, cls):
            message = f"Nothing was signed: the draft lacks the model's true {cls.kind}."
            raise IntegrityFailure.of("draft-altered", id, message)
        return Entry(0, id, manifest, None)

    def signed(
        self,
        model: str,
        proposal: Proposal,
        report: str,
        private_key: bytes,
        trusted: Collection[str] = (),
    ) -> Signed:
        """Sign, if this is what was asked for.

        It keeps only what the same key has signed, or one of the `trusted` addresses.
        """
        statement = self.statement
        leeway = 0 if proposal.expires else _CLOCKS_DIFFER
        asked = {
            "model": statement.model_id.startswith(ids.prefix(model)),
            "report": statement.report == report or self._is_lasting_report(report),
            "verdict": statement.approved == proposal.approve,
            "note": statement.note == proposal.note,
            "expiry": not statement.approved
            or abs(statement.expiry - int(proposal.expiry().timestamp())) <= leeway,
        }
        if statement.policy and asked["model"]:
            signers = {address_of(private_key), *trusted}
            asked |= self._agreements(statement.policy, proposal, signers)
        wrong = [name for name, same in asked.items() if not same]
        if wrong == ["expiry"] and not proposal.expires:
            raise BadInput(
                f"Nothing was signed: the draft expires at {spelled(statement.expiry)}, which is "
                "not a year ahead. The server's clock or this machine's is wrong."
            )
        if wrong:
            message = f"Nothing was signed: the draft has another {', '.join(wrong)} than yours."
            raise IntegrityFailure.of("draft-altered", model, message)
        # The draft's own typed data may say something else.
        signature = signatures.sign(statement.digest(self.registry), private_key)
        return Signed(statement=statement, signature=signature.hex())

    def _is_lasting_report(self, report: str) -> bool:
        """After an erasure only that copy can be read. The contract takes the full one's hash."""
        model = self.require(self.statement.model_id, Model).manifest
        return (model.report, model.lasting_report) == (self.statement.report, report)

    def _agreements(self, policy: Policy, proposal: Proposal, signers: set[str]) -> dict[str, bool]:
        """Whether each part of the policy is as it must be."""
        model_id, last = self.statement.model_id, self._last_review()
        portfolio_id = self.require(model_id, Model).manifest.portfolio_id
        in_service = self.in_service
        if in_service and not self._is_of(in_service, portfolio_id):
            return {"policy in service": False}
        earlier = Earlier(last.policy if last else None, in_service.policy if in_service else None)
        own = self._composed(policy, proposal, earlier)
        is_relied_on = earlier.kept(proposal.rules) or own != self._composed(
            policy, proposal, earlier._replace(in_service=None)
        )
        # A made-up colleague could slip a rule in, or vouch for a later place in the sequence.
        for source in (last, in_service if is_relied_on else None):
            if source and source.validator not in signers:
                raise BadInput(
                    Message(
                        "Nothing was signed: the draft goes on from a review by 0x{validator}. If "
                        "that is your colleague's key, give it as {option.keep_from}.",
                        validator=source.validator,
                    )
                )
        if last is None and self.statement.sequence:
            return {"last review": False}
        if own is None:
            return {"policy": False}
        agreements = {
            _SAID.get(name, name): getattr(policy, name) == getattr(own, name)
            for name in Policy.model_fields
        }
        named = policy_provenance(self, model_id, own)
        shown = {model_id: self.inputs, **self.other_inputs}
        typical = [(model_id, own.profile | own.top_profile)]
        typical += [(s.model_id or model_id, s.profile | s.top_profile) for s in own.segments]
        return agreements | {
            "profile": all(
                profile.keys() <= {*named.models[id].model.manifest.features}
                for id, profile in typical
            ),
            "list of kept parts": self.kept == kept_parts(own, proposal.rules),
            "list of failures": proposal.despite_failures or not policy.despite,
            "list of facts": all(
                _facts_in(shown.get(id, ()), model) == facts_of_inputs(model)
                for id, model in named.models.items()
            ),
        }

    def _composed(self, drafted: Policy, proposal: Proposal, earlier: Earlier) -> Policy | None:
        """None if the choices are refused. A server that took them has drafted something else."""
        try:
            derived = _AsDrafted(self, drafted)
            return compose(self, self.statement.model_id, proposal.rules, earlier, derived)
        except BadInput:
            return None

    def _is_of(self, review: Review, portfolio_id: str) -> bool:
        return review.portfolio_id == portfolio_id and self._is_signed(review)

    def _last_review(self) -> Review | None:
        """None unless it is truly signed, and came just before this one."""
        last, statement = self.last, self.statement
        if last is None or last.model_id != statement.model_id:
            return None
        return last if last.sequence == statement.sequence - 1 and self._is_signed(last) else None

    def _is_signed(self, review: Review | None) -> bool:
        if review is None:
            return False
        signer = signer_of(review.digest(self.registry), bytes.fromhex(review.signature))
        return signer == review.validator


def _facts_in(inputs: Iterable[Input], model: Provenance) -> dict[str, tuple[str, ...]]:
    columns = model.model.manifest.features
    return {each.column: each.facts for each in inputs if each.facts or each.column in columns}


class _AsDrafted:
    """What only the records can give. It is shown before signing, and an audit derives it again."""

    def __init__(self, draft: Draft, policy: Policy) -> None:
        self._draft, self._policy = draft, policy
        self.schema_id, self.table_ids = policy.schema_id, policy.table_ids

    def model_id(self, typed: str) -> str:
        named = {self._draft.statement.model_id, *self._policy.other_model_ids}
        return ids.only({id for id in named if id.startswith(ids.prefix(typed))}, typed, "model")

    def typical(
        self, model: Provenance, limit: Decimal, top_pd: float, segment: str | None
    ) -> Typical:
        drafted = next((each for each in self._policy.segments if each.name == segment), None)
        part = drafted or self._policy
        return Typical(part.profile, part.alike, part.top_profile)

    def grid(self, column: str, models: Sequence[Provenance]) -> Grid | None:
        return self._policy.counter_offer

    def despite(self, models: Sequence[Provenance]) -> tuple[str, ...]:
        return self._policy.despite
