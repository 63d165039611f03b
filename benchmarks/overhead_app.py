"""The workflows that the benchmarks time. Temporal's sandbox imports this module for each run."""

from random import Random

from temporalio import activity, workflow
from temporalio.exceptions import ApplicationError

from recloser import Budget, Guard, Task

with workflow.unsafe.imports_passed_through():
    from benchmarks.plain_app import echo

NOOP_SHARE = 0.15
_CHANCE = Random(0)


@activity.defn
async def mostly_echo(text: str) -> str:
    return "" if _CHANCE.random() < NOOP_SHARE else text


healthy = Guard("bench.healthy", routes=[echo], fallback=str)
stopped = Guard("bench.stopped", routes=[echo], fallback=str)
noisy = Guard("bench.noisy", routes=[mostly_echo], fallback=str)


@workflow.defn
class Guarded:
    @workflow.run
    async def run(self, guard: str, keys: list[str | None]) -> None:
        wanted = "route" if guard == healthy.name else "fallback"
        for key in keys:
            result = await (healthy if guard == healthy.name else stopped).run("text", key=key)
            if result.source != wanted:
                raise ApplicationError(f"expected an answer from the {wanted}: {result}")


@workflow.defn
class InTask(Guarded):
    @workflow.run
    async def run(self, guard: str, keys: list[str | None]) -> None:
        async with Task(Budget(usd=1, time=600)):
            await super().run(guard, keys)


@workflow.defn
class Refusals:
    @workflow.run
    async def run(self, calls: int) -> int:
        results = [await noisy.run("text") for _ in range(calls)]
        return sum(result.spent.attempts == 0 for result in results)
