import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from recloser.cli.commands import app
from recloser.memory import Store

STORE = ".recloser/memory.sqlite"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("RECLOSER_STORE", "RECLOSER_MEMORY_MODEL"):
        monkeypatch.delenv(name, raising=False)


def remember(name, content, *options):
    Path(name).write_text(content, encoding="utf-8")
    return CliRunner().invoke(app, ["remember", name, *options])


def stored(tenant="", path=STORE):
    return {memory.id: memory.text for memory in Store(path).memories(tenant)}


def test_loading_again_updates_and_adds_no_duplicates():
    remember("a.csv", "id,text\n1,tea\n,coffee\n2,milk\n")
    again = remember("a.csv", "id,text\n1,green tea\n,coffee\n2,milk\n", "--json")
    assert json.loads(again.stdout) == {"added": 0, "updated": 1, "unchanged": 2}
    assert sorted(stored().values()) == ["coffee", "green tea", "milk"]


def test_every_bad_row_is_reported_and_nothing_is_loaded():
    rows = [
        '{"text": "good"}',
        "{broken",
        '{"text": ""}',
        '{"text": [1]}',
        '{"text": "a", "id": [1]}',
    ]
    result = remember("a.jsonl", "\n".join(rows))
    assert result.exit_code == 1
    assert [n for n in range(1, 6) if f"line {n}:" in result.stderr] == [2, 3, 4, 5]
    assert not Path(STORE).exists()


def test_two_texts_with_one_id_load_nothing():
    result = remember("a.jsonl", '{"id": 0, "text": "a"}\n{"id": "0", "text": "b"}')
    assert "line 2: line 1 has the same id" in result.stderr
    assert (result.exit_code, Path(STORE).exists()) == (1, False)


def test_a_repeated_row_is_counted_once():
    result = remember("a.csv", "id,text\n1,tea\n1,tea\n", "--json")
    assert json.loads(result.stdout) == {"added": 1, "updated": 0, "unchanged": 0}


def test_flags_settle_how_the_file_is_read():
    flags = "--header 0 --field 2 --delimiter tab --no-quotes --encoding cp1252"
    assert remember("a.csv", '1\t"é\n2\tb"\n', *flags.split()).exit_code == 0
    assert sorted(stored().values()) == ['"Ã©', 'b"']


def test_an_empty_key_is_refused():
    result = remember("a.txt", "tea\n", "--key", "")
    assert "an empty key names no tenant" in result.stderr
    assert (result.exit_code, stored()) == (1, {})


@pytest.mark.parametrize("was_there", [False, True])
def test_the_folder_is_private_and_hidden_from_git(was_there):
    subprocess.run(["git", "init", "--quiet"], check=True)
    if was_there:
        Path(".recloser").mkdir(mode=0o755)
    remember("a.txt", "tea\n")
    assert [Path(each).stat().st_mode & 0o777 for each in (".recloser", STORE)] == [0o700, 0o600]
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b"?? a.txt\n"


def test_a_file_that_is_no_store_is_left_untouched():
    result = remember("a.txt", "tea\n", "--store", "a.txt")
    assert (result.exit_code, Path("a.txt").read_text()) == (1, "tea\n")
    assert "nothing was loaded" in result.stderr


RECALL = ["run", "recloser.memory:recall", "-", "--key"]
MEMORIES = "id,text\n1,東京は首都です\n2,Her beverage: tea\n"
QUERIES = "東京\nwhat does she like to drink?\n"


def recalled(output):
    return [json.loads(line)["value"] for line in output.splitlines()]


def test_the_ready_made_recall_finds_what_was_loaded(server):
    remember("a.csv", MEMORIES, "--key", "plain")
    ran = CliRunner().invoke(app, [*RECALL, "plain"], input=QUERIES, env=server.env)
    [city], drink = recalled(ran.stdout)
    assert list(city) == ["id", "text", "score", "learned_at"]
    assert (ran.exit_code, city["id"], drink) == (0, "1", [])


def test_the_ready_made_recall_rewrites_with_the_model_that_the_environment_names(server, provider):
    provider.script("m", "beverage")
    remember("a.csv", MEMORIES, "--key", "modelled")
    output = subprocess.check_output(  # the variable is read on import
        [sys.executable, "-m", "recloser", *RECALL, "modelled"],
        input=QUERIES,
        env=os.environ | server.env | {"RECLOSER_MEMORY_MODEL": "fake:m"},
        encoding="utf-8",
    )
    assert [[memory["id"] for memory in each] for each in recalled(output)] == [["1"], ["2"]]


def test_a_file_with_no_text_column_is_refused_once():
    result = remember("a.csv", "id,amount\n1,20\n2,30\n")
    assert result.exit_code == 1 and result.stderr.count("--field") == 1
    assert "no field 'text'; pick one of 'id', 'amount' with --field" in result.stderr


def test_a_text_that_is_an_object_is_called_so():
    result = remember("a.jsonl", '{"text": "one"}\n{"text": {"a": 1}}\n')
    assert "line 2: its text is neither text nor a number" in result.stderr
