"""What a workflow's budgets count of its covered calls."""

from dataclasses import replace

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

from recloser import Budget, Cover, Task
from tests.activities.covers.test_activities import Caller, Case, Job, costing


class Forgetful(PayloadCodec):
    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": each.metadata["encoding"]}, data=each.data[::-1])
            for each in payloads
        ]

    decode = encode


async def test_a_workflows_budget_holds_under_a_codec_that_drops_metadata(own_server):
    connect = {"data_converter": replace(DataConverter.default, payload_codec=Forgetful())}
    search = Case(own_server, costing(0.1), costing(0.1, ConnectionError()), costing(0.1))
    try:
        budget = Budget(usd=0.35)
        outcomes = await search.run(per_workflow=budget, connect=connect, tries=1, calls=5)
    finally:
        await search.worker.shutdown()
        await search.serving
    assert (outcomes.count("found"), len(search.runs)) == (2, 3)
    assert "over_budget" in outcomes[-1][1]


@workflow.defn(sandboxed=False)
class InTask:
    @workflow.run
    async def run(self, job: Job) -> list:
        async with Task(Budget(usd=1)):
            return [await Caller().call(job) for _ in range(2)]


async def test_a_task_that_cannot_bound_its_covered_calls_says_so_once(fleet, caplog):
    search = Case(fleet.server, costing(0.1))
    plugin = {"covers": [Cover.activities(search.name)]}
    await fleet.worker(plugin=plugin, workflows=[InTask], activities=[search.activity])
    assert await fleet.run(InTask.run, Job(name=search.name)) == ["found"] * 2
    assert caplog.text.count("per_workflow") == 1
