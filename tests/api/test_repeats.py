"""Input that says one thing twice, or is no text, is refused."""

import pytest

from support import book


def test_a_field_that_a_request_gives_twice(home, connect):
    book.register(home, book.loans(1))
    api, path = connect(home), "/v1/portfolios/loans"
    body = '{"records": [{"loan_id": "L000000", "income": 1, "income": 2}], "amend": true}'
    two = [("file", ("a.csv", b"loan_id\nL000000\n"))] * 2
    for answer, name in [
        (
            api.post(f"{path}/records", content=body, headers={"Content-Type": "application/json"}),
            "income",
        ),
        (api.get(f"{path}/live?at=2020-01-01&at=2030-01-01"), "at"),
        (api.post(f"{path}/imports", files=two), "file"),
    ]:
        assert (answer.status_code, f"'{name}'" in answer.json()["detail"]) == (400, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("export loans --out a.csv --out b.csv", "--out takes one value"),
        ("decide loans --value a=1 --value a=2", "the same column twice"),
        ("portfolios revise loans --schema twice.json", "the same field twice"),
        ("erase loans --key K\udcf6ln", "not valid UTF-8"),
        ("users add K\udcf6ln --role admin", "not valid UTF-8"),
        ("audit K\udcf6ln", "not valid UTF-8"),
    ],
)
def test_an_argument_that_is_given_twice_or_is_not_utf_8(home, cli, tmp_path, words, cause):
    book.register(home, book.loans(1))
    (tmp_path / "twice.json").write_text('{"columns": [{"name": "a", "name": "b"}]}')
    assert cause in cli(home, *words.split(), code=2)["error"]
