"""No workflow task sends more than Temporal takes."""

import asyncio

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from recloser import Activity, Budget, Guard, Task, charge
from tests.fleet import unique


@activity.defn
async def count_words(text: str) -> int:
    charge(usd=0.01)
    return len(text)


counter = Guard("pacing.counter", routes=[count_words])
EXPORTS = unique("queue")
exporter = Guard("pacing.exporter", routes=[Activity("Export", task_queue=EXPORTS)], output=str)


@workflow.defn(sandboxed=False)
class Exporting:
    @workflow.run
    async def run(self) -> list[str]:
        return [each.source for each in await asyncio.gather(*map(exporter.run, range(8)))]


@workflow.defn(sandboxed=False)
class FanOut:
    @workflow.run
    async def run(self, calls: int, text: int, instructions: int, usd: float | None) -> int:
        view = counter.with_options(instructions="i" * instructions or None)
        async with Task(Budget(usd=usd)):
            return len(await asyncio.gather(*(view.run("t" * text) for _ in range(calls))))


async def test_calls_that_leave_the_waiting_line_together_are_paced(fleet):
    await fleet.worker(counter, workflows=[FanOut])
    assert await fleet.run(FanOut.run, 7, 900_000, 0, 1.0) == 7


async def test_a_calls_options_count_as_sent(fleet):
    await fleet.worker(counter, workflows=[FanOut])
    assert await fleet.run(FanOut.run, 6, 1, 900_000, None) == 6
    with pytest.raises(WorkflowFailureError) as raised:
        await fleet.run(FanOut.run, 1, 1_500_000, 900_000, None)
    assert "too large for Temporal" in raised.value.cause.message


async def test_the_answers_of_an_activity_known_by_name_are_judged_in_turns(fleet):
    all_began = asyncio.Barrier(8)

    @activity.defn(name="Export")
    async def export(number: int) -> str:
        await all_began.wait()
        return "x" * 900_000

    await fleet.worker(exporter, workflows=[Exporting])
    async with Worker(await fleet.server.connect(), task_queue=EXPORTS, activities=[export]):
        assert await fleet.run(Exporting.run) == ["route"] * 8
