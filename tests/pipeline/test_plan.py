import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.automl.plan import make_plan
from scoretrail.pipeline.core.settings import Settings


@pytest.mark.parametrize("effort", ["quick", "standard", "paper"])
def test_resolved_settings_give_the_same_plan_again(recipe, effort):
    plan = make_plan(recipe, effort, 7, {"holdout": 0.3})
    assert plan.settings["holdout"] == 0.3
    assert make_plan(recipe, effort, 7, json.loads(json.dumps(plan.settings))) == plan


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("xgboost", "quick", 0, {}), "no recipe 'xgboost'"),
        (("auto", "lazy", 0, {}), "no effort 'lazy'"),
        (("auto", "quick", -1, {}), "seed"),
        (("scorecard", "quick", 0, {"trees": 50}), "no setting 'trees'"),
        (("auto", "quick", 0, {"trees": 10**9}), "trees.*2000"),
        (("auto", "quick", 0, {"trees": True}), "trees.*integer"),
        (("auto", "quick", 0, {"holdout": float("nan")}), "holdout"),
        (("auto", "quick", 0, {"selector": "magic"}), "selector.*'boruta'"),
        (("auto", "quick", 0, {"tpot_families": []}), "tpot_families"),
    ],
)
def test_a_bad_request_names_its_fault(arguments, message):
    with pytest.raises(BadInput, match=message):
        make_plan(*arguments)


def test_planning_and_reading_an_evaluation_load_no_machine_learning():
    code = (
        "import sys, scoretrail.pipeline.automl.plan, scoretrail.pipeline.core.progress\n"
        "import scoretrail.pipeline.evaluation.figures\n"
        "print([name for name in ('numpy', 'pandas', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_manual_explains_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "settings.md").read_text()
    assert set(Settings.model_fields) <= set(re.findall(r"`(\w+)`", manual))
