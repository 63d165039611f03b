"""The systems under test, and what each is asked to provide."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from importlib import import_module
from typing import Literal, TypeAlias

# One call: the answer's text, or an exception.
Ask: TypeAlias = Callable[[str], Awaitable[str]]


@dataclass(frozen=True)
class Site:
    """What the workers of one run have in common."""

    name: str
    provider_url: str
    cooldown: float
    # The address of Redis or of Temporal, for a system that uses one.
    server: str | None


@dataclass(frozen=True)
class System:
    title: str
    module: str
    server: Literal["redis", "temporal"] | None = None
    # Whose failures keep a worker away from the primary.
    learns_from: Literal["nobody", "itself", "the fleet"] = "nobody"

    def worker(self, site: Site) -> AbstractAsyncContextManager[Ask]:
        """A new worker, with in-process state and HTTP connections of its own."""
        module = import_module(f"benchmarks.peers.{self.module}")
        started: AbstractAsyncContextManager[Ask] = module.worker(site)
        return started


SYSTEMS = {
    "recloser": System("recloser", "with_recloser", "temporal", "the fleet"),
    "temporal": System("Temporal retries", "with_temporal", "temporal"),
    "pybreaker": System("pybreaker", "with_pybreaker", None, "itself"),
    "pybreaker-redis": System("pybreaker, Redis", "with_pybreaker", "redis", "the fleet"),
    "litellm": System("LiteLLM", "with_litellm", None, "itself"),
    "litellm-redis": System("LiteLLM, Redis", "with_litellm", "redis", "the fleet"),
    "pydantic-ai": System("pydantic-ai", "with_pydantic_ai"),
}
