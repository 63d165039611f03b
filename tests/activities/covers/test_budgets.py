"""What a workflow's budgets count of its covered calls."""

import asyncio
import contextlib
from dataclasses import replace
from datetime import timedelta

from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.exceptions import ActivityError
from temporalio.worker import Replayer

from recloser import Activity, Budget, Cover, Guard, RecloserPlugin, Task, charge
from recloser.breakers.base.budget import Spent
from tests.activities.covers.test_activities import Caller, Case, Job, costing
from tests.fleet import event_types, unique, until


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


class Work(BaseModel):
    name: str
    budget: Budget
    # For each step, what is called at once: "g" is the guard, "c" the covered activity, and "x" a
    # start of it that Temporal refuses.
    steps: list[str]
    shared: bool = False
    in_child: bool = False
    backoff: float = 0.01


GUARDS = {}


@workflow.defn(sandboxed=False)
class Mixed:
    @workflow.run
    async def run(self, work: Work) -> tuple[str, Spent]:
        answered = ""
        async with Task(work.budget, shared=work.shared) as task:
            for step in work.steps:
                answered += "".join(await asyncio.gather(*(self.call(work, by) for by in step)))
            if work.in_child:
                job = Job(name=work.name, calls=2)
                answered += "k" * (await workflow.execute_child_workflow(Caller.run, job)).count(
                    "found"
                )
        return answered, task.spent

    async def call(self, work, by):
        if by == "g":
            return (await GUARDS[work.name].run()).value
        if by == "x":
            with contextlib.suppress(ValueError):
                workflow.start_activity(work.name)  # it lacks a time-out
            return ""
        policy, limit = RetryPolicy(timedelta(seconds=work.backoff)), timedelta(minutes=5)
        try:
            await workflow.execute_activity(
                work.name, "kettle", start_to_close_timeout=limit, retry_policy=policy
            )
        except ActivityError:
            return "-"
        return "c"


async def serve(fleet, search, **plugin):
    @activity.defn(name=unique("paid"))
    async def paid() -> str:
        charge(usd=0.1)
        return "g"

    guard = Guard(unique(), routes=[Activity(paid, max_usd=0.1)], fallback=lambda: "-")
    GUARDS[search.name] = guard
    plugin = {"covers": [Cover.activities(search.name)], **plugin}
    await fleet.worker(
        guard, plugin=plugin, workflows=[Mixed, Caller], activities=[search.activity]
    )
    return guard


async def replay(handle, guard, *covers):
    plugin = RecloserPlugin(guards=[guard], covers=covers)
    await Replayer(workflows=[Mixed], plugins=[plugin]).replay_workflow(
        await handle.fetch_history()
    )


async def test_guards_and_covered_calls_share_a_tasks_budget(fleet):
    search = Case(fleet.server, costing(0.1))
    guard = await serve(fleet, search, per_workflow=Budget(usd=5))
    work = Work(name=search.name, budget=Budget(usd=0.55, attempts=50), steps=["c", "c"])

    healthy = await fleet.start(Mixed.run, work)
    answered, spent = await healthy.result()
    assert (answered, spent.usd, spent.attempts) == ("cc", 0.2, 2)
    assert len(await event_types(healthy)) == 17  # as with no recloser

    crowded = await fleet.start(Mixed.run, work.model_copy(update={"steps": ["x", "cg", "cgcgcg"]}))
    answered, spent = await crowded.result()
    assert (answered.count("-"), spent.attempts) == (3, 5)
    assert len(search.runs) - 2 + answered.count("g") == 5
    await replay(crowded, guard, Cover.activities(search.name))


async def test_a_shared_task_counts_the_covered_calls_of_its_owner_and_its_child(fleet):
    search = Case(fleet.server, costing(0.1))
    await serve(fleet, search)
    budget = Budget(attempts=3)
    work = Work(name=search.name, budget=budget, steps=["cc"], shared=True, in_child=True)
    answered, spent = await fleet.run(Mixed.run, work)
    assert (answered, spent.attempts, len(search.runs)) == ("cck", 3, 3)


async def test_a_tasks_deadline_ends_a_covered_attempt_and_temporals_retries(fleet):
    search = Case(fleet.server, ConnectionError(), asyncio.Event().wait)
    await serve(fleet, search)
    for seconds in (600, 1):  # the retry would come too late; the attempt never ends
        work = Work(name=search.name, budget=Budget(time=seconds), steps=["c"], backoff=3600)
        assert (await fleet.run(Mixed.run, work))[0] == "-"


async def test_a_cover_can_be_added_under_a_task_that_is_running(fleet):
    search = Case(fleet.server, costing(0.1))
    guard = await serve(fleet, search, covers=[])
    work = Work(name=search.name, budget=Budget(attempts=2), steps=["g", "cg"])
    handle = await fleet.start(Mixed.run, work)
    assert (await handle.result())[0] == "gcg"
    await replay(handle, guard, Cover.activities(search.name))


@workflow.defn(sandboxed=False)
class Handling:
    """Its signal's handler makes a covered call, and the workflow ends after two of them."""

    def __init__(self):
        self.outcomes = []

    @workflow.run
    async def run(self) -> tuple[list, int]:
        async with Task(Budget(attempts=1)) as task:
            await workflow.wait_condition(lambda: len(self.outcomes) == 2)
        return self.outcomes, task.spent.attempts

    @workflow.signal
    async def call(self, job: Job) -> None:
        self.outcomes.append(await Caller().call(job))

    @workflow.query
    def ended(self) -> int:
        return len(self.outcomes)


async def test_a_handlers_covered_calls_draw_on_the_task_that_run_opens(fleet):
    search = Case(fleet.server, costing(0.1))
    plugin, job = {"covers": [Cover.activities(search.name)]}, Job(name=search.name)
    handle = await fleet.start(Handling.run)
    await handle.signal(Handling.call, job)  # it comes before `run` has had its turn
    await fleet.worker(plugin=plugin, workflows=[Handling], activities=[search.activity])
    await until(lambda: handle.query(Handling.ended))
    await handle.signal(Handling.call, job)
    (first, second), attempts = await handle.result()
    assert (first, attempts, len(search.runs)) == ("found", 1, 1)
    assert "over_budget" in second[1]
