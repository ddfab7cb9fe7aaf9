from dataclasses import replace
from html.parser import HTMLParser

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
