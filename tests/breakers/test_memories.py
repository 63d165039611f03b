import pytest

from recloser.breakers.memories import cited_ids


@pytest.mark.parametrize(
    "output",
    ["1", "See 1.", "[1]", '{"used": ["1"]}', "[2,1,3]", "12 and (1)", "根据1号", "#1: yes"],
)
def test_an_id_that_stands_alone_is_cited(output):
    assert cited_ids(["1"], output) == ["1"]


@pytest.mark.parametrize(
    "output", ["", "12", "21", "1.5", "0.1", "1,000", "1:30", "faq-1", "a1", "1_b", "1/2", "é1"]
)
def test_an_id_inside_another_token_is_not_cited(output):
    assert cited_ids(["1"], output) == []


def test_ids_are_taken_literally_and_once():
    ids = ["a.b", "(c+", "", "docs/x.md", "a.b", "a*"]
    assert cited_ids(ids, "From docs/x.md and a.b, aaa, (c+") == ["a.b", "(c+", "docs/x.md"]
