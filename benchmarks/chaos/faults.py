"""The faults, and the seeded schedule that sets them off."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import TypeAlias

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.exceptions import TemporalError

from benchmarks.chaos.app import CAP, PACE
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.forms import Form
from benchmarks.chaos.record import Record
from benchmarks.chaos.waiting import PATIENCE, answers, eventually
from benchmarks.postgres import PostgresServer
from recloser.devserver.locks import lock
from recloser.testing import LocalServer

# Both are locked out at the start. The workflow of ORPHANED is terminated near the end.
LOCKED, ORPHANED = "sort@locked", "sort@orphaned"
_TERMINATED = "draft@understudy"
_WATCHED = "breaker:draft@drafter"
_LIMITS_TERMINATED_AT, _CAP_RESET_AT, _ORPHANED_AT = 0.3, 0.5, 0.8
_SILENCE_SECONDS = 2
# By then no worker uses a view of a breaker from before.
_NEWS_SECONDS = 2
_CALLS_TO_SETTLE = 5
_UPDATES = ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE

Fault: TypeAlias = Callable[[Random], Awaitable[None]]


@dataclass
class Saboteur:
    form: Form
    server: LocalServer
    database: PostgresServer
    client: Client
    fleet: Fleet
    record: Record
    # Held by a restart, and by each step of another fault that needs the server.
    _server_stays: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self, seed: int) -> None:
        """Faults of one kind come in turn, and those of different kinds overlap as they fall."""
        form = self.form
        kinds: dict[Fault, int] = {
            self.kill_a_worker: form.kills,
            self.restart_the_server: form.restarts,
            self.terminate_a_breaker: form.terminations,
            self.desert_the_breakers: form.desertions,
            self.crash_the_database: form.crashes,
        }
        async with asyncio.TaskGroup() as group:
            for fault, count in kinds.items():
                group.create_task(self._repeat(fault, count, Random(f"{seed} {fault.__name__}")))
            await self._until_begun(_LIMITS_TERMINATED_AT)
            await self._terminate(CAP, "limit")
            await self._terminate(PACE, "limit")
            await self._until_begun(_CAP_RESET_AT)
            await self._reset_the_cap()
            await self._until_begun(_ORPHANED_AT)
            await self._terminate(ORPHANED)
            await asyncio.sleep(_NEWS_SECONDS)
            await self._expect_tasks_to_go_on(f"after {ORPHANED} was terminated")

    async def kill_a_worker(self, random: Random) -> None:
        name = random.choice(self.fleet.serving)
        self._say(f"kill -9 {name}")
        await self.fleet.kill(name)
        async with self._server_stays:
            await self.fleet.add()

    async def restart_the_server(self, random: Random) -> None:
        async def workers_know_the_lock_outs() -> bool:
            """One that loses the server before it has ever read a breaker takes it for closed."""
            calls = Counter(call.worker for call in self.record.calls if call.guard == "sort")
            return all(calls[name] >= _CALLS_TO_SETTLE for name in self.fleet.serving)

        async with self._server_stays:
            if not await eventually(workers_know_the_lock_outs):
                self.record.surprises.append("a worker served no tasks")
            self._say("kill -9 the server")
            went = time.time()
            await self.server.stop(kill=True)
            await asyncio.sleep(random.uniform(0, 2))
            await self.server.start()
            self.record.downtimes.append((went, time.time()))

    async def crash_the_database(self, random: Random) -> None:
        earlier = self.record.memories_stored

        async def a_memory_is_at_stake() -> bool:
            return self.record.memories_stored > earlier

        if not await eventually(a_memory_is_at_stake):
            self.record.surprises.append("the database was up, and no memory was stored")
        self._say("crash the database")
        await asyncio.to_thread(self.database.crash)
        await asyncio.sleep(random.uniform(0, self.form.crashed_seconds))
        await asyncio.to_thread(self.database.start)
        self.record.database_crashes += 1

    async def terminate_a_breaker(self, random: Random) -> None:
        await self._terminate(_TERMINATED)

    async def desert_the_breakers(self, random: Random) -> None:
        """Only its beginning and its end need the server, so any fault may fall between them."""
        async with self._server_stays:
            await self._expect_an_answer("before its workers left")
            self._say("leave the breakers with no worker")
            self.fleet.deserted.touch()
            await self._confirm_desertion()
        await asyncio.sleep(self.form.deserted_seconds)
        await self._expect_tasks_to_go_on("while the breakers had no worker")
        async with self._server_stays:
            self.fleet.deserted.unlink()
            await self._expect_an_answer("after its workers came back")

    async def _expect_tasks_to_go_on(self, when: str) -> None:
        earlier = set(self.record.orders)

        async def a_new_task_ended() -> bool:
            return not earlier.issuperset(self.record.endings)

        if not await eventually(a_new_task_ended):
            self.record.surprises.append(f"no task ran {when}")

    async def _expect_an_answer(self, when: str) -> None:
        if not await answers(self.client, _WATCHED):
            self.record.surprises.append(f"{_WATCHED} answered no query {when}")

    async def _confirm_desertion(self) -> None:
        try:
            duty = await asyncio.wait_for(lock(self.fleet.duty), PATIENCE)
        except TimeoutError:
            self.record.surprises.append("a worker did not stop serving the breakers")
            return
        with duty, suppress(TimeoutError, TemporalError):
            query = self.client.get_workflow_handle(_WATCHED).query("status")
            await asyncio.wait_for(query, _SILENCE_SECONDS)
            self.record.surprises.append(f"{_WATCHED} answered after its workers had left")
            return
        self.record.desertions += 1

    async def _repeat(self, fault: Fault, count: int, random: Random) -> None:
        # Each falls in a slice of its own, of the middle of the run.
        for share in [(turn + random.random()) / count for turn in range(count)]:
            await self._until_begun(0.1 + 0.7 * share)
            await fault(random)

    async def _until_begun(self, share: float) -> None:
        while len(self.record.orders) < share * self.form.tasks:
            await asyncio.sleep(0.1)

    async def _terminate(self, name: str, kind: str = "breaker") -> None:
        async def terminate() -> bool:
            async with self._server_stays:
                now = time.time()
                await self.client.get_workflow_handle(f"{kind}:{name}").terminate("chaos")
            self._say(f"terminate {name}")
            self.record.terminations.setdefault(name, now)
            self.record.terminated += 1
            return True

        # It fails until a call has started the breaker, and the traffic goes on until then.
        if not await eventually(terminate):
            self.record.surprises.append(f"{name} had no workflow to terminate")

    async def _reset_the_cap(self) -> None:
        """Temporal's Reset, to the beginning of the present run, and with no lease repeated."""

        async def reset() -> bool:
            async with self._server_stays:
                run = await self.client.get_workflow_handle(f"limit:{CAP}").describe()
                handle = self.client.get_workflow_handle(run.id, run_id=run.run_id)
                async for event in handle.fetch_history_events():
                    if event.HasField("workflow_task_completed_event_attributes"):
                        await self.client.workflow_service.reset_workflow_execution(
                            ResetWorkflowExecutionRequest(
                                namespace=self.client.namespace,
                                workflow_execution=WorkflowExecution(
                                    workflow_id=run.id, run_id=run.run_id
                                ),
                                workflow_task_finish_event_id=event.event_id,
                                reset_reapply_exclude_types=[_UPDATES],
                                request_id="chaos",
                            )
                        )
                        return True
            return False

        if await eventually(reset):
            self._say(f"reset {CAP}")
        else:
            self.record.surprises.append(f"{CAP} had no workflow to reset")

    def _say(self, what: str) -> None:
        print(f"task {len(self.record.orders):>5}: {what}", flush=True)
