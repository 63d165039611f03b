"""The faults, and the seeded schedule that sets them off."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random
from typing import TypeAlias

from temporalio.client import Client
from temporalio.exceptions import TemporalError
from temporalio.service import RPCError

from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.record import Record
from recloser import Breakers
from recloser.testing import LocalServer

# Both are locked out at the start. The workflow of FREED is terminated near the end.
LOCKED, FREED = "sort@locked", "sort@freed"
_TERMINATED = "draft@understudy"
_WATCHED = "draft@drafter"
_FREED_AT = 0.8
_TRIES = 60

Fault: TypeAlias = Callable[[Random], Awaitable[None]]


@dataclass(frozen=True)
class Form:
    tasks: int
    tasks_a_second: float
    kills: int
    restarts: int
    terminations: int
    desertions: int
    deserted_seconds: float


FULL = Form(2000, 6, kills=12, restarts=3, terminations=5, desertions=3, deserted_seconds=15)
SHORT = Form(80, 4, kills=2, restarts=1, terminations=1, desertions=1, deserted_seconds=3)


@dataclass
class Saboteur:
    form: Form
    server: LocalServer
    client: Client
    fleet: Fleet
    record: Record

    async def run(self, seed: int) -> None:
        """Faults of one kind come in turn, and those of different kinds overlap as they fall."""
        form = self.form
        kinds: dict[Fault, int] = {
            self.kill_a_worker: form.kills,
            self.restart_the_server: form.restarts,
            self.terminate_a_breaker: form.terminations,
            self.desert_the_breakers: form.desertions,
        }
        async with asyncio.TaskGroup() as group:
            for fault, count in kinds.items():
                group.create_task(self._repeat(fault, count, Random(f"{seed} {fault.__name__}")))
            await self._until_begun(_FREED_AT)
            await self._terminate(FREED)

    async def kill_a_worker(self, random: Random) -> None:
        name = random.choice(self.fleet.serving)
        self._say(f"kill -9 {name}")
        await self.fleet.kill(name)
        await self.fleet.add()

    async def restart_the_server(self, random: Random) -> None:
        self._say("kill -9 the server")
        went = time.time()
        await self.server.stop(kill=True)
        await asyncio.sleep(random.uniform(0, 2))
        await self.server.start()
        self.record.downtimes.append((went, time.time()))

    async def terminate_a_breaker(self, random: Random) -> None:
        await self._terminate(_TERMINATED)

    async def desert_the_breakers(self, random: Random) -> None:
        self._say("leave the breakers with no worker")
        self.fleet.deserted.touch()
        for _ in range(_TRIES):
            is_silent = not await answers(self.client, f"breaker:{_WATCHED}", 2)
            if is_silent and await self._is_running(_WATCHED):
                self.record.desertions += 1
                break
            await asyncio.sleep(0.5)
        await asyncio.sleep(self.form.deserted_seconds)
        self.fleet.deserted.unlink()

    async def _is_running(self, name: str) -> bool:
        """Else its silence would prove nothing: the server may be away."""
        try:
            return bool(await asyncio.wait_for(Breakers(self.client).status(name), 1))
        except (TimeoutError, TemporalError):
            return False

    async def _repeat(self, fault: Fault, count: int, random: Random) -> None:
        # Each falls in a slice of its own, of the middle of the run.
        for share in [(turn + random.random()) / count for turn in range(count)]:
            await self._until_begun(0.1 + 0.7 * share)
            await fault(random)

    async def _until_begun(self, share: float) -> None:
        while len(self.record.budgets) < share * self.form.tasks:
            await asyncio.sleep(0.02)

    async def _terminate(self, name: str) -> None:
        self._say(f"terminate {name}")
        self.record.terminations.setdefault(name, time.time())
        for _ in range(_TRIES):
            try:
                await self.client.get_workflow_handle(f"breaker:{name}").terminate("chaos")
                self.record.terminated += 1
                return
            except RPCError:  # the server is away, or no call has started this breaker again yet
                await asyncio.sleep(0.5)

    def _say(self, what: str) -> None:
        print(f"task {len(self.record.budgets):>4}: {what}", flush=True)


async def answers(client: Client, workflow_id: str, seconds: float) -> bool:
    try:
        await asyncio.wait_for(client.get_workflow_handle(workflow_id).query("status"), seconds)
    except (TimeoutError, TemporalError):
        return False
    return True
