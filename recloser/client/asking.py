"""How `Breakers` asks workflows: signals, queries, and many of them at once."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode
from tenacity import AsyncRetrying, retry_if_exception, wait_fixed

from recloser.breakers.base import names
from recloser.breakers.scorecard.state import HourlyCounts
from recloser.temporal.memos import TASK_TIMEOUT, latest_run
from recloser.temporal.remote import RUNNING, may_pass
from recloser.temporal.services import among_own

T = TypeVar("T")

_AT_ONCE = 20
_ANSWER_SECONDS = 10.0


async def send_signal(client: Client, workflow_id: str, signal: str, payload: Any) -> bool:
    try:
        await client.get_workflow_handle(workflow_id).signal(signal, payload)
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            return False
        raise
    return True


async def ask(
    client: Client, workflow_id: str, query: str, seconds: float = _ANSWER_SECONDS
) -> Any:
    """None if no worker answers in time."""
    try:
        async with asyncio.timeout(seconds):
            handle = client.get_workflow_handle(workflow_id)
            return await handle.query(query, rpc_timeout=timedelta(seconds=seconds + 1))
    except (TimeoutError, RPCError, WorkflowQueryFailedError):
        return None


async def ask_control(client: Client, workflow_id: str, query: str) -> Any:
    """A task that went to a worker just as it stopped holds its workflow until it times out."""
    seconds = _ANSWER_SECONDS / 2
    if (answer := await ask(client, workflow_id, query, seconds)) is not None:
        return answer
    with suppress(RPCError):
        run = await latest_run(client, workflow_id)
        if run and run.raw_description.pending_workflow_task.HasField("started_time"):
            seconds += TASK_TIMEOUT.total_seconds()
    return await ask(client, workflow_id, query, seconds)


async def describe(client: Client, workflow_id: str) -> WorkflowExecutionDescription:
    try:
        return await client.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            raise LookupError(f"no workflow has the id {workflow_id!r}") from None
        raise


async def read_counts(client: Client, since: float) -> list[HourlyCounts]:
    async def read(workflow_id: str) -> HourlyCounts:
        try:
            async with asyncio.timeout(TASK_TIMEOUT.total_seconds() + _ANSWER_SECONDS):
                handle = client.get_workflow_handle(workflow_id)
                # A query fails if its worker leaves just then.
                retrying = AsyncRetrying(retry=retry_if_exception(may_pass), wait=wait_fixed(0.5))
                return HourlyCounts.model_validate(
                    await retrying(handle.query, names.COUNTS_QUERY, since)
                )
        except TimeoutError:
            raise TimeoutError(f"no worker answered for {workflow_id}; start one") from None

    query = f"WorkflowType = '{names.SCORECARD_WORKFLOW}' AND {RUNNING}"
    ids = {execution.id async for execution in client.list_workflows(among_own(client, query))}
    return await bounded(map(read, sorted(ids)))


async def bounded(work: Iterable[Awaitable[T]]) -> list[T]:
    done: dict[int, T] = {}
    waiting = enumerate(work)

    async def lane() -> None:
        for place, each in waiting:
            done[place] = await each

    await asyncio.gather(*(lane() for _ in range(_AT_ONCE)))
    return [done[place] for place in sorted(done)]
