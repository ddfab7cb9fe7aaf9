import random
import tomllib

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import false_negative_rate, false_positive_rate, selection_rate
from scipy.special import expit, logit

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.scale import Scale
from scoretrail.pipeline.evaluation import disparity, fairness
from scoretrail.pipeline.services.alternatives import page, study
from scoretrail.pipeline.services.alternatives.figures import AlternativesRequest
from scoretrail.pipeline.services.prediction import Predictor
from support import book


def proxied(count):
    """`shop` and `street` both tell the sex, and women default more. `debt` is the same for all."""
    rng = random.Random(0)
    for number in range(count):
        is_woman, debt = rng.random() < 0.5, rng.random()
        risk = -3.5 + 3.5 * debt + 1.1 * is_woman
        yield {
            "loan_id": f"L{number}",
            "debt": f"{debt:.4f}",
            "shop": f"{rng.gauss(3 * is_woman, 1):.3f}",
            "street": "east" if rng.random() < (0.9 if is_woman else 0.1) else "west",
            "sex": "female" if is_woman else "male",
            "status": "default" if rng.random() < expit(risk) else "repaid",
        }


@pytest.mark.parametrize(
    ("rates", "size"), [((0.5, 0.8), 200), ((0.7, 0.99), 60), ((0.05, 0.6), 40)]
)
def test_a_ratios_interval_holds_the_true_ratio_19_times_in_20(rates, size):
    rng, covered = np.random.default_rng(1), 0
    groups = pd.DataFrame({"sex": np.repeat(["a", "b"], size)})
    for _ in range(300):
        approved = rng.random(2 * size) < np.repeat(rates, size)
        gap, _ = disparity.group_approvals(groups, approved)
        assert gap.ratio == approved[:size].mean() / approved[size:].mean()
        covered += gap.low <= rates[0] / rates[1] <= gap.high
    assert 275 <= covered < 300


@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_groups_rates_are_fairlearns(is_weighted):
    rng = np.random.default_rng(2)
    sex, pds = rng.choice(["a", "b", "c"], 500), rng.random(500)
    bad, weights = (rng.random(500) < pds).astype(int), 1 + rng.random(500) if is_weighted else None
    for group in fairness.by_group(pd.DataFrame({"sex": sex}), bad, pds, pds > 0.6, weights):
        rows = sex == group.value
        given, own = (bad[rows], pds[rows] > 0.6), weights[rows] if is_weighted else None
        assert (
            1 - group.approval_rate,
            group.goods_declined,
            group.bads_approved,
        ) == pytest.approx(
            [
                rate(*given, sample_weight=own)
                for rate in (selection_rate, false_positive_rate, false_negative_rate)
            ]
        )


def test_the_drivers_add_up_to_the_gap_and_name_the_input_that_differs(trained):
    predictor = Predictor.to_examine(trained.home, trained.model_id)
    rows = book.loans(2000, seed=4)
    for row in rows[:1000]:
        row["debt_ratio"] = f"{float(row['debt_ratio']) ** 0.5:.4f}"
    readings, groups = predictor.readings(rows), pd.DataFrame({"sex": np.repeat(["f", "m"], 1000)})
    pds = predictor.model.pd(readings)
    gap, _ = disparity.fair_lending(predictor.model, readings, pds, groups, 0.3).groups
    true = Scale().factor * (logit(pds[:1000]).mean() - logit(pds[1000:]).mean())
    assert gap.points == pytest.approx(true)
    assert (gap.drivers[0].column, gap.finding) == ("debt_ratio", "clearly under")
    assert gap.drivers[0].points == pytest.approx(true, rel=0.1)


def test_the_search_drops_both_proxies_and_its_settings_train_the_same_model(home, cli, tmp_path):
    book.register(home, list(proxied(3000)))
    model = book.train(home)
    book.register(home, [row | {"loan_id": f"N{n}"} for n, row in enumerate(proxied(50))])
    found = cli(
        *(home, "alternatives", model, "--approval-rate", "70%", "--count", "2"),
        *("--out", "a.html", "--settings-to", "."),
    )
    own, *_, best = found["alternatives"]
    assert (found["column"], found["group"], found["test_rows"]) == ("sex", "female", 600)
    assert (own["exclude"], sorted(best["exclude"])) == ([], ["shop", "street"])
    assert own["ratio_high"] < 0.8 < best["ratio_low"]
    assert best["auc"] < own["auc"]
    assert not [each for each in found["alternatives"] if "sex" in each["inputs"]]
    assert "<svg" in (tmp_path / "a.html").read_text()
    file = tmp_path / f"alternative-{best['number']}.toml"
    assert best["settings"].items() <= tomllib.loads(file.read_text()).items()
    again = cli(home, "train", "loans", "--settings", file)
    assert again["metrics"]["auc"] == pytest.approx(best["auc"])


def test_no_test_row_has_a_say_in_the_search(trained, monkeypatch):
    seen = []
    monkeypatch.setattr(study, "search", lambda sample, *_: seen.append(sample) or [None])
    found = study.alternatives(trained.home, trained.model_id, AlternativesRequest())
    [sample] = seen
    assert (len(sample.weights), found.test_rows) == (480, 120)
    assert "sex" not in sample.readings
    assert "found no change" in found.finding in page.render(found).replace("&#39;", "'")
    with pytest.raises(BadInput, match="These are: sex=female; sex=male"):
        study.alternatives(trained.home, trained.model_id, AlternativesRequest(group="age"))
