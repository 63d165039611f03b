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
    given = batch("The user lives in Lisbon", "She lives in Lisbon now", "The user has a dog")
    assert reflect_noop(value, given) == reason


def merging(sources, text):
    merged = {"text": text, "ids": list(range(len(sources)))}
    return reflect_noop(Reflection(results=[merged]), batch(*sources))


@pytest.mark.parametrize(
    ("sources", "text"),
    [
        (["The card was lost", "Lost the card"], "The user lost their card"),
        (["Allergic to peanuts", "Is severely allergic to peanut"], "Severely allergic to peanuts"),
        (["Allergic to nuts", "allergic to penicillin"], "Allergic to nuts and penicillin"),
        (["Doesn't eat meat", "I never eat meat"], "The user does not eat meat"),
        (["Can't swim", "He cannot swim"], "Cannot swim"),
        (["Pays $9.50 a month", "She is paying $9.50 each month."], "Pays $9.50 each month"),
        (["Their home is Lisbon", "Lives in Lisbon"], "Lives in Lisbon, which is their home"),
        (["我住在北京", "我现在住在北京"], "我现在住在北京"),
    ],
)
def test_near_duplicates_may_be_merged(sources, text):
    assert merging(sources, text) is False


LONG = "Her younger daughter Anna, who goes to school in Porto, is severely allergic to "


@pytest.mark.parametrize(
    "sources",
    [
        ("Allergic to peanuts", "allergic to penicillin"),
        (LONG + "peanuts", LONG + "penicillin"),
        ("Eats meat", "Doesn't eat meat"),
        ("Likes tea, not coffee", "Likes coffee, not tea"),
        ("Mag Kaffee", "Mag keinen Kaffee"),
        ("我喜欢咖啡", "我不喜欢咖啡"),
        ("Owes 900 dollars", "Owes 90 dollars"),
        ("The balance is 5", "The balance is -5"),
        ("Takes 1.5 mg", "Takes 5.1 mg"),
        ("Takes 2 pills 3 times a day", "Takes 3 pills 2 times a day"),
        ("Blood type A", "Blood type B"),
        ("Writes C++", "Writes C#"),
    ],
)
def test_neither_of_two_facts_may_stand_for_both(sources):
    assert [merging(sources, text) for text in sources] == ["lossy_merge"] * 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Allergic to nothing; owes 900 dollars and lives in Paris", "lossy_merge"),
        ("Not allergic to peanuts", "lossy_merge"),
        ("Allergic to peanuts and cats", "ungrounded"),
        ("Allergic to 2 peanuts", "ungrounded"),
    ],
)
def test_a_result_may_add_nothing(text, reason):
    assert merging(["Allergic to peanuts"], text) == reason


def test_the_fallback_merges_exact_duplicates_only():
    results = reflect_fallback(batch("Pays 5", "Pays 5", "Pays -5")).results
    assert [(each.ids, each.lasting) for each in results] == [(["0", "1"], False), (["2"], False)]


@given(st.lists(st.text(max_size=9).filter(str.strip), min_size=1))
def test_the_fallback_meets_the_contract(texts):
    assert reflect_noop(reflect_fallback(batch(*texts)), batch(*texts)) is False
