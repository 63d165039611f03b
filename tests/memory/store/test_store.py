"""Loading and searching, on both stores."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.recall import recall_at_5, xquad
from recloser.memory.store import ranking
from recloser.memory.store.store import Loaded, Store
from recloser.memory.store.upkeep import UpkeepStore
from tests.interpreter import python

DATA = Path(__file__).parents[4] / "shared/data"
ROWS = [("a", "The card was lost"), ("b", "Lost the card"), ("c", "Refunds take five days")]
SCRIPTS = {
    "银行卡": "我的银行卡昨天被冻结了",
    "猫": "彼女は猫が好きです",
    "カード": "クレジットｶｰﾄﾞを紛失",
    "บัตร": "บัตรของฉันหายเมื่อวานนี้",
    "카드": "카드를 잃어버렸어요",
    "किताब": "यह किताब मेरी है",
    "कातिब": "वह कातिब था",
    "بطاقة": "فُقِدَتِ الْبِطَاقَةُ أمس",
    "שלום": "שָׁלוֹם לכולם",
    "CAFE": "Un café noir",
    "lodz": "Biuro: Łódź",
    "STRASSE": "Die Straße ist lang",
    "ПЛАТЕЖ": "Мой платёж",
    "🎉": "Shipped🎉🚀",
    "❤": "Thanks ❤️",
    "iphone": "新しいiPhoneを買った",
    "charging": "Two charges",
    "zero": "before\0zero\ud800",
}


@pytest.fixture
def store(location):
    store = UpkeepStore(location)
    store.remember(ROWS)
    return store


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def polyglot(request, tmp_path_factory):
    location = tmp_path_factory.mktemp("store") / "store.sqlite"
    if request.param == "postgres":
        server, name = request.getfixturevalue("postgres"), location.parent.name
        with psycopg.connect(server.url(), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        location = server.url(name)
    store = Store(location)
    store.remember(SCRIPTS.items())
    return store


def ids(memories):
    return [memory.id for memory in memories]


def test_the_best_match_comes_first(store):
    hits = store.search("How many days for a refund of the fee?")
    assert (hits[0].id, hits[0].text) == ROWS[2]
    assert hits[0].score > hits[1].score > hits[2].score > 0
    assert store.search("How many days for a refund of the fee?", limit=1) == hits[:1]
    assert store.search("card", limit=0) == store.search("zebra") == []


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("My favourite tea is sencha.", "My favourite tea is now rooibos.", "favourite tea"),
        ("I live in Lisbon.", "These days I live in Porto with my wife.", "Where do I live?"),
        ("I am vegan.", "I am no longer vegan, since May.", "am I vegan"),
        ("Mein Limit ist 500.", "Mein Limit ist seit gestern 900.", "Wie hoch ist mein Limit?"),
    ],
)
def test_an_update_comes_before_what_it_outdates(store, old, new, query):
    began = datetime.now(UTC)
    store.remember([("old", old), ("new", new)])
    store.apply_reflection("", {"old": old}, [(old, ["old"], True)])
    store.remember([("old", old)])
    first, second = store.search(query)[:2]
    assert (first.id, second.id, first.score >= second.score) == ("new", "old", True)
    assert began <= second.learned_at < first.learned_at
    assert ids(store.search(query, limit=1)) == ["new"]


def test_a_later_memory_does_not_pass_one_that_answers_more_of_the_query(store):
    store.remember([("tea", "My favourite tea is sencha."), ("town", "My favourite town is Rome.")])
    assert ids(store.search("my favourite tea")) == ["tea", "town"]


def test_a_later_passage_on_the_same_topic_does_not_pass_a_better_one(store):
    topic = " ".join(f"topic{number}" for number in range(10))
    best, later = (" ".join(f"{own}{number}" for number in range(10)) for own in ("one", "two"))
    store.remember([("best", f"tea tea {topic} {best}"), ("later", f"tea {topic} {later}")])
    assert ids(store.search("tea")) == ["best", "later"]


def test_a_fact_that_is_observed_again_is_the_latest(store):
    for tea in ("sencha", "rooibos", "sencha"):
        store.apply_observations("", [f"My tea is {tea}."], None)
        assert store.search("tea")[0].text == f"My tea is {tea}."


def test_a_new_store_is_empty(location):
    store = UpkeepStore(location)
    assert store.forget(["a"]) == store.forget_all("") == store.count() == 0
    assert store.search("card") == store.memories() == store.unreflected() == []


def test_any_id_text_and_key_come_back_as_they_were(store):
    odd = '\'; --\0 \\x00 %s $1 ?1 {"é"} NULL'
    store.remember([(odd, odd), ("signs", "?!")], odd)
    assert [(hit.id, hit.text) for hit in store.search(odd, odd)] == [(odd, odd)]
    assert store.forget([odd, "signs"], odd) == 2
    assert (store.count(odd), store.count()) == (0, 3)


def test_loading_again_makes_no_duplicates(store):
    rows = [*ROWS, (None, "No id"), ("", "No id")]
    assert store.remember(rows) == Loaded(added=1, unchanged=4)
    assert store.remember(rows) == Loaded(unchanged=5)
    assert store.count() == 4


def test_an_update_is_found_by_its_new_words_only(store):
    assert store.remember([("c", "Transfers are instant")]) == Loaded(updated=1)
    assert (ids(store.search("transfer")), store.search("refund")) == (["c"], [])


def broken_rows():
    yield "d", "A good row"
    raise OSError("the disk went away")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (broken_rows, "went away"),
        ([("d", "one"), ("d", "two")], "second text"),
        ([("d", "ok"), ("e", " ")], "Row 2"),
        ([(7, "ok")], "an id"),
    ],
)
def test_a_failed_load_changes_nothing(store, rows, words):
    with pytest.raises((OSError, ValueError), match=words):
        store.remember(rows() if callable(rows) else rows)
    assert store.count() == 3


def test_tenants_share_neither_rows_ids_nor_scores(store):
    before = store.search("lost card")
    store.remember([("a", "Acme lost a secret card")], "acme")
    assert store.search("lost card") == before
    assert [hit.text for hit in store.search("lost card", "acme")] == ["Acme lost a secret card"]
    assert store.search("secret 2xsecret") == store.search("card", "ACME\ud800") == []
    assert (store.count(), store.count("acme")) == (3, 1)


@pytest.mark.parametrize("query", SCRIPTS)
def test_text_in_any_script_is_found(polyglot, query):
    assert ids(polyglot.search(query, limit=1)) == [query]


@given(st.text(st.characters() | st.sampled_from("\"*^:(){}-+\0\ud800'")))
@example('NEAR(a b) AND NOT "x OR terms:*')
@example(" ".join(f"w{number}" for number in range(20_000)))
@example("x" * 100_000)
def test_any_query_is_safe_and_hides_no_match(polyglot, noise):
    assert "CAFE" in ids(polyglot.search(f"noir {noise} noir", limit=20))


def test_common_words_still_rank_when_they_no_longer_select(store, monkeypatch):
    monkeypatch.setattr(ranking, "MATCHES_RANKED", 10)
    monkeypatch.setattr(ranking, "SHORTLIST", 5)
    words = ["my pin", "my fee", "my fee", *["my card"] * 7]
    store.remember([(str(n), words[n % 10]) for n in range(200)] + [("both", "fee pin")])
    assert ids(store.search("pin fee"))[0] == "both"


def test_processes_and_threads_create_and_fill_one_store_together(location):
    program = (
        "import sys; from recloser.memory.store.store import Store; print(flush=True); input()\n"
        "for n in range(10): Store(sys.argv[1], timeout=60).remember([(None, f'{sys.argv} {n}')])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    others = [subprocess.Popen([*python(program), location, n], **pipes) for n in "ab"]
    for other in others:
        other.stdout.readline()
    store = Store(location, timeout=60)

    def write_and_find(number):
        store.remember([(str(number), f"thread{number}")])
        return ids(store.search(f"thread{number}"))

    with ThreadPoolExecutor(6) as pool:
        ends = [pool.submit(other.communicate, b"\n") for other in others]
        assert list(pool.map(write_and_find, range(20))) == [[str(n)] for n in range(20)]
    assert [
        end.exception() or other.returncode for end, other in zip(ends, others, strict=True)
    ] == [0, 0]
    assert store.count() == 40


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not in ../shared/data")
def test_recall_at_five_on_a_tenth_of_xquad(path):
    passages, questions = xquad(DATA)
    store = Store(path)
    store.remember(passages.items())
    assert recall_at_5(store, questions[::10]) >= 0.97
