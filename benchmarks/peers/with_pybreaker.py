"""tenacity moves a call from route to route, and each route has a pybreaker breaker."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import pybreaker
from redis import Redis
from tenacity import AsyncRetrying, stop_after_attempt

from benchmarks.peers.plain import complete, sdk_client
from benchmarks.peers.scenarios import ROUTES, THRESHOLD
from benchmarks.peers.systems import Ask, Site


class OpenOnNoCredit(pybreaker.CircuitBreakerListener):
    def failure(self, cb: pybreaker.CircuitBreaker, exc: BaseException) -> None:
        if getattr(exc, "code", None) == "insufficient_quota":
            cb.open()


def breaker(site: Site, route: str, redis: Redis | None) -> pybreaker.CircuitBreaker:
    storage = None
    if redis is not None:
        storage = pybreaker.CircuitRedisStorage("closed", redis, namespace=f"{site.name}:{route}")
    return pybreaker.CircuitBreaker(
        fail_max=THRESHOLD,
        reset_timeout=site.cooldown,
        listeners=[OpenOnNoCredit()],
        state_storage=storage,
    )


@asynccontextmanager
async def worker(site: Site) -> AsyncIterator[Ask]:
    async def attempt(route: str, text: str) -> str:
        # pybreaker keeps a probe alone by a thread's lock: no help in asyncio, or across workers.
        if breakers[route].current_state == pybreaker.STATE_HALF_OPEN:
            raise pybreaker.CircuitBreakerError("Another call is the probe")
        with breakers[route].calling():
            return await complete(sdk, route, text)

    async def ask(text: str) -> str:
        routes = iter(ROUTES)
        retrying = AsyncRetrying(stop=stop_after_attempt(len(ROUTES)))

        async def next_route() -> str:
            return await attempt(next(routes), text)

        return await retrying(next_route)

    with Redis.from_url(f"redis://{site.server}") if site.server else nullcontext() as redis:
        breakers = {route: breaker(site, route, redis) for route in ROUTES}
        async with sdk_client(site) as sdk:
            yield ask
