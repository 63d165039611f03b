"""Cover.agents with OpenAI Agents and Pydantic AI, whose agents are left as they are."""

import contextlib
import importlib
import json

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.worker import Replayer, Worker

from recloser import BreakerPolicy, Breakers, Budget, Cover, Limit, RecloserPlugin, Task
from recloser.testing import answer, error
from tests.fleet import event_types, unique

PRICE = 100, 100  # a cent for a hundred tokens


@workflow.defn(sandboxed=False)
class InTask:
    @workflow.run
    async def run(self, app: str, usd: float, is_in_child: bool, args: list) -> str:
        async with Task(Budget(usd=usd)):
            if is_in_child:
                return await workflow.execute_child_workflow("Support", args=args)
            return await importlib.import_module(app).ask(*args)


class Case:
    def __init__(self, app, server, provider, outage):
        self.app, self.server, self.provider = app, server, provider
        self.first, self.second = unique("first"), unique("second")
        provider.script(self.second, outage.helpful)

    def recloser(self, *, fallback=True, cover=None, **options):
        names = [self.app.named(each) for each in (self.first, self.second)]
        cover = {"prices": dict.fromkeys(names, PRICE), **(cover or {})}
        covers = [Cover.agents(fallbacks=names[1:] if fallback else [], **cover)]
        return RecloserPlugin(covers=covers, **options)

    async def run(self, recloser, *, is_streamed=False, task=None):
        plugins, queue = [self.app.plugin(), *filter(None, [recloser])], unique()
        client = await self.server.connect(plugins=plugins)
        args = [self.app.named(self.first), is_streamed]
        async with Worker(client, task_queue=queue, workflows=[self.app.Support, InTask]):
            name, args = ("InTask", [self.app.__name__, *task, args]) if task else ("Support", args)
            self.handle = await client.start_workflow(name, args=args, id=queue, task_queue=queue)
            with contextlib.suppress(WorkflowFailureError):
                await self.handle.result()
            self.calls = (await Breakers(client).explain(queue)).calls
        try:
            return await self.handle.result()
        except WorkflowFailureError as failure:
            causes = [failure]
            while getattr(causes[-1], "type", None) is None:
                causes.append(causes[-1].cause)
            return causes[-1]

    @property
    def reasons(self):
        return [receipt.reason for call in self.calls for receipt in call.receipts]

    @property
    def asked(self):
        return self.provider.requests(self.first)


@pytest.fixture
def case(framework, outage, server, fleet, provider):
    app = importlib.import_module(f"tests.frameworks.{framework}_app")
    return Case(app, server, provider, outage)


@pytest.mark.parametrize(
    ("reason", "is_streamed"),
    [("null_output", True), ("no_credit", True), ("overloaded", False)],
)
async def test_the_fallback_answers_and_every_request_has_a_receipt(
    case, outage, reason, is_streamed
):
    trouble = {"null_output": answer(""), "no_credit": outage.no_credit}
    case.provider.script(case.first, trouble.get(reason, error(503, "Overloaded")))
    assert await case.run(case.recloser(), is_streamed=is_streamed) == outage.ANSWER
    assert case.reasons.count(reason) == len(case.asked) > 0  # so the SDK did not retry
    assert {call.guard for call in case.calls} == {case.app.NAME}


async def test_a_second_attempt_sends_the_whole_conversation(case, outage):
    aside = answer("Let me look.", tool_calls=[("find_order", {"order": 1042})])
    case.provider.script(case.first, aside, error(503), outage.helpful)
    assert await case.run(case.recloser()) == outage.ANSWER
    _, failed, retried = case.asked
    assert failed.body == retried.body
    assert "Let me look." in json.dumps(retried.body)


async def test_what_cannot_succeed_fails_with_the_frameworks_error(case, outage):
    case.provider.script(case.first, outage.no_credit)
    failure = await case.run(case.recloser(fallback=False))
    assert (failure.type, len(case.asked)) == (case.app.ERRORS[0], 1)


async def test_empty_replies_are_no_success(case):
    case.provider.script(case.first, answer(""))
    failure = await case.run(case.recloser(fallback=False, cover={"budget": Budget(attempts=1)}))
    assert failure.type == case.app.ERRORS[1]
    assert "null_output" in failure.message


async def test_temporal_still_retries_a_passing_outage_of_every_model(case, outage):
    case.provider.script(case.first, error(503), outage.helpful)
    breaker = BreakerPolicy(failures=1, cooldown=0.1)
    assert (
        await case.run(case.recloser(fallback=False, cover={"breaker": breaker})) == outage.ANSWER
    )


@pytest.mark.parametrize("bound", ["per_workflow", "limits", "task"])
async def test_an_agent_that_never_stops_is_held_to_the_money(case, bound):
    case.provider.script(
        case.first, answer(tool_calls=[("find_order", {"order": 1})], usage=(900, 50))
    )
    options = {"per_workflow": Budget(usd=0.45), "limits": [Limit(unique(), usd=0.45, per="month")]}
    if bound == "task":
        await case.run(case.recloser(fallback=False), task=(0.45, False))
    else:
        await case.run(case.recloser(fallback=False, **{bound: options[bound]}))
    assert case.reasons[-1] == ("over_limit" if bound == "limits" else "over_budget")
    assert 2 <= len(case.asked) <= 4  # at $0.095 each, and with room for the longest answer
    assert all(request.body["max_output_tokens"] for request in case.asked)


async def test_an_agent_in_a_child_cannot_escape_a_dollar_budget(case):
    failure = await case.run(case.recloser(), task=(1, True))
    assert "shared=True" in failure.message
    assert not case.asked


async def test_a_dollar_budget_names_the_price_that_it_lacks(case):
    failure = await case.run(case.recloser(cover={"prices": {}}, per_workflow=Budget(usd=1)))
    assert "Cover.agents(prices=" in failure.message
    assert not case.asked


async def test_histories_are_alike_and_replay_with_and_without_recloser(case, outage):
    case.provider.script(case.first, outage.helpful)
    recloser, runs = case.recloser(per_workflow=Budget(usd=5)), []
    for plugin in (None, recloser):
        assert await case.run(plugin) == outage.ANSWER
        runs.append(case.handle)
    assert await event_types(runs[0]) == await event_types(runs[1])
    theirs = case.app.plugin()
    for run, plugins in ((0, [theirs, recloser]), (0, [recloser, theirs]), (1, [theirs])):
        replayer = Replayer(workflows=[case.app.Support], plugins=plugins)
        await replayer.replay_workflow(await runs[run].fetch_history())


@pytest.mark.parametrize("per", ["month", 60])
async def test_a_limit_under_the_usual_answer_shortens_a_request_that_sets_none(case, per):
    case.provider.script(case.first, answer("Hello", usage=(900, 5)))
    limits = [Limit(unique(), tokens=4000, per=per)]
    assert await case.run(case.recloser(fallback=False, limits=limits)) == "Hello"
    assert 64 <= case.asked[0].body["max_output_tokens"] < 4000


async def test_with_no_budget_or_limit_a_request_gets_no_max_tokens(case):
    case.provider.script(case.first, "Hello")
    assert await case.run(case.recloser()) == "Hello"
    assert case.asked[0].body.get("max_output_tokens") is None
