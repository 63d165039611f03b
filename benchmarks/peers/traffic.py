"""The trials: when calls arrive, and what the primary route does. It imports nothing heavy."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

# "empty" is a billed 200 with no text, "slow" a billed answer that is late, and "bad-key" a 401
# for one worker alone.
Fault = Literal["503", "empty", "no-credit", "slow", "bad-key"]


@dataclass(frozen=True)
class Trial:
    """Times are seconds from the start of the traffic. Calls go to the workers in turn."""

    cell: str
    seed: int
    rate: float
    seconds: float
    outages: tuple[tuple[float, float], ...] = ()
    fault: Fault = "503"
    reply_seconds: float = 0.25
    workers: int = 4

    @property
    def key(self) -> str:
        return f"{self.cell}-{self.seed}"

    def arrivals(self) -> Iterator[float]:
        """A Poisson stream, so that there are bursts and lulls."""
        random, at = Random(self.key), 0.0
        while (at := at + random.expovariate(self.rate)) < self.seconds:
            yield at

    def is_down(self, at: float) -> bool:
        return any(start <= at < end for start, end in self.outages)


class _Rate(NamedTuple):
    seeds: int
    lengths: tuple[int, ...]
    # Seconds of traffic before the outage and after it.
    before: float
    after: float


_RATES = {
    0.5: _Rate(5, (5, 15, 45), 4, 25),
    4: _Rate(3, (5, 15, 45), 3, 10),
    40: _Rate(3, (5,), 2, 7),
}
# The width of the range that each length stands for: a whole number of 5 s cooldowns.
_WIDTHS = {5: 5, 10: 5, 15: 10, 45: 20}


def varied(cell: str, length: int, seeds: int) -> list[float]:
    """A length for each seed, evenly spaced from a random offset, so that no timer is lucky."""
    offset = Random(cell).random()
    return [length + _WIDTHS[length] * ((seed + offset) / seeds - 0.5) for seed in range(seeds)]


def _outages() -> Iterator[Trial]:
    for rate, (seeds, lengths, start, after) in _RATES.items():
        for turn, length in enumerate(lengths):
            cell = f"{length}s-at-{rate}"
            for seed, seconds in enumerate(varied(cell, length, seeds)):
                end = start + seconds
                fault: Fault = "empty" if (turn + seed) % 2 else "503"
                yield Trial(cell, seed, rate, end + after, ((start, end),), fault)


OUTAGES = tuple(_outages())
