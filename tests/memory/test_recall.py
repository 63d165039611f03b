"""Recall, end to end: the rewrite, the search, and their breakers."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from temporalio import activity, workflow
from temporalio.worker import UnsandboxedWorkflowRunner

from recloser import Activity, Budget, Failure, Model, Task
from recloser.breakers.call.receipts import verify
from recloser.breakers.scorecard.metrics import added
from recloser.memory import Store, memory_guards, storing
from recloser.testing import answer, silence
from tests.fleet import unique

QUESTION = "what does Alice drink in the morning?"


@pytest.fixture(autouse=True)
def memories(store):
    store.remember([("tea", "Alice likes a hot drink"), ("car", "Bob rents an automobile")])


def ids(result):
    return [memory.id for memory in result.value]


def reasons(result):
    return [receipt.reason for receipt in result.receipts]


async def counts(fleet, guard):
    handle = fleet.client.get_workflow_handle(f"scorecard:{guard.name}")
    return added(*(await handle.query("recloser.card"))["hours"].values())


async def test_with_no_model_each_tenant_finds_its_own_memories(fleet, serve, store, provider):
    store.remember([("coffee", "Alice takes coffee")], "acme")
    recall = await serve("recall", models=[])
    plain, acme = [await fleet.call(recall, QUESTION, key=key) for key in (None, "acme")]
    assert (ids(plain), ids(acme)) == (["tea"], ["coffee"])
    assert (plain.source, plain.degraded, reasons(plain)) == ("route", False, ["no_model"])
    assert plain.value[0].score > 0
    assert not provider.requests()


async def test_a_rewrite_adds_to_the_plain_hits_and_is_cached(fleet, serve, provider):
    provider.script("m", answer("Query: Bob rents automobile", usage=(30, 5)))
    recall = await serve("recall")
    first, second = [await fleet.call(recall, QUESTION) for _ in range(2)]
    assert ids(first) == ids(second) == ["tea", "car"]
    assert (first.spent.attempts, first.spent.tokens, second.spent.tokens) == (2, 35, 0)
    assert (await fleet.call(recall, "find Alice")).receipts[0].reason == "command_like"
    assert len(provider.requests()) == 1


async def test_a_bad_rewrite_is_not_retried_and_the_search_still_runs(fleet, serve, provider):
    provider.script("m", QUESTION, "Sure! Bob rents.", answer("Bob rents", finish="length"))
    recall = await serve("recall")
    for reason in ("echo", "prose", "cut_off"):
        result = await fleet.call(recall, QUESTION)
        assert (ids(result), reasons(result), result.degraded) == (["tea"], [reason], True)
    assert len(provider.requests()) == 3


async def test_an_empty_recall_is_an_answer_and_never_stops_the_store(fleet):
    recall = memory_guards(unique("memory")).recall
    worker = await fleet.worker(recall)
    for empty in await asyncio.gather(*(fleet.call(recall, "zebra") for _ in range(12))):
        assert (empty.value, empty.source, empty.degraded) == ([], "route", False)
    assert (await fleet.call(recall, "?! …")).source == "skip"
    assert ids(await fleet.call(recall, "Alice")) == ["tea"]
    await fleet.stop(worker)
    await fleet.worker(recall)
    expected = {"calls": 14, "asked": 13, "skips": 1, "recalls": 13, "recall_hits": 1}
    assert await counts(fleet, recall) == expected


async def test_a_search_that_finds_nothing_gives_way_and_stays_in_use(fleet, serve):
    @activity.defn
    async def own(query: str) -> list[dict]:
        versions = [("old", "Her tea is sencha", 1), ("new", "Her tea is now rooibos", 2)]
        return [{"id": id, "text": s, "learned_at": at} for id, s, at in versions if query in s]

    recall = await serve("recall", models=[], search=[own, "store"])
    for result in await asyncio.gather(*(fleet.call(recall, "Bob") for _ in range(12))):
        assert (ids(result), reasons(result)[-1]) == (["car"], "empty_recall")
        assert verify(result.receipts)
    assert ids(await fleet.call(recall, "tea")) == ["new", "old"]


async def test_any_text_is_a_safe_query(fleet, serve):
    recall = await serve("recall", models=[])
    for query in ('Alice" OR (NEAR * -', "Alice\x00\ud83d", "Alice " * 20_000):
        assert ids(await fleet.call(recall, query)) == ["tea"]


@pytest.mark.parametrize("reason", ["store_corrupt", "store_newer"])
async def test_a_store_that_cannot_be_read_is_a_persistent_failure(fleet, serve, tmp_path, reason):
    path = tmp_path / "memory.sqlite"
    if reason == "store_corrupt":
        path.write_text("not a database")
    else:
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    recall = await serve("recall", models=[])
    receipt = (await fleet.call(recall, "Alice")).receipts[-1]
    assert (receipt.reason, receipt.failure_class) == (reason, "persistent")
    assert "left untouched" in receipt.message
    await fleet.status(f"{recall.name}@store", state="open")
    assert path.read_bytes() == before


async def test_a_locked_store_is_tried_again(fleet, serve, tmp_path, monkeypatch):
    holder = sqlite3.connect(tmp_path / "memory.sqlite", check_same_thread=False)
    holder.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    opened = []

    def impatient_store(path):
        if opened:
            holder.close()
        opened.append(path)
        return Store(path, timeout=0.01)

    monkeypatch.setattr(storing, "_store_at", impatient_store)
    result = await fleet.call(await serve("recall", models=[]), "Alice")
    assert (ids(result), reasons(result)[-1]) == (["tea"], "store_locked")


async def test_an_activity_of_ones_own_goes_before_the_store(fleet, serve, provider):
    @activity.defn
    async def own(query: str, top_k: int = 3, tenant: str = "") -> list[dict]:
        if query == "Bob":
            raise Failure("persistent", "index_gone")
        return [{"id": len(query), "text": f"{top_k} {tenant}"}]

    provider.script("m", "beverage")
    recall = await serve("recall", search=[own, "store"])
    result = await fleet.call(recall, QUESTION, key="acme")
    assert (result.route, ids(result), result.value[0].text) == ("own", ["37", "8"], "3 acme")
    result = await fleet.call(recall, "Bob")
    assert (result.route, ids(result), result.degraded) == ("store", ["car"], True)


@pytest.mark.parametrize(("trouble", "timeout"), [("raises", 30), ("hangs", 30), ("hangs", 3)])
async def test_the_plain_hits_outlive_a_failed_search_for_the_rewrite(
    fleet, serve, provider, trouble, timeout
):
    @activity.defn
    async def own(query: str) -> list[dict]:
        if query == QUESTION:
            return [{"id": "plain", "text": "Tea"}]
        if trouble == "hangs":
            await asyncio.Event().wait()
        raise Failure("persistent", "index_gone")

    provider.script("m", "beverage")
    recall = await serve("recall", search=[Activity(own, timeout=timeout)])
    result = await fleet.call(recall, QUESTION)
    assert (ids(result), reasons(result), len(provider.requests())) == (["plain"], [], 1)


async def test_a_search_that_cannot_take_the_tenant_serves_no_call_with_a_key(fleet, serve):
    @activity.defn
    async def blind(query: str, namespace: str = "") -> list[dict]:
        return [{"id": "shared", "text": "Of another tenant"}]

    @activity.defn
    async def open_ended(query: str, **options) -> list[dict]:
        return [{"id": options["tenant"], "text": "Its own"}]

    recall = await serve("recall", models=[], search=[blind, open_ended])
    keyed = await fleet.call(recall, "Alice", key="acme")
    assert (ids(keyed), reasons(keyed)[-1]) == (["acme"], "no_tenant")
    assert "parameter named `tenant`" in keyed.receipts[-1].message
    assert ids(await fleet.call(recall, "Alice")) == ["shared"]


MODELLED = memory_guards(unique("memory"), models=[Model("fake:m", price=(1, 1))])


@workflow.defn
class RecallWithin:
    @workflow.run
    async def run(self, limits: dict[str, int]) -> list[list[str]]:
        async with Task(Budget(**limits)):
            if "tokens" in limits:
                await MODELLED.rewrite.run("what is it that Bob rents these days?")
            found = await MODELLED.recall.run(QUESTION)
        return [ids(found), reasons(found)]


async def recall_within(fleet, **limits):
    options = {"workflows": [RecallWithin], "workflow_runner": UnsandboxedWorkflowRunner()}
    await fleet.worker(MODELLED.recall, **options)
    return await fleet.run(RecallWithin.run, limits)


async def test_a_task_whose_tokens_are_spent_still_finds_the_plain_hits(fleet, provider):
    provider.script("m", answer("automobile", usage=(9000, 5)))
    assert await recall_within(fleet, tokens=8000) == [["tea"], ["over_budget"]]
    assert len(provider.requests()) == 1


async def test_a_silent_rewrite_leaves_the_search_time_to_find_the_plain_hits(fleet, provider):
    provider.script("m", silence())
    found, [reason] = await recall_within(fleet, time=12)
    assert found == ["tea"]
    assert reason in ("timeout", "deadline")


GUARDS = memory_guards(unique("memory"))


@workflow.defn
class Answer:
    @workflow.run
    async def run(self, query: str) -> None:
        async with Task(Budget(usd=0.01)) as task:
            task.used((await GUARDS.recall.run(query)).value[0])


async def test_a_task_counts_one_recall_and_no_rewrite_when_there_is_no_model(fleet):
    options = {"workflows": [Answer], "workflow_runner": UnsandboxedWorkflowRunner()}
    worker = await fleet.worker(GUARDS.recall, **options)
    await fleet.run(Answer.run, "what do Alice and Bob like the most?")
    await fleet.stop(worker)
    await fleet.worker(GUARDS.recall)

    assert await counts(fleet, GUARDS.rewrite) == {"calls": 1, "skips": 1}
    expected = {"calls": 1, "asked": 1, "recalls": 1, "recall_hits": 1, "recalled": 2, "used": 1}
    assert await counts(fleet, GUARDS.recall) == expected
