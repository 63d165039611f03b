"""What outages of 5 s to an hour cost, on the breaker's own machine with a passed-in clock."""

import argparse
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean, median, stdev
from typing import NamedTuple

from benchmarks.outages.models import RECLOSER, REFERENCE, SYSTEMS
from benchmarks.outages.play import Losses, play
from benchmarks.peers.measure import REPLY_USD, load
from benchmarks.peers.traffic import OUTAGES, Fault, Trial
from recloser.folder import FOLDER

RATES = (0.5, 4, 40)
# Each stands for the lengths up to halfway to its neighbours, on a scale of logarithms.
LENGTHS = tuple(5 * 3**step for step in range(7))
# Longer than any cooldown.
_AFTERWARDS = 400
_START = 3

# Each outage's losses, by rate and length.
Grid = Mapping[tuple[float, int], Sequence[Losses]]


class Size(NamedTuple):
    """Of one cell. It has as many seeds as make about so many calls, and two at least."""

    outages: int
    calls: int


def losses(
    system: str, rate: float, length: int, faults: Sequence[Fault], size: Size
) -> Iterator[Losses]:
    cell = f"{length}s-at-{rate}"
    seeds = min(size.outages, 2 * math.ceil(size.calls / rate / length / 2))
    each, offset = math.ceil(size.outages / seeds), Random(cell).random()
    for seed, fault in zip(range(seeds), itertools.cycle(faults)):
        places = ((turn * seeds + seed + offset) / each / seeds for turn in range(each))
        ends = [_START + length * 3 ** (place - 0.5) for place in places]
        # A model that is told the length is told the middle one of those that share its run.
        outage = _START, median(ends)
        trial = Trial(cell, seed, rate, ends[-1] + _AFTERWARDS, (outage,), fault)
        yield from play(trial, SYSTEMS[system].build, ends)


def grid(system: str, faults: Sequence[Fault], size: Size) -> Grid:
    cells = itertools.product(RATES, LENGTHS)
    return {cell: list(losses(system, *cell, faults, size)) for cell in cells}


def cost(seeds: Sequence[Losses]) -> float:
    return fmean(map(sum, seeds))


def summary(title: str, own: Grid, reference: Grid, *, billed_share: float) -> str:
    ratios = {cell: cost(own[cell]) / cost(reference[cell]) for cell in own}
    rate, length = worst = max(ratios, key=ratios.__getitem__)
    usd = fmean(fmean(each.wasted for each in seeds) for seeds in own.values()) * REPLY_USD
    return (
        f"| {title} | {geometric_mean(ratios.values()):.3f} "
        f"| {ratios[worst]:.2f} ({length:,} s at {rate:g}) | {usd * billed_share:.2f} |"
    )


def compare(size: Size) -> None:
    grids = {system: grid(system, ("503", "empty"), size) for system in SYSTEMS}
    print("| System | Geometric mean | Worst | Dollars an outage |\n|---|---:|---:|---:|")
    for system, own in grids.items():
        print(summary(SYSTEMS[system].title, own, grids[REFERENCE], billed_share=0.5))
    own, reference = (grid(system, ("no-credit",), size) for system in (RECLOSER, REFERENCE))
    print(summary("recloser, on an empty account", own, reference, billed_share=0))

    print("\n| Length |", *(f"{rate:g} a second | Shared 5 s | Limit |" for rate in RATES))
    print("|---:" * (1 + 3 * len(RATES)) + "|")
    for length in LENGTHS:
        shown = (
            f"{cost(seeds):.0f} ±{stdev(map(sum, seeds)):.0f} |"
            for rate in RATES
            for seeds in (grids[each][rate, length] for each in (RECLOSER, REFERENCE, "told"))
        )
        print(f"| {length:,} s |", *shown)


def check() -> None:
    """Play the trials that `benchmarks.peers` has run for real."""
    real = load(Path(__file__).parents[2] / FOLDER / "peers")
    print("\n| System | Trials | Wasted: real, played | Refused: real, played |")
    print("|---|---:|---:|---:|")
    for name, system in SYSTEMS.items():
        if run := [t for t in OUTAGES if (name, t.key) in real and not real[name, t.key].is_late]:
            played = [next(play(t, system.build, [t.outages[0][1]])) for t in run]
            sides = [real[name, t.key] for t in run], played
            wasted = ", ".join(f"{sum(each.wasted for each in side):,}" for side in sides)
            refused = ", ".join(f"{sum(each.refused for each in side):,}" for side in sides)
            print(f"| {system.title} | {len(run)} | {wasted} | {refused} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="few seeds")
    parser.add_argument("--check", action="store_true", help="only compare with the real trials")
    options = parser.parse_args()
    if not options.check:
        compare(Size(8, 1_000) if options.short else Size(200, 100_000))
    check()
