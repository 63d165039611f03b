"""Plain Temporal: an activity with a retry policy, whose retry goes to the second route."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from benchmarks.peers.lanes import LANE, Lane, in_lanes
from benchmarks.peers.plain import complete, sdk_client
from benchmarks.peers.scenarios import SECOND, Call
from benchmarks.peers.systems import LIMITED_ATTEMPTS, Site

_ONCE_EACH = RetryPolicy(timedelta(milliseconds=10), maximum_attempts=2)
_BACKING_OFF = RetryPolicy(maximum_attempts=LIMITED_ATTEMPTS)


@workflow.defn(name=LANE, sandboxed=False)
class RetryingLane(Lane):
    @workflow.init
    def __init__(self, is_limited: bool) -> None:
        self._retries = _BACKING_OFF if is_limited else _ONCE_EACH

    @workflow.run
    async def run(self, is_limited: bool) -> None:
        await workflow.wait_condition(lambda: False)

    async def ask(self, call: Call) -> str:
        minute = timedelta(seconds=60)
        answer: str = await workflow.execute_activity(
            "attempt", call, start_to_close_timeout=minute, retry_policy=self._retries
        )
        return answer


@asynccontextmanager
async def _worker(site: Site, index: int, queue: str) -> AsyncIterator[Client]:
    assert site.server is not None
    client, limit = await Client.connect(site.server), site.scenario.limit

    @activity.defn
    async def attempt(call: Call) -> str:
        is_first = limit is not None or activity.info().attempt == 1
        return await complete(sdk, call.primary if is_first else SECOND, call)

    worker = Worker(
        client,
        task_queue=queue,
        workflows=[RetryingLane],
        activities=[attempt],
        max_task_queue_activities_per_second=limit and 0.9 * limit,  # recloser's margin
    )
    async with sdk_client(site, index) as sdk, worker:
        yield client


fleet = partial(in_lanes, _worker)
