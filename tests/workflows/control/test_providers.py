"""One account's outage, across guards, on a real server."""

import pytest

from recloser import Budget, Guard, Model
from recloser.testing import error
from tests.fleet import reasons, unique, until

BROKE = error(429, "You exceeded your current quota.", code="insufficient_quota")


@pytest.fixture
def name(provider, monkeypatch):
    """A provider that no other test has."""
    name = unique("p").replace("-", "")
    for variable, value in provider.env(name).items():
        monkeypatch.setenv(variable, value)
    return name


def guard_on(route):
    return Guard(unique(), routes=[Model(route)], budget=Budget(attempts=1), fallback=str)


async def all_give(fleet, guards, source, **options):
    async def do():
        return {(await fleet.call(each, "x", **options)).source for each in guards} == {source}

    await until(do, 50)


async def test_all_guards_on_an_empty_account_give_one_alert_and_take_one_reset(
    fleet, provider, name
):
    guards, alerts = [guard_on(f"{name}:m{number}") for number in range(4)], []
    for number in range(4):
        provider.script(f"m{number}", BROKE)
    await fleet.worker(*guards, alerts=[lambda alert: alerts.append(alert)])
    found = [reasons(await fleet.call(guard, "x")) for guard in guards]
    assert found == [["no_credit"]] * 2 + [["breaker_open"]] * 2
    assert len(provider.requests()) == 2

    async def shows_all():
        shown = await fleet.breakers.show(f"provider:{name}")
        return alerts and set(shown.routes.values()) == {"open: no_credit"} and shown

    assert (await until(shows_all)).state == "open"
    for number in range(4):
        provider.script(f"m{number}", "ok")
    [effect] = await fleet.breakers.reset(f"provider:{name}")
    assert effect.message == "open -> closed"
    await all_give(fleet, guards, "route")
    await until(lambda: alerts[-1].kind == "closed")
    opened, closed = alerts
    assert (opened.kind, opened.name, opened.reason) == ("opened", f"provider:{name}", "no_credit")
    assert all(guard.name in opened.text for guard in guards)
    [incident] = (await fleet.breakers.show(f"provider:{name}")).incidents
    assert incident.calls >= 4 and incident.summary in closed.text


async def test_a_guard_on_another_worker_is_spared_and_one_probe_brings_both_back(
    fleet, provider, name
):
    first, second = guard_on(f"{name}:a"), guard_on(f"{name}:a")
    provider.script("a", BROKE)
    await fleet.worker(second, task_queue=unique("elsewhere"))
    await fleet.worker(first)
    assert reasons(await fleet.call(first, "x")) == ["no_credit"]
    await fleet.status(f"{second.name}@{name}:a", state="open", second_hand=True)
    provider.script("a", "ok")
    await fleet.breakers.probe(f"{first.name}@{name}:a")
    await all_give(fleet, [first], "route")
    await fleet.status(f"{second.name}@{name}:a", state="closed")


async def test_a_tenants_empty_account_stops_that_tenant_alone_in_every_guard(
    fleet, provider, name
):
    first, second = guard_on(f"{name}:a"), guard_on(f"{name}:a")
    provider.script("a", BROKE, "ok")
    await fleet.worker(first, second)
    await fleet.call(first, "x", key="broke")
    assert reasons(await fleet.call(second, "x", key="broke")) == ["breaker_open"]
    for key in (None, "solvent"):
        assert (await fleet.call(second, "x", key=key)).source == "route"

    async def lists_the_tenant():
        return len((await fleet.breakers.show(f"provider:{name}")).routes) == 4

    await until(lists_the_tenant)
    await fleet.breakers.reset(f"provider:{name}")
    await all_give(fleet, [first, second], "route", key="broke")


async def test_a_providers_lock_out_stops_every_route_and_its_reset_lifts_no_other(
    fleet, provider, name
):
    guards = [guard_on(f"{name}:a") for _ in range(2)]
    provider.script("a", "ok")
    await fleet.worker(*guards)
    await fleet.status(f"provider:{name}")
    await fleet.breakers.lock_out(f"{guards[0].name}@{name}:a")
    await fleet.breakers.lock_out(f"provider:{name}", reason="maintenance")
    await all_give(fleet, guards, "fallback")
    await fleet.breakers.reset(f"provider:{name}")
    await all_give(fleet, guards[1:], "route")
    assert reasons(await fleet.call(guards[0], "x")) == ["locked_out"]
