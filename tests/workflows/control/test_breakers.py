"""Breakers across a fleet of workers."""

import asyncio
import threading
from contextlib import asynccontextmanager

from recloser import BreakerPolicy, Budget, Guard, Model
from recloser import control_worker as control
from recloser.breakers.base import names
from recloser.breakers.circuit.outages import Totals
from recloser.breakers.circuit.state import BreakerBatch, BreakerState
from recloser.breakers.circuit.status import Identity
from recloser.temporal import remote
from recloser.temporal.remote import signal_with_start
from recloser.testing import error, raw
from tests.apps.outage import make_guard
from tests.fleet import Fleet, event_types, reasons, unique, until

NO_CREDIT = error(429, "You exceeded your current quota.", code="insufficient_quota")


def lone(**options):
    options = {"budget": Budget(attempts=1), "fallback": lambda text: "fallback", **options}
    return Guard(unique(), **{"routes": [Model("fake:a", price=(1, 1))], **options})


async def served(fleet, guard, **options):
    async def call():
        return (await fleet.call(guard, "text", **options)).source == "route"

    await until(call)


async def test_an_outage_costs_a_few_requests_and_no_answers(fleet, provider):
    provider.script("a", error(503))
    provider.script("b", "fine")
    guard = make_guard(unique(), cooldown=300)
    await fleet.worker(guard)
    results = await fleet.calls(guard, 9, at_once=3)
    assert [result.value for result in results] == ["fine"] * 9
    # The three that trip it, two more in flight, and a retry for each of the first two.
    assert len(provider.requests("a")) <= 7
    await fleet.status(f"{guard.name}@fake:a", state="open")


async def test_the_failures_of_several_workers_add_up_and_stop_one_that_saw_none(fleet, provider):
    provider.script("a", error(503))
    guard = lone(breaker=BreakerPolicy(cooldown=300))

    async def call_a_new_worker():
        fleet.queue = unique("queue")
        await fleet.worker(guard)
        return reasons(await fleet.call(guard, "text"))

    assert [await call_a_new_worker() for _ in range(3)] == [["overloaded"]] * 3
    await fleet.status(f"{guard.name}@fake:a", state="open")
    assert (await call_a_new_worker(), len(provider.requests())) == (["breaker_open"], 3)


async def test_after_every_worker_is_killed_a_new_one_sends_nothing_until_the_probe(
    provider, own_server
):
    provider.script("a", error(503))
    provider.script("b", "fine")
    guard = make_guard(unique(), cooldown=300)
    async with Fleet(own_server) as fleet:
        [doomed] = await fleet.spawn("tests/apps/outage.py", GUARD=guard.name, COOLDOWN="300")
        await fleet.calls(guard, 3, at_once=3)
        await fleet.status(f"{guard.name}@fake:a", state="open")
        await fleet.kill(doomed)
        before = len(provider.requests("a"))
        await fleet.worker(guard)
        await fleet.call(guard, "text")
        assert len(provider.requests("a")) == before

        provider.script("a", "healed")
        await fleet.breakers.probe(f"{guard.name}@fake:a")
        await fleet.status(f"{guard.name}@fake:a", state="open")

        async def healed():
            return (await fleet.call(guard, "text")).value == "healed"

        await until(healed)
        await fleet.status(f"{guard.name}@fake:a", state="closed")


async def test_context_length_errors_are_tried_once_and_leave_it_closed(fleet, provider):
    provider.script("a", error(400, "Too long", code="context_length_exceeded"))
    provider.script("b", "fine")
    guard = make_guard(unique())
    await fleet.worker(guard)
    await fleet.calls(guard, 3)
    assert len(provider.requests("a")) == 3
    await fleet.status(f"{guard.name}@fake:a", lambda s: s.totals.errors == 3, state="closed")


async def test_the_whole_fleet_sends_one_probe_and_no_worker_stays_tripped(
    fleet, provider, monkeypatch, fresh_views
):
    # A worker that gets no answer about the lease probes by itself.
    monkeypatch.setattr("recloser.activities.links.breaker._LEASE_WAIT", 30)
    provider.script("a", error(503))
    guard = lone(breaker=BreakerPolicy(failures=1, cooldown=300))
    name = f"{guard.name}@fake:a"
    for _ in range(2):
        await fleet.worker(guard)
    await fleet.calls(guard, 4, at_once=4)
    await fleet.status(name, state="open")
    before, release = len(provider.requests()), threading.Event()

    def held_answer():
        while not release.is_set():
            yield 0.02
        yield b'{"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}'

    provider.script("a", raw(200, held_answer()), "ok")
    await fleet.breakers.probe(name)
    calls = []

    async def probing():
        calls.extend(asyncio.create_task(fleet.call(guard, "text")) for _ in range(4))
        await until(lambda: sum(not call.done() for call in calls) <= 1)
        return len(provider.requests()) > before

    await until(probing)
    await probing()
    assert len(provider.requests()) == before + 1
    release.set()
    await asyncio.gather(*calls)
    await fleet.status(name, state="closed")

    async def all_served():
        return all(r.source == "route" for r in await fleet.calls(guard, 4, at_once=4))

    await until(all_served)


async def test_success_is_recorded_only_after_validation(fleet, provider):
    provider.script("a", "not a number", "13")
    guard = lone(output=int, noop=lambda value, text: value == 13, fallback=lambda text: 0)
    await fleet.worker(guard)
    await fleet.calls(guard, 3)
    status = await fleet.status(f"{guard.name}@*", state="open")
    assert (status.totals.ok, status.totals.noops) == (0, 3)
    assert status.totals.wasted_usd > 0


async def test_one_bad_input_or_one_tenant_does_not_trip_it_for_all(fleet, provider):
    provider.script("a", lambda request: {"bad": "", "broke": NO_CREDIT}.get(request.text, "ok"))
    guard = lone(budget=Budget(attempts=3))
    await fleet.worker(guard)
    assert (await fleet.call(guard, "bad")).spent.attempts == 3
    await fleet.call(guard, "broke", key="a/b c~")
    await fleet.status(f"{guard.name}@fake:a~a%2Fb%20c%7E", state="open")
    assert reasons(await fleet.call(guard, "text", key="a/b c~")) == ["breaker_open"]
    for key in (None, "other", "long" * 500):
        assert (await fleet.call(guard, "text", key=key)).source == "route"


async def test_calls_neither_stop_nor_go_unchecked_while_breakers_have_no_worker(
    provider, monkeypatch, own_server
):
    @asynccontextmanager
    async def nobody(*_):
        yield

    monkeypatch.setattr(control, "serving_breakers", nobody)
    monkeypatch.setattr("recloser.activities.links.links._SETTLE_SECONDS", 0)
    # A short time-out is a short lease, and a short wait for one.
    guard = lone(routes=[Model("fake:a", timeout=3)], breaker=BreakerPolicy(cooldown=1))
    name = f"{guard.name}@fake:a"
    async with Fleet(own_server) as fleet:
        await fleet.worker(guard)
        provider.script("a", error(503))
        assert [r.spent.attempts for r in await fleet.calls(guard, 3)] == [1] * 3

        async def is_spared():
            return reasons(await fleet.call(guard, "text")) == ["breaker_open"]

        await until(is_spared)  # at once, unless the machine was so slow that a probe fell due
        async with control.control_worker(await own_server.connect()):
            await fleet.status(name, state="open")

        # The shared breaker is open now, and can grant no lease.
        await fleet.calls(guard, 1)
        provider.script("a", "healed")
        await served(fleet, guard)
        assert all(result.source == "route" for result in await fleet.calls(guard, 3))
        async with control.control_worker(await own_server.connect()):
            await served(fleet, guard)
            await until(lambda: closed_by_traffic(fleet, guard, name))


async def closed_by_traffic(fleet, guard, name):
    await fleet.call(guard, "text")
    return (await fleet.breakers.status(name))[0].state == "closed"


async def test_shadow_mode_refuses_nothing_until_an_operator_locks_it_out(fleet, provider):
    provider.script("a", error(503))
    guard = lone(breaker=BreakerPolicy(failures=1, shadow=True, cooldown=300))
    await fleet.worker(guard)
    await fleet.calls(guard, 3)
    assert len(provider.requests()) == 3
    await fleet.status(f"{guard.name}@*", lambda s: s.totals.refused == 2, state="open")
    await fleet.breakers.lock_out(f"{guard.name}@*")

    async def refused():
        return reasons(await fleet.call(guard, "text")) == ["locked_out"]

    await until(refused)


async def test_an_unused_breaker_can_be_locked_out_with_all_its_keys(fleet, provider):
    provider.script("a", "ok")
    guard = Guard(unique('it\'s a/b "c" [d]'), routes=[Model("fake:a")], fallback=lambda text: "")
    await fleet.worker(guard)
    name = f"{guard.name}@fake:a"
    [effect] = await fleet.breakers.lock_out(name, reason="audit", operator="ana")
    assert (effect.took_effect, effect.state) == (True, "locked_out")
    for key in (None, "tenant"):
        assert reasons(await fleet.call(guard, "text", key=key)) == ["locked_out"]
    change = (await fleet.breakers.show(name)).changes[-1]
    assert (change.why, change.operator) == ("audit", "ana")
    await fleet.breakers.reset(name)
    await fleet.breakers.lock_out(name, duration=0.5)
    await served(fleet, guard, key="tenant")


async def test_no_signal_wedges_it_and_a_terminated_one_is_started_again(
    fleet, provider, fresh_views
):
    provider.script("a", "ok")
    guard = lone()
    name = f"{guard.name}@fake:a"
    await fleet.worker(guard)
    await fleet.call(guard, "text")
    await fleet.status(name)
    handle = fleet.client.get_workflow_handle(f"breaker:{name}")
    internal = (names.BATCH_SIGNAL, names.PARK_SIGNAL, names.GROUP_SIGNAL, "unknown")
    odd = ([], [None], [7], ["why"], [[1]], [{"duration": "soon", "reason": {}}], [1, 2], [b"\xff"])
    for signal in (*internal, "probe", "reset", "lock_out"):
        for args in odd:
            await handle.signal(signal, args=args)
    assert (await handle.query("status"))["state"] == "locked_out"
    assert "WORKFLOW_TASK_FAILED" not in await event_types(handle)
    await fleet.breakers.reset(name)
    await handle.terminate()
    await served(fleet, guard)
    await fleet.status(name, state="closed")


async def test_counts_and_a_lock_out_cross_continue_as_new(monkeypatch, own_server):
    monkeypatch.setattr("recloser.workflows.control.base._LONGEST_HISTORY", 40)
    async with Fleet(own_server) as fleet:
        await cross_continue_as_new(fleet)


async def cross_continue_as_new(fleet):
    await fleet.worker()
    identity = Identity(guard=unique(), route="r")
    await fleet.breakers.lock_out(identity.name)
    handle = fleet.client.get_workflow_handle(f"breaker:{identity.name}")
    first_run, sent = (await handle.describe()).run_id, 0
    while (await handle.describe()).run_id == first_run:
        for _ in range(10):
            sent += 1
            batch = BreakerBatch(
                sender="w",
                number=sent,
                identity=identity,
                policy=BreakerPolicy(),
                totals=Totals(ok=1),
            )
            await signal_with_start(fleet.client, identity, names.BATCH_SIGNAL, batch.to_wire())
    await fleet.status(identity.name, lambda s: s.totals.ok == sent, state="locked_out")


async def test_cancelling_a_breaker_does_not_lift_its_lock_out(fleet):
    await fleet.worker()
    name = f"{unique()}@r"
    await fleet.breakers.lock_out(name)
    handle = fleet.client.get_workflow_handle(f"breaker:{name}")
    first_run = (await handle.describe()).run_id
    await handle.cancel()

    async def has_gone_on():
        return (await handle.describe()).run_id != first_run

    await until(has_gone_on)
    await fleet.status(name, state="locked_out")


async def test_an_idle_closed_breaker_retires(fleet):
    await fleet.worker()
    state = BreakerState(identity=Identity(guard=unique(), route="r"), retire_after=0.1)
    id = f"breaker:{state.identity.name}"
    await fleet.client.execute_workflow(
        names.BREAKER_WORKFLOW, state.to_wire(), id=id, task_queue=names.CONTROL_QUEUE
    )
    assert await fleet.breakers.status(state.identity.name) == []


async def test_a_new_worker_waits_for_its_first_view_of_a_lock_out(fleet, provider, monkeypatch):
    provider.script("a", "fine")
    guard = Guard(unique(), routes=[Model("fake:a")], fallback=str, budget=Budget(time=4))
    await fleet.worker(guard)
    await fleet.breakers.lock_out(f"{guard.name}@fake:a")
    read_status = remote.read_status

    async def slowly(*args):
        await asyncio.sleep(1.5)
        return await read_status(*args)

    monkeypatch.setattr(remote, "read_status", slowly)
    assert ((await fleet.call(guard, "x")).source, provider.requests()) == ("fallback", [])
