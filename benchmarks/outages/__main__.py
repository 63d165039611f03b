"""What outages of 5 s to an hour cost, on the breaker's own machine with a passed-in clock."""

import argparse
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean, stdev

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

# Each seed's losses, by rate and length.
Grid = Mapping[tuple[float, int], Sequence[Losses]]


def trials(rate: float, length: int, faults: Sequence[Fault], calls: int) -> Iterator[Trial]:
    """As many seeds as make about so many calls."""
    cell = f"{length}s-at-{rate}"
    seeds, offset = 2 * min(100, max(2, round(calls / rate / length / 2))), Random(cell).random()
    for seed, fault in zip(range(seeds), itertools.cycle(faults)):
        end = 3 + length * 3 ** ((seed + offset) / seeds - 0.5)
        yield Trial(cell, seed, rate, end + _AFTERWARDS, ((3, end),), fault)


def grid(system: str, faults: Sequence[Fault], calls: int) -> Grid:
    return {
        cell: [play(trial, SYSTEMS[system].build) for trial in trials(*cell, faults, calls)]
        for cell in itertools.product(RATES, LENGTHS)
    }


def cost(seeds: Sequence[Losses]) -> float:
    return fmean(map(sum, seeds))


def summary(title: str, own: Grid, reference: Grid, *, is_billed: bool) -> str:
    ratios = {cell: cost(own[cell]) / cost(reference[cell]) for cell in own}
    rate, length = worst = max(ratios, key=ratios.__getitem__)
    usd = fmean(fmean(each.wasted for each in seeds[1::2]) for seeds in own.values()) * REPLY_USD
    return (
        f"| {title} | {geometric_mean(ratios.values()):.2f} "
        f"| {ratios[worst]:.2f} ({length:,} s at {rate:g}) | {usd * is_billed:.2f} |"
    )


def compare(calls: int) -> None:
    grids = {system: grid(system, ("503", "empty"), calls) for system in SYSTEMS}
    print("| System | Geometric mean | Worst | Dollars, billed outage |\n|---|---:|---:|---:|")
    for system, own in grids.items():
        print(summary(SYSTEMS[system].title, own, grids[REFERENCE], is_billed=True))
    own, reference = (grid(system, ("no-credit",), calls // 2) for system in (RECLOSER, REFERENCE))
    print(summary("recloser, on an empty account", own, reference, is_billed=False))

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
            sides = [real[name, t.key] for t in run], [play(t, system.build) for t in run]
            wasted = ", ".join(f"{sum(each.wasted for each in side):,}" for side in sides)
            refused = ", ".join(f"{sum(each.refused for each in side):,}" for side in sides)
            print(f"| {system.title} | {len(run)} | {wasted} | {refused} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="few seeds")
    parser.add_argument("--check", action="store_true", help="only compare with the real trials")
    options = parser.parse_args()
    if not options.check:
        compare(5_000 if options.short else 800_000)
    check()
