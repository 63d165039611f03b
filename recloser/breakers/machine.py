"""The breaker machine. Every change of state is in TRANSITIONS, and goes through `_move`.

Each change starts a new generation. A sample names the generation that admitted its attempt,
so one that comes back after a change is late, and changes nothing: a slow success cannot close
the breaker, and slow failures cannot open it twice. Time is always an argument.

The breaker's workflow runs this machine on the whole fleet's samples; each worker runs it on
its own as well (see circuit.py).
"""

from typing import Any

from recloser.breakers.budget import Cost, Ledger, Reservation
from recloser.breakers.faults import FailureClass, Fault
from recloser.breakers.status import Change, Lock, Order, State, recorded
from recloser.breakers.tripping import BreakerPolicy, Evidence
from recloser.breakers.values import Frozen

CLOSED, OPEN, HALF_OPEN, LOCKED_OUT = State

TRANSITIONS: dict[tuple[State, str], State] = {
    (CLOSED, "trip"): OPEN,
    (OPEN, "lease"): HALF_OPEN,
    (HALF_OPEN, "probe_passed"): CLOSED,
    (HALF_OPEN, "probe_failed"): OPEN,
    (HALF_OPEN, "lease_ended"): OPEN,
    (HALF_OPEN, "gave_up"): LOCKED_OUT,
    (LOCKED_OUT, "lock_lifted"): CLOSED,
    (LOCKED_OUT, "lock_ended"): OPEN,
    # An operator's orders. Resetting a closed breaker ends the workers' local trips.
    (OPEN, "probe"): OPEN,
    (LOCKED_OUT, "probe"): OPEN,
    **{(state, "reset"): CLOSED for state in State},
    **{(state, "lock_out"): LOCKED_OUT for state in State},
}

# A breaker that reopens this soon continues its outage.
RELAPSE = 15 * 60.0
_PERSISTENT_COOLDOWN = 60.0
_KEPT_LATENCIES = 32


class Sample(Frozen):
    """A failed attempt, or a run of `count` successes."""

    generation: int
    at: float
    fault: Fault | None = None
    count: int = 1
    # The same call had already failed on this route.
    repeat: bool = False
    latencies: tuple[float, ...] = ()
    lease: str | None = None
    cost: Cost = Cost()

    def can_absorb(self, other: "Sample") -> bool:
        plain = all(not (each.fault or each.repeat or each.lease) for each in (self, other))
        return plain and self.generation == other.generation


class Breaker(Frozen):
    policy: BreakerPolicy = BreakerPolicy()
    state: State = CLOSED
    generation: int = 0
    since: float = 0.0
    evidence: Evidence = Evidence()
    latencies: tuple[float, ...] = ()
    cause: Fault | None = None
    # While half-open, when the lease ends.
    next_probe: float = 0.0
    lease: str | None = None
    lock: Lock | None = None
    # Begins when the breaker opens.
    probing: Ledger | None = None
    # How long it was open before, in this outage.
    downtime: float = 0.0
    changes: tuple[Change, ...] = ()

    @property
    def usual_latency(self) -> float | None:
        """What nine in ten of the latest good attempts took at most."""
        ordered = sorted(self.latencies)
        return ordered[len(ordered) * 9 // 10] if ordered else None

    @property
    def alarm(self) -> float | None:
        """When `tick` next has something to do."""
        if self.state is HALF_OPEN:
            return self.next_probe
        return self.lock.until if self.state is LOCKED_OUT and self.lock else None

    def probe_is_due(self, now: float) -> bool:
        return self.state in (OPEN, HALF_OPEN) and now >= self.next_probe


def record(breaker: Breaker, sample: Sample, now: float, *, required: int = 0) -> Breaker:
    """Take in a sample. `required` overrides the streak that the breaker's own history asks for."""
    if sample.latencies:
        breaker = breaker.but(latencies=(*breaker.latencies, *sample.latencies)[-_KEPT_LATENCIES:])
    is_current = sample.generation == breaker.generation
    if sample.lease is not None and is_current and breaker.state is OPEN:
        # A worker probed by itself, because it could not reach this breaker for a lease.
        breaker = _move(breaker, "lease", now, lease=sample.lease)
    if sample.lease is not None and sample.lease == breaker.lease:
        return _probed(breaker, sample, now)
    if not is_current or breaker.state is not CLOSED:
        return breaker

    fault = sample.fault
    if fault is None:
        calls = 0 if sample.repeat else sample.count
        return breaker.but(evidence=breaker.evidence.succeeded(calls, sample.at, now))
    if not fault.counts_against_breaker:
        return breaker
    if fault.failure_class is FailureClass.PERSISTENT:
        return _trip(breaker, fault, "a persistent failure", now)
    if sample.repeat:
        return breaker
    required = required or breaker.evidence.required_streak(breaker.policy)
    breaker = breaker.but(evidence=breaker.evidence.failed(sample.at, now))
    why = breaker.evidence.reason_to_trip(breaker.policy, required)
    return breaker if why is None else _trip(breaker, fault, why, now)


def lease(breaker: Breaker, lease_id: str, seconds: float, now: float) -> Breaker:
    """Make one call the probe, if a probe is due."""
    breaker = tick(breaker, now)
    if not breaker.probe_is_due(now):
        return breaker
    return _move(breaker, "lease", now, lease=lease_id, next_probe=now + seconds)


def tick(breaker: Breaker, now: float) -> Breaker:
    """End a lease or a timed lock-out whose time has come."""
    if breaker.alarm is None or now < breaker.alarm:
        return breaker
    if breaker.state is HALF_OPEN:
        return _move(breaker, "lease_ended", now, "the probe was lost", next_probe=now)
    if breaker.lock and breaker.lock.was_closed:
        return _closed(breaker, "lock_lifted", now)
    return _move(breaker, "lock_ended", now, lock=None, next_probe=now)


def obey(breaker: Breaker, order: Order, now: float) -> Breaker:
    if (breaker.state, order.action) not in TRANSITIONS:
        return breaker.but(changes=recorded(breaker.changes, order.ignored(breaker.state, now)))
    if order.action == "reset":
        return _closed(breaker, "reset", now, order).but(downtime=0.0)
    if order.action == "probe":
        return _move(breaker, "probe", now, order, next_probe=now)
    lock = Lock(
        by_operator=True,
        until=None if order.duration is None else now + order.duration,
        was_closed=breaker.lock.was_closed if breaker.lock else breaker.state is CLOSED,
    )
    return _move(breaker, "lock_out", now, order, lock=lock, probing=_probing(breaker, now))


def _trip(breaker: Breaker, fault: Fault, why: str, now: float) -> Breaker:
    if now - breaker.since > RELAPSE:
        breaker = breaker.but(downtime=0.0)
    breaker = breaker.but(cause=fault, probing=_probing(breaker, now))
    return _move(breaker, "trip", now, why, next_probe=now + _cooldown(breaker, fault, now))


def _probed(breaker: Breaker, sample: Sample, now: float) -> Breaker:
    fault = sample.fault
    if fault is None:
        return _closed(breaker, "probe_passed", now)
    if not fault.counts_against_breaker:
        return _move(breaker, "lease_ended", now, f"{fault.reason} does not count", next_probe=now)
    probing = _probing(breaker, now)
    cost = sample.cost.but(usd=sample.cost.usd or 0.0)
    probing = probing.but(budget=breaker.policy.recovery, spent=probing.spent.plus(cost))
    breaker = breaker.but(cause=fault, probing=probing)
    if breaker.lock is not None:
        lock = breaker.lock.but(was_closed=False)
        return _move(breaker, "gave_up", now, "the probe that was ordered failed", lock=lock)
    next_probe = now + _cooldown(breaker, fault, now)
    # The next probe is expected to cost what this one did.
    limit = probing.exceeded_by(Reservation(usd=cost.usd, tokens=cost.tokens), now=now)
    if limit is not None:
        why = f"the probing budget is spent: {limit}"
        return _move(breaker, "gave_up", now, why, lock=Lock(by_operator=False))
    return _move(breaker, "probe_failed", now, fault.reason, next_probe=next_probe)


def _closed(breaker: Breaker, event: str, now: float, why: str | Order = "") -> Breaker:
    fields = {"evidence": breaker.evidence.afresh(), "downtime": _outage(breaker, now)}
    return _move(breaker, event, now, why, **fields, cause=None, lock=None, probing=None)


def _probing(breaker: Breaker, now: float) -> Ledger:
    return breaker.probing or Ledger(budget=breaker.policy.recovery, began=now)


def _outage(breaker: Breaker, now: float) -> float:
    return breaker.downtime + (now - breaker.probing.began if breaker.probing else 0.0)


def _cooldown(breaker: Breaker, fault: Fault, now: float) -> float:
    policy = breaker.policy
    cooldown = min(max(policy.cooldown, _outage(breaker, now) / 4), policy.max_cooldown)
    if fault.failure_class is FailureClass.PERSISTENT:
        cooldown = max(cooldown, _PERSISTENT_COOLDOWN)
    return max(cooldown, fault.retry_after or 0.0)


def _move(
    breaker: Breaker, event: str, now: float, why: str | Order = "", **fields: Any
) -> Breaker:
    state = TRANSITIONS[breaker.state, event]
    return breaker.but(
        **{"lease": None, **fields},
        state=state,
        generation=breaker.generation + 1,
        since=now,
        changes=recorded(breaker.changes, Change.of(breaker.state, state, event, now, why)),
    )
