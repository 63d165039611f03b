import runpy
import sys

import pytest

from recloser.memory import memory_guards
from tests.fleet import ROOT, unique

EXAMPLE = str(ROOT / "examples/embedding_recall.py")


@pytest.fixture(autouse=True)
def memories(store):
    store.remember([("tea", "Alice prefers tea"), ("car", "Bob rents an automobile")])


async def test_without_its_packages_the_store_answers(fleet, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    recall = runpy.run_path(EXAMPLE)["recall"]
    await fleet.worker(recall)
    result = await fleet.call(recall, "tea")
    assert (result.route, result.value[0].id) == ("store", "tea")
    assert result.receipts[-1].reason == "no_embeddings"


async def test_it_finds_a_memory_that_shares_no_word_with_the_query(fleet):
    for package in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(package)
    search = runpy.run_path(EXAMPLE)["search_by_meaning"]
    recall = memory_guards(unique("semantic"), search=[search, "store"]).recall
    await fleet.worker(recall)
    result = await fleet.call(recall, "who hired the car?")
    assert (result.route, result.value[0].id) == ("search_by_meaning", "car")
