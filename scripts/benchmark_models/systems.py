"""The systems compared. Each trains on a frame, on one thread, and returns its PD function.

Imports are local because the peers live in an environment of their own.
"""

import tempfile
from functools import partial
from pathlib import Path


def _text_columns(frame):
    return list(frame.select_dtypes(exclude="number"))


def autogluon(frame, bad, scratch: Path, presets="medium_quality", time_limit=None):
    from autogluon.tabular import TabularPredictor

    predictor = TabularPredictor(
        "bad", eval_metric="roc_auc", path=tempfile.mkdtemp(dir=scratch), verbosity=0
    ).fit(
        frame.assign(bad=bad),
        presets=presets,
        time_limit=time_limit,
        excluded_model_types=["NN_TORCH", "FASTAI"],
        num_cpus=1,
    )
    return lambda rows: predictor.predict_proba(rows)[1].to_numpy()


def autogluon_best(frame, bad, scratch: Path):
    return autogluon(frame, bad, scratch, "best_quality", time_limit=180)


def flaml(frame, bad, scratch: Path):
    from flaml import AutoML

    search = AutoML()
    seconds = 10 if len(frame) < 5000 else 40  # FLAML has no budget of its own
    search.fit(frame.copy(), bad, metric="roc_auc", time_budget=seconds, n_jobs=1, verbose=0)
    return lambda rows: search.predict_proba(rows.copy())[:, 1]


def catboost(frame, bad, scratch: Path):
    from catboost import CatBoostClassifier

    text = _text_columns(frame)
    blanks = dict.fromkeys(text, "")
    model = CatBoostClassifier(
        cat_features=text, thread_count=1, verbose=0, allow_writing_files=False
    ).fit(frame.fillna(blanks), bad)
    return lambda rows: model.predict_proba(rows.fillna(blanks))[:, 1]


def optbinning(frame, bad, scratch: Path):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    binning = BinningProcess(list(frame), categorical_variables=_text_columns(frame))
    card = Scorecard(binning, LogisticRegression(max_iter=1000))
    card.fit(frame, bad, metric_missing="empirical")
    return lambda rows: card.predict_proba(rows)[:, 1]


def logistic(frame, bad, scratch: Path):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore"), _text_columns(frame)
    columns = make_column_transformer(levels, remainder=numbers)
    model = make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(frame, bad)
    return lambda rows: model.predict_proba(rows)[:, 1]


def dataset(frame, bad):
    """The peers get the telephone's columns, so ours keeps them too."""
    from scoretrail.ledger.formats.facts import NO_FACTS
    from scoretrail.pipeline.core.dataset import Dataset

    facts = {name: NO_FACTS for name in frame if "phone" in name.lower()}
    return Dataset(frame.reset_index(drop=True), bad, facts=facts)


def scoretrail(name, frame, bad, scratch: Path):
    """All that `train` learns: the searches, the evaluation and the refit on every row."""
    from scoretrail.pipeline.automl.plan import make_plan
    from scoretrail.pipeline.core.progress import Progress
    from scoretrail.pipeline.development import develop

    recipe, effort, *free = name.split(":")
    data, settings = dataset(frame, bad), {"monotone": False} if free else {}
    return develop(data, make_plan(recipe, effort, 0, settings), Progress()).model.predict_pd


PEERS = {
    peer.__name__: peer
    for peer in (autogluon, autogluon_best, flaml, catboost, optbinning, logistic)
}


def find(name: str):
    """A peer by its name, or one of our recipes as RECIPE:EFFORT or RECIPE:EFFORT:free."""
    return PEERS.get(name) or partial(scoretrail, name)
