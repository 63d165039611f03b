"""Scenes of breakers and gates."""

import asyncio

from recloser.testing import answer
from tests.compatibility.paths.stage import DOWN, Scenes

SCENES = Scenes()


async def call_until(stage, route, state):
    name = f"{stage.name}@{route}"
    async with asyncio.timeout(240):
        while [each.state for each in await stage.fleet.breakers.status(name)] != [state]:
            await stage.call("text", keep=None)
            await asyncio.sleep(0.2)


@SCENES.add
async def breaker_outage(stage):
    """It opens, fails a probe, closes, relapses and is reset."""
    stage.keep(f"breaker:{stage.name}@a")
    stage.script(a=["fine", DOWN])
    await call_until(stage, "a", "open")
    stage.script(a=[DOWN, "fine"])
    await call_until(stage, "a", "closed")
    stage.script(a=DOWN)
    await call_until(stage, "a", "open")
    await stage.order("reset", "a", operator="who", reason="why")


@SCENES.add
async def breaker_gives_up(stage):
    """It locks itself out. One ordered probe fails, and the next passes."""
    stage.keep(f"breaker:{stage.name}@a")
    stage.script(a=DOWN)
    await call_until(stage, "a", "locked_out")
    await stage.order("probe", "a")
    await call_until(stage, "a", "locked_out")
    stage.script(a="fine")
    await stage.order("probe", "a")
    await call_until(stage, "a", "closed")


async def lock_outs(stage, route):
    """A timed lock-out inside a longer one and inside an endless one; a probe; a reset."""
    for outer in (3600, None):
        await stage.order("lock_out", route, duration=outer)
        await stage.order("lock_out", route, duration=1)
        await stage.call("text", keep=None)
    await stage.order("lock_out", route)
    await stage.order("probe", route)
    await stage.call("text", keep="-call-after-a-probe")
    await stage.order("reset", route)
    await stage.order("probe", route)


@SCENES.add
async def breaker_lock_outs(stage):
    stage.keep(f"breaker:{stage.name}@a")
    stage.script(a="fine")
    await lock_outs(stage, "a")


@SCENES.add
async def gate_lock_outs(stage):
    stage.keep(f"scorecard:{stage.name}")
    stage.script(a="fine")
    await call_until(stage, "gate", "closed")
    await lock_outs(stage, "gate")


@SCENES.add
async def gate_opens_tries_and_closes(stage):
    stage.keep(f"scorecard:{stage.name}")
    stage.script(a=answer(""))
    await call_until(stage, "gate", "open")
    await stage.order("lock_out", "gate", duration=1)
    assert await stage.call("text", keep="-refused-call") == "gate_open fallback"
    stage.script(a="fine")
    await stage.order("probe", "gate")
    assert await stage.call("text", keep="-trial-call") == "route"
    while (await stage.fleet.breakers.status(f"{stage.name}@gate"))[0].state != "closed":
        await stage.fleet.run("Script", "at_once", [stage.name, 50])
