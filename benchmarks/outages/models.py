"""recloser's machine behind the delays of a fleet, and breakers that probe at a fixed interval."""

import math
from collections import Counter
from functools import partial
from typing import NamedTuple

from benchmarks.outages.play import Build, Clock, Report
from benchmarks.peers.traffic import Trial
from recloser import BreakerPolicy
from recloser.breakers.base.budget import Cost
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit import calm, machine
from recloser.breakers.circuit.machine import CLOSED, Breaker, Sample
from recloser.breakers.circuit.tripping import DEFAULT_POLICY

# From a worker's signal, through a workflow task, to the other workers' next read.
NEWS_SECONDS = 0.2
_FAILURES = 3
_FAULTS = {
    "503": (Fault.of("overloaded"), Cost()),
    "empty": (Fault.of("null_output"), Cost(usd=0.002)),
    "no-credit": (Fault.of("no_credit"), Cost()),
}


class Recloser:
    def __init__(self, trial: Trial, clock: Clock, policy: BreakerPolicy = DEFAULT_POLICY) -> None:
        self._clock, self._breaker = clock, Breaker(policy=policy)
        self._fault, self._cost = _FAULTS[trial.fault]
        self._unsent: Counter[int] = Counter()
        self._due: dict[int, float] = {}

    @property
    def is_closed(self) -> bool:
        return self._breaker.state is CLOSED

    def admit(self, worker: int) -> Report | None:
        now, lease = self._clock.now, None
        if self._breaker.probe_is_due(now):
            self._breaker = machine.lease(self._breaker, lease := str(now), 60, now)
        elif self._breaker.state is not CLOSED:
            self._count(worker)
            return None
        return partial(self._report, self._breaker.generation, lease)

    def _report(self, generation: int, lease: str | None, has_failed: bool) -> None:
        sample = Sample(generation=generation, at=self._clock.now, lease=lease)
        if has_failed:
            sample = sample.but(fault=self._fault, cost=self._cost)
        self._clock.after(NEWS_SECONDS, partial(self._record, sample))

    def _record(self, sample: Sample) -> None:
        self._breaker = machine.record(self._breaker, sample, self._clock.now)

    def _count(self, worker: int) -> None:
        self._unsent[worker] += 1
        seconds = NEWS_SECONDS + calm.refusals_wait(self._unsent[worker], is_keyed=False)
        if (due := self._clock.now + seconds) < self._due.get(worker, math.inf):
            self._due[worker] = due
            self._clock.after(seconds, partial(self._send, worker))

    def _send(self, worker: int) -> None:
        if self._due.get(worker) == self._clock.now:
            del self._due[worker]
            self._breaker = machine.hasten(self._breaker, self._unsent.pop(worker))


class Fixed:
    """Shared with no delay at all. It opens on three failures in a row, or one empty account."""

    def __init__(self, trial: Trial, clock: Clock, interval: float = 5.0) -> None:
        self._clock, self._interval = clock, interval
        self._enough = 1 if trial.fault == "no-credit" else _FAILURES
        self._failures = 0
        self._next_probe: float | None = None

    @property
    def is_closed(self) -> bool:
        return self._next_probe is None

    def admit(self, worker: int) -> Report | None:
        if self._next_probe is None:
            return self._report
        if self._clock.now < self._next_probe:
            return None
        self._next_probe = math.inf
        return self._probed

    def _report(self, has_failed: bool) -> None:
        if self._next_probe is None:
            self._failures = self._failures + 1 if has_failed else 0
            if self._failures >= self._enough:
                self._probed(has_failed)

    def _probed(self, has_failed: bool) -> None:
        self._failures = 0
        self._next_probe = self._clock.now + self._interval if has_failed else None


class Unshared:
    def __init__(self, trial: Trial, clock: Clock) -> None:
        self._breakers = [Fixed(trial, clock) for _ in range(trial.workers)]

    @property
    def is_closed(self) -> bool:
        return all(each.is_closed for each in self._breakers)

    def admit(self, worker: int) -> Report | None:
        return self._breakers[worker].admit(worker)


class NoBreaker:
    is_closed = True

    def __init__(self, trial: Trial, clock: Clock) -> None:
        pass

    def admit(self, worker: int) -> Report:
        return lambda has_failed: None


def told_the_length(trial: Trial, clock: Clock) -> Fixed:
    """Probes `gap` apart waste length / gap requests, and the last gap refuses rate * gap / 2."""
    [(start, end)] = trial.outages
    gap = math.sqrt(2 * (end - start) / trial.rate)
    return Fixed(trial, clock, max(0.0, gap - trial.reply_seconds - 1 / trial.rate))


class System(NamedTuple):
    title: str
    build: Build


REFERENCE, RECLOSER = "pybreaker-redis", "recloser"
# Those that `benchmarks.peers` runs for real have its names.
SYSTEMS = {
    RECLOSER: System("recloser", Recloser),
    "unhurried": System(
        "recloser without `follows_traffic`", partial(Recloser, policy=BreakerPolicy())
    ),
    REFERENCE: System("A shared breaker, probing every 5 s", Fixed),
    "pybreaker": System("The same in each worker", Unshared),
    "temporal": System("No breaker", NoBreaker),
    "told": System("The limit: a fixed interval, told each length", told_the_length),
}
