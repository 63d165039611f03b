import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser.breakers.memories import Memory
from recloser.breakers.reflect import (
    MemoryBatch,
    Reflection,
    reflect_fallback,
    reflect_noop,
    reflect_skip,
)


def batch(*texts):
    return MemoryBatch(memories=[Memory(id=str(at), text=text) for at, text in enumerate(texts)])


def test_nothing_new_is_skipped():
    assert (reflect_skip(batch()), reflect_skip(batch("One"))) == ("nothing_new", False)


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ({"Lives in Lisbon": [0, 1], "Has a dog": [2]}, False),
        ({}, "null_output"),
        ({" ": [0, 1, 2]}, "null_output"),
        ({"Lives in Lisbon": [0, 1], "Has a dog": [2, 3]}, "invented_ids"),
        ({"Lives in Lisbon": [0, 1]}, "missing_ids"),
        ({"Lives in Lisbon": [0, 1], "Has a dog": [2], "Likes tea": []}, "missing_ids"),
        ({"Lives in Lisbon": [0, 1], "Has a dog": [1, 2]}, "duplicate_ids"),
        ({"The user lives in Lisbon": [0, 1, 2]}, "lossy_merge"),
    ],
)
def test_each_memory_must_be_cited_once_and_survive(results, reason):
    value = Reflection(results=[{"text": text, "ids": ids} for text, ids in results.items()])
    given = batch("The user lives in Lisbon", "Their home is Lisbon", "The user has a dog")
    assert reflect_noop(value, given) == reason


def test_the_fallback_merges_exact_duplicates_only():
    results = reflect_fallback(batch("Pays 5", "Pays 5", "Pays -5")).results
    assert [(each.ids, each.lasting) for each in results] == [(["0", "1"], False), (["2"], False)]


@given(st.lists(st.text(max_size=9).filter(str.strip), min_size=1))
def test_the_fallback_meets_the_contract(texts):
    assert reflect_noop(reflect_fallback(batch(*texts)), batch(*texts)) is False
