"""A guard's gate: opened by a red critical metric, closed by trial calls that are out of the red.

The gate keeps evidence of its own, apart from the scorecard's counts, and drops it at every
change of state. So old samples cannot hold it open or reopen it. Counts name the generation that
let their calls through; those that the open gate refused name none.
"""

from collections.abc import Mapping
from typing import TypeAlias

from pydantic import Field

from recloser.breakers.faults import FailureClass, Fault, Outcome
from recloser.breakers.metrics import (
    FEWEST_SAMPLES,
    METRICS,
    Counts,
    Thresholds,
    added,
    confidently_red,
    read,
)
from recloser.breakers.status import Change, Lock, Order, State, recorded
from recloser.breakers.values import Frozen

Critical: TypeAlias = Mapping[str, Thresholds]
Buckets: TypeAlias = dict[int, dict[str, float]]

_WINDOW_HOURS = 24
_LONGEST_TRIAL = 200
_ONE_IN = 10
_AT_LEAST_EVERY = 60.0


def hour_of(at: float) -> int:
    return int(at // 3600)


def bucketed(buckets: Buckets, hour: int, counts: Counts, *, after: int) -> Buckets:
    updated = buckets | {hour: added(buckets.get(hour, {}), counts)}
    return {each: updated[each] for each in sorted(updated) if each > after}


def is_trial(refused_since: int, seconds_since: float) -> bool:
    """Whether a call passes an open gate, given what happened since the last one that did."""
    return refused_since >= _ONE_IN - 1 or seconds_since >= _AT_LEAST_EVERY


class Gate(Frozen):
    state: State = State.CLOSED
    generation: int = 0
    since: float = 0.0
    cause: Fault | None = None
    lock: Lock | None = None
    evidence: Buckets = Field(default_factory=dict)
    had_bad_round: bool = False
    changes: tuple[Change, ...] = ()

    @property
    def alarm(self) -> float | None:
        return self.lock.until if self.lock else None

    def record(self, generation: int, counts: Counts, critical: Critical, now: float) -> "Gate":
        if self.state is State.OPEN and self.cause and self.cause.reason not in critical:
            return self._closed("recovered", now, "the metric is no longer critical")
        if generation != self.generation or not critical or self.state is State.LOCKED_OUT:
            return self
        hour = hour_of(now)
        evidence = bucketed(self.evidence, hour, counts, after=hour - _WINDOW_HOURS)
        gate, total = self.but(evidence=evidence), added(*evidence.values())
        if self.cause is not None:
            return gate._judge_trials(self.cause.reason, total, critical, now)
        for name, thresholds in critical.items():
            if confidently_red(name, total, thresholds):
                cause = _cause(name, total, thresholds)
                return gate._move(State.OPEN, "trip", now, cause.message).but(cause=cause)
        return gate

    def tick(self, now: float) -> "Gate":
        if self.alarm is None or now < self.alarm:
            return self
        if self.cause is None:
            return self._closed("lock_lifted", now)
        return self._move(State.OPEN, "lock_ended", now)

    def obey(self, order: Order, now: float) -> "Gate":
        if order.action == "reset":
            return self._closed("reset", now, order)
        if order.action == "lock_out":
            until = None if order.duration is None else now + order.duration
            lock = Lock(by_operator=True, until=until)
            return self._move(State.LOCKED_OUT, "lock_out", now, order).but(lock=lock)
        if self.state is State.OPEN:  # starts a new round of trials, with the next call
            return self._move(State.OPEN, "probe", now, order)
        return self.but(changes=recorded(self.changes, order.ignored(self.state, now)))

    def _judge_trials(self, name: str, trials: Counts, critical: Critical, now: float) -> "Gate":
        verdicts = {each: confidently_red(each, trials, critical[each]) for each in critical}
        reading = read(name, trials, critical[name])
        # Round after round at 95% confidence, one would soon pass by luck.
        is_enough = not self.had_bad_round or reading.samples >= 2 * FEWEST_SAMPLES
        if is_enough and verdicts[name] is False and not any(verdicts.values()):
            return self._closed("recovered", now, f"{reading.samples} trials were out of the red")
        # A bad round is dropped whole, so that it does not weigh on the trials after a cure.
        if reading.status == "red" or any(verdicts.values()) or reading.samples >= _LONGEST_TRIAL:
            return self.but(evidence={}, had_bad_round=True)
        return self

    def _closed(self, event: str, now: float, why: str | Order = "") -> "Gate":
        return self._move(State.CLOSED, event, now, why).but(cause=None)

    def _move(self, state: State, event: str, now: float, why: str | Order = "") -> "Gate":
        return self.but(
            state=state,
            generation=self.generation + 1,
            since=now,
            lock=None,
            evidence={},
            had_bad_round=False,
            changes=recorded(self.changes, Change.of(self.state, state, event, now, why)),
        )


def _cause(name: str, counts: Counts, thresholds: Thresholds) -> Fault:
    reading = read(name, counts, thresholds)
    style = ".1%" if METRICS[name].is_rate else ".4g"
    return Fault(
        outcome=Outcome.REFUSED,
        failure_class=FailureClass.PERSISTENT,
        reason=name,
        message=f"{reading.value:{style}} over {reading.samples} samples, "
        f"where red begins at {thresholds[1]:{style}}",
    )
