"""The SDK holds back a heartbeat that soon follows another, so a lost try's word may be old."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from recloser import Budget, Cover
from recloser.activities.covers import interceptor
from recloser.activities.frameworks import ModelCall
from tests.fleet import unique


@workflow.defn(sandboxed=False)
class Retrying:
    @workflow.run
    async def run(self, name: str, args: list) -> str:
        try:
            return await workflow.execute_activity(
                name,
                args=args,
                start_to_close_timeout=timedelta(seconds=2),
                retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=10)),
            )
        except ActivityError:
            return "given up"


async def test_an_attempt_that_is_lost_after_a_wait_for_the_budget_counts(fleet):
    name, runs = unique("search"), []

    @activity.defn(name=name)
    async def search() -> str:
        runs.append(activity.info().attempt)
        if len(runs) == 1:
            raise ConnectionError("reset")
        if len(runs) == 2:
            await asyncio.Event().wait()
        return "found"

    cover = Cover.activities(name, budget=Budget(attempts=2))
    plugin = {"covers": [cover], "per_workflow": Budget(attempts=3)}
    await fleet.worker(plugin=plugin, workflows=[Retrying], activities=[search])
    assert await fleet.run(Retrying, name, []) == "given up"
    assert len(runs) <= 2


class Asking(ModelCall):
    """A framework whose activity takes the model's name, and never answers."""

    read = add_note = None

    def __init__(self, input):
        self.model, self.prompt = input.args[0], "Hello"

    def listed_as(self, model):
        return f"{model}:any"

    def argument(self, model, max_tokens):
        return model

    def messages(self):
        return []


async def test_every_attempt_of_a_lost_try_counts(fleet, monkeypatch):
    first, asked = unique("model"), []

    @activity.defn
    async def invoke_model(model: str) -> str:
        asked.append(model)
        activity.heartbeat()  # as frameworks do, so that the SDK holds back all that follow
        if len(asked) == 2:
            await asyncio.Event().wait()
        raise ValueError("no such model")

    monkeypatch.setattr(interceptor, "adapter_of", lambda _: ("strands", Asking))
    cover = Cover.agents(fallbacks=[unique("model")], budget=Budget(attempts=2))
    await fleet.worker(plugin={"covers": [cover]}, workflows=[Retrying], activities=[invoke_model])
    assert await fleet.run(Retrying, "invoke_model", [first]) == "given up"
    assert len(asked) <= 2
