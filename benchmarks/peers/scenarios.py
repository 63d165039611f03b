"""The traffic, the faults, and the settings that every system is given."""

from dataclasses import dataclass, replace
from random import Random

from recloser.testing import answer, error
from recloser.testing.behaviours import Behaviour

ROUTES = PRIMARY, SECOND = "primary", "second"
# Failures that open a breaker.
THRESHOLD = 3
LATENCY = 0.25
# Input and output tokens of a billed reply, and dollars for a million of each.
USAGE = (1000, 200)
PRICE = (1.0, 5.0)
REPLY_USD = (USAGE[0] * PRICE[0] + USAGE[1] * PRICE[1]) / 1e6

GOOD_TEXT = "A usable answer."
GOOD = answer(GOOD_TEXT, usage=USAGE, delay=LATENCY)
EMPTY = answer("", usage=USAGE, delay=LATENCY)
UNAVAILABLE = error(503, "The server is overloaded.", delay=LATENCY)
NO_CREDIT = error(429, "You exceeded your current quota.", code="insufficient_quota", delay=LATENCY)


@dataclass(frozen=True)
class Call:
    at: float
    # Whether the primary gives this call an empty answer even while it is healthy.
    noop: bool


@dataclass(frozen=True)
class Scenario:
    """What the primary route does. Times are seconds from the start of the traffic."""

    title: str
    fault: Behaviour = EMPTY
    outages: tuple[tuple[float, float], ...] = ((3, 23),)
    noop_share: float = 0.0
    restart_at: float | None = None
    seconds: float = 32
    cooldown: float = 5

    def is_down(self, at: float) -> bool:
        return any(start <= at < end for start, end in self.outages)

    def calls(self, seed: int, a_second: float) -> list[Call]:
        """Arrivals at random moments, so that there are bursts."""
        random, count = Random(seed), round(self.seconds * a_second)
        moments = sorted(random.uniform(0, self.seconds) for _ in range(count))
        return [Call(at, random.random() < self.noop_share) for at in moments]

    def shortened(self, factor: float) -> "Scenario":
        return replace(
            self,
            outages=tuple((start * factor, end * factor) for start, end in self.outages),
            restart_at=self.restart_at and self.restart_at * factor,
            seconds=self.seconds * factor,
            cooldown=self.cooldown * factor,
        )


SCENARIOS = {
    "empty": Scenario("Empty 200s"),
    # recloser waits a minute after a persistent failure whatever its policy, so here all do.
    "no-credit": Scenario("No credit", NO_CREDIT, ((3, 50),), seconds=68, cooldown=60),
    "503": Scenario("503s", UNAVAILABLE),
    "flapping": Scenario("Flapping", UNAVAILABLE, ((2, 8), (15, 18), (25, 33)), seconds=42),
    "noops": Scenario("15% no-ops", outages=(), noop_share=0.15, seconds=60),
    "restart": Scenario("Restart", restart_at=11),
}
