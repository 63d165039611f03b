"""Every trial: the plain outages, and the cases that add something to one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any

from benchmarks.peers.traffic import OUTAGES, Trial, varied

SECOND = "second"
MOST_GUARDS = 8
_CASE_SEEDS = 3
_BURST_AT = 2.0


@dataclass(frozen=True)
class Call:
    number: int
    at: float = 0.0
    guard: int = 0
    tenant: int | None = None
    # Whether the primary gives this call an empty answer even while it is healthy.
    noop: bool = False

    @property
    def primary(self) -> str:
        return primary_of(self.guard)


def primary_of(guard: int) -> str:
    """Two guards use each model."""
    return f"primary-{guard // 2}"


MODELS = {SECOND, *map(primary_of, range(MOST_GUARDS))}


@dataclass(frozen=True)
class Scenario(Trial):
    title: str = ""
    guards: int = 1
    # Each has an account of its own, and that of tenant 0 is empty throughout.
    tenants: int = 0
    noop_share: float = 0.0
    restart_at: float | None = None
    # Calls that arrive at once.
    burst: int = 0
    # The requests that the primary takes in any second. With a limit there is no second route.
    limit: int | None = None
    # In slow motion every time is so many times longer, a peer's cooldown included.
    stretch: float = 1

    @cached_property
    def calls(self) -> list[Call]:
        random = Random(f"{self.key} calls")
        return [
            Call(
                number,
                at,
                random.randrange(self.guards),
                random.randrange(self.tenants) if self.tenants else None,
                random.random() < self.noop_share,
            )
            for number, at in enumerate(sorted([*self.arrivals(), *[_BURST_AT] * self.burst]))
        ]

    def ending(self, seconds: float) -> "Scenario":
        """The same trial, with at most so many seconds of traffic after its last outage."""
        end = self.outages[-1][1] + seconds if self.outages else self.seconds
        return replace(self, seconds=min(self.seconds, end))

    def slowed(self, factor: float) -> "Scenario":
        """A plain outage in slow motion: the same calls meet the same replies."""
        return replace(
            self,
            rate=self.rate / factor,
            seconds=self.seconds * factor,
            outages=tuple((start * factor, end * factor) for start, end in self.outages),
            reply_seconds=self.reply_seconds * factor,
            stretch=factor,
        )

    def is_down_for(self, call: Call, at: float) -> bool:
        """One worker's bad key leaves the route up: any other worker could serve the call."""
        return call.tenant == 0 or (self.is_down(at) and self.fault != "bad-key")


def _outage(
    cell: str, title: str, length: int = 10, after: float = 10, **more: Any
) -> Iterator[Scenario]:
    for seed, seconds in enumerate(varied(cell, length, _CASE_SEEDS)):
        end = 3 + seconds
        yield replace(Scenario(cell, seed, 2, end + after, ((3, end),), title=title), **more)


def _flapping(seed: int) -> Scenario:
    random, end, outages = Random(f"flapping {seed}"), 0.0, []
    for _ in range(3):
        start = end + random.uniform(2, 7)
        outages.append((start, end := start + random.uniform(2, 7)))
    return Scenario("flapping", seed, 2, end + 10, tuple(outages), title="Flapping")


def _cases() -> Iterator[Scenario]:
    # Long enough to see a system return that waits a minute on an empty account.
    no_credit: dict[str, Any] = {"fault": "no-credit", "rate": 1, "after": 57}
    yield from _outage("no-credit", "No credit", **no_credit)
    yield from _outage("account", "Many guards, no credit", guards=MOST_GUARDS, **no_credit)
    yield from _outage("tenants", "Many tenants", rate=3, tenants=10)
    yield from _outage("slow", "A slow route", length=15, fault="slow")
    yield from _outage("sick", "A sick worker", length=15, fault="bad-key")
    yield from _outage("restart", "A restart", fault="empty", restart_at=7)
    seeds = range(_CASE_SEEDS)
    yield from map(_flapping, seeds)
    yield from (Scenario("noops", n, 2, 30, title="15% no-ops", noop_share=0.15) for n in seeds)
    yield from (Scenario("burst", n, 1, 10, title="A burst", burst=30, limit=5) for n in seeds)


def _plain(trial: Trial) -> Scenario:
    length = trial.cell.partition("s")[0]
    return Scenario(**vars(trial), title=f"{length} s at {trial.rate} a second")


PLAIN, CASES = tuple(map(_plain, OUTAGES)), tuple(_cases())
ALL = (*PLAIN, *CASES)
_SHORT_SEEDS = {"5s-at-4": 1, "15s-at-4": 1, "sick": 1, "burst": 1}
SHORT = tuple(each for each in ALL if each.seed < _SHORT_SEEDS.get(each.cell, 0))
