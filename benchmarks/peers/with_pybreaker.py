"""tenacity moves a call from route to route, and each model of an account has a breaker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import cache, partial

import pybreaker
from redis import Redis
from tenacity import AsyncRetrying, stop_after_attempt, wait_random_exponential

from benchmarks.peers.plain import complete, sdk_client
from benchmarks.peers.scenarios import SECOND, Call
from benchmarks.peers.systems import LIMITED_ATTEMPTS, THRESHOLD, Ask, Site, in_turn


class OpenOnNoCredit(pybreaker.CircuitBreakerListener):
    def failure(self, cb: pybreaker.CircuitBreaker, exc: BaseException) -> None:
        if getattr(exc, "code", None) == "insufficient_quota":
            cb.open()


def _is_throttling(error: BaseException) -> bool:
    return getattr(error, "code", None) == "rate_limit_exceeded"


@asynccontextmanager
async def _worker(site: Site, index: int) -> AsyncIterator[Ask]:
    @cache
    def breaker_of(model: str, tenant: int | None) -> pybreaker.CircuitBreaker:
        name = f"{site.scenario.key}:{model}:{tenant}"
        return pybreaker.CircuitBreaker(
            fail_max=THRESHOLD,
            reset_timeout=site.cooldown,
            exclude=[_is_throttling],
            listeners=[OpenOnNoCredit()],
            state_storage=redis and pybreaker.CircuitRedisStorage("closed", redis, namespace=name),
        )

    async def attempt(model: str, call: Call) -> str:
        breaker = breaker_of(model, call.tenant)
        # pybreaker keeps a probe alone by a thread's lock: no help in asyncio, or across workers.
        if breaker.current_state == pybreaker.STATE_HALF_OPEN:
            raise pybreaker.CircuitBreakerError("Another call is the probe")
        with breaker.calling():
            return await complete(sdk, model, call)

    async def ask(call: Call) -> str:
        if site.scenario.limit:
            wait = wait_random_exponential(min=1, max=8)
            retrying = AsyncRetrying(stop=stop_after_attempt(LIMITED_ATTEMPTS), wait=wait)
            return await retrying(attempt, call.primary, call)
        models = iter((call.primary, SECOND))

        async def next_route() -> str:
            return await attempt(next(models), call)

        return await AsyncRetrying(stop=stop_after_attempt(2))(next_route)

    with Redis.from_url(f"redis://{site.server}") if site.server else nullcontext() as redis:
        async with sdk_client(site, index) as sdk:
            yield ask


fleet = partial(in_turn, _worker)
