"""Scenes of calls outside a task: retries, failover, shortcuts, refusals and cancellation."""

import re
from functools import partial

from recloser.testing import answer, error, silence
from tests.compatibility.paths.stage import (
    BAD_REQUEST,
    DOWN,
    GOOD,
    NO_CREDIT,
    Scenes,
    expect,
    throttled,
)
from tests.fleet import until

COSTLY_NOTHING = answer("", usage=(300, 50))
NO_SCHEMA = error(400, "response_format is not supported")
TOOL_CALLS = [answer(tool_calls=[(name, {"id": "7"})]) for name in ("Unknown", "LookUp")]

# The path that each call takes, and what its models reply or its argument is.
ONE_CALL = {
    "retry-with-jitter": ("server_error server_error route", {"a": [DOWN, DOWN, "fine"]}),
    "retry-after": ("throttled route", {"a": [throttled(2), "fine"]}),
    "retry-after-too-long": ("throttled route", {"a": throttled(30), "b": "fine"}),
    "retry-after-timeout": ("timeout route", {"a": [silence(), "fine"]}),
    "failover-after-timeout": ("timeout route", {"a": silence(), "b": "fine"}),
    "failover-over-four-routes": (
        "server_error server_error server_error no_credit bad_request route",
        {"a": DOWN, "b": NO_CREDIT, "c": BAD_REQUEST, "d": "fine"},
    ),
    "failover-from-empty-search": ("noop route", "nothing"),
    "repair": ("schema_invalid route", {"a": ["prose", GOOD]}),
    "repair-after-error": ("schema_invalid server_error route", {"a": ["prose", DOWN, GOOD]}),
    "repair-fails-then-failover": ("schema_invalid schema_invalid route", {"a": "no", "b": GOOD}),
    "schema-refused": ("schema_refused route", {"a": [NO_SCHEMA, GOOD]}),
    "tool-call-repaired": ("bad_tool_call route", {"a": TOOL_CALLS}),
    "tool-call-falls-back-to-text": ("bad_request fallback", {"a": BAD_REQUEST}),
    "content-filter-ends-the-call": ("refusal fallback", {"a": answer(finish="content_filter")}),
    "cut-off-allowed": ("cut_off route", {"a": answer("Half of", finish="length")}),
    "skip": ("skipped skip", "skip"),
    "unrecovered": ("no_credit bad_request Unrecovered", {"a": NO_CREDIT, "b": BAD_REQUEST}),
    "fallback-with-timer-and-activity": ("bad_request fallback", {"a": BAD_REQUEST}),
    "fallback-raises": ("ApplicationError", {"a": BAD_REQUEST}),
    "fallback-of-another-type": ("ApplicationError", {"a": BAD_REQUEST}),
    "budget-of-attempts": ("server_error server_error server_error fallback", {"a": DOWN}),
    "budget-of-time": ("(timeout|deadline) fallback", {"a": silence()}),
    "budget-of-time-before-a-wait": ("throttled fallback", {"a": throttled(30)}),
    "budget-of-dollars": ("null_output fallback", {"a": COSTLY_NOTHING}),
    "budget-of-tokens": ("null_output over_budget fallback", {"a": COSTLY_NOTHING}),
    "budget-for-a-later-route": ("over_budget route", {"b": "fine"}),
    "activity-charges-and-retries": ("busy busy route", "fail"),
    "not-idempotent-timeout": ("timeout fallback", "hang"),
    "not-idempotent-noop": ("null_output fallback", "blank"),
    "not-idempotent-error": ("busy fallback", "fail"),
    "no-worker": ("no_worker fallback", "text"),
    "worker-lost": ("worker_lost route", "hang"),
    "unguarded-answer": ("unguarded route", "text"),
    "unguarded-noop": ("null_output route", "blank"),
    "unguarded-error": ("unclassified route", "fail"),
    "error-is-passed-on": ("ActivityError", "text"),
    "park-is-hopeless": ("bad_request fallback", {"a": BAD_REQUEST}),
}


async def one_call(expected, given, stage):
    if isinstance(given, dict):
        stage.script(**given)
    path = await stage.call(given if isinstance(given, str) else "text")
    assert re.fullmatch(expected, path), path


SCENES = Scenes({name: partial(one_call, *row) for name, row in ONE_CALL.items()})


@SCENES.add
async def retry_while_paused(stage):
    """The first call opens the breaker. The second waits, though only a marker refused it."""
    stage.script(a=[throttled(6), "fine"])
    await stage.start("in_turn", stage.name, "first")
    await stage.fleet.status(f"{stage.name}@a", state="open")
    assert (await stage.call("second", keep="-by-marker")).startswith("paused")
    assert (await stage.result())[0]["source"] == "route"


@SCENES.add
async def cache_hit(stage):
    stage.script(a="fine")
    expect(await stage.run("in_turn", stage.name, "text", "text"), "route", "cache")


@SCENES.add
async def stale_answer(stage):
    stage.script(a=["fine", BAD_REQUEST])
    expect(await stage.run("in_turn", stage.name, "text", "text"), "route", "bad_request cache")


async def around_a_lock_out(stage, *steps):
    """The workflow's first pause locks route `a` out, and any second one resets it."""
    stage.script(a="fine", b="second")
    await stage.start("in_turn", stage.name, *steps)
    for action in ("lock_out", "reset")[: steps.count(None)]:
        await stage.paused()
        await stage.order(action, "a")
        await stage.go()
    return await stage.result()


@SCENES.add
async def refused_by_activity_then_marker(stage):
    results = await around_a_lock_out(stage, "1", None, "2", "3", None, "4", "5")
    expect(results, "route", "locked_out route", "locked_out route", "route", "route")


@SCENES.add
async def shortcuts_by_marker(stage):
    stage.script(a=["fine", NO_CREDIT])
    results = await stage.run("in_turn", stage.name, "seen", "new", "new", "seen", "skip", "new")
    refused = "breaker_open fallback"
    expect(results, "route", "no_credit fallback", refused, "cache", "skipped skip", refused)


@SCENES.add
async def stale_answer_by_marker(stage):
    stage.script(a=["fine", NO_CREDIT])
    results = await stage.run("in_turn", stage.name, *["seen"] * 4)
    expect(results, "route", "no_credit cache", *["breaker_open cache"] * 2)


@SCENES.add
async def lock_out_drops_the_cache(stage):
    results = await around_a_lock_out(stage, "seen", None, "seen", "seen")
    expect(results, "route", "locked_out fallback", "locked_out fallback")


@SCENES.add
async def refused_for_one_key(stage):
    stage.script(a=[NO_CREDIT, "fine"], b="second")
    results = await stage.run("in_turn", stage.name, *(["text", key] for key in "xyx"))
    expect(results, "no_credit route", "route", "breaker_open route")


@SCENES.add
async def refused_on_every_route(stage):
    """In a spent task, the first refusal ends the call."""
    for route in "ab":
        await stage.order("lock_out", route)
    for how in ("-by-activity", "-by-marker"):
        assert await stage.call("text", keep=how) == "locked_out locked_out fallback"
    results, *_ = await stage.run("in_task", {"attempts": 0}, "in_turn", stage.name, "text")
    expect(results, "locked_out fallback")


@SCENES.add
async def misuse_unknown_guard(stage):
    assert await stage.run("ask_a_stranger") == "ApplicationError"


@SCENES.add
async def unknown_route_plans_again(stage):
    expect(await stage.run("in_turn", stage.name, "1", "2"), *["unknown_route route"] * 2)


@SCENES.add
async def misuse_two_arguments(stage):
    assert await stage.call("one", "two") == "ApplicationError"


@SCENES.add
async def misuse_argument_too_large(stage):
    assert await stage.run("too_large", stage.name) == "ApplicationError"


async def cancelled(stage, reply, moment, text="text"):
    stage.script(a=reply)
    await stage.start("in_turn", stage.name, text)
    await moment
    await stage.handle.cancel()
    assert await stage.result() == "CancelledError"


@SCENES.add
async def cancel_mid_attempt(stage):
    await cancelled(stage, silence(), until(lambda: stage.provider.requests(f"{stage.name}.a")))


@SCENES.add
async def cancel_mid_wait(stage):
    await cancelled(stage, throttled(60), stage.reached("TIMER_STARTED"))


@SCENES.add
async def cancel_mid_fallback(stage):
    await cancelled(stage, BAD_REQUEST, stage.reached("TIMER_STARTED"), "linger")


@SCENES.add
async def cancel_while_parked(stage):
    await cancelled(stage, NO_CREDIT, stage.reached("TIMER_STARTED"))
