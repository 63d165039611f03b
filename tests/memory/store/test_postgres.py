"""What is particular to a store on PostgreSQL, and copying a file into it."""

import shutil
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from threading import Barrier

import psycopg
import pytest
from typer.testing import CliRunner

from recloser.cli.commands import app
from recloser.memory import Store, StoreError, memory_guards, open_store
from recloser.memory.store import postgres as store_postgres
from recloser.memory.store.backend import backend_at
from recloser.memory.store.upkeep import UpkeepStore
from tests.fleet import unique

FIRST_RELEASE = Path(__file__).parents[2] / "fixtures/stores/v1.sqlite"
ROWS = {"a": "The card was lost", "b": "Lost the card", "c": "Refunds take five days"}


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def failure(use):
    with pytest.raises(StoreError) as raised:
        use()
    return raised.value


def texts(store, tenant=""):
    return {memory.id: memory.text for memory in store.memories(tenant)}


def command(*args):
    return CliRunner().invoke(app, list(map(str, args)))


def test_both_stores_give_the_same_answers_when_more_match_than_are_shortlisted(path, url):
    random = Random(0)

    def words(most):
        return " ".join(f"w{int(random.expovariate(0.1))}" for _ in range(random.randint(1, most)))

    rows, changes = ([(str(n), words(12)) for n in range(size)] for size in (600, 30))
    queries, answers = [words(4) for _ in range(25)], []
    for store in (Store(path), Store(url)):
        store.remember(rows)
        store.remember(changes)
        answers.append([[(hit.id, hit.score) for hit in store.search(each)] for each in queries])
    assert answers[0] == answers[1]
    assert all(answers[0])


async def test_two_workers_share_memories_across_a_crash_of_the_database(fleet, postgres, url):
    # Two spellings of the address, so that the workers share no connection.
    here = memory_guards(unique("here"), store=url)
    there = memory_guards(unique("there"), store=f"{url}?application_name=there")
    await fleet.worker(here.observe)
    await fleet.worker(there.recall)
    await fleet.call(here.observe, "My tea is sencha.", key="ann")
    await fleet.call(there.recall, "tea", key="ann")
    postgres.crash()
    postgres.start()
    await fleet.call(here.observe, "My town is Rome.", key="ann")
    found = await fleet.call(there.recall, "tea town", key="ann")
    assert {memory.text for memory in found.value} == {"My tea is sencha.", "My town is Rome."}
    assert (found.source, found.degraded) == ("route", False)


def test_a_server_that_is_down_is_transient_and_the_store_returns_with_it(postgres, url):
    store = Store(url, timeout=0.01)
    Store(url).remember(ROWS.items())
    postgres.crash()
    try:
        error = failure(store.count)
    finally:
        postgres.start()
    assert (error.fault.reason, "cannot be reached" in str(error)) == ("connection", True)
    assert store.count() == 3


def test_workers_migrate_at_once(url, monkeypatch):
    Store(url).remember(ROWS.items())
    later = (*store_postgres.MIGRATIONS, "ALTER TABLE memories ADD COLUMN extra int")
    monkeypatch.setattr(store_postgres, "MIGRATIONS", later)
    together = Barrier(4)

    def count(_):
        together.wait()
        return Store(url, timeout=120).count()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [3] * 4
    monkeypatch.undo()
    assert failure(Store(url).count).fault.reason == "store_newer"


def test_a_writer_holds_up_only_the_writers_of_its_tenant(url):
    store = Store(url)
    store.remember(ROWS.items())
    with psycopg.connect(url) as writer:
        writer.execute("SELECT FROM recloser.namespaces FOR UPDATE")
        error = failure(lambda: Store(url, timeout=0.01).remember([("d", "Later")]))
        assert (store.count(), store.remember(ROWS.items(), "acme").added) == (3, 3)
    assert error.fault.reason == "store_locked"


def test_a_forget_that_fails_half_way_changes_nothing(url):
    store = Store(url)
    store.remember(ROWS.items())
    before = store.search("lost card")
    sql(url, "ALTER TABLE recloser.namespaces ADD CHECK (memories = 3)")
    failure(lambda: store.forget(["a", "b"]))
    assert store.search("lost card") == before


def test_what_is_forgotten_leaves_no_row(url):
    store = UpkeepStore(url)
    store.remember([("z", "Kept"), ("y", "Secret kept")], "acme")
    store.remember(ROWS.items())
    store.apply_observations("", [], "digest")
    store.apply_reflection("", ROWS, [("A card is lost", ["a", "b"], False)])
    assert (store.forget_all(""), store.forget(["y"], "acme")) == (2, 1)
    tables = ("namespaces", "memories", "words", "vocabulary", "merged_away", "observed")
    assert [len(sql(url, f"TABLE recloser.{table}")) for table in tables] == [1, 1, 1, 1, 0, 0]


def test_a_role_needs_no_more_than_a_schema_of_its_own(url, postgres):
    sql(url, f"CREATE ROLE plain LOGIN PASSWORD '{postgres.password}'")
    store = Store(url.replace("//recloser:", "//plain:"))
    assert "permission denied" in str(failure(lambda: store.remember(ROWS.items())))
    backend = backend_at(url.replace("//recloser:", "//plain:"), timeout=5)
    assert "permission denied" in str(failure(backend.exists))
    sql(url, "CREATE SCHEMA recloser AUTHORIZATION plain")
    assert (backend.exists(), backend.exists()) == (False, False)  # asking creates nothing
    assert store.remember(ROWS.items()).added == 3
    assert backend.exists()


def test_an_id_that_is_too_long_to_index_is_refused(url):
    with pytest.raises(ValueError, match="2,000 bytes"):
        Store(url).remember([(Random(0).randbytes(2000).hex(), "Text")])


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("postgresql://recloser:hunter2@{}/postgres", "authentication failed"),
        (" Postgres+psycopg://{}/postgres?user=recloser&password=hunter2", "authentication failed"),
        ("postgresql://recloser:x@hunter2@{}/postgres", "%40"),
        ("postgresql://recloser:hunter2/x@{}/postgres", "%2F"),
        ("postgresql://recloser:hunter2%zz@{}/postgres", "%25"),
        ("postgresql://recloser@{}/postgres&password=hunter2", "not of the form"),
        ("postgresql://recloser@{}/postgres;Password=hunter2", "not of the form"),
        ("postgresql://{};password=hunter2", "not of the form"),
        ("postgresql://127.0.0.1:hunter2/postgres", "not of the form"),
        ("postgresql://recloser:hunter2:{}/postgres", "not of the form"),
        ("postgresql://recloser:hunter2{}/postgres", "not of the form"),
        ("postgresql://recloser:hunter2@{}/postgres?ssl_mode=require", "option 'ssl_mode'"),
        ("postgresql://recloser:hunter2@{}/postgres?sslmode", "option 'sslmode'"),
        ("postgresql://recloser@{}/postgres?password=x&hunter2=y", "has an option"),
        ("postgresql://recloser:x/y?hunter2=z@{}/postgres", "%2F"),
        ("postgresql:/recloser:hunter2@{}/postgres", "begins with postgresql://"),
        ("mysql://recloser:hunter2@{}/postgres", "begins with postgresql://"),
        ("host={} password=hunter2", "begins with postgresql://"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(postgres, address, words):
    error = failure(lambda: open_store(address.format(f"127.0.0.1:{postgres.port}")).count())
    assert (words in str(error), error.fault.failure_class) == (True, "persistent")
    assert "hunter2" not in "".join(traceback.format_exception(error))


def test_a_missing_driver_names_the_extra(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, store_postgres.__name__)
    assert "pip install 'recloser[postgres]'" in str(failure(lambda: Store(url)))


def test_remember_loads_into_an_address_and_shows_no_password(url, postgres, tmp_path):
    (tmp_path / "notes.txt").write_text("Likes tea\n")
    result = command("remember", tmp_path / "notes.txt", "--store", url)
    assert result.stdout.endswith(f" postgresql://127.0.0.1:{postgres.port}/postgres\n")
    assert Store(url).count() == 1


def test_a_file_is_copied_whole_and_can_be_copied_again(url, tmp_path):
    file, target = UpkeepStore(shutil.copy(FIRST_RELEASE, tmp_path)), UpkeepStore(url)
    file.remember(ROWS.items())
    file.apply_reflection("", ROWS, [("A card is lost", ["a", "b"], True)])

    def contents(store):
        return [
            (
                [(each, store.sources(each.id, key)) for each in store.memories(key)],
                store.unreflected(key),
                store.has_observed("transcript", key),
                store.search("card fees 银行", key),
            )
            for key in ("", "acme")
        ]

    for _ in range(2):
        assert command("copy-store", file, "--to", url).exit_code == 0
        assert contents(target) == contents(file)


def test_a_second_file_adds_to_the_first_and_its_merges_hide_no_source(url, path):
    file, target = UpkeepStore(path), Store(url)
    target.remember([("a", ROWS["a"]), ("z", "Only here")])
    file.remember(ROWS.items())
    file.apply_reflection("", ROWS, [("A card is lost", ["a", "b"], False)])
    assert command("copy-store", path, "--to", url).exit_code == 0
    assert (texts(target), target.count()) == (ROWS | {"z": "Only here"}, 4)


def test_an_id_with_another_text_stops_the_whole_copy(url, path):
    for tenant in ("", "acme"):
        Store(path).remember(ROWS.items(), tenant)
    Store(url).remember([("a", "Another text")], "acme")
    result = command("copy-store", path, "--to", url)
    assert (result.exit_code, "'a' of the key 'acme'" in result.stderr) == (1, True)
    assert (Store(url).count(), texts(Store(url), "acme")) == (0, {"a": "Another text"})


def test_a_missing_file_is_not_copied_as_an_empty_store(url, path):
    assert "there is no store" in command("copy-store", path, "--to", url).stderr
