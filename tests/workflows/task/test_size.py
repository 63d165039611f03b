"""History grows in line with the calls, and a task's budget holds against the real bill."""

import asyncio
from collections import Counter

import pytest
from temporalio import activity, workflow

from recloser import Budget, Guard, Model, Task, charge
from recloser.testing import answer, error
from tests.fleet import event_types, reasons


@activity.defn
async def lookup(row: int) -> str:
    charge(usd=0.01)
    return "found"


def guard(name, *routes):
    return Guard(f"size.{name}", routes=routes, fallback=lambda _: "none")


priced = Model("fake:a", price=(3, 15), max_tokens=100)
GUARDS = {
    # An empty account stops every route that shares it, so these have a provider of their own.
    "broke": guard("broke", Model("anthropic:broke-1"), Model("anthropic:broke-2")),
    "priced": guard("priced", priced),
    "charging": guard("charging", lookup),
    "chat": guard("chat", Model("fake:chat", context=2000, max_tokens=100)),
    "summary": guard("summary", Model("fake:summary")),
}


@workflow.defn(sandboxed=False)
class Rows:
    @workflow.run
    async def run(self, name: str, count: int, usd: float | None, at_once: bool) -> list:
        async with Task(Budget(usd=usd)) as task:
            calls = [GUARDS[name].run(row) for row in range(count)]
            results = await asyncio.gather(*calls) if at_once else [await each for each in calls]
            return [sum(each.source == "route" for each in results), task.spent.usd]


@workflow.defn(sandboxed=False)
class Chat:
    @workflow.run
    async def run(self) -> list:
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": "word " * 60} for n in range(40)
        ]
        for turn in range(4):
            async with Task(summarize=GUARDS["summary"]) as task:
                messages.append({"role": "user", "content": f"Turn {turn}"})
                messages.append(
                    {"role": "assistant", "content": (await GUARDS["chat"].run(messages)).value}
                )
        call = {"id": "1", "function": {"name": "read", "arguments": "{}"}}
        messages[-1] = {"role": "assistant", "tool_calls": [call]}
        messages.append({"role": "tool", "tool_call_id": "1", "content": "row " * 225_000})
        async with Task() as task:
            return [reasons(await GUARDS["chat"].run(messages)), len(str(task.carry_over()))]


@workflow.defn(sandboxed=False)
class Service:
    """Opens its task only once a signal wakes it, and inside `wait_for`."""

    def __init__(self):
        self.is_ready = self.is_open = self.is_over = False

    @workflow.run
    async def run(self) -> None:
        await GUARDS["priced"].run("first use")
        self.is_ready = True
        await workflow.wait_condition(lambda: self.is_open)
        await asyncio.wait_for(self.serve(), 600)

    async def serve(self):
        async with Task(Budget(attempts=3)):
            await workflow.wait_condition(lambda: self.is_over)

    @workflow.update
    async def open_and_ask(self) -> list[str]:
        await GUARDS["priced"].run("while the task is closed")
        await workflow.wait_condition(lambda: self.is_ready)
        self.is_open = True

        async def in_own_task():
            async with Task():
                return await GUARDS["priced"].run("text")

        calls = [*(in_own_task() for _ in range(5)), *(GUARDS["priced"].run("x") for _ in range(5))]
        return [each.source for each in await asyncio.gather(*calls)]


@pytest.fixture
def serve(fleet, provider):
    provider.script("a", answer("fine", usage=(10, 10)))
    return lambda *names: fleet.worker(*map(GUARDS.get, names), workflows=[Rows, Chat, Service])


@pytest.mark.parametrize(("name", "usd"), [("broke", None), ("priced", 0)])
async def test_refused_calls_share_their_history_and_yield(fleet, provider, serve, name, usd):
    await serve(name)
    for model in ("broke-1", "broke-2"):
        provider.script(model, error(402, "Insufficient Balance"))
    handle = await fleet.start(Rows.run, name, 125, usd, False)
    assert (await handle.result())[0] == 0
    events = Counter(await event_types(handle))
    assert events.total() < 120 and 2 <= events["TIMER_FIRED"] <= 3
    assert sum(call.count for call in (await fleet.breakers.explain(handle.id)).calls) == 125


async def test_calls_that_wait_for_room_share_one_timer(fleet, serve):
    await serve("priced")
    handle = await fleet.start(Rows.run, "priced", 12, 0.01, True)
    assert (await handle.result())[0] == 12
    assert Counter(await event_types(handle))["TIMER_STARTED"] == 1


async def test_an_activity_with_no_stated_bound_reserves_what_it_has_charged(fleet, serve):
    await serve("charging")
    assert await fleet.run(Rows.run, "charging", 6, 0.02, True) == [2, 0.02]
    assert await fleet.run(Rows.run, "charging", 6, 0.025, True) == [2, 0.02]


async def test_a_summary_outlives_its_task_and_a_huge_result_is_clipped(fleet, provider, serve):
    await serve("chat", "summary")
    provider.script("chat", "fine")
    provider.script("summary", "They talked.")
    receipts, carried = await fleet.run(Chat.run)
    assert "Turn" not in str([request.text for request in provider.requests("summary")])
    assert len(provider.requests("summary")) == 3  # in two parts and then together, but only once
    assert ("clipped" in receipts, carried < 5000) == (True, True)


async def test_a_handler_draws_on_a_task_that_is_about_to_open(fleet, serve):
    await serve("priced")
    handle = await fleet.start(Service.run)
    assert Counter(await handle.execute_update(Service.open_and_ask)) == {"route": 3, "fallback": 7}
    await handle.terminate()
