"""What the workers serve: the app, with a pulse, and a switch that deserts the breakers.

Every worker with the plugin serves the breakers' task queue, and no setting turns that off. So
this module wraps that one part, and stops it for as long as the file CHAOS_DESERTED exists. While
it serves, it holds a shared lock on CHAOS_DUTY: whoever gets that lock knows that all have left.
"""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from benchmarks.chaos import app
from benchmarks.chaos.app import CAP, CAPPED, PULSE, PULSE_SECONDS, search, sort
from benchmarks.chaos.ticket import Ticket
from recloser import Budget, Limit, RecloserPlugin, plugin
from recloser.activities.alerts.delivery import Subscriber
from recloser.breakers.circuit.state import Batch
from recloser.devserver.locks import lock
from recloser.temporal.batches import BatchSender

__all__ = ["Ticket", "recloser", "search", "sort"]

# So long that no run sees it turn.
cap = Limit(CAP, usd=float(os.environ["CHAOS_CAP"]), per=timedelta(days=14600), routes=CAPPED)
recloser = RecloserPlugin(
    [sort, app.draft, app.notify, app.tell, app.memory.observe, app.memory.recall],
    covers=[app.cover],
    limits=[cap, app.pace],
    per_workflow=Budget(attempts=app.WORKFLOW_ATTEMPTS),
)

_DESERTED, _DUTY = Path(os.environ["CHAOS_DESERTED"]), Path(os.environ["CHAOS_DUTY"])
_serving_breakers, _send = plugin.serving_breakers, BatchSender._send
_sending: dict[BatchSender, float] = {}


async def _until(*, deserted: bool) -> None:
    while _DESERTED.exists() != deserted:
        await asyncio.sleep(0.1)


async def _serve(client: Client, subscriber: Subscriber) -> None:
    while True:
        await _until(deserted=False)
        with await lock(_DUTY, shared=True):
            async with _serving_breakers(client, subscriber):
                await _until(deserted=True)


async def _pulse(client: Client) -> None:
    """A timer and a round trip to the server's database, which is what a batch of counts needs.

    It stops while a batch is overdue: an overloaded server may answer reads and not writes.
    """
    while True:
        await asyncio.sleep(PULSE_SECONDS)
        try:
            await client.get_workflow_handle("no such workflow").describe()
        except RPCError as error:
            is_overdue = any(time.monotonic() - at > app.SLACK for at in _sending.values())
            if error.status is RPCStatusCode.NOT_FOUND and not is_overdue:
                print(f"{PULSE} {time.time()}\n", end="", flush=True)


async def _timed_send(sender: BatchSender, batch: Batch) -> None:
    _sending[sender] = time.monotonic()
    try:
        await _send(sender, batch)
    finally:
        del _sending[sender]


def _note_reach(entry: logging.LogRecord) -> bool:
    """The log says when this worker begins to keep a pace of its own, and when it stops."""
    message = entry.getMessage()
    for words, line in (("is out of reach", app.PACE_LOST), ("is in reach", app.PACE_FOUND)):
        if message.startswith(f"Limit {app.PACE} ") and words in message:
            print(f"{line} {entry.created}\n", end="", flush=True)
    return True


@asynccontextmanager
async def _switched(client: Client, subscriber: Subscriber) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_serve(client, subscriber)), group.create_task(_pulse(client))]
        yield
        for task in tasks:
            task.cancel()


plugin.serving_breakers, BatchSender._send = _switched, _timed_send
logging.getLogger("recloser").addFilter(_note_reach)
