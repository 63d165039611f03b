"""Limits on a real server, with real workers."""

import asyncio
import contextlib
import json
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.worker import Replayer
from typer.testing import CliRunner

from recloser import BreakerPolicy, Budget, Guard, Limit, Model, RecloserPlugin, charge
from recloser.breakers.views.sections import scorecard_sections
from recloser.cli.commands import app
from recloser.testing import answer
from tests.fleet import event_types, reasons, unique, until

# No period turns during a test.
AGES = timedelta(days=40 * 365)


def priced(name="a"):
    """An attempt reserves $0.001, and 50 tokens cost half of that."""
    return Model(f"fake:{name}", price=(0, 10), max_tokens=100)


def guard_of(*routes, **options):
    return Guard(unique(), routes=routes or [priced()], fallback=lambda text: "none", **options)


async def test_a_cap_holds_across_workers_and_its_workflows_end(fleet, provider):
    provider.script("a", answer("paid", usage=(5, 50)))
    provider.script("b", "free")
    guard, alerts = guard_of(priced(), priced("b")), []
    limit = Limit(unique("cap"), usd=0.005, per=AGES, routes="*:a")
    for _ in range(2):
        await fleet.worker(guard, limits=[limit], alerts=alerts.append)
    await fleet.calls(guard, 4, at_once=4)
    handle = fleet.client.get_workflow_handle(f"limit:{limit.name}")
    await handle.terminate()
    results = await fleet.calls(guard, 8, at_once=8)

    async def is_spent():
        results.append(await fleet.call(guard, "more"))
        return len(provider.requests("a")) >= 9 and results[-1].value == "free"

    await until(is_spent)
    assert len(provider.requests("a")) == 9
    assert reasons(results[-1]) == ["over_limit"]
    assert limit.name in results[-1].receipts[0].message
    await until(lambda: any(alert.reason == "limit_100" for alert in alerts))
    assert len({alert.id for alert in alerts if alert.kind == "limit"}) == 2
    status = await fleet.status(f"{guard.name}@fake:a", lambda status: status.totals.ok == 9)
    assert (status.state, status.totals.errors) == ("closed", 0)
    await Replayer(workflows=[], plugins=[RecloserPlugin()]).replay_workflow(
        await handle.fetch_history()
    )


async def test_an_operator_sees_a_keys_cap_and_raising_it_wakes_a_parked_call(
    fleet, provider, monkeypatch
):
    provider.script("a", "answer")
    # Only the limit can wake the call before its own timer does.
    guard = guard_of(park=3600, breaker=BreakerPolicy(cooldown=3000, max_cooldown=3000))
    limit = Limit(unique("cap"), requests=1, per=AGES, by_key=True)
    await fleet.worker(guard, limits=[limit])
    for key in ("acme", "bolt"):
        assert (await fleet.call(guard, "first", key=key)).value == "answer"
    parked = asyncio.create_task(fleet.call(guard, "second", key="acme", id=(id := unique())))
    await until(lambda: fleet.breakers.parked(id))

    fleet.server.set_env(monkeypatch)
    name = f"{limit.name}~acme"
    listed = await asyncio.to_thread(CliRunner().invoke, app, ["limits", name, "--json"])
    [shown] = json.loads(listed.stdout)
    assert (shown["used"], shown["left"], shown["spenders"]) == (1, 0, {"acme": 1})
    handle = fleet.client.get_workflow_handle(f"limit:{name}")
    page = await handle.query("__temporal_workflow_metadata")
    assert "1 request (100%)" in page.current_details

    raised = await asyncio.to_thread(CliRunner().invoke, app, ["raise-limit", name, "2"])
    assert (raised.exit_code, "raised to 2 requests" in raised.stdout) == (0, True)
    assert (await parked).value == "answer"
    signals = await event_types(fleet.client.get_workflow_handle(id))
    assert "WORKFLOW_EXECUTION_SIGNALED" in signals


async def test_a_deploy_changes_the_amount_and_keeps_what_was_spent(fleet, provider):
    provider.script("a", answer("paid", usage=(5, 100)))
    guard, name = guard_of(), unique("cap")
    for usd, sources in ((0.001, ["route", "fallback"]), (0.002, ["route", "fallback"])):
        worker = await fleet.worker(guard, limits=[Limit(name, usd=usd, per=AGES)])
        assert [each.source for each in await fleet.calls(guard, 2)] == sources
        await fleet.stop(worker)
    [status] = await fleet.breakers.limits(name)
    assert (status.amount, status.used, status.held) == (0.002, 0.002, 0)


async def test_attempts_with_no_bound_go_one_at_a_time_until_their_cost_is_known(fleet):
    @activity.defn
    async def search(text: str) -> str:
        await asyncio.sleep(0.2)
        charge(usd=0.4)
        return text

    guard = guard_of(search)
    await fleet.worker(guard, limits=[Limit(unique("cap"), usd=1, per=AGES)])
    results = await fleet.calls(guard, 5, at_once=5)
    assert sum(each.spent.usd for each in results) == 0.8


async def test_calls_under_several_limits_wait_their_turns_on_timers(fleet, provider):
    provider.script("a", "answer")
    guard = guard_of(budget=Budget(attempts=1, time=600))
    limits = [
        Limit(unique("tokens"), tokens=100_000, per=60),
        Limit(unique("pace"), requests=1, per=3),
        Limit(unique("cap"), usd=1, per=AGES),
    ]
    await fleet.worker(guard, limits=limits)
    ids = [unique() for _ in range(3)]
    results = await asyncio.gather(*(fleet.call(guard, "text", id=id) for id in ids))
    assert [(each.value, each.receipts) for each in results] == [("answer", [])] * 3
    histories = [await event_types(fleet.client.get_workflow_handle(id)) for id in ids]
    assert any("TIMER_FIRED" in each for each in histories)


async def test_out_of_reach_a_cap_refuses_and_a_pace_goes_on(fleet, provider, monkeypatch):
    provider.script("a", "capped")
    provider.script("b", "paced")
    guard = guard_of(priced(), priced("b"))
    limits = [
        Limit(unique("cap"), usd=1, per=AGES, routes="*:a"),
        Limit(unique("pace"), requests=100, per=1),
    ]
    for limit in limits:  # no worker serves this queue
        await fleet.client.start_workflow("stuck", id=f"limit:{limit.name}", task_queue=unique())
    monkeypatch.setattr("recloser.temporal.limits.ANSWER_SECONDS", 0.5)
    await fleet.worker(guard, limits=limits)
    result = await fleet.call(guard, "text")
    assert (result.value, reasons(result)) == ("paced", ["over_limit"])
    assert "out of reach" in result.receipts[0].message
    for limit in limits:
        await fleet.client.get_workflow_handle(f"limit:{limit.name}").cancel()


@pytest.mark.parametrize(
    ("route", "amount", "words"),
    [(Model("fake:mystery"), {"usd": 1}, "price"), (priced(), {"tokens": 10}, "one attempt")],
)
async def test_a_limit_that_cannot_hold_a_route_is_an_error_at_start(fleet, route, amount, words):
    with pytest.raises(ValueError, match=words):
        await fleet.worker(guard_of(route), limits=[Limit("wrong", per=60, **amount)])


async def test_the_scorecard_gives_cost_by_key(fleet, provider):
    provider.script("a", answer("paid", usage=(5, 100)))
    guard = guard_of()
    await fleet.worker(guard)
    for key in ("bolt", "acme", "acme", None):
        await fleet.call(guard, "text", key=key)

    async def costs():
        with contextlib.suppress(LookupError):
            found = await fleet.breakers.scorecard(guards=guard.name)
            return found.counts.get("model_attempts") == 4 and found

    found = await until(costs)
    assert list(found.cost_by_key.items()) == [("acme", 0.002), ("bolt", 0.001)]
    assert scorecard_sections(found)[-1].rows[0] == ("acme", "$0.0020")
