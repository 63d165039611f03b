"""Calls that wait for a route instead of falling back."""

import asyncio
import time
from contextlib import suppress

import pytest
from temporalio import workflow

from recloser import BreakerPolicy, Budget, Guard, Model, Unrecovered
from recloser.testing import error
from tests.fleet import event_types, reasons, unique, until


def parking(**options):
    options = {"park": 600, "output": int, "fallback": lambda text: -1, **options}
    return Guard(unique(), routes=[Model("fake:a", price=(1, 1))], **options)


crowd = Guard("crowd", routes=[Model("fake:a")], park=600, fallback=lambda text: "fallback")


@workflow.defn(sandboxed=False)
class Crowd:
    @workflow.run
    async def run(self, calls: int) -> list[str]:
        results = await asyncio.gather(*(crowd.run(str(number)) for number in range(calls)))
        return [result.value for result in results]


async def park(fleet, guard, count, **options):
    calls = [asyncio.create_task(fleet.call(guard, str(n), **options)) for n in range(count)]

    async def all_parked():
        return len(await fleet.breakers.parked(guard.name)) == count

    await until(all_parked)
    return calls


async def test_parked_calls_finish_after_a_reset_in_waves(fleet, provider):
    provider.script("a", "7")
    guard = parking()
    name = f"{guard.name}@fake:a"
    await fleet.worker(guard)
    await fleet.breakers.lock_out(name)
    calls = [asyncio.create_task(fleet.call(guard, str(n))) for n in range(4)]
    await fleet.status(name, parked=4)
    assert not provider.requests()
    reset = time.time()
    await fleet.breakers.reset(name)
    assert [result.value for result in await asyncio.gather(*calls)] == [7] * 4

    assert len(provider.requests()) == 4
    assert provider.requests()[-1].at - reset > 0.9  # two waves, a second apart


async def test_a_parked_call_is_woken_to_probe_when_there_is_no_other_traffic(fleet, provider):
    provider.script("a", error(503), error(503), "7")
    guard = parking(breaker=BreakerPolicy(failures=1, cooldown=0.5), budget=Budget(attempts=1))
    await fleet.worker(guard)
    result = await fleet.call(guard, "x")
    assert (result.value, result.degraded, result.spent.attempts) == (7, False, 3)
    await until_none(fleet, guard)


async def until_none(fleet, guard):
    async def none():
        return not await fleet.breakers.parked(guard.name)

    return await until(none)


async def test_the_deadline_ends_the_wait_and_a_hopeless_call_does_not_wait(fleet, provider):
    provider.script("a", error(400, "Bad"), error(402, "Insufficient Balance"))
    hopeless, brief = parking(), parking(park=0.5)
    await fleet.worker(hopeless, brief)
    assert reasons(await fleet.call(hopeless, "x")) == ["bad_request"]
    result = await fleet.call(brief, "x")
    assert (result.value, result.spent.seconds >= 0.5) == (-1, True)


async def test_an_operator_decides_for_one_call_or_for_all(fleet, provider):
    guard = parking()
    await fleet.worker(guard)
    await fleet.breakers.lock_out(f"{guard.name}@fake:a")
    [supplied] = await park(fleet, guard, 1, id=f"{guard.name}-one")
    handle = fleet.client.get_workflow_handle(f"{guard.name}-one")
    for junk in ([7], [[1]], [{"action": "answer"}], [{"action": {}}], ["dance"]):
        await handle.signal("recloser_recover", args=junk)
    [refused] = await fleet.breakers.recover(handle.id, "answer", answer="many")
    assert (refused.took_effect, "valid integer" in refused.message) == (False, True)
    [taken] = await fleet.breakers.recover(handle.id, "answer", answer="12", operator="ana")
    result = await supplied
    assert (taken.took_effect, result.value, result.degraded) == (True, 12, True)
    assert "ana chose answer" in result.receipts[-1].message
    assert "WORKFLOW_TASK_FAILED" not in await event_types(handle)

    await until_none(fleet, guard)
    calls = await park(fleet, guard, 2)
    await fleet.breakers.recover(guard.name, "fallback")
    assert [result.value for result in await asyncio.gather(*calls)] == [-1] * 2

    await until_none(fleet, guard)
    [abandoned] = await park(fleet, guard, 1)
    await fleet.breakers.recover(guard.name, "abandon")
    with pytest.raises(Unrecovered, match="operator_abandon"):
        await abandoned
    await fleet.status(f"{guard.name}@*", parked=0)


async def test_an_operator_has_a_call_retry_with_a_fresh_budget(fleet, provider):
    provider.script("a", error(503), "7")
    guard = parking(budget=Budget(attempts=1), breaker=BreakerPolicy(cooldown=300))
    await fleet.worker(guard)
    [call] = await park(fleet, guard, 1)
    await fleet.breakers.recover(guard.name, "retry")
    assert (await call).value == 7


async def test_parked_calls_open_the_breaker_again_after_too_early_a_reset(fleet, provider):
    provider.script("a", error(503))
    guard = parking(budget=Budget(attempts=1), breaker=BreakerPolicy(failures=2, cooldown=600))
    name = f"{guard.name}@fake:a"
    await fleet.worker(guard)
    calls = await park(fleet, guard, 2)
    await fleet.status(name, state="open")
    await fleet.breakers.reset(name)
    await fleet.status(name, state="open", generation=3)

    async def all_have_fallen_back():
        with suppress(LookupError):  # a woken call is not listed until it has parked again
            await fleet.breakers.recover(guard.name, "fallback")
        return all(call.done() for call in calls)

    await until(all_have_fallen_back)
    assert [result.value for result in await asyncio.gather(*calls)] == [-1] * 2


async def test_all_the_parked_calls_of_one_workflow_are_listed_and_its_memo_stays_small(
    fleet, monkeypatch
):
    for module in ("client.breakers", "workflows.run.call_log"):  # orders then go in three lots
        monkeypatch.setattr(f"recloser.{module}.KEPT_ORDERS", 5)
    await fleet.worker(crowd, workflows=[Crowd])
    await fleet.breakers.lock_out("crowd@fake:a")
    handle = await fleet.start(Crowd.run, 12)

    async def all_listed(handle, count):
        return len(await fleet.breakers.parked(handle.id)) == count

    await until(lambda: all_listed(handle, 12))
    assert len(await (await handle.describe()).memo_value("recloser.parked")) == 5
    effects = await fleet.breakers.recover(handle.id, "fallback")
    assert [effect.took_effect for effect in effects] == [True] * 12
    assert await handle.result() == ["fallback"] * 12

    typed_in_the_ui = await fleet.start(Crowd.run, 2)
    await until(lambda: all_listed(typed_in_the_ui, 2))
    await typed_in_the_ui.signal("recloser_recover", "fallback")
    assert await typed_in_the_ui.result() == ["fallback"] * 2
