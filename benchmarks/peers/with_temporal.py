"""Plain Temporal: an activity with a retry policy, whose retry goes to the second route."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from benchmarks.peers.plain import complete, sdk_client
from benchmarks.peers.scenarios import ROUTES
from benchmarks.peers.systems import Ask, Site


@workflow.defn(sandboxed=False)
class PlainCall:
    @workflow.run
    async def run(self, text: str) -> str:
        answer: str = await workflow.execute_activity(
            "attempt",
            text,
            start_to_close_timeout=timedelta(seconds=60),
            retry_policy=RetryPolicy(timedelta(milliseconds=10), maximum_attempts=len(ROUTES)),
        )
        return answer


@asynccontextmanager
async def worker(site: Site) -> AsyncIterator[Ask]:
    assert site.server is not None
    client = await Client.connect(site.server, namespace=site.name)
    queue = uuid.uuid4().hex

    @activity.defn
    async def attempt(text: str) -> str:
        return await complete(sdk, ROUTES[activity.info().attempt - 1], text)

    async def ask(text: str) -> str:
        id = uuid.uuid4().hex
        return await client.execute_workflow(PlainCall.run, text, id=id, task_queue=queue)

    async with (
        sdk_client(site) as sdk,
        Worker(
            client,
            task_queue=queue,
            workflows=[PlainCall],
            activities=[attempt],
            graceful_shutdown_timeout=timedelta(seconds=5),
        ),
    ):
        yield ask
