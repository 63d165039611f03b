"""The worker that serves breakers, scorecards and alerts, on a task queue of their own.

On the user's queue, a backlog of tasks would delay every breaker.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from weakref import WeakKeyDictionary

from temporalio.client import Client
from temporalio.worker import Worker

from recloser.activities.alerts import Courier, Subscriber
from recloser.activities.remote import in_background
from recloser.breakers.names import CONTROL_QUEUE
from recloser.reporting import compile_for_sending
from recloser.workflows.breaker import BreakerWorkflow
from recloser.workflows.report import ReportWorkflow
from recloser.workflows.scorecard import ScorecardWorkflow

WORKFLOWS: list[type] = [BreakerWorkflow, ScorecardWorkflow, ReportWorkflow]


def control_worker(client: Client, activities: Sequence[Callable[..., Any]] = ()) -> Worker:
    return Worker(
        client,
        task_queue=CONTROL_QUEUE,
        workflows=WORKFLOWS,
        activities=activities,
        # A killed worker holds its breakers up for this long.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=2),
    )


@dataclass
class _Shared:
    courier: Courier = field(default_factory=Courier)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    running: tuple[Worker, asyncio.Task[None]] | None = None


# The SDK allows one worker for each queue and connection, so the user's workers share ours.
_SHARED: WeakKeyDictionary[object, dict[str, _Shared]] = WeakKeyDictionary()


@asynccontextmanager
async def serving_breakers(client: Client, subscriber: Subscriber) -> AsyncIterator[None]:
    shared = _SHARED.setdefault(client.service_client, {}).setdefault(client.namespace, _Shared())
    courier = shared.courier
    async with shared.lock:
        if shared.running is None:
            worker = control_worker(client, [courier.deliver, courier.forward, compile_for_sending])
            shared.running = worker, in_background(worker.run())
        courier.subscribers.append(subscriber)
    try:
        yield
    finally:
        async with shared.lock:
            try:
                if courier.subscribers == [subscriber] and shared.running is not None:
                    (worker, task), shared.running = shared.running, None
                    await worker.shutdown()
                    await task
            finally:
                courier.subscribers.remove(subscriber)
