"""The machine of breakers and gates. Every change is in TRANSITIONS, and goes through `move`.

Each change starts a new generation. A sample names the generation that admitted its attempt,
so one that comes back after a change is late, and changes nothing: a slow success cannot close
the breaker, and slow failures cannot open it twice. Time is always an argument.

The breaker's workflow runs this machine on the whole fleet's samples; each worker runs it on
its own as well (see local.py). A gate trips and recovers on other evidence (see gate.py).
"""

from typing import Any, Self, TypeVar

from recloser.breakers.base.budget import Cost, Ledger, Reservation
from recloser.breakers.base.faults import FailureClass, Fault
from recloser.breakers.base.values import Frozen
from recloser.breakers.circuit import blame, cooldown
from recloser.breakers.circuit.roster import Roster
from recloser.breakers.circuit.status import Change, Lock, Order, State, Status, recorded
from recloser.breakers.circuit.suspicion import Suspicion
from recloser.breakers.circuit.tripping import BreakerPolicy, Evidence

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
    (LOCKED_OUT, "gave_up"): LOCKED_OUT,
    # A gate takes no lease: its trial calls pass while it is open.
    (OPEN, "recovered"): CLOSED,
    (OPEN, "gave_up"): LOCKED_OUT,
    # An operator's orders. Resetting a closed breaker ends the workers' local trips.
    (OPEN, "probe"): OPEN,
    (LOCKED_OUT, "probe"): OPEN,
    **{(state, "reset"): CLOSED for state in State},
    **{(state, "lock_out"): LOCKED_OUT for state in State},
}

# A breaker that reopens this soon continues its outage.
RELAPSE = 15 * 60.0
# One persistent failure may be a stray, so it is confirmed after this share of the cooldown.
_EARLY = 0.4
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
    # None in format 1, whose samples are taken by its rules.
    worker: str | None = None
    # How many other workers could have made the attempt.
    peers: int = 0
    # Where the failure looks like the caller's: marks of the argument, and of whose it was.
    argument: str | None = None
    caller: str = ""
    # The mark of the key, where a key's attempt is reported to the breaker of its whole route.
    key: str | None = None
    # The fault is another route's, whose next probe is at this time (see sharing.py).
    heard_until: float | None = None

    def can_absorb(self, other: "Sample") -> bool:
        plain = all(not (each.fault or each.repeat or each.lease) for each in (self, other))
        return plain and self.generation == other.generation


class Machine(Frozen):
    """What a breaker and a gate have in common."""

    state: State = CLOSED
    generation: int = 0
    since: float = 0.0
    cause: Fault | None = None
    # It stays through a probe that was ordered, in case that fails.
    lock: Lock | None = None
    changes: tuple[Change, ...] = ()

    @classmethod
    def resumed(cls, status: Status) -> Self:
        """As an earlier run showed it. The lease of a probe has ended with that run."""
        shown = {name: getattr(status, name) for name in Machine.model_fields}
        return cls(**shown).but(state=OPEN if status.state is HALF_OPEN else status.state)

    @property
    def alarm(self) -> float | None:
        """When `tick` next has something to do."""
        return self.lock.until if self.state is LOCKED_OUT and self.lock else None

    def before(self, event: str, now: float) -> Self:
        """What a subclass does to its own fields as the state changes."""
        return self


M = TypeVar("M", bound=Machine)


class Breaker(Machine):
    policy: BreakerPolicy = BreakerPolicy()
    evidence: Evidence = Evidence()
    suspicion: Suspicion = Suspicion()
    roster: Roster = Roster()
    # Whether it opened on a failure that concerns every key of its route.
    stops_all_keys: bool = False
    second_hand: bool = False
    latencies: tuple[float, ...] = ()
    # While half-open, when the lease ends.
    next_probe: float = 0.0
    lease: str | None = None
    # Begins when the breaker opens.
    probing: Ledger | None = None
    # How long it was open before, in this outage.
    downtime: float = 0.0
    # Calls refused since it opened, or since its latest probe began.
    waiting: int = 0

    @property
    def usual_latency(self) -> float | None:
        """What nine in ten of the latest good attempts took at most."""
        ordered = sorted(self.latencies)
        return ordered[len(ordered) * 9 // 10] if ordered else None

    @property
    def alarm(self) -> float | None:
        return self.next_probe if self.state is HALF_OPEN else super().alarm

    def before(self, event: str, now: float) -> Self:
        breaker = self.but(lease=None, waiting=self.waiting if event == "probe_failed" else 0)
        if TRANSITIONS[self.state, event] is CLOSED:
            downtime = 0.0 if event == "reset" else _outage(self, now)
            breaker = breaker.but(suspicion=self.suspicion.afresh(), stops_all_keys=False)
            breaker = breaker.but(second_hand=False)
            return breaker.but(evidence=self.evidence.afresh(), downtime=downtime, probing=None)
        if event in ("probe", "lease_ended", "lock_ended"):
            return breaker.but(next_probe=now)
        return breaker.but(probing=_probing(self, now)) if event == "lock_out" else breaker

    def probe_is_due(self, now: float) -> bool:
        return self.state in (OPEN, HALF_OPEN) and now >= self.next_probe


def record(breaker: Breaker, sample: Sample, now: float, *, required: int = 0) -> Breaker:
    """Take in a sample. `required` overrides the streak that the breaker's own history asks for."""
    if sample.latencies:
        breaker = breaker.but(latencies=(*breaker.latencies, *sample.latencies)[-_KEPT_LATENCIES:])
    required = required or breaker.evidence.required_streak(breaker.policy)
    breaker = _rostered(breaker, sample, required)
    is_current = sample.generation == breaker.generation
    if sample.lease is not None and is_current and breaker.state is OPEN:
        # A worker probed by itself, because it could not reach this breaker for a lease.
        breaker = move(breaker, "lease", now, lease=sample.lease)
    if sample.lease is not None and sample.lease == breaker.lease:
        return _probed(breaker, sample, now)
    if not is_current or breaker.state is not CLOSED:
        return breaker

    fault = sample.fault
    if fault is None:
        calls = 0 if sample.repeat else sample.count
        return breaker.but(
            evidence=breaker.evidence.succeeded(calls, sample.at, now),
            suspicion=breaker.suspicion.succeeded(calls, sample.at, now),
        )
    if sample.heard_until is not None:
        return heed(breaker, fault, sample.heard_until, now)
    if sample.argument is not None:
        suspicion = breaker.suspicion.failed(fault, sample.argument, sample.caller, sample.at, now)
        why = suspicion.reason_to_trip(breaker.policy, now, for_keys=sample.key is not None)
        breaker = breaker.but(suspicion=suspicion)
    elif fault.counts_against_breaker:
        breaker, why = _failed(breaker, sample, fault, required, now)
    else:
        return breaker
    return breaker if why is None else _trip(breaker, sample, fault, why, now)


def heed(breaker: Breaker, fault: Fault, until: float, now: float) -> Breaker:
    """Open a closed breaker on another route's failure."""
    breaker = breaker.but(cause=fault, probing=_probing(breaker, now), second_hand=True)
    breaker = breaker.but(stops_all_keys=blame.concerns_all_keys(fault))
    return move(breaker, "trip", now, "the provider's other routes fail", next_probe=until)


def is_the_workers_own(breaker: Breaker, sample: Sample, now: float) -> bool:
    """Whether another worker may well succeed where this sample's has failed."""
    is_suspect = sample.fault is not None and blame.may_be_the_workers(sample.fault)
    return is_suspect and not breaker.roster.is_outage(sample.peers, now)


def _rostered(breaker: Breaker, sample: Sample, required: int) -> Breaker:
    worker, fault = sample.worker, sample.fault
    if worker is not None and fault is None:
        began = sample.at - sum(sample.latencies[-1:])
        return breaker.but(roster=breaker.roster.succeeded(worker, began))
    if worker is not None and fault is not None and blame.may_be_the_workers(fault):
        return breaker.but(roster=breaker.roster.failed(worker, fault, sample.at, required))
    return breaker


def _failed(
    breaker: Breaker, sample: Sample, fault: Fault, required: int, now: float
) -> tuple[Breaker, str | None]:
    """Count a failure, and say why the breaker should open, if it should."""
    counted = breaker.but(evidence=breaker.evidence.failed(sample.at, now, sample.key))
    if is_the_workers_own(breaker, sample, now):
        # Its first failure counts, in case the other workers' follow.
        own = breaker.roster.of(sample.worker or "")
        return counted if own and own.failures == 1 else breaker, None
    if fault.failure_class is FailureClass.PERSISTENT and sample.key is None:
        return breaker, "a persistent failure"
    if sample.repeat:
        return breaker, None
    return counted, counted.evidence.reason_to_trip(breaker.policy, required)


def hasten(breaker: Breaker, refused: int = 0) -> Breaker:
    """Take in that calls were refused, which may bring the next probe forward."""
    cause, since, waiting = breaker.cause, breaker.since, breaker.waiting + refused
    if not (waiting and cause and breaker.policy.follows_traffic):
        return breaker
    if breaker.state is not OPEN:
        return breaker.but(waiting=waiting)
    spent = _probing(breaker, since).spent
    is_billed = bool(spent.usd or spent.tokens)
    seconds = cooldown.with_traffic(cause, _outage(breaker, since), waiting, is_billed=is_billed)
    return breaker.but(waiting=waiting, next_probe=min(breaker.next_probe, since + seconds))


def lease(breaker: Breaker, lease_id: str, seconds: float, now: float) -> Breaker:
    """Make one call the probe, if a probe is due."""
    breaker = tick(breaker, now)
    if not breaker.probe_is_due(now):
        return breaker
    return move(breaker, "lease", now, lease=lease_id, next_probe=now + seconds)


def tick(machine: M, now: float) -> M:
    """End a lease or a timed lock-out whose time has come."""
    if machine.alarm is None or now < machine.alarm:
        return machine
    if machine.state is HALF_OPEN:
        return move(machine, "lease_ended", now, "the probe was lost")
    if machine.lock and machine.lock.had_given_up:
        why = "the operator's lock-out has ended"
        return move(machine, "gave_up", now, why, lock=Lock(by_operator=False))
    return move(machine, "lock_ended" if machine.cause else "lock_lifted", now, lock=None)


def obey(machine: M, order: Order, now: float) -> M:
    held = machine.lock if machine.lock and machine.lock.holds(now) else None
    if order.action != "lock_out":
        is_unaware = order.by_glob or (order.by_provider and not (held and held.by_provider))
        is_spared = is_unaware and held is not None and held.by_operator
        if is_spared or (machine.state, order.action) not in TRANSITIONS:
            return ignore(machine, order, now)
        return move(machine, order.action, now, order)
    until = None if order.duration is None else now + order.duration
    lock = Lock(by_operator=True, until=until, was_closed=machine.cause is None)
    is_own = held is not None and held.by_operator and held.until is None and not held.by_provider
    lock = lock.but(by_provider=order.by_provider and not is_own)
    if held is not None and not order.by_first_rules:
        lock = lock.but(had_given_up=held.had_given_up or not held.by_operator)
        if held.by_operator and until is not None and held.holds(until):
            if machine.state is LOCKED_OUT:
                return ignore(machine, order, now)
            lock = held
    return move(machine, "lock_out", now, order, lock=lock)


def ignore(machine: M, order: Order, now: float) -> M:
    change = Change.of(machine.state, machine.state, order.action, now, order)
    return machine.but(changes=recorded(machine.changes, change.but(took_effect=False)))


def move(machine: M, event: str, now: float, why: str | Order = "", **fields: Any) -> M:
    state = TRANSITIONS[machine.state, event]
    return machine.before(event, now).but(
        **({"cause": None, "lock": None} if state is CLOSED else fields),
        state=state,
        generation=machine.generation + 1,
        since=now,
        changes=recorded(machine.changes, Change.of(machine.state, state, event, now, why)),
    )


def _trip(breaker: Breaker, sample: Sample, fault: Fault, why: str, now: float) -> Breaker:
    if now - breaker.since > RELAPSE:
        breaker = breaker.but(downtime=0.0)
    breaker = breaker.but(
        cause=fault,
        probing=_probing(breaker, now),
        stops_all_keys=sample.worker is not None and blame.concerns_all_keys(fault),
    )
    seconds = cooldown.longest(breaker.policy, fault, _outage(breaker, now))
    is_unconfirmed = fault.failure_class is FailureClass.PERSISTENT and not blame.is_stated(fault)
    if is_unconfirmed and sample.worker is not None:
        seconds = max(_EARLY * breaker.policy.cooldown, fault.retry_after or 0.0)
    return move(breaker, "trip", now, why, next_probe=now + seconds)


def _probed(breaker: Breaker, sample: Sample, now: float) -> Breaker:
    fault = sample.fault
    if fault is None:
        return move(breaker, "probe_passed", now)
    counts = fault.counts_against_breaker if sample.argument is None else fault == breaker.cause
    if not counts:
        return move(breaker, "lease_ended", now, f"{fault.reason} does not count")
    probing = _probing(breaker, now)
    cost = sample.cost.but(usd=sample.cost.usd or 0.0)
    probing = probing.but(budget=breaker.policy.recovery, spent=probing.spent.plus(cost))
    breaker = breaker.but(cause=fault, probing=probing, second_hand=False)
    if breaker.lock is not None:
        lock = breaker.lock.but(was_closed=False)
        return move(breaker, "gave_up", now, "the probe that was ordered failed", lock=lock)
    next_probe = now + cooldown.longest(breaker.policy, fault, _outage(breaker, now))
    # The next probe is expected to cost what this one did.
    limit = probing.exceeded_by(Reservation(usd=cost.usd, tokens=cost.tokens), now=now)
    if limit is not None:
        why = f"the probing budget is spent: {limit}"
        return move(breaker, "gave_up", now, why, lock=Lock(by_operator=False))
    return hasten(move(breaker, "probe_failed", now, fault.reason, next_probe=next_probe))


def _probing(breaker: Breaker, now: float) -> Ledger:
    return breaker.probing or Ledger(budget=breaker.policy.recovery, began=now)


def _outage(breaker: Breaker, now: float) -> float:
    return breaker.downtime + (now - breaker.probing.began if breaker.probing else 0.0)
