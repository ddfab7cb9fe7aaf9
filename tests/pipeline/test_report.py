import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scoretrail.pipeline.core.dataset import Dataset
from scoretrail.pipeline.evaluation.report import render

HOSTILE = '<script src="x">&'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_shows_the_evaluation(trained, recipe):
    evaluation = trained(recipe)[0].evaluation
    page = Page(render(evaluation, {"Snapshot": "abc123"}, {"Verify": 1.25}))
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}
    assert {value for name, value in page.attributes if name == "id"} == {
        *("summary", "data", "features", "leaderboard", "performance", "cutoffs", "grades"),
        *("groups", "importance", "members", "scorecard", "times", "lineage", "effects"),
        *("training", "segments", "information"),
    }
    shown = [f"{evaluation.metrics.brier:.4f}", evaluation.protocol, *evaluation.cautions]
    shown += [f"{row.auc:.4f}" for row in evaluation.leaderboard]
    for text in (*shown, "refitted on all 1,200 rows", "abc123", "1.25", "female"):
        assert text in page.text
    assert "None" not in page.text


def test_the_lenders_text_is_escaped(loans, train):
    data, _ = loans()
    features = data.features.replace({"home": {"rent": HOSTILE}})
    data = replace(
        data,
        features=features.rename(columns={"debt": HOSTILE}),
        protected=data.protected.replace("male", HOSTILE).rename(columns={"sex": HOSTILE}),
        excluded={HOSTILE: HOSTILE},
        left_out={HOSTILE: 3},
    )
    page = Page(render(train(data).evaluation, {HOSTILE: HOSTILE}, {HOSTILE: 0.0}))
    assert "script" not in page.tags
    assert page.text.count(HOSTILE) >= 12


def coded_book():
    rng, size = np.random.default_rng(0), 4000
    income, term = (rng.lognormal(0, 0.6, size) * 300).round() * 1e5, rng.uniform(0, 60, size)
    share, gap = rng.integers(1, 90, size) / 1e6, rng.choice(4, size, p=[0.7, 0.1, 0.1, 0.1])
    margins = np.choose(gap, [np.log(3e7 / income), 1.8, -1.5, 0.5]) + 2e4 * share - 3
    margins += np.where(blank := rng.random(size) < 0.1, 1, ((term - 30) / 20) ** 2)
    frame = pd.DataFrame(
        {
            "income": np.choose(gap, [income, np.nan, -9, -8]),
            "share": share,
            "term": np.where(blank, np.nan, term.round()),
        }
    )
    return Dataset(frame, (rng.random(size) < expit(margins)) * 1, special={"income": (-9, -8)})


def row_of(value, rows, possible):
    if np.isnan(value):
        return next(row for row in rows if row.blank)
    found = [row for row in rows if f"{value:g}" in row.levels]
    if not possible[0] <= value <= possible[1]:
        found += [row for row in rows if row.kind == "unusual"]
    found += [row for row in rows if row.kind == "range" and (row.high is None or value < row.high)]
    return found[0]


def test_each_variable_has_one_table_and_one_row_of_each_gives_the_score(train):
    data = coded_book()
    made = train(data)
    card = made.evaluation.scorecard
    assert card.characteristics.keys() == card.summaries.keys() == {"income", "share", "term"}
    rows = {row.label: row for row in card.characteristics["income"]}
    assert rows["(blank)"].points < rows["code -8"].points < rows["code -9"].points
    assert rows["code -9"].rows == (data.features.income == -9).sum()
    assert {sum(row.rows for row in own) for own in card.characteristics.values()} == {4000}
    assert rows["(blank)"].points == pytest.approx(card.characteristics["income"][-1].points)

    applicants = data.features[:200].copy()
    applicants.loc[:1, "income"], applicants.loc[2, "share"] = [-5, 1e15], np.nan
    totals = [
        card.base_points
        + sum(
            row_of(value, card.characteristics[name], card.summaries[name].possible[name]).points
            for name, value in applicant.items()
        )
        for applicant in applicants.to_dict("records")
    ]
    pds = made.model.predict_pd(applicants)
    assert totals == pytest.approx(600 + 20 * np.log2((1 - pds) / pds / 50))


def test_a_column_whose_risk_turns_has_one_table_too(train):
    made = train(coded_book(), "auto")
    assert any(feature.name.startswith("term up to") for feature in made.model.features)
    rows = made.evaluation.scorecard.characteristics
    assert rows.keys() == {"income", "share", "term"}
    points = [row.points for row in rows["term"] if row.kind == "range"]
    assert points[0] < max(points) > points[-1]


def test_edges_read_as_a_person_writes_them(train):
    evaluation = train(coded_book(), bins={"income": [25e6], "share": [1e-5]}).evaluation
    labels = {row.label for rows in evaluation.scorecard.characteristics.values() for row in rows}
    assert {"under 25,000,000", "0.00001 or more"} <= labels
    labels |= {point.label for effect in evaluation.effects for point in effect.points}
    assert not [label for label in labels if re.search(r"\de[-+]\d|(?<![.\d])\d{5}", label)]
