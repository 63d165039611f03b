"""Scenes of parked calls."""

from recloser.testing import error
from tests.compatibility.paths.stage import DOWN, NO_CREDIT, Scenes, expect, path_of
from tests.fleet import until

SCENES = Scenes()


async def parked(stage, **scripts):
    stage.script(**scripts or {"a": NO_CREDIT})
    await stage.start("in_turn", stage.name, "text")
    await stage.reached("TIMER_STARTED")


async def tell(stage, *orders):
    for order in orders:
        await stage.handle.signal("recloser_recover", order)


@SCENES.add
async def park_woken_by_reset(stage):
    await parked(stage, a=NO_CREDIT, b=[NO_CREDIT, "fine"])
    await stage.fleet.status(f"{stage.name}@b", parked=1)
    await stage.order("reset", "b")
    expect(await stage.result(), "no_credit no_credit breaker_open route")
    stage.keep(f"breaker:{stage.name}@b", "-breaker")


@SCENES.add
async def park_woken_to_probe(stage):
    await parked(stage, a=[DOWN, DOWN, "fine"])
    expect(await stage.result(), "server_error server_error route")
    stage.keep(f"breaker:{stage.name}@a", "-breaker")


@SCENES.add
async def park_times_out(stage):
    stage.script(a=["fine", NO_CREDIT])
    results = await stage.run("in_turn", stage.name, "seen", "seen", "new")
    expect(results, "route", "no_credit cache", "breaker_open fallback")


@SCENES.add
async def park_until_the_task_ends(stage):
    stage.script(a=NO_CREDIT)
    results, *_ = await stage.run("in_task", {"time": 20}, "in_turn", stage.name, "text")
    expect(results, "no_credit fallback")


@SCENES.add
async def park_wakes_itself(stage):
    await stage.order("lock_out", "a")
    await parked(stage)
    await stage.reached("TIMER_STARTED", times=2, seconds=150)
    await tell(stage, "fallback")
    expect(await stage.result(), "locked_out locked_out operator_fallback fallback")


@SCENES.add
async def park_told_to_retry(stage):
    await parked(stage)
    await tell(stage, "retry")
    await stage.reached("TIMER_STARTED", times=2)
    stage.script(a="fine")
    await stage.order("reset", "a")
    expect(await stage.result(), "no_credit breaker_open route")


@SCENES.add
async def park_told_to_fall_back(stage):
    await parked(stage)
    await tell(stage, "nonsense", {"action": "abandon", "call": "another"})
    await tell(stage, {"action": "fallback", "operator": "who", "reason": "why"})
    expect(await stage.result(), "no_credit operator_fallback fallback")


@SCENES.add
async def park_told_the_answer(stage):
    await parked(stage)
    await tell(stage, {"answer": 7}, {"answer": {"label": "given"}})
    expect(await stage.result(), "no_credit operator_answer fallback")


@SCENES.add
async def park_told_to_abandon(stage):
    await parked(stage)
    await tell(stage, "fallback", "abandon")
    assert await stage.result() == "ApplicationError"


@SCENES.add
async def park_told_mid_attempt(stage):
    await parked(stage, a=[NO_CREDIT, error(400, delay=4)])
    await stage.fleet.status(f"{stage.name}@a", parked=1)
    await stage.fleet.breakers.reset(f"{stage.name}@a")
    await until(lambda: len(stage.provider.requests(f"{stage.name}.a")) == 2)
    await tell(stage, {"answer": "given"})
    expect(await stage.result(), "no_credit bad_request operator_answer fallback")


@SCENES.add
async def park_many(stage):
    """More than the memo lists. One is told its answer, and the rest wake in waves."""
    stage.script(a="fine")
    await stage.order("lock_out", "a")
    await stage.start("at_once", stage.name, 12)
    await stage.fleet.status(f"{stage.name}@a", parked=12)
    last = (await stage.fleet.breakers.parked(stage.name))[-1]
    await tell(stage, {"answer": "given", "call": last.call})
    await stage.order("reset", "a")
    paths = [path_of(result) for result in await stage.result()]
    assert sum(path.endswith("route") for path in paths) == 11, paths
    stage.keep(f"breaker:{stage.name}@a", "-breaker")
