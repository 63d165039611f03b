"""One of Temporal's tries of a covered activity: its time, and what it leaves for the next."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError, Client
from temporalio.common import RetryPolicy
from temporalio.converter import ActivitySerializationContext
from temporalio.service import RPCError
from temporalio.worker import ActivityOutboundInterceptor

from recloser.breakers.call.covered import Report
from recloser.temporal.covered import as_detail, report_of

_BEAT_SECONDS = 1.0
_PATIENCE = timedelta(seconds=2)
_MOST_LOCAL = 1000
# A local activity has no heartbeat, but its retries stay on this worker.
_local: dict[str, Report] = {}


class Try(ActivityOutboundInterceptor):
    """A report follows the activity's own heartbeat details, and is hidden from the activity."""

    def __init__(self, next: ActivityOutboundInterceptor) -> None:
        super().__init__(next)
        info = next.info()
        details = info.heartbeat_details
        self.last = report_of(details[-1]) if details else None
        self._info = replace(info, heartbeat_details=details[:-1]) if self.last else info
        self._details, self._report = tuple(self._info.heartbeat_details), self.last
        self._began = time.monotonic()
        self.id = f"{info.workflow_run_id}:{info.activity_id}"
        if info.is_local:
            self.last = _local.pop(self.id, None)

    def info(self) -> activity.Info:
        return self._info

    def heartbeat(self, *details: Any) -> None:
        self._details = details
        self.next.heartbeat(*details, *([as_detail(self._report)] if self._report else ()))

    def leave(self, report: Report) -> None:
        self._report = report
        if not self._info.is_local:
            return self.heartbeat(*self._details)
        _local[self.id] = report
        if len(_local) > _MOST_LOCAL:
            del _local[next(iter(_local))]
        return None

    async def insist(self, report: Report, client: Client) -> None:
        """Leave a report now. The SDK holds a heartbeat back, and it would die with the worker."""
        self.leave(report)
        if (info := self._info).is_local:
            return
        context = ActivitySerializationContext(
            namespace=info.namespace,
            workflow_id=info.workflow_id,
            workflow_type=info.workflow_type,
            activity_type=info.activity_type,
            activity_id=info.activity_id,
            activity_task_queue=info.task_queue,
            is_local=False,
        )
        handle = client.get_async_activity_handle(task_token=info.task_token).with_context(context)
        # The SDK's own heartbeat still follows, and brings the activity any cancellation.
        with suppress(RPCError, AsyncActivityCancelledError):
            await handle.heartbeat(*self._details, as_detail(report), rpc_timeout=_PATIENCE)

    @property
    def lost(self) -> int:
        """How many earlier tries ended with no word: they timed out, or their worker died."""
        if self.last is None:
            return self._info.attempt - 1
        return max(0, self._info.attempt - 1 - self.last.tried + (self.last.running is not None))

    @property
    def is_last(self) -> bool:
        policy = self._info.retry_policy
        return policy is not None and 0 < policy.maximum_attempts <= self._info.attempt

    @property
    def backoff(self) -> float:
        """How long Temporal will wait after this try, unless its error names a delay."""
        policy = self._info.retry_policy or RetryPolicy()
        first, longest = policy.initial_interval.total_seconds(), policy.maximum_interval
        wait = first * policy.backoff_coefficient ** min(self._info.attempt - 1, 50)
        return min(wait, longest.total_seconds() if longest else 100 * first)

    @property
    def seconds(self) -> float:
        """The activity's own time-out."""
        limits = self._info.start_to_close_timeout, self._info.schedule_to_close_timeout
        return min(limit.total_seconds() for limit in limits if limit)

    @property
    def seconds_left(self) -> float:
        return self.seconds - (time.monotonic() - self._began)

    async def wait(self, seconds: float) -> bool:
        """False at once if that would take over half of the time that this try has left."""
        if 2 * seconds >= self.seconds_left:
            return False
        timeout, until = self._info.heartbeat_timeout, time.monotonic() + seconds
        interval = min(_BEAT_SECONDS, timeout.total_seconds() / 4) if timeout else _BEAT_SECONDS
        while (left := until - time.monotonic()) > 0:
            self.heartbeat(*self._details)
            await asyncio.sleep(min(left, interval))
        return True
