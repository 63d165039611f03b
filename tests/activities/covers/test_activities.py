"""Cover.activities and per_workflow, on a real server."""

import asyncio
import dataclasses
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import Replayer, Worker

from recloser import BreakerPolicy, Breakers, Budget, Cover, Failure, RecloserPlugin, charge
from recloser.breakers.call.receipts import verify
from tests.fleet import event_types, unique, until


class Hit(BaseModel):
    title: str


class Job(BaseModel):
    name: str
    tries: int = 0
    calls: int = 1
    runs: int = 1
    at_once: bool = False
    is_local: bool = False
    heartbeat: float | None = None


@workflow.defn(sandboxed=False)
class Caller:
    @workflow.run
    async def run(self, job: Job) -> list:
        if job.at_once:
            return await asyncio.gather(*(self.call(job) for _ in range(job.calls)))
        outcomes = [await self.call(job) for _ in range(job.calls)]
        if job.runs > 1:
            workflow.continue_as_new(job.model_copy(update={"runs": job.runs - 1}))
        return outcomes

    async def call(self, job):
        policy = RetryPolicy(
            timedelta(milliseconds=10), 1, None, job.tries, non_retryable_error_types=["NoSuchSku"]
        )
        options = {"start_to_close_timeout": timedelta(minutes=5), "retry_policy": policy}
        if job.heartbeat:
            options["heartbeat_timeout"] = timedelta(seconds=job.heartbeat)
        execute = workflow.execute_local_activity if job.is_local else workflow.execute_activity
        try:
            return (await execute(job.name, "kettle", result_type=Hit, **options)).title
        except (ActivityError, ApplicationError) as failure:
            error = failure.cause if isinstance(failure, ActivityError) else failure
            return [
                str(error.type),
                error.message,
                list(getattr(error, "details", ())),
                error.cause,
            ]


class Case:
    """One activity, which gives or raises these in turn, and then the last again."""

    def __init__(self, server, *steps):
        self.server, self.name, self.runs = server, unique("search"), []

        async def search(query: str) -> Hit:
            step = steps[min(len(self.runs), len(steps) - 1)]
            self.runs.append(activity.info())
            if isinstance(step, Exception):
                raise step
            return await step() if callable(step) else Hit(title=step)

        self.activity = activity.defn(name=self.name)(search)

    async def run(self, cover=None, *, per_workflow=None, connect=None, alerts=None, **job):
        covers = [Cover.activities("search-*", **cover or {})]
        self.plugin = RecloserPlugin(covers=covers, per_workflow=per_workflow, alerts=alerts)
        self.client = await self.server.connect(plugins=[self.plugin], **connect or {})
        self.worker = Worker(
            self.client,
            task_queue=self.name,
            workflows=[Caller],
            activities=[self.activity],
            activity_executor=ThreadPoolExecutor(100),
        )
        self.serving = asyncio.create_task(self.worker.run())
        self.handle = await self.client.start_workflow(
            Caller.run, Job(name=self.name, **job), id=self.name, task_queue=self.name
        )
        return await self.handle.result()

    async def reasons(self):
        calls = (await Breakers(self.client).explain(self.name)).calls
        return [[receipt.reason for receipt in call.receipts] for call in calls]


@pytest.fixture
async def case(server, fleet):
    cases = []
    yield lambda *steps: cases.append(Case(server, *steps)) or cases[-1]
    for each in cases:
        await each.worker.shutdown()
        await each.serving


def costing(usd, error=None):
    async def step():
        charge(usd=usd)
        if error:
            raise error
        return Hit(title="found")

    return step


async def test_a_healthy_call_keeps_its_type_and_adds_no_event(case):
    search = case("found")
    assert await search.run(per_workflow=Budget(usd=1, attempts=5), calls=2) == ["found"] * 2
    kinds = {kind.partition("_")[0] for kind in await event_types(search.handle)}
    assert kinds == {"WORKFLOW", "ACTIVITY"}
    assert len(await event_types(search.handle)) == 17


@pytest.mark.parametrize("is_local", [False, True])
async def test_temporal_retries_and_each_try_leaves_a_receipt(case, is_local):
    search = case(ConnectionError("reset"), ValueError("a bug"), "found")
    assert await search.run(is_local=is_local) == ["found"]
    assert [info.attempt for info in search.runs] == [1, 2, 3]
    assert await search.reasons() == [["connection", "unclassified"]]
    metadata = await search.handle.query("__temporal_workflow_metadata")
    assert "connection" in metadata.current_details
    history = await search.handle.fetch_history()
    await Replayer(workflows=[Caller], data_converter=pydantic_data_converter).replay_workflow(
        history
    )


@pytest.mark.parametrize(
    ("error", "tries", "seen"),
    [
        (ConnectionError("reset"), 1, ["ConnectionError", "reset", [], None]),
        (ApplicationError("gone", 7, type="NoSuchSku"), 0, ["NoSuchSku", "gone", [7], None]),
    ],
)
async def test_the_retry_policy_and_the_error_are_the_activitys_own(case, error, tries, seen):
    search = case(error)
    assert await search.run(tries=tries) == [seen]
    assert len(search.runs) == len(await search.reasons()) == 1


async def test_an_activity_sees_only_its_own_heartbeat_details(case):
    async def halfway():
        activity.heartbeat("page", 3)
        raise ConnectionError

    search = case(ConnectionError(), halfway, "found")
    assert await search.run() == ["found"]
    assert [list(info.heartbeat_details) for info in search.runs] == [[], [], ["page", 3]]


async def test_a_stuck_activity_still_misses_its_heartbeat(case):
    search = case(asyncio.Event().wait, "found")
    assert await search.run(heartbeat=1) == ["found"]
    assert (await search.reasons())[0][0] == "timeout"


async def test_a_sync_activity_is_covered_and_its_no_op_is_not_retried(case):
    search = case()
    search.activity = activity.defn(name=search.name)(lambda query: Hit(title=""))
    [error] = await search.run({"noop": lambda hit, query: not hit.title and "nothing_found"})
    assert error[0] == "Unrecovered"
    assert await search.reasons() == [["nothing_found"]]


async def test_a_lasting_failure_opens_the_breaker_alerts_and_is_scored(case):
    search, alerts = case(KeyError("quota")), []
    cover = {"classify": lambda error: Failure("persistent", "no_credit")}
    outcomes = await search.run(cover, alerts=alerts.append, calls=4)
    assert [each[0] for each in outcomes[::3]] == ["KeyError", "Unrecovered"]
    assert len(search.runs) < 3
    await until(lambda: any(alert.guard == search.name for alert in alerts))

    async def scored():
        return search.name in (await Breakers(search.client).scorecard()).model_dump_json()

    await until(scored)


async def test_a_parked_call_waits_for_the_activity_to_recover(case):
    search = case(ConnectionError("reset"), "found")
    cover = {"park": 600, "breaker": BreakerPolicy(failures=1, cooldown=0.1)}
    assert await search.run(cover, tries=1) == ["found"]


async def test_a_calls_budget_ends_temporals_endless_retries(case):
    search = case(ConnectionError("reset"))
    [error] = await search.run({"budget": Budget(attempts=2)})
    assert (error[0], len(search.runs)) == ("ConnectionError", 2)


async def test_a_workflows_budget_spans_retries_calls_and_runs(case):
    search = case(costing(0.1), costing(0.1, ConnectionError()), costing(0.1))
    outcomes = await search.run(per_workflow=Budget(usd=0.45), calls=2, runs=2)
    assert (outcomes[0], len(search.runs)) == ("found", 4)
    assert "over_budget" in outcomes[1][1]


async def test_calls_at_once_use_the_whole_budget_and_no_more(case):
    search = case(costing(0.1))
    outcomes = await search.run(per_workflow=Budget(usd=0.55), calls=8, at_once=True)
    assert outcomes.count("found") == len(search.runs) == 5
    history = await search.handle.fetch_history()
    await Replayer(workflows=[Caller], data_converter=pydantic_data_converter).replay_workflow(
        history
    )


class Zipped(PayloadCodec):
    async def encode(self, payloads):
        zipped = (zlib.compress(each.SerializeToString()) for each in payloads)
        return [Payload(metadata={"encoding": b"zip"}, data=data) for data in zipped]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]


class DataOnly(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata=each.metadata, data=each.data[::-1]) for each in payloads]

    decode = encode


@pytest.mark.parametrize(("codec", "shown"), [(Zipped(), True), (DataOnly(), False)])
async def test_a_codec_covers_the_receipts(codec, shown, own_server):
    converter = dataclasses.replace(
        DataConverter.default,
        payload_codec=codec,
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )
    search = Case(own_server, *(ConnectionError("private words") for _ in range(3)), "found")
    cover = {"breaker": BreakerPolicy(failures=50)}
    [error, _] = await search.run(cover, connect={"data_converter": converter}, tries=2, calls=2)
    try:
        assert error[:2] == ["ConnectionError", "private words"]
        assert await search.reasons() == [["connection"] * 2, ["connection"]]
        events = (await search.handle.fetch_history()).events
        assert not any(b"private words" in each.SerializeToString() for each in events)
        call = (await Breakers(search.client).explain(search.name)).calls[-1]
        assert ("private words" in call.receipts[0].message) == shown
        assert verify(call.receipts)
    finally:
        await search.worker.shutdown()
        await search.serving


async def test_ending_the_workflow_cancels_the_activity(case):
    was_cancelled = asyncio.Event()

    async def beating():
        try:
            while True:
                activity.heartbeat()
                await asyncio.sleep(0.05)
        finally:
            was_cancelled.set()

    search = case(beating)
    running = asyncio.create_task(search.run(heartbeat=2, per_workflow=Budget(usd=1)))
    await until(lambda: search.runs)
    await search.handle.terminate()
    await was_cancelled.wait()
    with pytest.raises(WorkflowFailureError):
        await running


async def test_an_unknown_model_activity_runs_untouched_with_one_warning(server, caplog):
    @activity.defn
    async def invoke_model(query: str) -> Hit:
        return Hit(title="")

    client, queue = (
        await server.connect(plugins=[RecloserPlugin(covers=[Cover.agents()])]),
        unique(),
    )
    async with Worker(client, task_queue=queue, workflows=[Caller], activities=[invoke_model]):
        job = Job(name="invoke_model", calls=2)
        assert await client.execute_workflow(Caller.run, job, id=queue, task_queue=queue) == [
            "",
            "",
        ]
    assert caplog.text.count("invoke_model runs uncovered") == 1
