"""Workers for a test, in this process or in their own, on a task queue of their own."""

import asyncio
import inspect
import os
import sys
import time
import uuid
from pathlib import Path

from temporalio.api.enums.v1 import EventType
from temporalio.worker import Worker

from recloser import Breakers, RecloserPlugin

ROOT = Path(__file__).parent.parent


def unique(prefix="guard"):
    """Breakers outlive a test, so each test names its guards afresh."""
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def reasons(result):
    return [receipt.reason for receipt in result.receipts]


async def until(condition, seconds=120):
    """Wait until `condition`, which may be async, gives something true; return that."""
    first = time.monotonic()
    async with asyncio.timeout(seconds):
        while True:
            began = time.monotonic()
            found = condition()
            pause = 0.02
            if inspect.isawaitable(found):
                found = await found
                # It costs the server work, so it is asked less often as the wait goes on.
                pause = max(0.05, time.monotonic() - began, (began - first) / 5)
            if found:
                return found
            await asyncio.sleep(min(0.5, pause))


async def event_types(handle):
    history = await handle.fetch_history()
    return [EventType.Name(e.event_type).removeprefix("EVENT_TYPE_") for e in history.events]


class Fleet:
    def __init__(self, server):
        self.server = server
        self.queue = unique("queue")
        self._running = {}
        self.processes = []

    async def __aenter__(self):
        self.client = await self.server.connect(plugins=[RecloserPlugin()])
        self.breakers = Breakers(self.client)
        return self

    async def __aexit__(self, *exception):
        await self.kill(*self.processes)
        await asyncio.gather(*map(self.stop, list(self._running)))

    async def worker(
        self, *guards, alerts=None, providers=None, connect=None, limits=(), plugin=None, **options
    ):
        """Start a worker with a client and a relay of its own."""
        connect = dict(connect or {})
        plugins = [
            RecloserPlugin(guards, providers, alerts, limits=limits, **plugin or {}),
            *connect.pop("plugins", ()),
        ]
        client = await self.server.connect(plugins=plugins, **connect)
        worker = Worker(client, **{"task_queue": self.queue, **options})
        self._running[worker] = asyncio.create_task(worker.run())
        await until(lambda: worker.is_running or self._running[worker].done())
        return worker

    async def stop(self, worker):
        task = self._running.pop(worker)
        await worker.shutdown()
        await task

    async def spawn(self, app, count=1, **env):
        """Start `recloser worker APP` in processes of its own, and wait until they serve."""
        env = {**os.environ, **self.server.env, **env}
        command = [sys.executable, "-m", "recloser", "worker", app, "--task-queue", self.queue]
        started = [
            await asyncio.create_subprocess_exec(
                *command, env=env, cwd=ROOT, stdout=asyncio.subprocess.PIPE
            )
            for _ in range(count)
        ]
        self.processes += started
        for process in started:
            assert b"Serving" in await process.stdout.readline()
        return started

    async def kill(self, *processes):
        for process in processes:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def call(self, guard, *args, **options):
        return await guard.execute(self.client, *args, task_queue=self.queue, **options)

    async def calls(self, guard, count, at_once=1, **options):
        """`count` calls, each with a text of its own."""
        slots = asyncio.Semaphore(at_once)

        async def one(number):
            async with slots:
                return await self.call(guard, f"message {number}", **options)

        return await asyncio.gather(*map(one, range(count)))

    async def start(self, workflow, *args):
        return await self.client.start_workflow(
            workflow, args=args, id=unique("workflow"), task_queue=self.queue
        )

    async def run(self, workflow, *args):
        return await (await self.start(workflow, *args)).result()

    async def status(self, name, condition=lambda status: True, **expected):
        """Wait until the breaker's status has these values, and meets the condition."""

        async def found():
            for status in await self.breakers.status(name):
                if condition(status) and all(getattr(status, k) == v for k, v in expected.items()):
                    return status
            return None

        return await until(found)
