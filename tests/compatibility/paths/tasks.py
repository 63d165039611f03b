"""Scenes of tasks, and of the memory guards."""

import json
import time

from recloser import Budget
from recloser.testing import answer, silence
from tests.compatibility.paths.stage import BAD_REQUEST, DOWN, Scenes, expect, path_of
from tests.compatibility.paths.workflows import Script

SCENES = Scenes()
REFUSED = "over_budget fallback"


def script_shared_guards(stage):
    def chat(request):
        asks = len(request.body["messages"]) == 1
        return answer(tool_calls=[("LookUp", {"id": "7"})]) if asks else "An answer"

    stage.script("steady", a=answer("fine", usage=(10, 50)))
    stage.script("slow", a=lambda asked: silence() if asked.text == "hang" else "fine")
    stage.script("flaky", a=DOWN)
    stage.script("failing", a=BAD_REQUEST)
    stage.script("optional", a="fine")
    stage.script("chat", a=chat)
    stage.script("summary", a="Earlier, little was said.")
    stage.script("no-summary", a=BAD_REQUEST)


async def in_task(stage, budget, *steps):
    return (await stage.run("in_task", budget, *steps))[0]


@SCENES.add
async def task_calls_wait_for_a_reservation(stage):
    paths = list(map(path_of, await in_task(stage, {"usd": 0.0006}, "at_once", "steady", 6)))
    assert set(paths) == {"route", REFUSED}, paths
    await stage.reached("TIMER_STARTED")


@SCENES.add
async def task_parallel_calls_retry(stage):
    results = await in_task(stage, {}, "at_once", "flaky", 4)
    expect(results, *["server_error server_error fallback"] * 4)


@SCENES.add
async def task_spends_its_attempts(stage):
    results = await in_task(stage, {"attempts": 3}, "in_turn", "flaky", *"123")
    expect(results, "server_error server_error fallback", "server_error fallback", REFUSED)


@SCENES.add
async def task_spends_its_tokens(stage):
    results = await in_task(stage, {"tokens": 300}, "in_turn", "steady", *"123456")
    expect(results[::5], "route", REFUSED)


@SCENES.add
async def task_budget_is_raised(stage):
    await stage.start("in_task", {"usd": 0}, "in_turn", "steady", "1", None, "2")
    await stage.paused()
    await stage.handle.signal("recloser_raise_budget", "nonsense")
    for usd in (0, 1):
        await stage.fleet.breakers.raise_budget(stage.name, Budget(usd=usd))
    await stage.go()
    expect((await stage.result())[0], REFUSED, "route")


@SCENES.add
async def task_is_shared_with_an_update(stage):
    await stage.start("in_task", {"attempts": 1}, "in_turn", "steady", None, "text")
    await stage.paused()
    await stage.handle.execute_update(Script.ask, "text")
    await stage.go()
    expect((await stage.result())[0], REFUSED)


@SCENES.add
async def task_nested(stage):
    inner, _, outer = await in_task(stage, {"attempts": 2}, "nested")
    expect([*inner, outer], "route", REFUSED, "route")


@SCENES.add
async def task_call_is_cancelled(stage):
    await stage.start("in_task", {"attempts": 1}, "one_is_cancelled")
    await stage.reached("TIMER_STARTED")
    await stage.go()
    expect((await stage.result())[:1], REFUSED)


@SCENES.add
async def task_is_cancelled_waiting_for_a_reservation(stage):
    await stage.start("in_task", {"attempts": 1}, "both_hang")
    await stage.reached("TIMER_STARTED")
    await stage.handle.cancel()
    assert await stage.result() == "CancelledError"


@SCENES.add
async def task_optional_call_spares_the_last_attempt(stage):
    results = await in_task(stage, {"attempts": 2}, "in_turn", "optional", "1", "2")
    expect(results, "route", REFUSED)


@SCENES.add
async def task_optional_calls_near_the_deadline(stage):
    results = await in_task(stage, {"time": 30}, "near_the_deadline")
    ends = ("route", "deadline_near cache", "deadline_near skip", "", "deadline_near skip", REFUSED)
    # On a busy machine, the deadline may end an attempt first.
    assert all(map(str.endswith, paths := list(map(path_of, results)), ends)), paths


@SCENES.add
async def task_misuse_unknown_price(stage):
    assert await stage.run("in_task", {"usd": 1}, "in_turn", "unpriced", "a") == "ApplicationError"


async def compressed(stage, *args):
    _, spent, score = await stage.run("talk", *args)
    assert score["parts"]["context_quality"], score
    return spent["attempts"]


@SCENES.add
async def task_compresses_with_a_summary(stage):
    assert await compressed(stage, "summary", 7) > 7


@SCENES.add
async def task_compresses_with_a_cut(stage):
    assert await compressed(stage, None, 7) == 7


@SCENES.add
async def task_compresses_with_a_cut_when_the_summary_fails(stage):
    assert await compressed(stage, "no-summary", 6) > 6


@SCENES.add
async def task_carries_over(stage):
    """With a compression, and a reservation that nobody will settle. The second run is spent."""
    results, spent, _ = await stage.run("talk", "summary", 5, {"attempts": 14, "time": 600})
    assert spent["attempts"] == 14
    expect(results[::4], "context_cut route", REFUSED)


@SCENES.add
async def task_clips_a_tool_result(stage):
    expect([await in_task(stage, {}, "use_a_tool")], "clipped route")


@SCENES.add
async def task_degrades_through_every_level(stage):
    levels = {score["level"] for score in await stage.run("degrade")}
    assert levels >= {"LOW", "HIGH", "CRITICAL"}, levels


def earlier(value, seconds):
    """The same data, with every moment in it that much earlier."""
    if isinstance(value, dict):
        return {key: earlier(each, seconds) for key, each in value.items()}
    if isinstance(value, list):
        return [earlier(each, seconds) for each in value]
    return value - seconds if isinstance(value, float) and value > 1e9 else value


async def faded(stage, minutes):
    """Resume a task whose required step will have been unused for this long in a moment."""
    carried = (await stage.fleet.run(Script.run, "hand_over", []))["value"]
    age = time.time() - carried["track"]["began"]
    scores = await stage.run("fade", earlier(carried, 60 * minutes - age - 8))
    return [score["level"] for score in scores]


@SCENES.add
async def task_step_is_fading(stage):
    assert await faded(stage, 30) == ["LOW", "MODERATE"]


@SCENES.add
async def task_step_has_faded(stage):
    assert await faded(stage, 60) == ["MODERATE", "HIGH"]


@SCENES.add
async def memory(stage):
    fact, question = "The user lives in Lisbon", "in which city is it that the user lives"

    async def step(guard, suffix, reply, expected, *args):
        stage.script("mind", a=reply)
        path = await stage.call(*args, guard=f"mind.{guard}", keep=f"-{guard}{suffix}")
        assert path == expected, (guard, suffix, path)

    await step("recall", "-empty", "user lives city", "route", question)
    await step("recall", "-no-words", "", "empty_query empty_query skip", "?")
    await step("reflect", "-nothing-new", "", "nothing_new skip")
    await step("observe", "-nothing-said", "", "empty_transcript skip", "")
    await step("observe", "", json.dumps({"memories": [fact]}), "route", "user: I live in Lisbon.")
    await step("observe", "-again", "", "already_observed skip", "user: I live in Lisbon.")
    merged = json.dumps({"results": [{"text": fact, "ids": ["a"], "lasting": True}]})
    await step(
        "reflect", "", ['{"results": [{"text": "x", "ids": ["z"]}]}', merged], "invented_ids route"
    )
    await step(
        "observe", "-falls-back", BAD_REQUEST, "bad_request fallback", "user: I keep two grey cats."
    )
    await step("reflect", "-falls-back", BAD_REQUEST, "bad_request fallback")
    await step("recall", "-hits-with-a-cached-rewrite", "", "route", question)
    await step("recall", "-hits-without-a-rewrite", DOWN, "server_error route", f"so {question}")
    stage.script("mind", a="user lives city")
    stage.name += "-recall-in-a-task"
    found, *_ = await stage.run("recall_and_use", f"and {question}")
    assert found["value"]
