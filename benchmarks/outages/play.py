"""Plays one trial's calls against a model of a system, with no waiting."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from benchmarks.peers.traffic import Trial

# Takes whether the request failed.
Report = Callable[[bool], None]
# By then the outage's last failures have been reported.
_SETTLED = 1.0


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = 0

    def after(self, seconds: float, act: Callable[[], None]) -> None:
        self._order += 1
        heapq.heappush(self._agenda, (self.now + seconds, self._order, act))

    def advance(self, until: float) -> None:
        while self._agenda and self._agenda[0][0] <= until:
            self.now, _, act = heapq.heappop(self._agenda)
            act()
        self.now = until


class Model(Protocol):
    @property
    def is_closed(self) -> bool: ...

    def admit(self, worker: int) -> Report | None:
        """None refuses the call."""


Build = Callable[[Trial, Clock], Model]


class Losses(NamedTuple):
    wasted: int
    refused: int


@dataclass
class _Run:
    clock: Clock
    model: Model
    next_call: int = 0
    wasted: int = 0
    refused: int = 0

    def go_on(self, trial: Trial, arrivals: Sequence[float], end: float, until: float) -> None:
        """The outage lasts to `end`. Stop at `until`, or once the model is back."""
        start = trial.outages[0][0]
        while self.next_call < len(arrivals) and (at := arrivals[self.next_call]) < until:
            self.clock.advance(at)
            if at > end + _SETTLED and self.model.is_closed:
                return
            is_down = start <= at < end
            if (report := self.model.admit(self.next_call % trial.workers)) is None:
                self.refused += not is_down
            else:
                self.wasted += is_down
                self.clock.after(trial.reply_seconds, partial(report, is_down))
            self.next_call += 1


def play(trial: Trial, build: Build, ends: Sequence[float]) -> Iterator[Losses]:
    """The losses if the outage ends at each of these times. Up to there, they share one run."""
    clock, arrivals = Clock(), list(trial.arrivals())
    outage = _Run(clock, build(trial, clock))
    for end in sorted(ends):
        outage.go_on(trial, arrivals, end, until=end)
        cured = deepcopy(outage)
        cured.go_on(trial, arrivals, end, until=math.inf)
        yield Losses(cured.wasted, cured.refused)
