"""Breakers that tell whose trouble a failure is, wired to real workers."""

import asyncio
import math
import threading

import openai
import pytest
from temporalio import activity

from recloser import Activity, Alert, BreakerPolicy, Budget, Guard, Model
from recloser.testing import answer, error, raw
from tests.fleet import event_types, reasons, unique, until


def guard_of(*models, **options):
    routes = [Model(f"fake:{name}") for name in models]
    return Guard(unique(), routes=routes, fallback=lambda text: "fallback", **options)


async def until_served(fleet, guard, seconds=60, **options):
    async def is_whole():
        return not (await fleet.call(guard, "text", **options)).degraded

    await until(is_whole, seconds)


async def test_one_stray_rejection_of_the_key_is_soon_disproved(fleet, provider):
    provider.script("a", error(401), "ok")
    guard = guard_of("a", breaker=BreakerPolicy(cooldown=0.25))  # a confirmed one waits a minute
    await fleet.worker(guard)
    assert reasons(await fleet.call(guard, "text")) == ["bad_key"]
    await until_served(fleet, guard, seconds=30)


async def test_an_outage_is_found_once_for_all_keys_and_any_key_ends_it(fleet, provider):
    provider.script("a", error(503))
    guard = guard_of("a", budget=Budget(attempts=1), breaker=BreakerPolicy(cooldown=60))
    await fleet.worker(guard)
    for tenant in range(4):
        await fleet.call(guard, "text", key=f"tenant{tenant}")
    assert len(provider.requests()) == 3
    await fleet.status(f"{guard.name}@fake:a", state="open")
    provider.script("a", "ok")
    await fleet.breakers.probe(f"{guard.name}@fake:a")
    await until_served(fleet, guard, key="tenant3")
    await fleet.status(f"{guard.name}@fake:a", state="closed")


async def test_a_key_that_has_never_worked_is_stopped_though_the_others_work(fleet):
    @activity.defn(name=unique("look_up"))
    async def look_up(text: str) -> str:
        if text.startswith("broken"):
            raise ValueError("This tenant has no settings")
        return text

    guard = Guard(unique(), routes=[look_up], fallback=str, budget=Budget(attempts=1))
    await fleet.worker(guard)
    await fleet.call(guard, "sound", key="sound")
    results = [await fleet.call(guard, f"broken {n}", key="broken") for n in range(3)]
    assert list(map(reasons, results)) == [["unclassified"]] * 3
    await fleet.status(f"{guard.name}@*~broken", lambda status: status.generation > 0)
    assert not (await fleet.call(guard, "sound", key="sound")).degraded


async def test_an_order_reaches_a_key_that_is_typed_as_it_is(fleet, provider):
    provider.script("a", "ok")
    guard, key = guard_of("a"), "ann@café y/z"
    await fleet.worker(guard)
    await fleet.breakers.lock_out(f"{guard.name}@fake:a~{key}")
    assert reasons(await fleet.call(guard, "text", key=key)) == ["locked_out"]
    [effect] = await fleet.breakers.reset(f"{guard.name}@fake:a~{key}")
    assert effect.message == "locked_out -> closed"


async def test_a_lock_out_holds_for_keys_through_a_probe_that_fails(fleet, provider):
    release = threading.Event()

    def held_error():
        while not release.is_set():
            yield 0.02
        yield b"{}"

    provider.script("a", raw(503, held_error()))
    guard = guard_of("a", budget=Budget(attempts=1))
    name = f"{guard.name}@fake:a"
    await fleet.worker(guard)
    await fleet.breakers.lock_out(name)
    await fleet.breakers.probe(name)
    probe = asyncio.create_task(fleet.call(guard, "text", key="first"))
    await until(provider.requests)
    assert reasons(await fleet.call(guard, "text", key="second")) == ["breaker_open"]
    release.set()
    await probe
    await fleet.status(name, state="locked_out")
    assert reasons(await fleet.call(guard, "text", key="third")) == ["locked_out"]
    assert len(provider.requests()) == 1


def client_with(key, provider):
    return openai.AsyncOpenAI(base_url=provider.env("fake")["FAKE_BASE_URL"], api_key=key)


async def test_a_worker_with_a_revoked_key_stands_aside_until_it_is_mended(
    fleet, provider, monkeypatch
):
    # Or the rests would grow with the time that the test takes.
    monkeypatch.setattr("recloser.breakers.circuit.local._LONGEST_REST", 2.0)
    revoked, alerts = {"Bearer sick"}, []
    provider.script("a", lambda r: error(401) if r.headers["authorization"] in revoked else "ok")

    @activity.defn(name=unique("page"))
    async def page(alert: Alert) -> None:
        alerts.append(alert)

    guard = guard_of("a")
    for name in ("sick", "second", "third"):
        providers, connect = {"fake": client_with(name, provider)}, {"identity": unique(name)}
        await fleet.worker(guard, providers=providers, connect=connect, alerts=[page])
    results = await fleet.calls(guard, 6, at_once=6)
    assert [result.source for result in results] == ["route"] * 6

    async def told(count):
        assert (await fleet.call(guard, "text")).source == "route"
        return len(alerts) >= count

    await until(lambda: told(1))
    revoked.clear()
    await until(lambda: told(2))
    assert [alert.kind for alert in alerts] == ["worker_aside", "worker_back"]
    assert all(alert.text.startswith("Worker sick-") for alert in alerts)


async def test_a_worker_that_lacks_the_providers_variable_costs_no_attempt(
    fleet, provider, monkeypatch
):
    provider.script("a", "ok")
    guard, client = guard_of("a", budget=Budget(attempts=1)), client_with("good", provider)
    monkeypatch.delenv("FAKE_BASE_URL")
    await fleet.worker(guard)
    await fleet.worker(guard, providers={"fake": client})
    results = await fleet.calls(guard, 5, at_once=5)
    assert [(each.source, each.receipts) for each in results] == [("route", [])] * 5


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_fleet_that_is_all_sick_fails_over(fleet, provider, workers):
    provider.script("a", error(401))
    provider.script("b", "ok")
    guard, id = guard_of("a", "b", breaker=BreakerPolicy(cooldown=60)), unique("call")
    for _ in range(workers):
        await fleet.worker(guard)
    assert (await fleet.call(guard, "text", id=id)).value == "ok"

    async def is_spared():
        result = await fleet.call(guard, "text")
        assert result.value == "ok"
        return reasons(result) == ["breaker_open"]

    await until(is_spared)
    await fleet.status(f"{guard.name}@fake:a", state="open")
    if workers == 1:
        events = await event_types(fleet.client.get_workflow_handle(id))
        assert (events.count("ACTIVITY_TASK_SCHEDULED"), len(provider.requests("a"))) == (2, 1)


async def test_an_unknown_error_on_every_request_opens_it(fleet, provider, monkeypatch):
    monkeypatch.setattr("recloser.breakers.circuit.suspicion._FEWEST_ARGUMENTS", 4)
    provider.script("a", error(400, "Something is amiss"))
    guard = guard_of("a", breaker=BreakerPolicy(cooldown=60))
    await fleet.worker(guard)
    await fleet.calls(guard, 6)
    assert len(provider.requests()) in (4, 5)  # two arguments may have the same mark
    await fleet.status(f"{guard.name}@fake:a", state="open")


async def test_off_topic_searches_do_not_cost_the_next_good_one_its_answer(fleet):
    @activity.defn
    async def search(query: str) -> list[str]:
        return ["hit"] if query == "on topic" else []

    guard = Guard(
        unique(), routes=[Activity(search)], noop=lambda hits, _: not hits, fallback=lambda _: []
    )
    await fleet.worker(guard)
    assert [reasons(each) for each in await fleet.calls(guard, 4)] == [["noop"]] * 4
    assert (await fleet.call(guard, "on topic")).value == ["hit"]


async def test_a_slow_route_goes_last_until_it_is_fast_again(fleet, provider, monkeypatch):
    monkeypatch.setattr("recloser.breakers.circuit.slowness._LEAST_DELAY_IN_FLIGHT", -math.inf)
    monkeypatch.setattr("recloser.breakers.circuit.slowness._FAR", 0.0)  # any in flight is late
    release = threading.Event()

    def held_answer():
        while not release.is_set():
            yield 0.02
        yield b'{"choices": [{"message": {"content": "late"}, "finish_reason": "stop"}]}'

    provider.script("a", lambda r: raw(200, held_answer()) if r.text == "held" else answer("ok"))
    provider.script("b", lambda r: error(400) if r.text == "only a" else "second")
    guard = guard_of("a", "b")
    await fleet.worker(guard)
    await fleet.calls(guard, 3)
    held = [asyncio.create_task(fleet.call(guard, "held")) for _ in range(3)]
    await until(lambda: len(provider.requests("a")) == 6)
    assert (await fleet.call(guard, "text")).value == "second"
    last_resort = await fleet.call(guard, "only a")
    assert (last_resort.value, reasons(last_resort)) == ("ok", ["slow", "bad_request"])
    release.set()
    await asyncio.gather(*held)
    await until_served(fleet, guard)
