"""Plays one trial's calls against a model of a system, with no waiting."""

import heapq
import itertools
from collections.abc import Callable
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
        self._order = itertools.count()

    def after(self, seconds: float, act: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (self.now + seconds, next(self._order), act))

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


def play(trial: Trial, build: Build) -> Losses:
    clock, wasted, refused = Clock(), 0, 0
    model, [(start, end)] = build(trial, clock), trial.outages
    for number, at in enumerate(trial.arrivals()):
        clock.advance(at)
        if at > end + _SETTLED and model.is_closed:
            break
        is_down = start <= at < end
        if (report := model.admit(number % trial.workers)) is None:
            refused += not is_down
        else:
            wasted += is_down
            clock.after(trial.reply_seconds, partial(report, is_down))
    return Losses(wasted, refused)
