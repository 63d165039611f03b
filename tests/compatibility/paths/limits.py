"""Scenes of caps, paces and shared budgets."""

import asyncio

from recloser import Budget
from recloser.testing import answer
from tests.compatibility.paths.stage import Scenes, expect
from tests.fleet import until

SCENES = Scenes()
PAID = answer("paid", usage=(100, 50))


def limit_of(stage, key=""):
    id = f"limit:{stage.name}{key}"
    stage.keep(id, "-limit")
    return stage.fleet.client.get_workflow_handle(id)


async def spend(stage):
    stage.script(a=PAID, b="free")
    results = await stage.run("in_turn", stage.name, *"1234")
    expect(results[::3], "route", "over_limit route")
    limit_of(stage)


SCENES["cap-is-spent"] = SCENES["cap-of-tokens"] = spend


@SCENES.add
async def cap_is_raised(stage):
    """For one key, whose parked call it wakes."""
    stage.script(a=PAID)
    await stage.start("in_turn", stage.name, ["1", "acme"], ["2", "acme"])
    await until(lambda: stage.fleet.breakers.parked(stage.name))
    await limit_of(stage, "~acme").signal("raise", "nonsense")
    await stage.fleet.breakers.raise_limit(f"{stage.name}~acme", 2, operator="who", reason="why")
    expect(await stage.result(), "route", "over_limit route")


@SCENES.add
async def cap_is_terminated(stage):
    """A cancellation and then a termination give nothing back."""
    stage.script(a=PAID, b="free")
    for end in (limit_of(stage).cancel, limit_of(stage).terminate):
        assert await stage.call("text", keep=None) == "route"
        await end()
    assert await stage.call("text") == "over_limit route"


@SCENES.add
async def cap_is_reset_by_temporal(stage):
    stage.script(a=PAID, b="free")
    assert await stage.call("text", keep=None) == "route"
    await stage.rewind(limit_of(stage).id)
    assert await stage.call("text", keep=None) == "route"
    assert await stage.call("text", keep=None) == "over_limit route"


@SCENES.add
async def cap_continues_as_new(stage):
    stage.script(a=PAID)
    await stage.call("text", keep=None)
    handle = limit_of(stage)
    first_run = (await handle.describe()).run_id
    while (await handle.describe()).run_id == first_run:
        await asyncio.gather(*(handle.signal("recloser.park", "nonsense") for _ in range(60)))
        await handle.query("status")  # a run that is never idle cannot continue


@SCENES.add
async def pace(stage):
    stage.script(a=PAID)
    expect(await stage.run("at_once", stage.name, 3), *["route"] * 3)
    await stage.reached("TIMER_FIRED", seconds=5)
    limit_of(stage)


@SCENES.add
async def pace_is_too_slow(stage):
    stage.script(a=PAID)
    expect(await stage.run("in_turn", stage.name, *"12"), "route", "over_limit fallback")


def keep_children(stage, *numbers):
    for number in numbers:
        stage.keep(f"{stage.name}-{number}", f"-child-{number}")


@SCENES.add
async def task_is_shared(stage):
    """With a child, a grandchild, a child that continues as new, and a covered call."""
    once = ["in_turn", "steady", "text"]
    plays = ["children", once], ["then_anew", once, once], ["cover", "text"]
    _, spent = await stage.run("share", {"attempts": 4, "usd": 1, "time": 600}, False, *plays)
    assert spent["attempts"] == 4, spent
    keep_children(stage, 1, "1-1", 2, 3)
    async for run in stage.fleet.client.list_workflows("WorkflowType = 'recloser.limit'"):
        if stage.handle.id in str(await run.memo()):
            stage.keep(run.id, f"-limit-{len(stage.kept)}")


@SCENES.add
async def task_is_shared_and_raised(stage):
    await stage.start("share", {"attempts": 1}, True, ["in_turn", "steady", *"12"])
    await stage.paused()
    await stage.fleet.breakers.raise_budget(stage.name, Budget(attempts=2))
    await stage.go()
    [results], _ = await stage.result()
    expect(results, "route", "over_limit fallback")
    keep_children(stage, 1)


@SCENES.add
async def task_is_not_shared(stage):
    """One child spends outside the budget, and the other may not."""
    plays = ["in_task", {}, "in_turn", "steady", "1"], ["in_turn", "steady", None, "1"]
    await stage.start("in_task", {"usd": 1}, "children", *plays)
    await stage.reached("CHILD_WORKFLOW_EXECUTION_COMPLETED")
    await stage.fleet.client.get_workflow_handle(f"{stage.name}-2").signal("go")
    assert await stage.result() == "ChildWorkflowError"
    keep_children(stage, 1, 2)
