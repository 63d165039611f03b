"""One run: a system's workers take a scenario's traffic, and the provider keeps the score."""

import asyncio
import statistics
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from benchmarks.peers import scenarios
from benchmarks.peers.scenarios import GOOD, GOOD_TEXT, PRIMARY, SECOND, THRESHOLD, Scenario
from benchmarks.peers.systems import Ask, Site, System
from recloser.testing import Provider, Request
from recloser.testing.behaviours import Behaviour

_CALL_SECONDS = 30
_WARM_UP = "warm-up"


@dataclass(frozen=True)
class Figures:
    calls: int
    wasted: int
    wasted_usd: float
    usable: int
    refused: int
    # Seconds, as a mean over the outages. None with no outage, or where the system never returned.
    back_after: float | None
    # Nineteen in twenty calls made their first request within this many seconds.
    lag: float


class Trial:
    def __init__(self, scenario: Scenario, seed: int, rate: int) -> None:
        self.scenario, self.calls = scenario, scenario.calls(seed, rate)
        self._began = 0.0

    async def run(self, system: System, workers: int, name: str, server: str | None) -> Figures:
        with Provider() as provider:
            provider.script(PRIMARY, self._reply)
            provider.script(SECOND, GOOD)
            site = Site(name, provider.url, self.scenario.cooldown, server)
            async with AsyncExitStack() as first, AsyncExitStack() as second:
                asks = await _start(system, site, workers, first)
                for ask in asks:
                    await ask(_WARM_UP)
                self._began = time.time()
                calls = [asyncio.create_task(self._call(n, asks)) for n in range(len(self.calls))]
                if (restart_at := self.scenario.restart_at) is not None:
                    await self._sleep_until(restart_at)
                    asks[:] = await _start(system, site, workers, second)
                    now = time.time() - self._began
                    begun = sum(call.at <= now for call in self.calls)
                    await asyncio.wait(calls[:begun])
                    await first.aclose()
                answers = await asyncio.gather(*calls)
            requests = [each for each in provider.requests() if each.text != _WARM_UP]
        return self._figures(requests, answers)

    async def _call(self, number: int, asks: Sequence[Ask]) -> str | None:
        await self._sleep_until(self.calls[number].at)
        with suppress(Exception):  # each system has its own way to say that it has no answer
            return await asyncio.wait_for(asks[number % len(asks)](str(number)), _CALL_SECONDS)
        return None

    async def _sleep_until(self, at: float) -> None:
        await asyncio.sleep(self._began + at - time.time())

    def _reply(self, request: Request) -> Behaviour:
        if request.text == _WARM_UP:
            return GOOD
        if self.scenario.is_down(request.at - self._began):
            return self.scenario.fault
        return scenarios.EMPTY if self.calls[int(request.text)].noop else GOOD

    def _figures(self, requests: Sequence[Request], answers: Sequence[str | None]) -> Figures:
        primary = [each for each in requests if each.model == PRIMARY]
        replies = [self._reply(each) for each in primary]
        asked = {each.text for each in primary}
        # When each call that passed the primary over did so: at its request, if it made any.
        moments = {str(number): call.at for number, call in enumerate(self.calls)}
        moments |= {each.text: each.at - self._began for each in requests}
        passed_over = [at for text, at in moments.items() if text not in asked]
        good = [each.at - self._began for each in primary if self._reply(each) is GOOD]
        waits = [
            min((at - healed for at in good if at >= healed), default=None)
            for _, healed in self.scenario.outages
        ]
        known = [wait for wait in waits if wait is not None]
        firsts = {int(each.text): each.at - self._began for each in reversed(requests)}
        lags = [at - self.calls[number].at for number, at in firsts.items()]
        return Figures(
            calls=len(self.calls),
            wasted=sum(reply is not GOOD for reply in replies),
            wasted_usd=replies.count(scenarios.EMPTY) * scenarios.REPLY_USD,
            usable=answers.count(GOOD_TEXT),
            refused=sum(not self.scenario.is_down(at) for at in passed_over),
            back_after=statistics.fmean(known) if known and known == waits else None,
            lag=statistics.quantiles(lags, n=20)[-1],
        )


async def check_sharing(system: System, name: str, server: str | None) -> None:
    """Prove that two workers in one process share what they would as two processes, and no more.

    One worker meets an outage. Then the other, which has been idle, takes a call.
    """
    with Provider() as provider:
        provider.script(PRIMARY, scenarios.EMPTY)
        provider.script(SECOND, GOOD)
        site = Site(name, provider.url, 60, server)
        async with AsyncExitStack() as stack:
            one, other = await _start(system, site, 2, stack)
            for _ in range(THRESHOLD + 2):
                await one("one")
                await asyncio.sleep(0.3)
            await other("other")
        asked = [each.text for each in provider.requests(PRIMARY)]
    expected = {
        "nobody": ["one"] * (THRESHOLD + 2) + ["other"],
        "itself": ["one"] * THRESHOLD + ["other"],
        "the fleet": ["one"] * THRESHOLD,
    }[system.learns_from]
    if asked != expected:
        raise RuntimeError(f"{system.title}: {expected} should have asked the primary, not {asked}")


async def _start(system: System, site: Site, workers: int, stack: AsyncExitStack) -> list[Ask]:
    return [await stack.enter_async_context(system.worker(site)) for _ in range(workers)]
