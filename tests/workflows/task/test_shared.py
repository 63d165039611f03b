"""One budget for a tree of workflows."""

import asyncio
import contextlib
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ActivityError
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from recloser import Activity, Budget, Cover, Guard, Limit, RecloserPlugin, Task, charge
from tests.fleet import unique, until


@activity.defn
async def buy(text: str) -> str:
    charge(usd=0.25)
    return "bought"


shop = Guard("shop", routes=[Activity(buy, max_usd=0.25)], fallback=lambda text: "none")


@workflow.defn
class Child:
    @workflow.run
    async def run(self, orders: list[str]) -> int:
        """Obeys each order in turn, and says how many things it and its children bought."""
        bought = 0
        for at, order in enumerate(orders):
            if order == "child":
                return bought + await workflow.execute_child_workflow(Child.run, orders[at + 1 :])
            if order == "anew":
                workflow.continue_as_new(orders[at + 1 :])
            if order == "covered":
                with contextlib.suppress(ActivityError):
                    await workflow.execute_activity(
                        buy, "", start_to_close_timeout=timedelta(hours=1)
                    )
                    bought += 1
                continue
            if order == "own":
                async with Task(Budget(usd=1)):
                    return (await shop.run("")).value == "bought" and 1
            bought += (await shop.run("")).value == "bought"
        return bought


@workflow.defn
class Parent:
    @workflow.run
    async def run(self, shared: bool, children: list[list[str]], queue: str | None) -> list[float]:
        # An idle worker may keep up to a hundredth of it, so four purchases need a little over $1.
        async with Task(Budget(usd=1.1), shared=shared) as task:
            own = (await shop.run("")).value == "bought"
            bought = await asyncio.gather(
                *(workflow.execute_child_workflow(Child.run, c, task_queue=queue) for c in children)
            )
        return [own + sum(bought), task.spent.usd, task.spent.attempts]


@workflow.defn
class Raised:
    @workflow.run
    async def run(self) -> list[int]:
        async with Task(Budget(attempts=1), shared=True) as task:
            before = await workflow.execute_child_workflow(Child.run, ["buy"] * 2)
            workflow.upsert_memo({"waits": True})
            await workflow.wait_condition(lambda: task.budget.attempts > 1)
            return [before, await workflow.execute_child_workflow(Child.run, ["buy"] * 3)]


OPTIONS = {"workflows": [Parent, Child, Raised], "workflow_runner": UnsandboxedWorkflowRunner()}


async def test_children_and_grandchildren_draw_on_a_shared_task(fleet):
    for _ in range(2):
        await fleet.worker(shop, **OPTIONS)
    children = [["buy"] * 2, ["child", "buy", "buy"], ["anew", "buy", "buy"]]
    parent = await fleet.start(Parent.run, True, children, None)
    assert await parent.result() == [4, 1.0, 4]

    replayer = Replayer(**OPTIONS, plugins=[RecloserPlugin([shop])])
    history = await parent.fetch_history()
    await replayer.replay_workflow(history)
    for event in history.events:
        if id := event.start_child_workflow_execution_initiated_event_attributes.workflow_id:
            await replayer.replay_workflow(
                await fleet.client.get_workflow_handle(id).fetch_history()
            )


@pytest.mark.parametrize(
    ("limits", "outcome"),
    [((), [4, 1.0, 4]), ([Limit("purchases", requests=2, per=timedelta(days=14600))], [2, 0.5, 2])],
)
async def test_a_shared_task_and_a_limit_hold_covered_calls_too(fleet, limits, outcome):
    plugin = RecloserPlugin([shop], covers=[Cover.activities("buy")], limits=limits)
    async with Worker(
        await fleet.server.connect(plugins=[plugin]), task_queue=fleet.queue, **OPTIONS
    ):
        assert await fleet.run(Parent.run, True, [["covered"] * 5], None) == outcome


async def test_raising_a_shared_budget_reaches_its_children(fleet):
    await fleet.worker(shop, **OPTIONS)
    parent = await fleet.start(Raised.run)

    async def waits():
        return await (await parent.describe()).memo_value("waits", False)

    await until(waits)
    await fleet.breakers.raise_budget(parent.id, Budget(attempts=3))
    assert await parent.result() == [1, 2]


async def test_under_an_unshared_dollar_budget_a_child_needs_a_task_of_its_own(fleet):
    await fleet.worker(shop, **OPTIONS)
    assert await fleet.run(Parent.run, False, [["own"]], None) == [2, 0.25, 1]
    with pytest.raises(WorkflowFailureError) as failure:
        await fleet.run(Parent.run, False, [["child", "buy"]], None)
    assert "shared=True" in failure.value.cause.cause.cause.message


async def test_a_child_on_a_worker_without_the_plugin_is_reported(fleet, caplog):
    await fleet.worker(shop, **OPTIONS)
    await fleet.run(Parent.run, True, [[]], None)
    assert "without RecloserPlugin" not in caplog.text
    async with Worker(await fleet.server.connect(), task_queue=(queue := unique()), **OPTIONS):
        await fleet.run(Parent.run, True, [[]], queue)
    assert "without RecloserPlugin" in caplog.text
