"""recloser, with its default policy. It is told nothing about empty answers, credit or speed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.peers.lanes import LANE, Lane, in_lanes
from benchmarks.peers.measure import PRICE
from benchmarks.peers.plain import sdk_client
from benchmarks.peers.scenarios import MOST_GUARDS, SECOND, Call, primary_of
from benchmarks.peers.systems import LIMITED_ATTEMPTS, Site
from recloser import Budget, Guard, Limit, Model, RecloserPlugin


def _primary(guard: int) -> Model:
    return Model(f"first:{primary_of(guard)}", price=PRICE)


_SECOND = Model(f"other:{SECOND}", price=PRICE)
_GUARDS = [
    Guard(f"guard-{n}", routes=[_primary(n), _SECOND], budget=Budget(attempts=2))
    for n in range(MOST_GUARDS)
]
_LIMITED = Guard("limited", routes=[_primary(0)], budget=Budget(attempts=LIMITED_ATTEMPTS))


@workflow.defn(name=LANE, sandboxed=False)
class GuardedLane(Lane):
    @workflow.init
    def __init__(self, is_limited: bool) -> None:
        self._guards = [_LIMITED] if is_limited else _GUARDS

    @workflow.run
    async def run(self, is_limited: bool) -> None:
        await workflow.wait_condition(lambda: False)

    async def ask(self, call: Call) -> str:
        key = None if call.tenant is None else f"tenant-{call.tenant}"
        return (await self._guards[call.guard].run(str(call.number), key=key)).value


@asynccontextmanager
async def _worker(site: Site, index: int, queue: str) -> AsyncIterator[Client]:
    assert site.server is not None
    limit = site.scenario.limit
    async with sdk_client(site, index) as sdk:
        plugin = RecloserPlugin(
            [_LIMITED] if limit else _GUARDS[: site.scenario.guards],
            providers={"first": sdk, "other": sdk.with_options(api_key="another-account")},
            limits=[Limit("provider", requests=limit, per=1)] if limit else [],
            service=site.scenario.key,  # keeps this trial's breakers apart from the others'
        )
        client = await Client.connect(site.server, plugins=[plugin], identity=f"worker-{index}")
        async with Worker(client, task_queue=queue, workflows=[GuardedLane]):
            yield client


fleet = partial(in_lanes, _worker)
