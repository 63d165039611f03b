"""How calls reach the systems on Temporal: through one long-lived workflow for each worker.

A workflow for each call would not fit on two cores at 40 calls a second.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from temporalio import workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.exceptions import FailureError

from benchmarks.peers.scenarios import Call
from benchmarks.peers.systems import Ask, Site

# Calls that follow a batch by less than this wait, and make the next batch together.
_GAP = 0.2
# A lane is a workflow of this name. Its update of the same name takes a batch.
LANE = "lane"


class Lane:
    """The base of a system's workflow, which says how to make one call."""

    @workflow.update(name=LANE)
    async def take(self, batch: list[Call]) -> list[str]:
        """Make the calls side by side. One with no answer gets an empty one."""

        async def one(call: Call) -> str:
            try:
                return await self.ask(call)
            except FailureError:
                return ""

        return await asyncio.gather(*map(one, batch))

    async def ask(self, call: Call) -> str:
        raise NotImplementedError


class _Batches:
    def __init__(self, lanes: Sequence[WorkflowHandle[object, None]]) -> None:
        self._lanes = lanes
        self._waiting: list[Call] = []
        self._last = 0.0

    async def ask(self, call: Call) -> str:
        place = len(self._waiting)
        self._waiting.append(call)
        if place == 0:
            self._sending = asyncio.create_task(self._send())
        return (await asyncio.shield(self._sending))[place]

    async def _send(self) -> list[str]:
        await asyncio.sleep(self._last + _GAP - time.monotonic())
        batch, self._waiting, self._last = self._waiting, [], time.monotonic()
        lane = self._lanes[batch[0].number % len(self._lanes)]
        texts: list[str] = await lane.execute_update(LANE, batch)
        return texts


@asynccontextmanager
async def in_lanes(
    worker: Callable[[Site, int, str], AbstractAsyncContextManager[Client]], site: Site
) -> AsyncIterator[Ask]:
    scenario, fleet = site.scenario, uuid.uuid4().hex
    is_limited = scenario.limit is not None
    # A queue of its own gives a worker the calls that a peer's worker would get. But only on one
    # queue can workers stand in for each other, or share Temporal's rate limit.
    is_shared = is_limited or scenario.fault == "bad-key"
    async with AsyncExitStack() as stack:
        lanes = []
        for index in range(scenario.workers):
            name = f"{fleet}-{index}"
            queue = fleet if is_shared else name
            client = await stack.enter_async_context(worker(site, index, queue))
            lanes.append(await client.start_workflow(LANE, is_limited, id=name, task_queue=queue))
        yield _Batches(lanes).ask
        for lane in lanes:
            await lane.terminate()
