"""The SDK holds back a heartbeat that soon follows another, so a lost try's word may be old."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from recloser import Budget, Cover
from tests.fleet import unique


@workflow.defn(sandboxed=False)
class Retrying:
    @workflow.run
    async def run(self, name: str) -> str:
        try:
            return await workflow.execute_activity(
                name,
                start_to_close_timeout=timedelta(seconds=2),
                retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=10)),
            )
        except ActivityError:
            return "given up"


async def test_an_attempt_that_is_lost_after_a_wait_for_the_budget_counts(fleet):
    name, runs = unique("search"), []

    @activity.defn(name=name)
    async def search() -> str:
        runs.append(activity.info().attempt)
        if len(runs) == 1:
            raise ConnectionError("reset")
        if len(runs) == 2:
            await asyncio.Event().wait()
        return "found"

    cover = Cover.activities(name, budget=Budget(attempts=2))
    plugin = {"covers": [cover], "per_workflow": Budget(attempts=3)}
    await fleet.worker(plugin=plugin, workflows=[Retrying], activities=[search])
    assert await fleet.run(Retrying, name) == "given up"
    assert len(runs) <= 2
