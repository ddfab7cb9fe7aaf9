"""An operator who holds the keys commits something other than what the records give."""

import datetime
import random
from dataclasses import replace

import pytest

from scoretrail.ledger.decisions import log, reviews
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.decisions.proposal import Signed
from scoretrail.ledger.errors import Conflict, IntegrityFailure
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.approvals import Enrolment
from scoretrail.ledger.formats.model_reader import read_model
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.signatures import address_of
from scoretrail.ledger.records import erasure, snapshots
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.records.period import Period, Vintages
from scoretrail.ledger.store import outbox
from scoretrail.ledger.verify.provenance import Provenance, require_declared_inputs
from scoretrail.pipeline import development
from scoretrail.pipeline.automl import eligibility
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.evaluation.results import with_results
from scoretrail.pipeline.services import auditing, exports, prediction
from scoretrail.pipeline.services.deciding import drafts
from scoretrail.pipeline.services.loans import table
from scoretrail.pipeline.services.training import artefacts
from scoretrail.pipeline.services.training.job import TrainingRequest
from scoretrail.pipeline.services.training.recalibration import recalibrate
from scoretrail.pipeline.services.training.reproduction import reproduce
from scoretrail.pipeline.services.training.requests import RecalibrationRequest
from scoretrail.pipeline.services.validation import validations as validation
from support import book, forgery, service
from support.book import found
from support.checks import audit, codes

pytestmark = pytest.mark.usefixtures("log_never_trails")

MISMATCH = "derivation-mismatch"


def erase(home, *keys):
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[key] for key in keys]), "lender")


def change(patch, owner, name, lie):
    honest = getattr(owner, name)
    patch.setattr(owner, name, lambda *given, **more: lie(honest(*given, **more)))


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_model_file_that_reads_a_protected_column(home, monkeypatch, is_declared):
    rows = book.loans(500)
    for number, row in enumerate(rows):
        row["sex"] = "female" if row["status"] == "default" and number % 3 else row["sex"]
    book.register(home, rows)
    service.enrol(home)

    def with_sex(data):
        return replace(data, features=data.features.assign(sex=data.protected.sex), protected=None)

    def hidden(made):
        named = [name for name in made.evaluation.features if is_declared or name != "sex"]
        return replace(made, evaluation=made.evaluation.model_copy(update={"features": named}))

    with monkeypatch.context() as patch:
        change(patch, table, "steered", with_sex)
        patch.setattr(eligibility, "why_protected", lambda *_: None)
        change(patch, development, "develop", hidden)
        model = book.train(home)
        patch.setattr(prediction, "declared_model", lambda _, file: read_model(file))
        patch.setattr(prediction, "require_declared_inputs", lambda *_: None)
        patch.setattr(drafts, "facts_of_inputs", lambda _: dict.fromkeys(rows[0], ()))
        patch.setattr(Schema, "barred", lambda *_: [])
        statement = drafts.draft(home, model, service.proposal(cutoff="0.4")).statement
        reviews.submit(home, signed_blindly(home, statement))
        decision = forgery.forge(home, forgery.judged(home, forgery.RISKY | {"sex": "female"}))
    for result in (audit(home), forgery.verified(home, model), forgery.verified(home, decision)):
        assert found(result) == {("manifest-contradicted", model)}
        assert "'sex'" in result.findings[0].message
    with pytest.raises(IntegrityFailure, match="'sex'"):
        service.decide(home, rows[:1])


def test_the_origination_of_a_file_of_format_1_need_not_be_listed(home):
    """There, only the feature that counts days names it."""
    rows = book.loans(300)
    for row in rows:
        first = datetime.date(2019, 1, 1) - datetime.timedelta(
            days=3000 * (1 - float(row.pop("debt_ratio")))
        )
        row |= {"opened": "2020-01-01", "first_account": str(first)}
    book.register(home, rows, roles=book.ROLES.model_copy(update={"date": "opened"}))
    provenance = verified_provenance(home, book.train(home))
    spec = read_model(home.artefacts.get(provenance.model, "file"))
    assert "opened" in {c.name for c in spec.columns} - {*provenance.model.manifest.features}
    columns = [replace(column, origin=None) for column in spec.columns]
    require_declared_inputs(provenance, spec.model_copy(update={"columns": columns}))


def signed_blindly(home, statement):
    from eth_account import Account

    typed = statement.typed_data(home.registry)
    signature = Account.sign_typed_data(service.key_of("validator"), full_message=typed).signature
    return Signed(statement=statement, signature=bytes(signature).hex())


@pytest.mark.parametrize("erased", [0, 1])
@pytest.mark.parametrize("part", ["profile", "alike"])
def test_a_policy_that_hides_the_main_reason(live, part, erased):
    home = live.home
    statement = drafts.draft(home, live.model_id, service.proposal()).statement
    bent = {
        "profile": statement.policy.profile | {"debt_ratio": "0.97"},
        "alike": (("debt_ratio", "housing"),),
    }
    policy = statement.policy.model_copy(update={part: bent[part]})
    review = reviews.submit(
        home, signed_blindly(home, statement.model_copy(update={"policy": policy}))
    )
    if erased:
        erase(home, "L000003")
    [made] = service.decide(home, [forgery.RISKY])
    anchor(home)
    for subject in (None, made.decision_id):
        assert found(audit(home, subject)) == {(MISMATCH, review.review_id)}


def test_no_number_of_erasures_lets_a_far_bent_profile_pass(live):
    home = live.home
    statement = drafts.draft(home, live.model_id, service.proposal()).statement
    profile = statement.policy.profile | {"income": "200000", "debt_ratio": "0.001"}
    policy = statement.policy.model_copy(update={"profile": profile})
    reviews.submit(home, signed_blindly(home, statement.model_copy(update={"policy": policy})))
    erase(home, *(row["loan_id"] for row in live.loans[:20]))
    assert codes(audit(home)) == ("incomplete", "not-derived")


def test_a_policy_of_the_first_releases_rules_on_a_later_model(live, monkeypatch):
    home = live.home
    statement = drafts.draft(home, live.model_id, service.proposal()).statement
    policy = statement.policy.model_copy(update={"version": 1})
    signed = signed_blindly(home, statement.model_copy(update={"policy": policy}))
    with pytest.raises(Conflict, match="earlier release"):
        reviews.submit(home, signed)
    monkeypatch.setattr(reviews, "fault_in_policy", lambda *_: None)
    review = reviews.submit(home, signed)
    assert found(audit(home)) == {("approval-invalid", review.review_id)}


def test_erasing_the_heaviest_test_row_fails_nothing(home):
    rows = [row | {"weight": "500" if n == 7 else "1"} for n, row in enumerate(book.loans(400))]
    book.register(home, rows)
    book.train(home, settings={"nested_below": 1000, "outer_folds": 2})
    erase(home, rows[7]["loan_id"])
    assert audit(home).verdict == "verified"


def test_a_model_that_claims_to_have_no_test_rows(trained, monkeypatch):
    honest = artefacts.Model
    monkeypatch.setattr(artefacts, "Model", lambda test_rows, **rest: honest(**rest))
    model = book.train(trained.home)
    assert found(audit(trained.home)) == {(MISMATCH, model)}


def test_a_protected_date_is_never_the_origination(home):
    rows = [row | {"dob": f"{1950 + n % 50}-01-01"} for n, row in enumerate(book.loans(100))]
    roles = book.ROLES.model_copy(
        update={"protected": ("dob",), "fact": ("dob.meaning=origination",)}
    )
    assert book.register(home, rows, roles=roles).definition.origination is None


def test_a_validation_by_a_shorter_window_than_the_models(home, monkeypatch):
    dated_book(home)
    model = book.train(home, window=6, until="2020-12-31")
    monkeypatch.setattr(prediction.Predictor, "maturity", lambda _, ages: ages.within(5))
    id = validation.validate(home, model, Vintages(), "validator").validation_id
    assert found(audit(home)) == {(MISMATCH, id)}


def test_a_policy_that_drops_the_population(trained, monkeypatch):
    home = trained.home
    model = book.train(home, where="housing!=own")
    service.enrol(home)
    with monkeypatch.context() as patch:
        patch.setattr(Provenance, "population", ())
        review = service.approve(home, model)
        decision = forgery.forge(home, forgery.judged(home, forgery.SAFE))
    assert found(audit(home)) == {("approval-invalid", review.review_id)}
    assert codes(forgery.verified(home, decision)) == ("failed", "approval-invalid")


def test_honest_derivations_outlast_any_erasures(live):
    home, rng = live.home, random.Random(0)
    book.register(home, later := book.loans(300, seed=3, start=9000))
    validation.validate(home, live.model_id, Vintages(), "validator")
    for format in ("sql", "pmml", "python"):
        exports.export_model(home, live.model_id, format, "modeller")
    service.approve(home, live.model_id, cutoff="0.5", doubling="40")
    keys = [row["loan_id"] for row in rng.sample(live.loans + later, 900)]
    for some in (keys[:1], keys[1:30], keys[30:400], keys[400:]):
        assert audit(home).findings == ()
        erase(home, *some)
    assert audit(home).verdict == "verified"


def dated_book(home):
    rows, start = book.loans(900), datetime.date(2020, 1, 1)
    for number, row in enumerate(rows):
        opened = start + datetime.timedelta(days=number)
        defaulted = opened + datetime.timedelta(days=100) if row["status"] == "default" else ""
        row |= {"opened": str(opened), "default_date": str(defaulted)}
        row |= {"status": "current", "default_date": ""} if number >= 800 else {}
    book.register(home, rows, roles=book.ROLES.model_copy(update={"date": "opened"}))


@pytest.mark.parametrize(
    ("window", "days", "erased", "verdict"),
    [
        (None, 0, 0, "verified"),
        (6, 0, 1, "verified"),
        (None, -180, 0, "failed"),
        (6, -30, 0, "failed"),
        (6, 40, 0, "failed"),
        (None, -180, 1, "incomplete"),
        (6, 40, 1, "incomplete"),
    ],
)
def test_a_false_day_of_maturity(home, window, days, erased, verdict):
    dated_book(home)

    def mature(ages: LoanAges):
        honest = TrainingRequest(window=window).maturity(ages)
        return honest.model_copy(update={"until": honest.until + datetime.timedelta(days=days)})

    taken = snapshots.verified(home, "loans", Period(), needs_outcome=True, mature=mature)
    with home.writing() as db:
        snapshots.commit(home, db, taken)
    if erased:
        erase(home, "L000003")
    for result in (audit(home), audit(home, taken.id)):
        assert result.verdict == verdict
        assert found(result) <= {(MISMATCH, taken.id), ("not-derived", taken.id)}


@pytest.mark.parametrize("with_figures", [False, True])
def test_false_test_rows_and_their_recalibration(trained, monkeypatch, with_figures):
    home = trained.home

    def perfect(made):
        rows = replace(made.held_out, pds=0.1 + 0.8 * made.held_out.bad)
        figures = with_results(made.evaluation, rows) if with_figures else made.evaluation
        return replace(made, held_out=rows, evaluation=figures)

    with monkeypatch.context() as patch:
        change(patch, development, "develop", perfect)
        model = book.train(home)
    request = RecalibrationRequest(rate="0.2")
    if with_figures:
        result = reproduce(home, recalibrate(home, model, request, "modeller"), Progress())
        assert (result.verdict, found(result)) == ("failed", {("reproduction-mismatch", model)})
    else:
        assert found(audit(home)) == {("manifest-contradicted", model)}
    with pytest.raises(IntegrityFailure):
        recalibrate(home, model, request, "modeller")


@pytest.mark.parametrize(("lie", "erased"), [("auc", 0), ("auc", 1), ("cautions", 0)])
def test_false_results_of_a_validation(live, monkeypatch, lie, erased):
    home = live.home
    book.register(home, book.loans(300, seed=3, start=9000))

    def flattered(result):
        result = result.model_dump()
        if lie == "auc":
            result["model"]["performance"]["metrics"]["auc"] += 0.05
        else:
            result["cautions"] = ["All is well."]
        return validation.ValidationResult.model_validate(result)

    with monkeypatch.context() as patch:
        change(patch, validation, "result_of", flattered)
        id = validation.validate(home, live.model_id, Vintages(), "validator").validation_id
    if erased:
        erase(home, "L009001")
    assert (
        found(auditing.audit(home, "auditor").audit) == found(audit(home, id)) == {(MISMATCH, id)}
    )
    assert "do not give its results" in validation.show(home, id).failure
    assert service.decide(home, [forgery.SAFE])


@pytest.mark.parametrize("release", [None, "0.2.0"])
def test_an_export_that_is_not_its_model(live, monkeypatch, release):
    with monkeypatch.context() as patch:
        change(patch, exports, "written", lambda file: file.replace(b"0.", b"1.", 1))
        patch.setattr(exports, "version", lambda _: release)
        id = exports.export_model(live.home, live.model_id, "sql", "modeller").id
    assert found(audit(live.home)) == {(MISMATCH, id)}


def test_an_audit_that_resumes_derives_the_new_entries_of_old_models(live):
    home = live.home
    resume = audit(home).resume
    statement = drafts.draft(home, live.model_id, service.proposal()).statement
    service.approve(home, live.model_id)
    assert audit(home, resume=resume).verdict == "verified"
    policy = statement.policy.model_copy(
        update={"profile": statement.policy.profile | {"income": "1"}}
    )
    bent = statement.model_copy(update={"policy": policy, "sequence": 2})
    review = reviews.submit(home, signed_blindly(home, bent))
    assert found(audit(home, resume=resume)) == {(MISMATCH, review.review_id)}


def test_a_second_key_under_a_validators_name(live):
    home = live.home
    second = Enrolment(
        by="admin",
        name="validator",
        validator=address_of(service.key_of("operator")),
        actor=home.pseudonyms.actor("validator"),
    )
    with home.writing() as db:
        id = outbox.enqueue(db, second).id
    assert found(audit(home)) == {("approval-invalid", id)}


@pytest.mark.parametrize("lie", ["nobody", "erased"])
def test_an_override_by_no_user_or_of_an_erased_decision(live, lie):
    home = live.home
    [made] = service.decide(home, [forgery.RISKY | {"loan_id": "X1"}])
    pending = forgery.judged(home, forgery.RISKY)
    sealed = pending.sealed.model_copy(
        update={"values": {}, "reasons": (), "flags": {}, "note": "x", "told": None}
    )
    if lie == "erased":
        erase(home, "X1")
        pending = pending._replace(decision="approve", sealed=sealed, overrides=made.decision_id)
        with home.database.writing() as db:
            [override] = log.append(db, home.pseudonyms.portfolio("loans"), [pending], "validator")
    else:
        override = log.override(
            home, made.decision_id, log.Override(decision="approve", reason="x"), "nobody"
        )
    anchor(home)
    assert found(audit(home)) == {("decision-unapproved", override.decision_id)}
