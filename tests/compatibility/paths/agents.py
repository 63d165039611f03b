"""Scenes of streams, options, validators, foreign activities, covers and loops."""

from recloser.testing import answer, broken
from tests.compatibility.paths.guards import GUARDS
from tests.compatibility.paths.stage import BAD_REQUEST, NO_CREDIT, Scenes, expect, path_of
from tests.compatibility.paths.workflows import Script
from tests.fleet import until

SCENES = Scenes()
CIRCLES = answer(tool_calls=[("LookUp", {"id": "7"})])


async def streamed(stage, expected, **scripts):
    stage.script(**scripts)
    stage.keep(stage.name)
    fleet = stage.fleet
    stream = GUARDS[stage.name].stream(fleet.client, "text", id=stage.name, task_queue=fleet.queue)
    *_, last = [piece async for piece in stream]
    expect([last.result.to_wire()], expected)


@SCENES.add
async def stream(stage):
    await streamed(stage, "route", a="An answer in a few pieces")


@SCENES.add
async def stream_starts_over(stage):
    await streamed(stage, "timeout route", a=broken("Half an", then="silence"), b="An answer")


@SCENES.add
async def stream_falls_back(stage):
    await streamed(stage, "bad_request fallback", a=BAD_REQUEST)


@SCENES.add
async def stream_in_a_workflow(stage):
    stage.script(a="An answer in a few pieces")
    expect([await stage.run("streaming", stage.name)], "route")


@SCENES.add
async def options(stage):
    stage.script(a=CIRCLES)
    expect([await stage.run("with_options", stage.name)], "route")


@SCENES.add
async def validated(stage):
    stage.script(a=['{"cents": 1}', BAD_REQUEST])
    assert await stage.call("text") == "route"
    assert await stage.call("text", keep="-fallback") == "bad_request fallback"


@SCENES.add
async def validated_for_an_operator(stage):
    stage.script(a=NO_CREDIT)
    await stage.start("in_turn", stage.name, "text")
    await stage.reached("TIMER_STARTED")
    for given in ("prose", {"cents": 3}):
        await stage.fleet.breakers.recover(stage.name, "answer", answer=given)
    [result] = await stage.result()
    assert result["value"] == {"cents": 300}


@SCENES.add
async def heartbeat_is_carried(stage):
    assert await stage.call("text") == "connection route"


@SCENES.add
async def foreign(stage):
    assert await stage.call("text") == "route"
    assert await stage.call("hang", keep="-timeout") == "timeout route"
    assert (await stage.call("fail", keep="-error")).endswith(" route")
    await stage.order("lock_out", "act")
    assert await stage.call("text", keep="-refused") == "locked_out route"


@SCENES.add
async def many_refusals(stage):
    """They fill a workflow task, so the run begins another."""
    await stage.order("lock_out", "a")
    results = await stage.run("in_turn", stage.name, *["text"] * 60)
    assert set(map(path_of, results)) == {"locked_out fallback"}
    await stage.reached("TIMER_FIRED", seconds=5)


@SCENES.add
async def attributes_are_dropped(stage):
    stage.script(a=[BAD_REQUEST, "fine"])
    once = ["in_turn", stage.name, "text"]
    expect(await stage.run("then_anew", once, once), "route")


@SCENES.add
async def handler_before_its_task(stage):
    await stage.start("task_after_a_pause")
    await stage.paused()
    await stage.handle.execute_update(Script.ask, "before")
    await stage.handle.execute_update(Script.go_and_ask, "during")
    assert (await stage.result())["attempts"] == 1


@SCENES.add
async def cover(stage):
    """The workflow's budget is carried over continue-as-new, and then spent."""
    first, second = ["cover", "text", "local", "retry"], ["cover", "fail", "hang", "text"]
    assert await stage.run("then_anew", first, second) == ["failed"] * 3


@SCENES.add
async def cover_in_a_task(stage):
    """Covered calls and a guard spend its attempts together, and then neither has one."""
    budget = {"attempts": 3, "usd": 1, "time": 600}
    [*_, covered, guarded], spent, *_ = await stage.run("in_task", budget, "beside_a_cover")
    assert (covered, path_of(guarded), spent["attempts"]) == (["failed"], "over_budget fallback", 3)


async def circled(stage, on_loop):
    stage.script("circling", a=CIRCLES)
    result, score = await stage.run("circle", "circling", on_loop, 5)
    assert score["level"] == "HIGH"
    return path_of(result)


@SCENES.add
async def loop_is_warned_of(stage):
    assert await circled(stage, "warn") == "route"


@SCENES.add
async def loop_is_nudged(stage):
    assert await circled(stage, "nudge") == "route"


@SCENES.add
async def loop_is_stopped(stage):
    assert await circled(stage, "stop") == "tool_loop fallback"


@SCENES.add
async def loop_parks(stage):
    """It is let go on, told to retry, and told to fall back."""
    breakers, seen = stage.fleet.breakers, []

    async def parks_anew():
        calls = [each.call for each in await breakers.parked(stage.name)]
        return calls and calls[0] not in seen and calls[0]

    stage.script("circling-parks", a=CIRCLES)
    await stage.start("circle", "circling-parks", "stop", 50)
    for order in ("go on", "retry", "fallback"):
        seen.append(await until(parks_anew))
        await (
            breakers.go_on(stage.name) if order == "go on" else breakers.recover(stage.name, order)
        )
    expect((await stage.result())[:1], "tool_loop operator_fallback fallback")


@SCENES.add
async def loop_of_a_tool(stage):
    assert await stage.run("repeat_a_tool") == ["HIGH", "LOW"]


@SCENES.add
async def task_summarises_in_parts(stage):
    stage.script("short-summary", a="Little was said.")
    await stage.run("long_talk")
    assert len(stage.provider.requests("short-summary.a")) > 2
