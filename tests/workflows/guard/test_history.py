"""What guarded calls put into a workflow's history, and what survives a change of worker."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from recloser import Activity, Budget, Guard, Model, Task, Unrecovered
from recloser.testing import error
from tests.fleet import Fleet, event_types, reasons, unique, until


@activity.defn
async def echo(text: str) -> str:
    return text


free = Activity(echo, max_usd=0)
first = Guard("history.first", routes=[free], skip=lambda text: not text, fallback=lambda text: "")
second = Guard("history.second", routes=[echo])


@workflow.defn
class Calls:
    @workflow.run
    async def run(self, guarded: bool) -> list[str]:
        async def call(guard, text):
            if guarded:
                return (await guard.run(text)).value
            timeout = timedelta(seconds=10)
            return await workflow.execute_activity(echo, text, start_to_close_timeout=timeout)

        async with Task(Budget(usd=1, time=60)) as task:
            texts = list(await asyncio.gather(*(call(first, "x") for _ in range(3))))
            texts += [await call(guard, "y") for guard in (first, second, second)]
            task.useful()
            return [*texts, await call(first, "")]


@workflow.defn
class Sized:
    @workflow.run
    async def run(self, size: int) -> str:
        return (await second.run("x" * size)).source

    @workflow.update
    async def ask(self, text: str) -> str:
        try:
            return (await second.run(text)).value
        except Unrecovered as error:
            return error.receipts[0].reason


@workflow.defn
class Waiting(Sized):
    @workflow.run
    async def run(self, size: int) -> str:
        await workflow.wait_condition(lambda: False)


async def test_healthy_calls_add_one_marker_for_each_guard_and_nothing_else(fleet):
    await fleet.worker(first, second, workflows=[Calls])
    counts = []
    for guarded in (False, True):
        handle = await fleet.start(Calls.run, guarded)
        assert await handle.result() == ["x"] * 3 + ["y"] * 3 + [""]
        counts.append(Counter(e for e in await event_types(handle) if "WORKFLOW_TASK" not in e))
    assert counts[1] - counts[0] == {"MARKER_RECORDED": 2}


async def test_a_workflow_killed_in_a_retry_finishes_on_a_worker_with_another_guard(
    provider, own_server
):
    provider.script("a", error(429, headers={"retry-after": "5"}), "from a")
    name = unique()
    changed = Guard(
        name,
        routes=[Model("fake:b"), Model("fake:a")],
        budget=Budget(attempts=1, time=1),
        noop=lambda value, text: value == "from a" and "unwanted",
    )
    provider.script("b", "from b")
    async with Fleet(own_server) as fleet:
        [doomed] = await fleet.spawn("tests/apps/outage.py", GUARD=name)
        call = asyncio.create_task(fleet.call(changed, "text", id=name))
        handle = fleet.client.get_workflow_handle(name)

        async def is_waiting_to_retry():
            return provider.requests() and "TIMER_STARTED" in await event_types(handle)

        await until(is_waiting_to_retry)
        await fleet.kill(doomed)
        await fleet.worker(changed)
        result = await call
        assert (result.value, reasons(result)) == ("from b", ["throttled", "unwanted"])
        assert "WORKFLOW_TASK_FAILED" not in await event_types(handle)


async def test_an_argument_too_large_for_temporal_fails_the_workflow(fleet):
    await fleet.worker(second, workflows=[Sized])
    with pytest.raises(WorkflowFailureError) as raised:
        await fleet.run(Sized.run, 3_000_000)
    assert "'history.second': the argument is too large" in str(raised.value.cause)
    with pytest.raises(Exception, match="too large for Temporal"):
        await fleet.call(second, "x" * 3_000_000)


async def test_a_guard_runs_in_a_handler_where_unrecovered_can_be_caught(fleet):
    await fleet.worker(second, workflows=[Waiting])
    handle = await fleet.start(Waiting.run, 0)
    assert [await handle.execute_update("ask", text) for text in ("x", " ")] == ["x", "null_output"]
    await handle.terminate()


async def test_a_workflow_worker_without_the_plugin_fails_the_workflow_and_says_why(fleet):
    async with Worker(await fleet.server.connect(), task_queue=fleet.queue, workflows=[Sized]):
        with pytest.raises(WorkflowFailureError) as raised:
            await fleet.run(Sized.run, 1)
    assert "needs a worker with RecloserPlugin" in str(raised.value.cause)


async def test_run_outside_a_workflow_points_to_execute():
    with pytest.raises(RuntimeError, match=r"guard\.execute"):
        await second.run("x")
