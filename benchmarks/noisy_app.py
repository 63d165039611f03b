"""A route that is never down, but often answers with nothing."""

from random import Random

from temporalio import activity, workflow

from recloser import Guard

NOOP_SHARE = 0.15
_CHANCE = Random(0)


@activity.defn
async def mostly_echo(text: str) -> str:
    return "" if _CHANCE.random() < NOOP_SHARE else text


noisy = Guard("bench.noisy", routes=[mostly_echo], fallback=str)


@workflow.defn
class Refusals:
    @workflow.run
    async def run(self, calls: int) -> int:
        results = [await noisy.run("text") for _ in range(calls)]
        return sum(result.spent.attempts == 0 for result in results)
