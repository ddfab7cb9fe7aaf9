"""A trained model, as the Python client hands it over."""

import io
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd

from scoretrail.api.client.arguments import checked, taken_from, with_fields
from scoretrail.api.client.connections import Connection
from scoretrail.api.client.frames import Loans, aligned, read_csv, table_of, upload
from scoretrail.api.client.pages import AlternativesReport, Page, ValidationPack
from scoretrail.api.client.trials import TrialTables
from scoretrail.api.operations import approving, committee, models, monitoring, policies, training
from scoretrail.api.wordings import PYTHON, errors_in
from scoretrail.ledger.decisions.live_models import ReviewView
from scoretrail.ledger.decisions.notices import with_template_file
from scoretrail.ledger.decisions.policy_files import choices_of
from scoretrail.ledger.decisions.proposal import Terms
from scoretrail.ledger.decisions.validators import checked_address
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.files import replacing, require_replaceable
from scoretrail.ledger.formats.model_exports import ExportFormat
from scoretrail.ledger.formats.signatures import private_key_in
from scoretrail.ledger.tapes.options import Reading
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.services.alternatives import page as alternatives_page
from scoretrail.pipeline.services.alternatives.figures import AlternativesRequest
from scoretrail.pipeline.services.committee.figures import (
    Comparison,
    ComparisonRequest,
    CutoffRequest,
)
from scoretrail.pipeline.services.training.requests import (
    RecalibrationRequest,
    as_settings,
)
from scoretrail.pipeline.services.trials.figures import Pricing, Trial, TrialOptions, TrialRequest

_TABLES = (
    "leaderboard",
    "importance",
    "information",
    "grades",
    "calibration",
    "vintages",
    "segments",
    "groups",
    "members",
)


class Approval(ReviewView):
    """A review, with what its draft showed."""

    kept: tuple[str, ...]
    trial: Trial | None
    no_trial: str | None


class Model:
    """What `Client.train` and `Client.model` give. It has an `id`, `metrics` and `details`."""

    def __init__(self, connection: Connection, typed: str) -> None:
        self._connection = connection
        self.details = connection.run(models.show_model, typed)
        self.id, self.metrics = self.details.model_id, self.details.metrics
        self._path = f"/models/{self.id}"

    def __repr__(self) -> str:
        about = self.details
        cautions = "".join(f"\nCaution: {caution}" for caution in about.cautions)
        return (
            f"Model {self.id[:12]} of {about.portfolio}: {about.recipe}, "
            f"AUC {self.metrics['auc']:.4f}, {len(about.features)} columns{cautions}"
        )

    def report(self) -> Page:
        """The page whose hash is on chain."""
        return Page(self._connection.call(f"{self._path}/report").decode())

    @cached_property
    def evaluation(self) -> Evaluation:
        """Every number of the report."""
        return self._connection.run(models.evaluation, self.id)

    def table(self, name: str) -> pd.DataFrame:
        """One of the report's tables, such as importance, information, grades or segments."""
        if name not in _TABLES:
            raise BadInput(f"There is no table {name!r}. There are: {', '.join(_TABLES)}.")
        return table_of(getattr(self.evaluation, name))

    def leaderboard(self) -> pd.DataFrame:
        """The model beside its members and its challengers, on the test rows."""
        return self.table("leaderboard")

    def points(self) -> pd.DataFrame:
        """A scorecard's bins. The first row has the points that every applicant starts with."""
        card = self.evaluation.scorecard
        if not card.shipped:
            raise BadInput(
                f"This model is no scorecard but {self.details.recipe}, so it has no points. "
                "Train one with recipe='scorecard'."
            )
        bins = [
            {"characteristic": name, **row.model_dump()}
            for name, rows in card.characteristics.items()
            for row in rows
        ]
        base = dict.fromkeys(bins[0]) | {"label": "Base points", "points": card.base_points}
        return table_of([base, *bins])

    @with_fields
    def cutoffs(self, request: CutoffRequest) -> pd.DataFrame:
        """What each cut-off would have done. With money, `best` marks the one to choose."""
        found = self._connection.run(committee.show_cutoffs, self.id, request)
        table = table_of(
            row.model_dump(exclude={"money"}) | dict(row.money or {}) for row in found.cutoffs
        ).astype({"cutoff": float})
        table.attrs = found.model_dump(mode="json", exclude={"cutoffs"})
        return table

    def test_rows(self) -> pd.DataFrame:
        """Each test row's outcome and PD. The chain notes who took them."""
        file = io.BytesIO()
        self._connection.run(committee.export_test_rows, self.id).save(file)
        table = read_csv(file.getvalue(), ("bad", "pd", "weight", "fold", "threshold"))
        return table.astype({"bad": int, "fold": int})

    @with_fields
    def compare(self, other: "Model | str", request: ComparisonRequest) -> Comparison:
        """Paired tests and the swap set, on rows that neither trained on.

        If one has been a shadow model of the other, `shadow` has them on real applicants.
        """
        id = other.id if isinstance(other, Model) else other
        return self._connection.run(committee.compare_models, self.id, id, request)

    @with_fields
    def validate(self, request: monitoring.ValidationRequest) -> ValidationPack:
        """Test it on later loans, and commit the result. The answer's `save` writes its pack."""
        return ValidationPack(**dict(self._connection.run(monitoring.validate, self.id, request)))

    @with_fields
    def alternatives(self, request: AlternativesRequest) -> AlternativesReport:
        """Search for a less discriminatory model. `Client.train` takes each one's `settings`."""
        figures = self._connection.run(monitoring.alternatives, self.id, request)
        return AlternativesReport(alternatives_page.render(figures), figures)

    def predict(
        self, applicants: Loans, *, rows: Mapping[str, Loans] | None = None, **reading: Any
    ) -> pd.Series:
        """What-if PDs. Nothing is recorded. `rows` are as for `Client.decide`."""
        with upload(applicants, reading, rows) as request:
            answer = self._connection.score(f"{self._path}/predictions/file", **request)
        table = read_csv(answer)  # A key column may have either of these names too.
        table = table.iloc[:, [0, -1]].set_axis(["row", "pd"], axis="columns")
        return aligned(table, applicants)["pd"].astype(object).map(float).astype(float)

    @with_fields
    def settings(self, request: training.SettingsRequest) -> dict[str, Any]:
        """What `Client.train` takes to train it again. With `bins`, those are set by hand."""
        return as_settings(self._connection.run(training.model_settings, self.id, request))

    @with_fields
    def recalibrate(self, request: RecalibrationRequest) -> "Model":
        """A new model with the same ranking, whose PDs fit later outcomes or a stated rate."""
        made = self._connection.run(training.recalibrate_model, self.id, request)
        return Model(self._connection, made.model_id)

    def export(self, format: ExportFormat, path: str | os.PathLike[str]) -> None:
        """As "pmml", "python" or, for a scorecard, "sql". The chain notes who took it.

        "aggregates" is the SQL that computes the inputs that come from related tables.
        """
        require_replaceable(Path(path), "models export")
        request = checked(models.ModelExportRequest, {"format": format})
        with replacing(Path(path).resolve()) as file:
            self._connection.run(models.export, self.id, request).save(file)

    @errors_in(PYTHON)
    def try_policy(
        self,
        applicants: Loans | None = None,
        *,
        rows: Mapping[str, Loans] | None = None,
        **options: Any,
    ) -> TrialTables:
        """What a draft policy and the live one make of past applicants. Nothing is recorded.

        It takes the keys of a policy file, or a file's path as `policy`, and the options of
        `scoretrail policy try`. Without `applicants`, it is tried on the portfolio's records.
        """
        own = {name: options.pop(name) for name in TrialOptions.model_fields if name in options}
        reading = {name: options.pop(name) for name in Reading.model_fields if name in options}
        request = checked(TrialRequest, {"rules": _choices(options), **own})
        if applicants is None:
            if rows or reading:
                raise BadInput("`rows` and the options for reading go with `applicants`.")
            return TrialTables(self._connection.run(policies.try_policy, self.id, request))
        with upload(applicants, reading, rows) as sent:
            return TrialTables(self._connection.try_file(self.id, request, sent))

    def policy_file(self) -> str:
        """The policy that was last signed for it, as TOML to edit and to give as `policy`."""
        request = policies.PolicyFileRequest(model=self.id)
        return self._connection.run(policies.export_policy, self.details.portfolio, request).toml

    @errors_in(PYTHON)
    def draft(self, **options: Any) -> approving.TriedDraft:
        """What `approve` would sign with these options, with its `trial`. Nothing is signed."""
        return self._connection.run(approving.draft_review, self.id, _proposal(options))

    @errors_in(PYTHON)
    def approve(
        self,
        key_file: str | os.PathLike[str],
        *,
        report: str | os.PathLike[str] | None = None,
        keep_from: str | Sequence[str] = (),
        **options: Any,
    ) -> Approval:
        """Sign it with a validator's key, and make it live. The answer has the policy's `trial`.

        It takes `expires`, `note`, `despite_failures`, and the keys of a policy file or its path
        as `policy`. A first approval needs a `cutoff`. With `report`, it signs only if that file
        is the model's report. The trial takes `lgd` and the like, and `trial=False` skips it.
        """
        with Path(key_file).open("rb") as file:
            key = private_key_in(file.read(200), str(key_file))
        read = sha256(Path(report).read_bytes()).hexdigest() if report else None
        proposal = _proposal(options)
        draft = self._connection.run(approving.draft_review, self.id, proposal)
        addresses = [keep_from] if isinstance(keep_from, str) else keep_from or ()
        trusted = [*map(checked_address, addresses)] or self._connection.colleagues(draft)
        review = self._connection.sign(self.id, proposal, draft, key, read, trusted)
        return Approval(**dict(review), kept=draft.kept, trial=draft.trial, no_trial=draft.no_trial)


def _proposal(options: dict[str, Any]) -> approving.DraftRequest:
    terms, pricing = taken_from(options, Terms), taken_from(options, Pricing)
    trial = pricing if options.pop("trial", True) else None
    asked = {"rules": _choices(options), **dict(terms), "trial": trial}
    return checked(approving.DraftRequest, asked)


def _choices(options: dict[str, Any]) -> dict[str, Any]:
    """Those of the file that `policy` names, with the others in place of its own."""
    path, options = options.pop("policy", None), with_template_file(options, Path())
    if path is None:
        return options
    if not isinstance(path, str | os.PathLike):
        raise BadInput("Give `policy` as a file's path, or else each of its keys by its own name.")
    return choices_of(Path(path).read_text("utf-8-sig"), Path(path)) | options
