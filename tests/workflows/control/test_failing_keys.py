"""A tenant that has worked and now fails on every call, on a real server."""

from temporalio import activity

from recloser import BreakerPolicy, Budget, Guard
from tests.fleet import reasons, unique


async def test_a_key_that_has_worked_and_then_always_raises_is_stopped_alone(fleet, monkeypatch):
    monkeypatch.setattr("recloser.breakers.circuit.suspicion._FEWEST_ARGUMENTS", 4)

    @activity.defn(name=unique("look_up"))
    async def look_up(text: str) -> str:
        if text.startswith("broken"):
            raise ValueError("This tenant's settings are gone")
        return text

    options = {"budget": Budget(attempts=1), "breaker": BreakerPolicy(cooldown=300)}
    guard = Guard(unique(), routes=[look_up], fallback=str, **options)
    await fleet.worker(guard)
    await fleet.call(guard, "sound", key="broken")
    # Four do it, unless two arguments have the same mark.
    for number in range(9):
        last = reasons(await fleet.call(guard, f"broken {number}", key="broken"))
        assert not (await fleet.call(guard, "sound", key="sound")).degraded
        if last != ["unclassified"]:
            break
    assert last == ["breaker_open"]
    await fleet.status(f"{guard.name}@*~broken", state="open")
