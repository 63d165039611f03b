"""Runs a target, and finds crashes, hangs and time that grows faster than the input."""

import gc
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import NoReturn

from benchmarks.fuzz.mutations import Pump, mutated, pump
from benchmarks.fuzz.targets import Target

STEP = 8
# Linear time grows by 8 in a step, and quadratic time by 64.
MOST_GROWTH = 24
# In seconds of CPU. Shorter times are mostly noise.
_MEASURABLE = 0.02
_HANG, _HANG_A_CHARACTER = 3.0, 100e-6
_FIRST_SIZE = 16_000


class Hang(BaseException):
    """Not an Exception, which a parser might catch."""


@dataclass
class Findings:
    faults: dict[str, str] = field(default_factory=dict)  # each with the input that shows it
    # Of the pump that was dearest at its largest size.
    size: int = 0
    seconds: float = 0.0
    growth: float = 0.0


def fuzz(target: Target, random: Random, cases: int, pumps: int, climbers: int) -> Findings:
    """The `climbers` dearest pumps, and any that grow too fast, go on to the target's limit."""
    found = Findings()
    target.read(target.seeds[0])  # imports and schemas are paid for once
    for _ in range(cases):
        text = mutated(random, target.seeds)
        _attempt(found, repr(text), _cpu, target, text)
    costs: dict[Pump, float] = {}
    for each in (*target.pumps, *(pump(random, target.seeds) for _ in range(pumps))):
        costs[each] = _attempt(found, str(each), _cpu, target, each.at(_FIRST_SIZE))
    for place, each in enumerate(sorted(costs, key=costs.__getitem__, reverse=True)):
        is_suspect = costs[each] > _MEASURABLE and _attempt(
            found, str(each), _is_steep, target, each, _FIRST_SIZE
        )
        if is_suspect or place < climbers:
            _attempt(found, str(each), _climb, target, each, found)
    return found


def _attempt(found: Findings, shown: str, check: Callable[..., float], *args: object) -> float:
    try:
        return check(*args)
    except (Exception, Hang) as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "/recloser/" in frame.filename] or frames
        place = f"{ours[-1].filename.rpartition('/')[2]}:{ours[-1].lineno}"
        fault = f"{type(error).__name__} at {place}: {error!s:.150}"
        found.faults[fault] = min(shown, found.faults.get(fault, shown), key=len)
        return 0.0


def _climb(target: Target, each: Pump, found: Findings) -> float:
    """Work that is capped may be steep below its cap, so only two steep steps in a row fail."""
    steep = 0
    for size in _sizes(target.limit):
        seconds = _cpu(target, each.at(size))
        growth = seconds / _cpu(target, each.at(size // STEP))
        is_steep = growth > MOST_GROWTH and seconds > _MEASURABLE and _is_steep(target, each, size)
        steep = steep + 1 if is_steep else 0
        assert steep < 2, f"the time grows {growth:.0f} times, to {seconds:.1f} s at {size:,}"
    assert not steep or seconds < 1, f"the last step took {growth:.0f} times as long"
    if seconds > found.seconds:
        found.size, found.seconds, found.growth = size, seconds, growth
    return seconds


def _sizes(limit: int) -> Iterator[int]:
    if limit > _FIRST_SIZE * 2:
        yield from _sizes(limit // STEP)
    yield limit


def _is_steep(target: Target, each: Pump, size: int) -> bool:
    """Three times out of three, so that a busy machine cannot make it so."""
    small, large = each.at(size // STEP), each.at(size)
    return all(_cpu(target, large) > MOST_GROWTH * _cpu(target, small) for _ in range(3))


def _cpu(target: Target, text: str) -> float:
    signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, _HANG + _HANG_A_CHARACTER * len(text))
    gc.disable()
    began = time.process_time()
    try:
        target.read(text)
        return max(time.process_time() - began, 1e-6)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        gc.enable()


def _give_up(*_: object) -> NoReturn:
    raise Hang("it does not end")
