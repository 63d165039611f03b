"""Scenes of providers, outages, deploys, and what operators do in Temporal itself."""

from recloser import Guard
from tests.compatibility.paths.breakers import call_until
from tests.compatibility.paths.guards import GUARDS, spare
from tests.compatibility.paths.stage import DOWN, NO_CREDIT, Scenes
from tests.fleet import event_types, reasons, until

SCENES = Scenes()


async def until_path(stage, expected, **options):
    async def is_taken():
        return await stage.call("text", keep=None, **options) == expected

    await until(is_taken)


@SCENES.add
async def provider_outage(stage):
    """Two guards' failures spare a third. A reset of the provider brings all back."""
    names = [stage.name, f"{stage.name}-2", f"{stage.name}-3"]
    stage.keep("provider:shared", "-provider")
    for name in names:
        stage.script(name, a=NO_CREDIT)
    for name in names[:2]:
        assert await stage.call("text", guard=name, keep=None) == "no_credit fallback"
    assert await stage.call("text", guard=names[2]) == "breaker_open fallback"
    await stage.fleet.status("provider:shared", state="open")
    await until(lambda: "provider:shared" in [alert.name for alert in stage.alerts])
    await stage.fleet.client.get_workflow_handle("provider:shared").cancel()  # it continues as new
    for name in names:
        stage.script(name, a="fine")
    await stage.fleet.breakers.reset("provider:shared")
    for name in names:
        await until_path(stage, "route", guard=name)
    stage.keep(f"breaker:{names[0]}@a", "-breaker")
    stage.keep(f"breaker:{names[2]}@a", "-spared-breaker")


@SCENES.add
async def provider_lock_out(stage):
    stage.script(a="fine")
    await stage.call("text", keep=None)
    await stage.fleet.status(provider := f"provider:{stage.name}")
    await stage.fleet.breakers.lock_out(provider, reason="why")
    await until_path(stage, "locked_out fallback")
    await stage.fleet.breakers.reset(provider)
    await until_path(stage, "route")
    stage.keep(provider, "-provider")
    stage.keep(f"breaker:{stage.name}@a", "-breaker")


@SCENES.add
async def breaker_follows_traffic(stage):
    """The default policy, through two failed probes."""
    stage.keep(f"breaker:{stage.name}@a")
    stage.script(a=["fine", DOWN])
    await call_until(stage, "a", "open")
    stage.script(a=[DOWN, DOWN, "fine"])
    await call_until(stage, "a", "closed")


@SCENES.add
async def breaker_in_shadow(stage):
    stage.keep(f"breaker:{stage.name}@a")
    stage.script(a=DOWN)
    await call_until(stage, "a", "open")
    stage.script(a="fine")
    await call_until(stage, "a", "closed")


@SCENES.add
async def outage_of_all_keys(stage):
    stage.keep(f"breaker:{stage.name}@a")
    stage.script(a=DOWN)
    for key in "wxyz":
        await stage.call("text", keep=None, key=key)
    await stage.fleet.status(f"{stage.name}@a", state="open")
    stage.script(a="fine")
    await until_path(stage, "route", key="z")


@SCENES.add
async def guard_falls_back(stage):
    """No breaker opens, so the scorecard tells of the outage."""
    stage.keep(f"scorecard:{stage.name}")
    await stage.fleet.run("Script", "in_turn", [stage.name, *["long " * 400] * 8])
    await until(lambda: (stage.name, "falling_back") in [(a.guard, a.kind) for a in stage.alerts])


@SCENES.add
async def breaker_is_reset_by_temporal(stage):
    """To before a lock-out, which the new run takes over."""
    name = f"{stage.name}@a"
    stage.keep(id := f"breaker:{name}")
    await stage.fleet.breakers.lock_out(name, duration=0.1)
    await stage.fleet.status(name, state="closed")
    await stage.fleet.breakers.lock_out(name)
    await stage.rewind(id)
    await stage.fleet.status(name, state="locked_out")


@SCENES.add
async def breaker_is_terminated(stage):
    stage.keep(id := f"breaker:{stage.name}@a")
    await stage.order("lock_out", "a")
    await stage.fleet.client.get_workflow_handle(id).terminate()
    [effect] = await stage.fleet.breakers.reset(f"{stage.name}@a")
    assert effect.message == "locked_out -> closed"


async def on_two_workers(stage, guard, older):
    """Calls on a queue whose first worker has only the `older` guards. Keeps the longest."""
    queue, fleet, lengths = stage.name, stage.fleet, {}
    await stage.worker(*older, task_queue=queue)
    await stage.worker(guard, task_queue=queue)
    for number in range(12):
        id = f"{stage.name}-{number}"
        result = await guard.execute(fleet.client, "text", id=id, task_queue=queue)
        assert result.source == "route", reasons(result)
        runs = await fleet.client.count_workflows(f"WorkflowId = '{id}'")
        lengths[id] = runs.count, len(await event_types(fleet.client.get_workflow_handle(id)))
    assert len(set(lengths.values())) > 1
    stage.keep(max(lengths, key=lengths.get))


@SCENES.add
async def deploy(stage):
    """The older worker lacks the guard, so the call asks the other, and is passed on to it."""
    stage.script(a="fine")
    await on_two_workers(stage, GUARDS[stage.name], [Guard("older", routes=[spare])])


@SCENES.add
async def hand_back(stage):
    """The older worker has the guard, but not its route."""
    stage.script(a="fine")
    guard, older = GUARDS[stage.name], Guard(stage.name, routes=[spare])
    await on_two_workers(stage, guard, [older])
