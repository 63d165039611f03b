"""`recloser worker` processes, which can be killed and replaced."""

import asyncio
import itertools
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client

from benchmarks.chaos.app import CALL_ENDED, PACE_FOUND, PACE_LOST, PULSE
from benchmarks.chaos.record import Ended, Record
from benchmarks.chaos.waiting import eventually
from recloser.breakers.base.names import DEFAULT_QUEUE

_COMMAND = (sys.executable, "-m", "recloser", "worker", "benchmarks.chaos.served")
_ROOT = Path(__file__).parents[2]


class Fleet:
    def __init__(
        self, client: Client, env: Mapping[str, str], folder: Path, record: Record
    ) -> None:
        self.deserted, self.duty = folder / "deserted", folder / "duty"
        self.serving: list[str] = []
        # The user's own Temporal settings and alert webhook are not for this fleet.
        own = {k: v for k, v in os.environ.items() if not k.startswith(("TEMPORAL_", "RECLOSER_"))}
        self._env = {
            **own,
            **env,
            "TEMPORAL_ADDRESS": client.service_client.config.target_host,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "CHAOS_DESERTED": str(self.deserted),
            "CHAOS_DUTY": str(self.duty),
        }
        self._client, self._folder, self._record = client, folder, record
        self._names = (f"worker-{number}" for number in itertools.count(1))
        self._processes: dict[str, asyncio.subprocess.Process] = {}
        self._readers: list[asyncio.Task[None]] = []

    async def add(self) -> None:
        """Start a worker, and wait until it polls. Before that, it exits if the server is away."""
        name = next(self._names)
        with (self._folder / f"{name}.log").open("wb") as log:
            process = self._processes[name] = await asyncio.create_subprocess_exec(
                *_COMMAND,
                # Its key tells the provider which worker asks.
                env={**self._env, "CHAOS_API_KEY": name},
                cwd=_ROOT,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        assert process.stdout is not None
        self._readers.append(asyncio.create_task(self._read(name, process.stdout)))

        async def is_decided() -> bool:
            return process.returncode is not None or await self._polls(process.pid)

        if not await eventually(is_decided) or process.returncode is not None:
            raise RuntimeError(f"{name} did not start; see its log in {self._folder}")
        self.serving.append(name)

    async def kill(self, name: str) -> None:
        self.serving.remove(name)
        self._processes[name].kill()
        self._record.kills[name] = time.time()
        await self._processes[name].wait()

    @property
    def crashed(self) -> list[str]:
        """The workers that ended with nobody killing them."""
        return [name for name in self.serving if self._processes[name].returncode is not None]

    async def close(self) -> None:
        for process in self._processes.values():
            if process.returncode is None:
                process.kill()
            await process.wait()
        await asyncio.gather(*self._readers)

    async def _polls(self, pid: int) -> bool:
        queue = await self._client.workflow_service.describe_task_queue(
            DescribeTaskQueueRequest(
                namespace=self._client.namespace,
                task_queue=TaskQueue(name=DEFAULT_QUEUE),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            )
        )
        return any(poller.identity.startswith(f"{pid}@") for poller in queue.pollers)

    async def _read(self, name: str, lines: asyncio.StreamReader) -> None:
        async for line in lines:
            text = line.decode().strip()
            if ended := text.partition(f"{CALL_ENDED} ")[2]:
                guard, _, call = ended.partition(" ")
                self._record.calls.append(Ended(time.time(), name, guard, call))
            elif moment := text.partition(f"{PULSE} ")[2]:
                self._record.pulses.setdefault(name, []).append(float(moment))
            elif text.startswith((PACE_LOST, PACE_FOUND)):
                is_lost = text.startswith(PACE_LOST)
                self._record.note_reach(name, float(text.split()[-1]), is_lost=is_lost)
