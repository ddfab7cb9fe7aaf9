"""A blank, a code, a made-up value or a few lucky loans gain nothing that they have not shown."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from scoretrail.ledger.formats.facts import Facts
from scoretrail.pipeline.automl.training_rows import ColumnKinds, TrainingRows
from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.core.settings import Settings
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.encoding import encode
from scoretrail.pipeline.features.joint_gaps import shared_weights
from scoretrail.pipeline.features.special_values import with_usual_values
from scoretrail.pipeline.learners.learner import Learner
from scoretrail.pipeline.learners.training import train as train_learner

ROUNDING = 1e-9
BANDS = ["< 1 year", "1 year", "2 years", "5 years", "10+ years"]
TODAY = pd.Timestamp("2024-01-01")
RECIPES = {
    "scorecard": ("scorecard", {}),
    "auto": ("auto", {}),
    "lightgbm": ("own", {"params": {"n_estimators": 60, "num_leaves": 6}}),
    "regression": ("own", {"learner": "logistic_regression"}),
}


@pytest.fixture(params=RECIPES)
def fit(request, train):
    recipe, settings = RECIPES[request.param]
    return lambda data, **more: train(data, recipe, **settings, **more).model


def pds_with(model, applicants, name, value):
    return model.predict_pd(applicants.assign(**{name: value}))


def outcomes(rng, margins):
    return (rng.random(len(margins)) < expit(np.asarray(margins))).astype(int)


def thin_files(rows=6000):
    """A thin file is risky and lacks every field of the bureau's. `trades` alone tells it best."""
    rng = np.random.default_rng(0)
    line, debt = rng.normal(size=(2, rows))
    job, years = rng.integers(0, 5, rows), rng.uniform(0, 10, rows)
    late, home = rng.uniform(0, 60, rows).round(), rng.choice(["own", "rent", "hostel"], rows)
    frame = pd.DataFrame(
        {
            "line": np.exp(9 + line).round(),
            "debt": np.exp(8 + debt).round(),
            "job": np.array(BANDS, object)[job],
            "home": home,
            "first": TODAY - pd.to_timedelta((365 * years).round(), "D"),
            "late": late,
            "trades": rng.poisson(3, rows) * 1.0,
        }
    )
    margins = -0.8 * line - 0.3 * (job - 2) - 0.12 * (years - 5) + 0.02 * (late - 30)
    margins += 0.5 * (home == "rent") + 1.2 * (home == "hostel") - 2.8
    thin = rng.random(rows) < 0.15
    frame.loc[thin, "trades"] = np.nan
    for name in ("line", "job", "home", "first"):
        frame.loc[thin & (rng.random(rows) < 0.7), name] = None
    coded = thin & (rng.random(rows) < 0.8)
    frame.loc[coded, "late"] = rng.choice([-9, np.nan], coded.sum())
    bad = outcomes(rng, np.where(thin, -0.6, margins) + 0.8 * debt)
    frame = frame.astype({"job": "str", "home": "str"})
    return Dataset(frame, bad, dates=pd.Series(TODAY, frame.index, name="opened"))


def test_a_risky_gap_scores_no_better_than_values_that_default_less_often(fit):
    data = thin_files()
    frame, model = data.features, fit(data)
    applicants = frame.dropna()[:200].assign(opened=TODAY)
    years = (TODAY - frame["first"]).dt.days / 365
    cases = [
        ("line", np.nan, 2000.0, frame.line.between(1500, 2700)),
        ("job", None, "< 1 year", frame.job == "< 1 year"),
        ("home", None, "hostel", frame.home == "hostel"),
        ("first", pd.NaT, TODAY - pd.Timedelta(days=365), years < 2),
        ("late", np.nan, 54.0, frame.late > 48),
        ("late", -9.0, 54.0, frame.late > 48),
    ]
    for name, gap, value, alike in cases:
        lacking = frame[name].isna() if pd.isna(gap) else frame[name] == gap
        assert data.bad[lacking].mean() > data.bad[alike].mean()
        given = pds_with(model, applicants, name, value)
        assert (pds_with(model, applicants, name, gap) >= given - ROUNDING).all(), name
    assert "line" in model.inputs


def test_a_safe_blank_keeps_its_advantage_beside_a_risky_code(fit):
    rng = np.random.default_rng(0)
    months, kind = rng.uniform(0, 80, 5000).round(), rng.choice(3, 5000, p=[0.5, 0.4, 0.1])
    frame = pd.DataFrame({"months": np.choose(kind, [months, np.nan, -9])})
    bad = outcomes(rng, np.choose(kind, [-0.5 - months / 80, -3, 0.3]))
    never, old, recent, code = fit(Dataset(frame, bad)).predict_pd(
        pd.DataFrame({"months": [np.nan, 78, 2, -9]})
    )
    assert never == pytest.approx(expit(-3), abs=0.03)
    assert never + 0.05 < old < recent <= code


def test_no_ratio_lets_a_risky_blank_hide_the_other_amount(loans):
    data, _ = loans(8000)
    rows = np.arange(8000)

    def ratios(income):
        changed = Dataset(data.features[["debt"]].assign(income=income), data.bad)
        features = TrainingRows(changed, rows, rows).features(Settings(derive=True, monotone=True))
        return [feature.name for feature in features if feature.kind == "quotient"]

    assert not ratios(data.features.income)
    assert ratios(data.features.income.fillna(30_000))


@pytest.mark.parametrize("numbered", [False, True])
def test_a_made_up_category_scores_no_better_than_any_real_one(fit, numbered):
    rng = np.random.default_rng(0)
    employer = np.where(rng.random(4000) < 0.1, 100 + np.arange(4000), rng.integers(0, 5, 4000))
    score = rng.normal(size=4000)
    frame = pd.DataFrame({"score": score, "employer": employer * 1.0})
    if not numbered:
        frame["employer"] = [f"firm {chr(0x4E00 + number)}" for number in employer]
    bad = outcomes(rng, score - 1.8 + 1.2 * (employer == 0) - 1.0 * (employer == 1))
    model = fit(Dataset(frame, bad), categories=["employer"] if numbered else [])
    made_up = pds_with(model, frame, "employer", 77.0 if numbered else "made up")
    own = model.predict_pd(frame)
    assert "other" in model.columns["employer"].usual
    assert (made_up >= own - ROUNDING).all()
    assert (made_up - own)[employer == 1].mean() > 0.1


def small_level(seed, true_rate, rows):
    """Three large levels at 15%, 20% and 27%, and `rows` loans of a small one."""
    rng = np.random.default_rng(seed)
    status = rng.choice(["employed", "retired", "trader"], 4000, p=[0.45, 0.25, 0.3]).astype(object)
    status[:rows] = "small"
    rates = pd.Series(status).map({"employed": 0.15, "retired": 0.2, "trader": 0.27})
    bad = (rng.random(4000) < rates.fillna(true_rate)).to_numpy(int)
    return pd.DataFrame({"status": pd.array(status, dtype="str")}), bad


def advantages(frame, bad):
    """For each kind of learner, by how much the small level is safer than the best large one."""
    rows = np.arange(len(bad))
    training = TrainingRows(Dataset(frame, bad), rows, rows)
    table = training.table(training.features(Settings(monotone=True)))
    codes = training.columns["status"].read(pd.Series(["employed", "small"]))[:, None]
    scores = [train_learner(Learner(m), table, 0).predict(codes) for m in ("scorecard", "splines")]
    scores.append(encode(table, "native")[0].apply(codes)[:, 0])
    return [large - small for large, small in scores]


def test_a_small_level_that_was_lucky_does_not_get_the_best_score():
    lucky = []
    for seed in range(400):
        frame, bad = small_level(seed, 0.22, 43)
        if 1 < bad[:43].sum() <= 5:  # under 12%, so it looks the safest
            lucky.append(advantages(frame, bad))
    assert len(lucky) >= 15
    assert np.max(lucky) < 0


def test_a_small_level_does_not_pass_a_larger_one_that_its_bound_does_not_beat():
    """Its bound of 18.4% is under the book's 18.7%, but not under the large level's 18%."""
    status = np.repeat(["small", "employed", "trader"], [43, 2000, 2000])
    bad = np.concatenate([np.arange(43) < 2, np.arange(2000) < 360, np.arange(2000) < 394]) * 1
    assert max(advantages(pd.DataFrame({"status": pd.array(status, dtype="str")}), bad)) <= 0


def test_a_small_level_that_has_shown_itself_safe_gets_the_best_score():
    found = [advantages(*small_level(seed, 0.02, 150)) for seed in range(5)]
    assert np.min(found) >= 0


def test_a_lucky_handful_of_blanks_scores_no_better_than_the_safest_values(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ltv": rng.uniform(0, 100, 4000).round()})
    bad = outcomes(rng, -2 + frame.ltv / 90)
    frame.loc[:54, "ltv"], bad[:55] = np.nan, np.arange(55) < 5
    blank, safe = fit(Dataset(frame, bad)).predict_pd(pd.DataFrame({"ltv": [np.nan, 15]}))
    assert blank > safe


FIELDS = ["a", "b", "c", "d"]


def bureau_book(thin_rate, gap=np.nan):
    """15% of the loans lack all the bureau's fields. The others default at about 18%."""
    rng = np.random.default_rng(0)
    scores, thin = rng.normal(size=(4000, len(FIELDS))), rng.random(4000) < 0.15
    frame = pd.DataFrame((50 + 10 * scores).round(), columns=FIELDS)
    frame[thin] = gap
    bad = outcomes(rng, np.where(thin, logit(thin_rate), -1.8 - 0.5 * scores.sum(axis=1)))
    return Dataset(frame, bad), thin


@pytest.mark.parametrize("gap", [np.nan, -9.0])
def test_a_safe_gap_in_several_columns_counts_once(fit, gap):
    data, thin = bureau_book(0.04, gap)
    model, rate = fit(data), data.bad[thin].mean()
    assert rate - 0.01 < model.predict_pd(data.features[thin]).mean() < rate + 0.03

    applicant = pd.DataFrame(40.0, index=[0], columns=FIELDS)
    given = logit(model.predict_pd(applicant))
    whole_gain = given - logit(model.predict_pd(data.features[thin][:1]))
    for name in FIELDS:
        assert given - logit(pds_with(model, applicant, name, gap)) < 0.4 * whole_gain


def test_a_scorecard_counts_a_safe_blank_once_in_categories_too(train):
    data, thin = bureau_book(0.04)
    kinds = {
        name: pd.cut(data.features[name], [0, 45, 55, 100], labels=["oak", "ash", "elm"])
        for name in FIELDS[1:]
    }
    frame = data.features.assign(**kinds).astype(dict.fromkeys(kinds, "str"))
    model = train(Dataset(frame, data.bad), "scorecard").model
    assert set(model.inputs) == set(FIELDS)
    assert model.predict_pd(frame[thin]).mean() == pytest.approx(data.bad[thin].mean(), abs=0.02)


def test_a_risky_gap_in_several_columns_errs_high_and_not_far(fit):
    data, thin = bureau_book(0.3)
    rate = data.bad[thin].mean()
    assert rate - 0.01 < fit(data).predict_pd(data.features[thin]).mean() < rate + 0.12


def test_only_safe_gaps_that_come_together_divide_their_weight():
    rows = np.arange(1000)
    thin, apart, risky = rows < 200, rows % 5 == 0, rows >= 900
    parts = shared_weights([thin, thin, apart, risky, risky], np.array([-1, -1, -1, 1, 1]))
    assert parts == pytest.approx([-0.5, -0.5, -1, 1, 1])
    wide, within = shared_weights([thin, rows < 80], np.array([-1, -1]))
    assert wide + within == pytest.approx(-1, abs=0.1)


def book_with_spike(spike, rate):
    """Risk falls from 40% to 5% over values of 300 to 990, and 4% of the rows hold `spike`."""
    rng = np.random.default_rng(0)
    values, spiked = rng.uniform(300, 990, 5000).round(), rng.random(5000) < 0.04
    margins = np.where(spiked, logit(rate), -0.4 - 2.5 * (values - 300) / 690)
    return np.where(spiked, spike, values), outcomes(rng, margins)


@pytest.mark.parametrize(
    ("spike", "rate", "is_code"),
    [
        (999, 0.4, True),
        (1003, 0.3, True),
        (987, 0.4, True),  # A few ordinary values lie beyond it.
        (299, 0.05, False),  # safe, at the risky end
        (990, 0.03, False),  # a cap
        (990, 0.08, False),  # only a little riskier than its neighbours
        (299, 0.8, False),  # far riskier, as the direction says
        (900, 0.4, False),  # not at an end
    ],
)
def test_a_risky_spike_at_the_safe_end_is_a_code(spike, rate, is_code):
    values, bad = book_with_spike(spike, rate)
    column = with_usual_values(InputColumn("x", "number"), {"x": values}, bad, find_codes=True)
    assert column.special == ((spike,) if is_code else ())


def codes_found(values, bad, facts=None, **settings):
    frame, rows = pd.DataFrame({"x": values}), np.arange(len(bad))
    known = {"x": Facts.model_validate(facts or {})}
    kinds = ColumnKinds.of(frame, known, Settings(**settings), as_published=False)
    return TrainingRows(Dataset(frame, bad, facts=known), rows, rows, kinds).columns["x"].special


def test_a_risky_spike_is_no_code_at_zero_in_an_age_or_against_a_users_direction():
    values, bad = book_with_spike(999, 0.4)
    assert codes_found(values, bad) == (999,)
    assert codes_found(1000 - values, bad) == (1,)
    assert not codes_found(999 - values, bad)
    assert not codes_found(values, bad, directions={"x": "falling"})
    assert not codes_found(values, bad, {"direction": {"value": "falling", "source": "user"}})
    assert not codes_found(values, bad, {"ground": {"value": "age", "source": "user"}})


def test_the_zero_that_most_loans_hold_is_no_code():
    rng = np.random.default_rng(0)
    fees = np.where(rng.random(5000) < 0.8, 0, rng.uniform(1, 100, 5000))
    bad = outcomes(rng, np.where(fees == 0, -2.5, 1 - fees / 50))
    assert not with_usual_values(
        InputColumn("x", "number"), {"x": fees}, bad, find_codes=True
    ).special


def test_a_risky_code_beside_the_best_values_scores_by_its_own_bad_rate(fit):
    values, bad = book_with_spike(999, 0.4)
    model = fit(Dataset(pd.DataFrame({"score": values}), bad))
    code, best = model.predict_pd(pd.DataFrame({"score": [999.0, 985.0]}))
    assert code == pytest.approx(bad[values == 999].mean(), abs=0.07)
    assert best < 0.1


@pytest.mark.parametrize(
    ("least", "most", "is_possible"), [(0.002, 1, True), (3, 900, True), (8000, 90_000, False)]
)
def test_zero_is_impossible_only_where_training_stays_clear_of_it(least, most, is_possible):
    readings = {"x": np.linspace(least, most, 500)}
    column = with_usual_values(InputColumn("x", "number"), readings, find_codes=True)
    zero, negative = column.is_impossible({"x": np.array([0, -least])})
    assert zero != is_possible
    assert negative
