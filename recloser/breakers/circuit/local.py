"""One worker's side of a breaker: the last view of the shared state, and a machine of its own.

The view alone would let many calls through before the news of an outage came back. So the
worker also trips on its own outcomes, and starts again from the view whenever the shared
breaker changes state. If the shared breaker is silent, the local machine carries on alone.
"""

from recloser.breakers.base.budget import Budget, Ledger
from recloser.breakers.base.faults import Fault, Outcome
from recloser.breakers.base.values import Frozen
from recloser.breakers.circuit import blame, machine
from recloser.breakers.circuit.machine import CLOSED, HALF_OPEN, LOCKED_OUT, OPEN, Breaker, Sample
from recloser.breakers.circuit.roster import Ailment, Roster
from recloser.breakers.circuit.status import Status
from recloser.breakers.circuit.tripping import BreakerPolicy

_ASK_AGAIN = 0.25
_SHORTEST_REST, _LONGEST_REST = 2.0, 30.0
# A call that comes back this often has found no other worker, unless one has lately succeeded.
_ENOUGH_HAND_BACKS = 10
_LATELY = 60.0


class LocalBreaker(Frozen):
    view: Status
    local: Breaker
    worker: str = ""
    # While this worker stands aside: when it next tries for itself.
    next_trial: float = 0.0
    # The others that the server lists have not taken what this worker handed back.
    alone_until: float = 0.0

    @classmethod
    def begin(cls, view: Status, policy: BreakerPolicy, worker: str) -> "LocalBreaker":
        # Only the shared breaker locks out: an operator could not see a local lock-out.
        return cls(view=view, local=Breaker(policy=policy.but(recovery=Budget())), worker=worker)

    @property
    def usual_latency(self) -> float | None:
        return self.view.usual_latency or self.local.usual_latency

    @property
    def is_healthy(self) -> bool:
        has_failed = self.view.streak or self.local.evidence.streak or self.ailment
        return self.local.state is CLOSED and not has_failed

    @property
    def is_shaky(self) -> bool:
        """Whether a few more failures across the fleet would open the breaker."""
        streak = max(self.view.streak, self.local.evidence.streak)
        is_near = streak > 0 and 2 * (streak + 1) > self._required
        return is_near or self.local.suspicion.evidence.streak > 1

    @property
    def ailment(self) -> Ailment | None:
        return self.local.roster.of(self.worker)

    @property
    def is_news_awaited(self) -> bool:
        """Whether the next outcome may tell a worker's trouble from the route's."""
        return any(each.outdone is None for each in self.local.roster.ailing)

    @property
    def stops_all_keys(self) -> bool:
        """Of a whole route's breaker. What keyless calls learn of their account stays with them."""
        lock, cause = self.local.lock, self.local.cause
        return bool(lock and lock.by_operator) or bool(cause and blame.concerns_all_keys(cause))

    def has_met(self, fault: Fault) -> bool:
        """Whether it is stopped by the like, after a request of its own."""
        cause = self.local.cause
        return cause is not None and cause.reason == fault.reason and not self.local.second_hand

    def asked(self, hand_backs: int, now: float) -> "LocalBreaker":
        """Take in that a call has come to this worker, after so many hand-backs."""
        if hand_backs < _ENOUGH_HAND_BACKS or self._is_outdone(now):
            return self
        return self.but(alone_until=now + _LATELY)

    def peers(self, listed: int, now: float) -> int:
        return listed if now >= self.alone_until or self._is_outdone(now) else 0

    def stands_aside(self, peers: int, now: float) -> bool:
        own = self.ailment
        if own is None or not own.stands_aside or self.local.roster.is_outage(peers, now):
            return False
        # A probe of this worker's would keep the route from the others.
        return self.local.state is not CLOSED or now < self.next_trial

    def resting(self, now: float) -> "LocalBreaker":
        """After a failure of this worker's, and as it begins a trial."""
        if self.ailment is None:
            return self
        rest = min(max((now - self.ailment.since) / 2, _SHORTEST_REST), _LONGEST_REST)
        return self.but(next_trial=now + rest)

    def _is_outdone(self, now: float) -> bool:
        own = self.ailment
        return own is not None and own.outdone is not None and now - own.outdone < _LATELY

    @property
    def _required(self) -> int:
        return max(self.view.required_streak, self.local.policy.failures)

    def seeing(self, view: Status) -> "LocalBreaker":
        known = self.view
        if view.generation < known.generation and 0 < view.since <= known.since:
            return self  # overtaken by a newer answer
        unchanged = view.generation == known.generation and (
            view.since == known.since or view.generation == 0
        )
        if unchanged:
            local = self.local.but(roster=self._roster_in(view))
            if view.next_probe != known.next_probe and local.state is view.state is OPEN:
                local = local.but(next_probe=min(local.next_probe, view.next_probe or 0.0))
            seen = self.but(view=view, local=local)
            # One more failure now would prove the trouble to be this worker's own.
            was, own = self.ailment, seen.ailment
            is_ripe = was and own and was.outdone is None and own.outdone is not None
            return seen.but(next_trial=0.0) if is_ripe else seen
        began = view.outage_began
        local = Breaker(
            policy=self.local.policy,
            state=OPEN if view.state is HALF_OPEN else view.state,
            generation=self.local.generation + 1,
            latencies=self.local.latencies,
            suspicion=self.local.suspicion.afresh(),
            roster=self._roster_in(view),
            cause=view.cause,
            second_hand=view.second_hand,
            next_probe=view.next_probe or 0.0,
            lock=view.lock,
            probing=None if began is None else Ledger(budget=Budget(), began=began),
        )
        return self.but(view=view, local=local, next_trial=0.0, alone_until=0.0)

    def _roster_in(self, view: Status) -> Roster:
        """The view knows the other workers better, and this worker knows itself."""
        shared, own = Roster(ailing=view.ailing), self.ailment
        if own is not None and (seen := shared.of(self.worker)) and seen.last >= own.since:
            own = own.but(outdone=seen.outdone)
        return Roster(ailing=(*shared.without(self.worker), *filter(None, [own])))

    def ticked(self, now: float) -> "LocalBreaker":
        local = machine.tick(self.local, now)
        return self if local is self.local else self.but(local=local)

    def refusal(self, now: float) -> Fault | None:
        """Why a call may not go. None also where it may go as the probe."""
        local = self.local
        if local.state is CLOSED or local.probe_is_due(now):
            return None
        cause = f": {local.cause.reason}" if local.cause else ""
        if local.state is LOCKED_OUT:
            return Fault.of("locked_out", f"{self.view.name} is locked out{cause}")
        probing = HALF_OPEN in (local.state, self.view.state)
        throttled = local.cause is not None and local.cause.reason == "throttled"
        return Fault.of(
            "paused" if throttled else "breaker_open",
            f"{self.view.name} is open{cause}",
            None if probing else round(local.next_probe - now, 3),
        )

    @property
    def enforces(self) -> bool:
        lock = self.local.lock
        return not self.local.policy.shadow or (lock is not None and lock.by_operator)

    def leased(self, lease_id: str, seconds: float, now: float) -> "LocalBreaker":
        if self.local.lease == lease_id:
            return self
        due = self.local.but(next_probe=now)
        return self.but(local=machine.lease(due, lease_id, seconds, now))

    def denied(self, lease_id: str, now: float) -> "LocalBreaker":
        """Another worker has the probe, or clocks differ: ask again shortly."""
        if self.local.lease != lease_id:
            return self
        return self.but(local=self.local.but(next_probe=now + _ASK_AGAIN))

    def recording(self, sample: Sample, now: float) -> "LocalBreaker":
        local = machine.record(self.local, sample, now, required=self._required)
        return self.but(local=local).resting(now)


def divided(sample: Sample, key: str, route: LocalBreaker, now: float) -> tuple[Sample, Sample]:
    """A keyed attempt, as the breaker of its key and that of its whole route should see it."""
    # To the route, all of a key's workflows are one caller.
    fault, for_route = sample.fault, sample.but(key=key, caller=sample.caller and key)
    if fault is None:
        return sample, for_route
    uncounted = sample.but(fault=fault.but(outcome=Outcome.REFUSED), argument=None)
    if sample.argument is None and not blame.concerns_all_keys(fault):
        return sample, uncounted
    informed = route.recording(for_route, now).local
    if machine.is_the_workers_own(informed, sample, now):
        return uncounted, for_route
    if blame.may_be_the_workers(fault):
        return sample.but(worker=None, peers=0), for_route  # which workers ail is for the route
    return sample, for_route
