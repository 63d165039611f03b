"""Tasks: one budget, deadlines, context and the degradation score."""

import asyncio
import json
import time

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError

from recloser import BreakerPolicy, Budget, Cache, Guard, Model, Reply, Task
from recloser.breakers.conversation.tokens import estimate_tokens
from recloser.testing import answer, error, silence
from tests.fleet import event_types, reasons, unique, until

# Each attempt reserves and costs $0.005.
PRICED = Model("fake:a", price=(0, 50), max_tokens=100)
FULL = answer("ok", usage=(10, 100))
SCRIPTS = {}


@workflow.defn(sandboxed=False)
class Scripted:
    @workflow.run
    async def run(self, name: str, state: dict | None = None) -> None:
        script, outcome = SCRIPTS[name]
        outcome[:] = [await (script() if state is None else script(state))]


@pytest.fixture
def play(fleet, provider):
    """Run an async function as a workflow, and return what it returns."""

    async def start(script, *guards, **options):
        name, outcome = unique(), []
        SCRIPTS[name] = script, outcome
        await fleet.worker(*guards, workflows=[Scripted], **options)
        play.name, play.handle = name, await fleet.start(Scripted.run, name, None)
        return outcome

    async def play(script, *guards, **options):
        outcome = await start(script, *guards, **options)
        await play.handle.result()
        return outcome[0]

    play.start = start
    return play


def guarded(route=PRICED, **options):
    return Guard(unique(), routes=[route], **{"fallback": lambda text: "fallback", **options})


async def test_twenty_parallel_calls_make_the_six_requests_that_the_dollars_cover(play, provider):
    provider.script("a", FULL)
    guard = guarded()

    async def script():
        async with Task(Budget(usd=0.031)) as task:
            calls = asyncio.gather(*(guard.run(str(n)) for n in range(20)))
            await workflow.wait_condition(lambda: task.held.attempts == 6)
            during = task.held.usd, task.spent.usd
            return await calls, during, (task.held.usd, task.spent.usd)

    results, during, after = await play(script, guard)
    assert sorted(result.value for result in results) == ["fallback"] * 14 + ["ok"] * 6
    assert len(provider.requests()) == 6
    assert (during, after) == (pytest.approx((0.03, 0)), pytest.approx((0, 0.03)))
    assert {r.receipts[0].exceeded for r in results if r.degraded} == {"usd"}


async def test_a_call_waits_for_reservations_that_turn_out_too_high(play, provider):
    provider.script("a", answer("ok", usage=(10, 1)))
    guard = guarded()

    async def script():
        async with Task(Budget(usd=0.011)):
            return await asyncio.gather(*(guard.run(str(n)) for n in range(8)))

    assert [result.value for result in await play(script, guard)] == ["ok"] * 8


async def test_a_nested_task_draws_on_both_budgets(play, provider):
    provider.script("a", FULL)
    guard = guarded()

    async def script():
        async with Task(Budget(attempts=3)) as outer:
            values = []
            for inner_budget in (Budget(attempts=1), Budget(attempts=9)):
                async with Task(inner_budget):
                    values += [(await guard.run("x")).value for _ in range(3)]
        return values, outer.spent.attempts, (await guard.run("outside")).value

    values = ["ok", "fallback", "fallback", "ok", "ok", "fallback"]
    assert await play(script, guard) == (values, 3, "ok")


async def test_a_budget_that_is_already_spent_gives_the_fallback(play, provider):
    guard = guarded()

    async def script():
        async with Task(Budget(usd=0)):
            return await guard.run("x")

    result = await play(script, guard)
    assert (result.value, result.receipts[0].exceeded) == ("fallback", "usd")
    assert not provider.requests()


async def test_an_unknown_price_under_a_tasks_dollars_is_a_clear_error(play):
    guard = guarded(Model("fake:unpriced"))

    async def script():
        async with Task(Budget(usd=1)):
            await guard.run("x")

    with pytest.raises(WorkflowFailureError) as raised:
        await play(script, guard)
    assert "price of fake:unpriced is unknown" in str(raised.value.cause)


async def test_a_task_crosses_continue_as_new_with_its_spending_and_its_score(play, provider):
    provider.script("a", FULL)
    guard = guarded()

    async def script(state=None):
        async with Task(Budget(usd=0.007), resume=state) as task:
            result = await guard.run("x")
            if state is None:
                task.compacted()
                workflow.continue_as_new(args=[play.name, task.carry_over()])
            level = task.score.level
            task.checkpoint()
            return result.value, task.spent.usd, level, task.score.level

    assert await play(script, guard) == ("fallback", pytest.approx(0.005), "HIGH", "LOW")


async def test_an_operator_raises_the_budget_by_signal(play, provider, fleet):
    provider.script("a", FULL)
    guard = guarded()

    async def script():
        async with Task(Budget(usd=0.001)) as task:
            before = await guard.run("x")
            await workflow.wait_condition(lambda: task.budget.usd > 0.001)
            return before.value, (await guard.run("x")).value

    outcome = await play.start(script, guard)
    await until(lambda: has_calls(fleet, play.handle.id))
    for junk in ([], ["more"], [{"usd": -1}], [[1]], [{"usd": 10**400}]):
        await play.handle.signal("recloser_raise_budget", args=junk)
    assert not (await fleet.breakers.raise_budget(play.handle.id, Budget(usd=0))).took_effect
    assert (await fleet.breakers.raise_budget(play.handle.id, Budget(usd=1))).took_effect
    await play.handle.result()
    assert outcome == [("fallback", "ok")]


async def has_calls(fleet, workflow_id):
    return (await fleet.breakers.explain(workflow_id)).calls


async def test_a_silent_model_gives_way_to_the_fallback_before_the_deadline(play, provider):
    provider.script("a", silence())
    guard = guarded()

    async def script():
        async with Task(Budget(time=2)):
            return await guard.run("x")

    result = await play(script, guard)
    last = result.receipts[-1]
    assert result.source == "fallback"
    assert last.exceeded == "time" or last.reason == "no_worker"  # if none took it up in time


async def test_near_the_deadline_calls_are_skipped_served_stale_or_shortened(play, provider):
    provider.script("a", "ok")
    plain, optional, cached = guarded(), guarded(optional=True), guarded(cache=Cache(0, stale=60))

    async def script():
        async with Task(Budget(time=1000)) as task:
            early = [await guard.run("x") for guard in (plain, optional, cached)]
            state = task.carry_over()
        state["ledger"]["began"] -= 850
        async with Task(resume=state):
            return early, [await guard.run("x") for guard in (plain, optional, cached)]

    early, late = await play(script, plain, optional, cached)
    assert [result.source for result in early + late] == ["route"] * 4 + ["skip", "cache"]
    assert [reasons(result) for result in late] == [[], ["deadline_near"], ["deadline_near"]]
    assert late[2].degraded
    assert [request.body["max_tokens"] for request in provider.requests()] == [100, 100, 100, 37]


async def test_a_deadline_shorter_than_the_route_needs_is_not_held_against_it(
    play, provider, fleet
):
    provider.script("a", answer("ok", delay=1.2))
    guard = guarded(breaker=BreakerPolicy(failures=1))

    async def script():
        await guard.run("x")
        async with Task(Budget(time=1.2)):
            return await guard.run("x")

    assert reasons(await play(script, guard)) in (["deadline"], ["no_worker"])
    await fleet.status(f"{guard.name}@*", state="closed")


@pytest.mark.parametrize("summary", ["They spoke of invoices.", error(400, "No")])
async def test_a_long_conversation_is_compressed_step_by_step(play, provider, summary):
    def agent(request):
        messages = request.body["messages"]
        called = [call["id"] for m in messages for call in m.get("tool_calls", ())]
        assert called == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
        assert estimate_tokens(messages) + 50 <= 700
        return "Done." if messages[-1]["role"] == "tool" else answer(tool_calls=[("find", {})])

    provider.script("a", agent)
    provider.script("s", summary)
    chat = Guard(unique(), routes=[Model("fake:a", context=700, max_tokens=50)], output=Reply)
    summarize = Guard(unique(), routes=[Model("fake:s")])

    async def script():
        async with Task(summarize=summarize) as task:
            messages = []
            for turn in range(8):
                messages.append({"role": "user", "content": f"Question {turn} on my invoice. " * 5})
                while (reply := (await chat.run(messages)).value).tool_calls:
                    messages += [reply.message, reply.tool_calls[0].result("found " * 40)]
                messages.append(reply.message)
            return len(messages), task.score.parts["context_quality"]

    count, points = await play(script, chat, summarize)
    is_summarized = isinstance(summary, str)
    assert (count, points) == (32, 30 if is_summarized else 60)
    assert 2 <= len(provider.requests("s")) <= 5
    assert ("They spoke" in json.dumps(provider.requests("a")[-1].body)) == is_summarized
    assert 0 < (await play.handle.query("status"))["tasks"][0]["context_fill"] <= 0.9


@pytest.mark.parametrize("context", [None, 200])
async def test_a_first_message_larger_than_the_context_gives_the_fallback(play, provider, context):
    provider.script("a", error(400, "Too long", code="context_length_exceeded"))
    guard = guarded(Model("fake:a", context=context))

    async def script():
        async with Task():
            return await guard.run([{"role": "user", "content": "word " * 5000}])

    assert (reasons(await play(script, guard)), len(provider.requests())) == (["context_length"], 1)


async def test_five_failed_calls_warn_once_and_show_in_explain(play, provider, fleet, caplog):
    provider.script("a", error(400, "Bad"))
    guard = guarded()

    async def script():
        workflow.set_current_details("The user's own details")
        async with Task():
            for _ in range(7):
                await guard.run("x")

    await play(script, guard)
    details = (await play.handle.query("__temporal_workflow_metadata")).current_details
    assert details.startswith("The user's own details")
    assert "HIGH" in details
    assert caplog.text.count("Degradation is HIGH") == 1
    found = await fleet.breakers.explain(play.handle.id)
    assert (len(found.calls), found.verified, found.tasks[0].score.level) == (7, True, "HIGH")
    assert found.tasks[0].degraded_why == f"{guard.name}: bad_request"
    query = f"RecloserState = 'degraded' AND RecloserGuard = '{guard.name}'"

    async def listed():
        return [each.id async for each in fleet.client.list_workflows(query)]

    assert await until(listed) == [play.handle.id]


async def test_fade_is_noticed_while_the_task_is_idle(play):
    async def script():
        async with Task(requires=["verifier"]) as task:
            state = task.carry_over()
        state["track"]["components"][0]["idle_since"] -= 3600 - 1
        async with Task(resume=state) as task:
            before = task.score.level
            await workflow.wait_condition(lambda: task.score.level >= "HIGH")
            reason = task.score.reasons[0]
            task.step("verifier")
            return before, reason, task.score.parts["fade"]

    before, reason, fade = await play(script)
    assert (before, "verifier" in reason, fade) == ("MODERATE", True, 0)


async def test_quality_below_the_threshold_alerts_once(play):
    alerts = []

    async def script():
        async with Task(alert_below=0.5) as task:
            for quality in (0.9, 0.2, 0.1, 0.1, 0.1):
                task.quality(quality)

    await play(script, alerts=alerts.append)
    await until(lambda: alerts)
    assert [(alert.kind, alert.name) for alert in alerts] == [("task", play.handle.id)]


async def test_a_task_replays_from_the_start_at_every_step(play, provider):
    provider.script("a", error(503), FULL)
    guard = guarded()

    async def script():
        async with Task(Budget(usd=0.011), requires=["verifier"]) as task:
            await asyncio.gather(*(guard.run(str(n)) for n in range(4)))
            return task.spent.usd

    assert await play(script, guard, max_cached_workflows=0) == pytest.approx(0.01)
    assert "WORKFLOW_TASK_FAILED" not in await event_types(play.handle)


async def test_calls_in_handlers_draw_on_the_task_that_the_workflow_has_open(play, provider):
    provider.script("a", FULL)
    guard, values = guarded(), []

    async def script():
        async def turn():
            values.append((await guard.run("x")).value)

        workflow.set_signal_handler("turn", turn)
        async with Task(Budget(usd=0.006)) as task:
            await workflow.wait_condition(lambda: len(values) == 3)
        return task.spent.usd

    outcome = await play.start(script, guard)
    for _ in range(3):
        await play.handle.signal("turn")
    await play.handle.result()
    assert (sorted(values), outcome) == (["fallback", "fallback", "ok"], [pytest.approx(0.005)])


async def test_an_optional_call_leaves_the_task_its_last_attempt(play, provider):
    provider.script("a", FULL)
    extra, needed = guarded(optional=True), guarded()

    async def script():
        async with Task(Budget(attempts=1)):
            return [(await guard.run("x")).value for guard in (extra, needed)]

    assert await play(script, extra, needed) == ["fallback", "ok"]


async def test_max_tokens_fits_the_context_beside_the_conversation(play, provider):
    provider.script("a", "ok")
    guard = guarded(Model("fake:a", context=2048))

    async def script():
        async with Task():
            await guard.run([{"role": "user", "content": "some words " * 100}])

    await play(script, guard)
    [request] = provider.requests()
    assert 1024 <= request.body["max_tokens"] <= 2048 - estimate_tokens(request.body["messages"])


async def test_a_guarded_call_leaves_the_workflows_own_random_numbers_alone(play, provider):
    provider.script("a", error(503), FULL)
    guard = guarded()

    async def script():
        before = workflow.random().getstate()
        return (await guard.run("x")).value, workflow.random().getstate() == before

    assert await play(script, guard) == ("ok", True)


async def test_time_that_a_slow_workflow_task_took_is_gone_from_the_deadline(play, provider):
    provider.script("a", FULL)
    guard = guarded()

    async def script():
        await guard.run("first")
        async with Task(Budget(time=0.5)):
            time.sleep(0.6)  # the workflow's own clock stands still meanwhile
            return (await guard.run("late")).value

    assert await play(script, guard) == "fallback"
    assert [request.text for request in provider.requests()] == ["first"]


def _sync_with():
    with Task():
        pass


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda task: Budget(usd=-0.01), "must be a finite number"),
        (lambda task: task.quality(0.5, of="text"), "takes a Result"),
        (lambda task: task.used(object()), "takes memories or ids"),
        (lambda task: _sync_with(), "async with"),
    ],
)
async def test_a_mistake_with_a_task_fails_the_workflow_and_says_what(play, mistake, words):
    async def script():
        async with Task() as task:
            mistake(task)

    with pytest.raises(WorkflowFailureError) as raised:
        await play(script)
    assert words in str(raised.value.cause)


async def test_replies_and_tool_results_are_taken_as_they_are_and_a_clip_leaves_a_receipt(
    play, provider
):
    provider.script("a", answer(tool_calls=[("look", {})]), "seen", error(400))
    guard = guarded(Model("fake:a", context=2048), output=Reply)

    async def script():
        async with Task():
            messages = [{"role": "user", "content": "Look it up"}]
            reply = (await guard.run(messages)).value
            messages += [reply, reply.tool_calls[0].result({"found": "word " * 9000})]
            return await guard.run(messages), await guard.run("other")

    seen, fallen_back = await play(script, guard)
    _, turn, result = provider.requests()[1].body["messages"]
    assert (turn["role"], result["content"][:15]) == ("assistant", '{"found": "word')
    assert (seen.value.text, reasons(seen)) == ("seen", ["clipped"])
    assert fallen_back.value == Reply(text="fallback")


async def test_a_fallback_gets_its_argument_as_the_input_type(play):
    guard = guarded(input=Budget, skip=lambda _: True, fallback=lambda budget: str(budget.usd))

    async def script():
        return (await guard.run({"usd": 2})).value

    assert await play(script, guard) == "2.0"


async def test_rows_that_have_a_role_are_no_conversation_and_are_sent_whole(play, provider):
    provider.script("a", "ok")
    guard = Guard(unique(), routes=[Model("fake:a", context=700, max_tokens=50)])
    rows = [{"name": f"person {number}", "role": "engineer"} for number in range(200)]

    async def script():
        async with Task():
            return await guard.run(rows)

    await play(script, guard)
    [request] = provider.requests()
    assert json.loads(request.body["messages"][0]["content"]) == rows
