"""Refused calls bring a probe forward, wherever they are refused."""

import time

import pytest

from recloser import BreakerPolicy, Budget
from recloser.testing import error
from tests.fleet import reasons
from tests.workflows.control.test_behaviour import guard_of, until_served

AN_HOUR_AT_MOST = {
    "budget": Budget(attempts=1),
    "breaker": BreakerPolicy(cooldown=3600, follows_traffic=True),
}


@pytest.fixture(autouse=True)
def refusals_told_at_once(monkeypatch):
    monkeypatch.setattr("recloser.breakers.circuit.calm.refusals_wait", lambda *_, **__: 0.0)


@pytest.mark.parametrize("keys", [[None] * 3, "abc"])
async def test_traffic_finds_a_healed_route_long_before_its_cooldown_ends(
    fleet, provider, monkeypatch, keys
):
    monkeypatch.setattr("recloser.breakers.circuit.cooldown._YOUNGEST", 0.1)
    provider.script("a", error(503))
    guard = guard_of("a", **AN_HOUR_AT_MOST)
    await fleet.worker(guard)
    for key in keys:
        await fleet.call(guard, "text", key=key)
    await fleet.status(f"{guard.name}@fake:a", state="open")
    provider.script("a", "ok")
    await until_served(fleet, guard, key=keys[0])
    status = await fleet.status(f"{guard.name}@fake:a", state="closed")
    assert status.changes[-1].event == "probe_passed"


async def test_one_guards_traffic_counts_for_the_guard_that_probes_their_account(fleet, provider):
    provider.script("a", error(402))
    quiet, busy = guard_of("a", **AN_HOUR_AT_MOST), guard_of("a", **AN_HOUR_AT_MOST)
    await fleet.worker(quiet, busy)
    assert reasons(await fleet.call(quiet, "text")) == ["no_credit"]
    await fleet.status(f"{quiet.name}@fake:a", state="open")
    await fleet.calls(busy, 2)
    await fleet.status(f"{quiet.name}@fake:a", lambda status: status.next_probe < time.time() + 600)
