"""The worker that serves breakers, scorecards and alerts, on a task queue of their own.

On the user's queue, a backlog of tasks would delay every breaker.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from temporalio.client import Client
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.worker import Worker, WorkerConfig, WorkerDeploymentConfig

from recloser.activities.alerts.delivery import AlertActivities, Subscriber
from recloser.breakers.base.names import ALERT_QUEUE, CONTROL_QUEUE
from recloser.reporting import compile_for_sending
from recloser.temporal.memos import hand_over
from recloser.temporal.remote import in_background, send_letters
from recloser.temporal.restarts import keep_restarting
from recloser.temporal.services import own
from recloser.workflows.control.breaker import BreakerWorkflow
from recloser.workflows.control.limit import LimitWorkflow
from recloser.workflows.control.provider import ProviderWorkflow
from recloser.workflows.control.report import ReportWorkflow
from recloser.workflows.control.scorecard import ScorecardWorkflow

WORKFLOWS: list[type] = [
    BreakerWorkflow,
    ScorecardWorkflow,
    LimitWorkflow,
    ProviderWorkflow,
    ReportWorkflow,
]

# Each takes about 100 KB, and they can be many. The least recently used one is replayed.
_CACHED = 200


def version_of(config: WorkerConfig) -> WorkerDeploymentVersion | None:
    deployment = config.get("deployment_config")
    return deployment.version if deployment and deployment.use_worker_versioning else None


def control_worker(
    client: Client,
    activities: Sequence[Callable[..., Any]] = (),
    version: WorkerDeploymentVersion | None = None,
) -> Worker:
    """With a version, it serves only while that is current, not while it drains."""
    upgrade = VersioningBehavior.AUTO_UPGRADE
    worker = Worker(
        client,
        task_queue=own(client, CONTROL_QUEUE),
        deployment_config=WorkerDeploymentConfig(version, True, upgrade) if version else None,
        workflows=WORKFLOWS,
        activities=[hand_over, send_letters, *activities],
        no_remote_activities=not activities,
        max_cached_workflows=_CACHED,
        # They share one interpreter. With more, replays that begin together all time out together.
        max_concurrent_workflow_tasks=8,
        # A killed worker holds its breakers up for this long.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=2),
    )
    # A backlog of batches arrives as one task. If the SDK gave up on it after 2 s, as on a
    # deadlock, the next try would only be larger. Its one public switch is for debuggers.
    assert worker._workflow_worker is not None
    worker._workflow_worker._deadlock_timeout_seconds = None
    return worker


def _alert_worker(client: Client, alerts: AlertActivities) -> Worker:
    """Never versioned: it takes the alerts of guards that the current version has no sink for."""
    return Worker(
        client,
        task_queue=own(client, ALERT_QUEUE),
        activities=[alerts.deliver],
        graceful_shutdown_timeout=timedelta(seconds=2),
    )


@dataclass(frozen=True, eq=False)
class Needs:
    """What one of the user's workers wants beside it."""

    subscriber: Subscriber
    serves_breakers: bool
    version: WorkerDeploymentVersion | None


@dataclass
class _Shared:
    needs: list[Needs] = field(default_factory=list)
    alerts: AlertActivities = field(default_factory=AlertActivities)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    running: dict[str, tuple[Worker, asyncio.Task[None]]] = field(default_factory=dict)
    restarting: asyncio.Task[None] | None = None

    async def serve(self, client: Client, needs: list[Needs]) -> None:
        """Run the workers that are needed, and no others."""
        alerts, self.needs = self.alerts, needs
        subscribers = [each.subscriber for each in needs]
        versions = {each.version for each in needs if each.serves_breakers}
        activities: list[Callable[..., Any]] = [
            alerts.deliver,
            alerts.forward,
            alerts.announced,
            compile_for_sending,
        ]
        needed: dict[str, Callable[[], Worker]] = {
            f"{CONTROL_QUEUE} {version}": partial(control_worker, client, activities, version)
            for version in versions
        }
        if any(each.sinks for each in subscribers):
            needed[ALERT_QUEUE] = lambda: _alert_worker(client, alerts)
        if versions and self.restarting is None:
            self.restarting = in_background(keep_restarting(client))
        elif not versions and self.restarting is not None:
            self.restarting.cancel()
            self.restarting = None
        try:
            for queue in needed.keys() - self.running.keys():
                worker = needed[queue]()
                self.running[queue] = worker, in_background(worker.run())
            for queue in sorted(self.running.keys() - needed.keys()):
                worker, task = self.running.pop(queue)
                await worker.shutdown()
                await task
        finally:
            alerts.subscribers = subscribers


# The SDK allows one worker for each queue and connection, so the user's workers share ours.
_SHARED: WeakKeyDictionary[object, dict[tuple[str, str], _Shared]] = WeakKeyDictionary()


@asynccontextmanager
async def serving_breakers(client: Client, needs: Needs) -> AsyncIterator[None]:
    place = client.namespace, own(client, CONTROL_QUEUE)
    shared = _SHARED.setdefault(client.service_client, {}).setdefault(place, _Shared())
    async with shared.lock:
        await shared.serve(client, [*shared.needs, needs])
    try:
        yield
    finally:
        async with shared.lock:
            await shared.serve(client, [each for each in shared.needs if each is not needs])
