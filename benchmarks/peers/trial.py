"""One trial: a system's workers take the traffic, and the provider keeps the log."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress

from benchmarks.peers.measure import USAGE, Ending, Entry, Figures, Reply, measure
from benchmarks.peers.scenarios import MODELS, SECOND, Call, Scenario, primary_of
from benchmarks.peers.systems import SICK_KEY, THRESHOLD, Ask, Site, System
from recloser.testing import Provider, Request, answer, error
from recloser.testing.behaviours import Behaviour

_GOOD_TEXT = "A usable answer."
_CALL_SECONDS = 30
_SLOW_SECONDS = 6


def _behaviours(delay: float) -> Mapping[Reply, Behaviour]:
    broke = "You exceeded your current quota."
    wait = {"retry-after": "1"}
    return {
        "good": answer(_GOOD_TEXT, usage=USAGE, delay=delay),
        "slow": answer(_GOOD_TEXT, usage=USAGE, delay=_SLOW_SECONDS),
        "empty": answer("", usage=USAGE, delay=delay),
        "503": error(503, "The server is overloaded.", delay=delay),
        "no-credit": error(429, broke, code="insufficient_quota", delay=delay),
        "bad-key": error(401, "Incorrect API key provided.", code="invalid_api_key", delay=delay),
        "throttled": error(429, "Rate limit reached.", code="rate_limit_exceeded", headers=wait),
    }


class Run:
    def __init__(self, system: System, scenario: Scenario, server: str | None) -> None:
        self._system, self._scenario, self._server = system, scenario, server
        self._behaviours = _behaviours(scenario.reply_seconds)
        self._log: list[Entry] = []
        self._began = 0.0

    async def figures(self) -> Figures:
        scenario = self._scenario
        with Provider() as provider:
            for model in MODELS:
                provider.script(model, self._respond)
            site = Site(scenario, provider.url, self._server)
            async with AsyncExitStack() as old, AsyncExitStack() as new:
                self._ask: Ask = await old.enter_async_context(self._system.fleet(site))
                await self._warm_up()
                self._began = time.time()
                calls = [asyncio.create_task(self._call(call)) for call in scenario.calls]
                if scenario.restart_at is not None:
                    await self._sleep_until(scenario.restart_at)
                    self._ask = await new.enter_async_context(self._system.fleet(site))
                    now = time.time() - self._began
                    await asyncio.wait(calls[: sum(call.at <= now for call in scenario.calls)])
                    await old.aclose()
                endings = await asyncio.gather(*calls)
        return measure(scenario, self._log, endings)

    async def _warm_up(self) -> None:
        """Every worker and every guard has served a call. Their numbers are negative."""
        scenario = self._scenario
        for turn in range(max(scenario.workers, scenario.guards)):
            await self._ask(Call(-1 - turn, guard=turn % scenario.guards))

    async def _call(self, call: Call) -> Ending:
        await self._sleep_until(call.at)
        began, text = time.time() - self._began, None
        with suppress(Exception):  # each system has its own way to say that it has no answer
            text = await asyncio.wait_for(self._ask(call), _CALL_SECONDS)
        return Ending(began, usable=text == _GOOD_TEXT)

    async def _sleep_until(self, at: float) -> None:
        await asyncio.sleep(self._began + at - time.time())

    def _respond(self, request: Request) -> Behaviour:
        number, at = int(request.text), request.at - self._began
        if number < 0:
            return answer(_GOOD_TEXT, usage=USAGE)
        to_primary = request.model != SECOND
        reply = self._reply(self._scenario.calls[number], at, request) if to_primary else "good"
        self._log.append(Entry(number, at, to_primary, reply))
        return self._behaviours[reply]

    def _reply(self, call: Call, at: float, request: Request) -> Reply:
        scenario = self._scenario
        if scenario.limit:
            served = sum(entry.reply == "good" and entry.at > at - 1 for entry in self._log)
            return "good" if served < scenario.limit else "throttled"
        if call.tenant == 0:
            return "no-credit"
        is_sick = SICK_KEY in request.headers["authorization"]
        if scenario.is_down_for(call, at) or (is_sick and scenario.is_down(at)):
            return scenario.fault
        return "empty" if call.noop else "good"


async def check_sharing(system: System, server: str | None) -> None:
    """Prove that two workers in one process share what they would as two processes, and no more.

    One worker meets an outage. Then it takes one more call, and so does the other.
    """
    failing, again, other = [2 * turn for turn in range(THRESHOLD)], 2 * THRESHOLD, 1
    more = {"nobody": [again, other], "itself": [other], "the fleet": []}[system.learns_from]
    # On a busy machine the news can be late, or a cooldown over. A wrong set-up fails every time.
    for seed in range(3):
        scenario = Scenario("sharing", seed, rate=1, seconds=0, workers=2)
        asked = await _who_asks(system, scenario, server, [*failing, again, other])
        if asked == failing + more:
            return
    raise RuntimeError(f"{system.title}: {failing + more} should ask the primary, not {asked}")


async def _who_asks(
    system: System, scenario: Scenario, server: str | None, numbers: list[int]
) -> list[int]:
    with Provider() as provider:
        provider.script(primary_of(0), answer("", usage=USAGE))
        provider.script(SECOND, _GOOD_TEXT)
        async with system.fleet(Site(scenario, provider.url, server)) as ask:
            for number in numbers:
                await ask(Call(number))
                await asyncio.sleep(0.5)
        return [int(each.text) for each in provider.requests(primary_of(0))]
