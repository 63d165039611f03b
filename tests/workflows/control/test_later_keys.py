"""What a lock-out by glob does for keys that have not called yet."""

from recloser import Guard, Model
from tests.fleet import reasons, unique, until


async def test_a_glob_stops_later_keys_where_it_can_and_says_so_where_it_cannot(
    fleet, provider, fresh_views
):
    provider.script("a", "fine")
    provider.script("b", "fine")
    guard = Guard(unique(), routes=[Model("fake:a"), Model("fake:b")], fallback=str)
    route = f"{guard.name}@fake:a"
    await fleet.worker(guard)
    await fleet.call(guard, "text", key="eu-1")
    await until(lambda: fleet.breakers.status(f"{route}~*"))

    [whole] = await fleet.breakers.lock_out(f"{route}~*")
    assert (whole.name, whole.state) == (route, "locked_out")
    assert whole.message.endswith("this stops every key, later ones too, and calls with no key")

    async def is_stopped():
        return "locked_out" in reasons(await fleet.call(guard, "text", key=unique()))

    await until(is_stopped)
    [key] = await fleet.breakers.reset(f"{route}~eu-1")
    assert key.message == f"closed -> closed; it stays stopped while {route} is locked out"
    await fleet.breakers.reset(route)
    assert {each.state for each in await fleet.breakers.status(f"{route}*")} == {"closed"}

    [some] = await fleet.breakers.lock_out(f"{route}~eu-*")
    assert (some.name, some.state) == (f"{route}~eu-1", "locked_out")
    assert some.message.endswith("keys that first call later are not stopped")

    await fleet.breakers.lock_out(f"{guard.name}@*~new tenant")
    assert reasons(await fleet.call(guard, "text", key="new tenant")) == ["locked_out"] * 2
