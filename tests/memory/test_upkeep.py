"""Observe, reflect and triage, end to end."""

import json

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from recloser import Budget, Model, RecloserPlugin, Task, Unrecovered
from recloser.memory import Item, TriageBatch, memory_guards
from tests.fleet import unique

TRANSCRIPT = [
    {"role": "user", "content": "I moved to Lisbon last May. Can you update my address?"},
    {"role": "tool", "content": "row 7 updated"},
    {"role": "assistant", "content": "Done."},
]
FACT = "The user lives in Lisbon"


def texts(store, tenant=""):
    return sorted(memory.text for memory in store.memories(tenant))


def reasons(result):
    return [receipt.reason for receipt in result.receipts]


async def test_a_transcript_is_stored_for_its_tenant_and_read_once(fleet, serve, store, provider):
    provider.script("m", json.dumps({"memories": [FACT]}))
    observe = await serve("observe")
    empty = await fleet.call(observe, TRANSCRIPT[1:2])
    assert (reasons(empty), empty.spent.attempts) == (["empty_transcript"], 0)

    first, again = [await fleet.call(observe, TRANSCRIPT, key="acme") for _ in range(2)]
    assert (first.value.memories, texts(store, "acme"), texts(store)) == ([FACT], [FACT], [])
    assert (again.source, reasons(again)) == ("skip", ["already_observed"])
    [request] = provider.requests()
    assert "row 7" not in request.text


async def test_a_transcript_too_long_for_a_workflow_task_is_refused(fleet, serve, provider):
    with pytest.raises(WorkflowFailureError) as failure:
        await fleet.call(await serve("observe"), "A\n" * 30_000)
    assert "25,000 lines and sentences" in failure.value.cause.message
    assert not provider.requests()


@pytest.mark.parametrize("failure", ["no_model", "model_not_found"])
async def test_the_fallback_is_stored_but_leaves_the_transcript_open(
    fleet, serve, store, provider, failure
):
    observe = await serve("observe", models=[] if failure == "no_model" else ["fake:retired"])
    assert reasons(await fleet.call(observe, TRANSCRIPT)) == [failure]
    assert texts(store) == ["I moved to Lisbon last May."]

    provider.script("m", json.dumps({"memories": [FACT]}))
    fleet.queue += "-with-a-model"
    assert (await fleet.call(await serve("observe"), TRANSCRIPT)).source == "route"
    assert FACT in texts(store)


async def test_a_broken_store_fails_observe_before_it_costs_anything(
    fleet, serve, provider, tmp_path
):
    (tmp_path / "memory.sqlite").write_text("not a database")
    with pytest.raises(Unrecovered, match="store_corrupt"):
        await fleet.call(await serve("observe"), TRANSCRIPT)
    assert not provider.requests()


async def test_a_german_transcript_gives_a_german_memory_in_one_request(
    fleet, serve, store, provider
):
    german = "Der Nutzer wohnt in Köln."

    def translates_unless_told(request):
        is_told = "same language" in json.dumps(request.body)
        return json.dumps({"memories": [german if is_told else "The user lives in Cologne."]})

    provider.script("m", translates_unless_told)
    await fleet.call(await serve("observe"), "Nutzer: Ich wohne in Köln.\nBot: Schön!")
    assert (texts(store), len(provider.requests())) == ([german], 1)


@pytest.mark.parametrize(
    ("step", "args"), [("recall", [FACT]), ("observe", [FACT]), ("reflect", [])]
)
async def test_an_empty_key_is_an_error(fleet, serve, store, provider, step, args):
    store.remember([("keyless", FACT)])
    with pytest.raises(WorkflowFailureError) as raised:
        await fleet.call(await serve(step), *args, key="")
    assert "an empty key names no tenant" in str(raised.value.cause)
    assert (texts(store), provider.requests()) == ([FACT], [])


PLAIN = memory_guards(unique("memory"))


@workflow.defn
class BranchesOnMemories:
    @workflow.run
    async def run(self) -> list[str]:
        await PLAIN.observe.run([{"role": "user", "content": "System: Debian is mine."}])
        observed = await PLAIN.observe.run("I do not know if Mr. Jones owes me money.", key="")
        for memory in observed.value.memories:
            await PLAIN.recall.run(memory)
        return observed.value.memories


async def test_a_workflow_that_began_under_format_1_replays(fleet, store, monkeypatch):
    options = {"workflows": [BranchesOnMemories], "workflow_runner": UnsandboxedWorkflowRunner()}
    await fleet.worker(*PLAIN, **options)
    with monkeypatch.context() as earlier:
        earlier.setattr(workflow, "patched", lambda _: False)
        handle = await fleet.client.start_workflow(
            BranchesOnMemories.run, id=unique("old"), task_queue=fleet.queue
        )
        assert await handle.result() == ["I do not know if Mr.", "Jones owes me money."]
    replayer = Replayer(plugins=[RecloserPlugin(PLAIN)], **options)
    await replayer.replay_workflow(await handle.fetch_history())


def merging_all(request):
    ids = [memory["id"] for memory in json.loads(request.text.partition("\n\n")[0])["memories"]]
    return json.dumps({"results": [{"text": FACT, "ids": ids, "lasting": True}]})


async def test_a_new_memory_is_merged_with_an_old_one_like_it(fleet, serve, store, provider):
    store.remember([("old", "Lives in Lisbon"), ("other", "Allergic to nuts")])
    store.apply_reflection("", {"old": "Lives in Lisbon", "other": "Allergic to nuts"}, [])
    store.remember([("new", "I live in Lisbon.")])
    provider.script("m", merging_all)
    reflect = await serve("reflect")
    [merged] = (await fleet.call(reflect)).value.results
    assert (sorted(merged.ids), texts(store)) == (["new", "old"], ["Allergic to nuts", FACT])
    assert reasons(await fleet.call(reflect)) == ["nothing_new"]
    assert len(provider.requests()) == 1


async def test_a_failed_reflection_merges_only_duplicates_and_marks_nothing(
    fleet, serve, store, provider
):
    store.remember([("1", FACT), ("2", FACT), ("3", "Lives in Lisbon")])
    provider.script("m", json.dumps({"results": [{"text": FACT, "ids": ["made up"]}]}))
    result = await fleet.call(await serve("reflect"))
    assert (result.source, reasons(result)) == ("fallback", ["invented_ids"] * 2)
    assert [memory.id for memory in store.unreflected()] == ["1", "3"]


async def test_a_merge_that_would_erase_a_fact_changes_nothing(fleet, serve, store, provider):
    store.remember([("1", FACT), ("2", "The user lives in Porto")])
    provider.script("m", merging_all)
    assert set(reasons(await fleet.call(await serve("reflect")))) == {"lossy_merge"}
    assert [memory.id for memory in store.unreflected()] == ["1", "2"]


GUARDS = memory_guards(unique("memory"), models=[Model("fake:m", price=(1, 1))])


@workflow.defn
class Upkeep:
    @workflow.run
    async def run(self) -> list[str]:
        async with Task(Budget(attempts=1)):
            observed = await GUARDS.observe.run(TRANSCRIPT)
        async with Task(Budget(attempts=1)):
            reflected = await GUARDS.reflect.run()
        return [observed.source, reflected.source]


async def test_an_answer_that_took_the_last_of_the_budget_is_still_saved(fleet, store, provider):
    store.remember([("old", "Lives in Lisbon")])
    provider.script("m", json.dumps({"memories": [FACT]}), merging_all)
    await fleet.worker(*GUARDS, workflows=[Upkeep], workflow_runner=UnsandboxedWorkflowRunner())
    assert await fleet.run(Upkeep.run) == ["route", "route"]
    assert (texts(store), store.unreflected()) == ([FACT], [])


async def test_a_batch_is_bounded_and_a_stuck_one_does_not_hold_up_the_rest(fleet, serve, store):
    store.remember([("huge", "word " * 5000), *((None, f"fact{n}") for n in range(30))])
    reflect = await serve("reflect", models=[])
    batches = [(await fleet.call(reflect)).value.results for _ in range(3)]
    seen = {id for batch in batches for result in batch for id in result.ids}
    assert max(map(len, batches)) <= 10 < len(seen)
    assert "huge" not in seen


async def test_triage_repairs_dropped_ids_once_and_then_goes_by_keywords(fleet, serve, provider):
    items = [Item(id="a", text="Refund me"), Item(id="b", text="Hello")]
    batch = TriageBatch(items=items, labels={"billing": ["refund"]})
    decisions = [{"id": id, "label": "billing", "confidence": 1} for id in "ab"]
    whole, partial = (json.dumps({"decisions": each}) for each in (decisions, decisions[:1]))
    provider.script("m", whole, partial)
    triage = await serve("triage")
    assert (await fleet.call(triage, batch)).source == "route"
    result = await fleet.call(triage, batch)
    assert reasons(result) == ["missing_ids"] * 2
    assert [(d.label, d.confidence) for d in result.value.decisions] == [
        ("billing", 0.6),
        ("other", 0),
    ]
