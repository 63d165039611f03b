"""A limit that is smaller than a model's usual answer."""

from recloser import Guard, Limit, Model
from tests.fleet import unique


async def test_a_small_pace_shortens_an_answer_with_no_max_tokens(fleet, provider):
    provider.script("a", "Hello")
    guard = Guard(unique(), routes=[Model("fake:a")], fallback=lambda text: "none")
    await fleet.worker(guard, limits=[Limit(unique(), tokens=2000, per=1)])
    assert (await fleet.call(guard, "Hi")).value == "Hello"
    assert 1000 < provider.requests()[0].body["max_tokens"] <= 1800
