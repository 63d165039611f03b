"""The systems under test, what each is asked to provide, and the settings that peers are given."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple, TypeAlias

from benchmarks.peers.scenarios import Call, Scenario

# Failures that open a peer's breaker, and the seconds that it stays open.
THRESHOLD, COOLDOWN = 3, 5
# What a call may try against a rate limit, where it has no second route.
LIMITED_ATTEMPTS = 10
SICK_KEY = "key-of-the-sick-worker"

# One call, which goes to the worker whose turn it is: the answer's text, or an exception.
Ask: TypeAlias = Callable[[Call], Awaitable[str]]


@dataclass(frozen=True)
class Site:
    """What the workers of one trial have in common."""

    scenario: Scenario
    provider_url: str
    # The address of Redis or of Temporal, for a system that uses one.
    server: str | None

    @property
    def cooldown(self) -> float:
        return COOLDOWN * self.scenario.stretch

    @property
    def timeout(self) -> float:
        """A peer can leave a slow route only by a time-out, so there it gets a tight one."""
        return 10 * self.scenario.reply_seconds if self.scenario.fault == "slow" else 60

    def api_key(self, worker: int) -> str:
        return SICK_KEY if self.scenario.fault == "bad-key" and worker == 0 else "primary-key"


class Cpu(NamedTuple):
    """Milliseconds, with the server's and the provider's share. They size the timetable."""

    to_start: float
    second: float
    call: float
    # At 40 calls a second, where calls share a batch.
    busy_call: float


@dataclass(frozen=True)
class System:
    title: str
    module: str
    cpu: Cpu
    # After a cure it can refuse calls for at most so long, so more traffic would show nothing.
    memory: float
    server: Literal["redis", "temporal"] | None = None
    # Whose failures keep a worker away from the primary.
    learns_from: Literal["nobody", "itself", "the fleet"] = "nobody"
    # One process of it cannot be sure to take 40 calls a second, so it gets them in slow motion.
    is_heavy: bool = False

    def load(self) -> ModuleType:
        return import_module(f"benchmarks.peers.{self.module}")

    def fleet(self, site: Site) -> AbstractAsyncContextManager[Ask]:
        """New workers, each with in-process state of its own."""
        started: AbstractAsyncContextManager[Ask] = self.load().fleet(site)
        return started


@asynccontextmanager
async def in_turn(
    worker: Callable[[Site, int], AbstractAsyncContextManager[Ask]], site: Site
) -> AsyncIterator[Ask]:
    async with AsyncExitStack() as stack:
        asks = []
        for index in range(site.scenario.workers):
            asks.append(await stack.enter_async_context(worker(site, index)))
            await asyncio.sleep(0.05)  # the other trials of this process go on meanwhile
        yield lambda call: asks[call.number % len(asks)](call)


# A time-out or a reply that was under way at the cure, and then a cooldown.
_COOLED = 3 + COOLDOWN
_PYBREAKER, _LITELLM = Cpu(50, 0, 7, 7), Cpu(250, 0, 20, 20)

REFERENCE = "pybreaker-redis"
SYSTEMS = {
    "recloser": System(
        "recloser", "with_recloser", Cpu(1250, 50, 70, 36), math.inf, "temporal", "the fleet"
    ),
    REFERENCE: System(
        "pybreaker, Redis", "with_pybreaker", _PYBREAKER, _COOLED, "redis", "the fleet"
    ),
    "pybreaker": System("pybreaker", "with_pybreaker", _PYBREAKER, _COOLED, None, "itself"),
    "litellm-redis": System(
        "LiteLLM, Redis", "with_litellm", _LITELLM, _COOLED, "redis", "the fleet", is_heavy=True
    ),
    "litellm": System("LiteLLM", "with_litellm", _LITELLM, _COOLED, None, "itself", is_heavy=True),
    "temporal": System("Temporal retries", "with_temporal", Cpu(550, 15, 50, 25), 1, "temporal"),
    "pydantic-ai": System("pydantic-ai", "with_pydantic_ai", Cpu(120, 0, 19, 18), 1, is_heavy=True),
}
