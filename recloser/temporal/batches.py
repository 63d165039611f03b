"""Sending a control workflow its batches, no faster than it takes them in."""

import asyncio
import contextlib
import logging
import math
import time
import uuid
from collections.abc import Callable

from temporalio.client import Client
from temporalio.service import RPCError
from tenacity import AsyncRetrying, retry_if_exception, wait_exponential

from recloser.breakers.base import names
from recloser.breakers.circuit.calm import Calm
from recloser.breakers.circuit.lag import Lag
from recloser.breakers.circuit.state import Batch
from recloser.temporal.memos import latest_run
from recloser.temporal.remote import in_background, may_pass, signal_with_start
from recloser.temporal.services import workflow_for

logger = logging.getLogger("recloser")


class BatchSender:
    """Sends numbered batches, one at a time, each until it is taken."""

    def __init__(self, client: Client, pack: Callable[[str, int], Batch]) -> None:
        self._client, self._pack = client, pack
        self._sender, self._number = uuid.uuid4().hex[:12], 0
        self._due, self._sent_at, self._calm = math.inf, -math.inf, Calm()
        self._lag, self._is_flushing = Lag(), False
        self._hurry = asyncio.Event()
        self._sending: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._sending is not None

    @property
    def silent_for(self) -> float:
        return time.monotonic() - self._sent_at

    @property
    def is_calm(self) -> bool:
        return self._calm.holds(time.monotonic())

    def troubled(self) -> None:
        self._calm.troubled(time.monotonic())

    def send_within(self, seconds: float, *, may_wait: bool = False) -> None:
        """Counts that `may_wait` hold no news, and go when `Calm` says instead."""
        now, before = time.monotonic(), self._next
        if may_wait:
            self._calm.counted(now)
        else:
            self._due = min(self._due, now + seconds)
        if self._next < before:
            self._hurry.set()
        if self._sending is None:
            self._sending = in_background(self._send_when_due())

    async def flush(self) -> None:
        if self._sending is not None:
            self._is_flushing = True
            if self._next < math.inf:
                self.send_within(0)
            self._hurry.set()
            await self._sending

    @property
    def _next(self) -> float:
        due = min(self._due, self._calm.due)
        return due if self._is_flushing else max(due, self._lag.holds_until)

    async def _send_when_due(self) -> None:
        try:
            while (left := self._next - time.monotonic()) < math.inf:
                if left > 0:
                    self._hurry.clear()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._hurry.wait(), left)
                    continue
                self._due, self._sent_at = math.inf, time.monotonic()
                self._calm.sent(self._sent_at)
                self._number += 1
                batch = self._pack(self._sender, self._number)
                await self._send(batch)
                if self._lag.is_worth_a_look(self._number) and not self._is_flushing:
                    await self._look_at_lag(batch.identity.name)
        finally:
            self._sending, self._is_flushing = None, False

    async def _look_at_lag(self, name: str) -> None:
        with contextlib.suppress(RPCError):  # the batches will meet the same error
            if run := await latest_run(self._client, workflow_for(self._client, name)):
                scheduled = run.raw_description.pending_workflow_task.scheduled_time
                self._lag.saw(scheduled.ToNanoseconds(), time.monotonic())

    async def _send(self, batch: Batch) -> None:
        retrying = AsyncRetrying(
            retry=retry_if_exception(may_pass), wait=wait_exponential(multiplier=0.1, max=2)
        )
        try:
            await retrying(
                signal_with_start, self._client, batch.identity, names.BATCH_SIGNAL, batch.to_wire()
            )
        except Exception as error:
            logger.warning("A batch of counts for %s is lost: %s", batch.identity.name, error)
