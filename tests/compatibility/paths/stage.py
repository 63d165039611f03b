"""What a scene works with. It checks that each history took the path that it is named for."""

import asyncio
from dataclasses import dataclass, field

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError

from recloser import Unrecovered
from recloser.activities.links.breaker import OLDEST_VIEW
from recloser.testing import Provider, error
from tests.compatibility.paths.guards import GUARDS
from tests.compatibility.paths.workflows import Script
from tests.fleet import Fleet, event_types, until

DOWN = error(500)
NO_CREDIT = error(402, "Insufficient Balance")
BAD_REQUEST = error(400)
GOOD = '{"label": "billing"}'


class Scenes(dict):
    def add(self, play):
        self[play.__name__.replace("_", "-")] = play


def throttled(seconds):
    return error(429, "Rate limit reached", headers={"retry-after": str(seconds)})


def path_of(result):
    """Such as "server_error route": the reasons of a result's receipts, then its source."""
    return " ".join([*(receipt["reason"] for receipt in result["receipts"]), result["source"]])


def expect(results, *paths):
    assert list(map(path_of, results)) == list(paths), list(map(path_of, results))


@dataclass
class Stage:
    """A scene's name is also that of its guard, its workflow and its file."""

    name: str
    fleet: Fleet
    provider: Provider
    alerts: list = field(default_factory=list)
    # The workflows to keep, each with the name of its file.
    kept: dict[str, str] = field(default_factory=dict)

    @property
    def handle(self):
        return self.fleet.client.get_workflow_handle(self.name)

    def script(self, guard=None, **routes):
        for route, replies in routes.items():
            replies = replies if isinstance(replies, list) else [replies]
            self.provider.script(f"{guard or self.name}.{route}", *replies)

    async def worker(self, *guards, **options):
        # An identity is by default the name of the machine.
        connect = {"identity": f"worker-{len(self.fleet._running)}"}
        return await self.fleet.worker(*guards, connect=connect, **options)

    def keep(self, workflow_id, suffix=""):
        self.kept[workflow_id] = f"{self.name}{suffix}"

    async def call(self, *args, guard=None, keep="", key=None):
        """The call's path, or how it failed. It is kept under the suffix `keep`, unless None."""
        id = None if keep is None else f"{self.name}{keep}"
        if id:
            self.keep(id, keep)
        try:
            result = await self.fleet.call(GUARDS[guard or self.name], *args, id=id, key=key)
        except Unrecovered as failure:
            return " ".join([*(receipt.reason for receipt in failure.receipts), "Unrecovered"])
        except WorkflowFailureError as failure:
            return type(failure.cause).__name__
        return path_of(result.to_wire())

    async def start(self, method, *args):
        self.keep(self.name)
        await self.fleet.client.start_workflow(
            Script.run, args=[method, args], id=self.name, task_queue=self.fleet.queue
        )

    async def result(self):
        try:
            return (await self.handle.result())["value"]
        except WorkflowFailureError as failure:
            return type(failure.cause).__name__

    async def run(self, method, *args):
        await self.start(method, *args)
        return await self.result()

    async def paused(self):
        # A query during the first marker would split its workflow task. The SDK then replays the
        # task's beginning with another time.
        await self.reached("WORKFLOW_TASK_COMPLETED")
        await until(lambda: self.handle.query(Script.is_paused))

    async def go(self):
        await self.handle.signal(Script.go)

    async def reached(self, event, times=1, seconds=60):
        async def has_happened():
            return (await event_types(self.handle)).count(event) >= times

        await until(has_happened, seconds)

    async def order(self, action, route, **options):
        """Give a breaker an order, and let the worker's view of it expire."""
        await getattr(self.fleet.breakers, action)(f"{self.name}@{route}", **options)
        await asyncio.sleep(OLDEST_VIEW)

    async def rewind(self, id):
        """Temporal's Reset, to the workflow's first task. The run that it begins must end."""
        client = self.fleet.client
        events = await event_types(client.get_workflow_handle(id))
        answer = await client.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=id),
                workflow_task_finish_event_id=events.index("WORKFLOW_TASK_COMPLETED") + 1,
                request_id=self.name,
            )
        )

        async def has_ended():
            run = await client.get_workflow_handle(id, run_id=answer.run_id).describe()
            return run.close_time

        await until(has_ended)
