"""A key that has only been healthy has no workflow, and operators can tell no difference."""

import pytest
from temporalio.service import RPCError

from tests.apps.outage import make_guard
from tests.fleet import reasons, unique, until


async def test_keys_with_no_workflow_are_listed_counted_and_locked_out(fleet, provider):
    provider.script("a", "fine")
    provider.script("b", "fine")
    guard = make_guard(unique())
    route = f"{guard.name}@fake:a"
    worker = await fleet.worker(guard)
    for key in ("acme", "acme", "b/c"):
        await fleet.call(guard, "text", key=key)
    await fleet.stop(worker)

    keeper = fleet.client.get_workflow_handle(f"breaker:{route}")
    await keeper.signal("recloser.message", "typed into the UI")

    async def counts(pattern=f"{guard.name}@*~*"):
        return {s.key: (s.state, s.totals.ok) for s in await fleet.breakers.status(pattern)}

    assert await until(counts) == {"acme": ("closed", 2), "b/c": ("closed", 1)}
    assert (await fleet.breakers.show(f"{route}~b%2Fc")).totals.ok == 1
    assert await counts(f"{route}~other") == {}

    # An order that leaves a key closed gives it no workflow.
    [reset] = await fleet.breakers.reset(f"{route}~acme")
    assert (reset.took_effect, reset.message) == (True, "closed -> closed")
    probes = await fleet.breakers.probe(f"{route}~*")
    assert [(each.took_effect, each.state) for each in probes] == [(False, "closed")] * 2
    with pytest.raises(RPCError, match="not found"):
        await fleet.client.get_workflow_handle(f"breaker:{route}~acme").describe()

    await fleet.worker(guard)
    # The counts cross into the next run.
    first = (await keeper.describe()).run_id
    await keeper.cancel()

    async def has_continued():
        return (await keeper.describe()).run_id != first

    await until(has_continued)
    await until(counts)
    [effect] = await fleet.breakers.lock_out(f"{guard.name}@*~ac*")
    assert (effect.name, effect.state) == (f"{route}~acme", "locked_out")
    assert reasons(await fleet.call(guard, "text", key="acme")) == ["locked_out"]
    assert (await fleet.call(guard, "text", key="b/c")).source == "route"
    assert await counts(f"{route}~acme") == {"acme": ("locked_out", 2)}
