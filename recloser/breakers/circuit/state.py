"""What a breaker's workflow stores, and the batches that relays send it.

The state is one value, so that it crosses continue-as-new whole.
"""

from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import Field

from recloser.breakers.base.budget import Ledger
from recloser.breakers.base.faults import Fault
from recloser.breakers.base.values import LONGEST, Frozen
from recloser.breakers.circuit import machine
from recloser.breakers.circuit.alerts.incidents import Alert, Grouping, Incident
from recloser.breakers.circuit.alerts.notices import Notices
from recloser.breakers.circuit.alerts.outbox import Outbox
from recloser.breakers.circuit.keys import KeyCounts, with_successes
from recloser.breakers.circuit.machine import Breaker, Sample
from recloser.breakers.circuit.outages import KEPT_OUTAGES, Outage, Totals
from recloser.breakers.circuit.providers.letters import Directive, Letter, Report
from recloser.breakers.circuit.providers.sharing import Member, Upstream
from recloser.breakers.circuit.status import Identity, Order, State, Status
from recloser.breakers.circuit.tripping import BreakerPolicy
from recloser.breakers.circuit.wake_queue import Waiter, WakeQueue

_KEPT_SENDERS = 500
_STREAK_KEPT = 29 * 86400.0
OUTAGES_KEPT_FOR = 15 * 86400.0
# Workers send their counts of the calls that they spared within this time.
_LATE_COUNTS = 15.0


class Batch(Frozen):
    """A sender numbers its batches and sends them one at a time, so a resend counts once."""

    version: int = 1
    sender: str
    number: int
    identity: Identity


class BreakerBatch(Batch):
    policy: BreakerPolicy
    samples: tuple[Sample, ...] = ()
    totals: Totals = Totals()
    unparked: tuple[str, ...] = ()
    # Format 1 had none of the rest. Only a model's route has an upstream.
    keeps_outages: bool = False
    upstream: Upstream | None = None
    # To a whole route: its keys' successes. To a key: how many came long before the samples.
    keys: dict[str, int] = Field(default_factory=dict)
    earlier: int = 0
    # Calls refused by this breaker, or by those of other routes that leave the probe to it.
    waiting: int = 0


class LeaseRequest(Frozen):
    version: int = 1
    id: str
    seconds: float = Field(gt=0, le=2 * LONGEST)
    generation: int


class Handover(Frozen):
    """What a run that Temporal's Reset began takes over from the run that it replaced."""

    version: int = 1
    status: Status | None
    # Orders that the replaced run was sent, but never saw.
    unheard: tuple[Order, ...]
    # How many of this run's orders are only copies, from before the Reset.
    copied: int


class ControlState(Frozen):
    version: int = 1
    identity: Identity
    senders: dict[str, int] = Field(default_factory=dict)
    incident: Incident = Incident()
    outbox: Outbox = Outbox()
    letters: tuple[Letter, ...] = ()
    last_used: float = 0.0
    retire_after: float = 86400.0

    @property
    def status(self) -> Status:
        raise NotImplementedError

    @property
    def alarms(self) -> dict[str, float | None]:
        """When there is next something to do, by the summary of the timer that waits for it."""
        return {
            "Alert if the outage lasts": self.incident.alarm(self.status),
            "Retire if still idle": self.retires_at,
        }

    @property
    def holds_nothing_of_note(self) -> bool:
        return self.status.state is State.CLOSED and not (self.outbox.alerts or self.letters)

    @property
    def retires_at(self) -> float | None:
        return self.last_used + self.retire_after if self.holds_nothing_of_note else None

    def obey(self, order: Order, now: float) -> Self:
        raise NotImplementedError

    def resuming(self, status: Status) -> Self:
        """Go on from the state that another run showed, and has announced."""
        return self.but(incident=Incident.resumed(status), outbox=Outbox(), letters=())

    def tick(self, now: float) -> Self:
        incident, alert = self.incident.update(self.status, now)
        return self.but(incident=incident).posting([alert] if alert else [])

    def posting(self, alerts: Sequence[Alert]) -> Self:
        return self.but(outbox=self.outbox.adding(alerts)) if alerts else self

    def sending(self, letters: Iterable[Letter]) -> Self:
        return self.but(letters=(*self.letters, *letters))

    def _accepting(self, batch: Batch, now: float) -> Self | None:
        if batch.number <= self.senders.get(batch.sender, -1):
            return None
        others = [entry for entry in self.senders.items() if entry[0] != batch.sender]
        senders = dict([*others[-_KEPT_SENDERS:], (batch.sender, batch.number)])
        return self.but(senders=senders, identity=batch.identity, last_used=now)


class BreakerState(ControlState):
    breaker: Breaker = Breaker()
    totals: Totals = Totals()
    # The totals before the latest run of failures began.
    calm_totals: Totals = Totals()
    waves: WakeQueue = WakeQueue()
    grouping: Grouping = Grouping()
    notices: Notices = Notices()
    first_failure: float | None = None
    # The latest is last, and may not have ended.
    outages: tuple[Outage, ...] = ()
    keeps_outages: bool = False
    upstream: Upstream | None = None
    # How it stood when its provider last heard; None if the provider waits for an answer.
    reported: str | None = ""
    # The provider tells of this incident, together with its other routes'.
    is_relayed: bool = False
    keys: KeyCounts = Field(default_factory=dict)

    @property
    def status(self) -> Status:
        breaker = self.breaker
        return Status.of(self.identity).but(
            state=breaker.state,
            since=breaker.since,
            outage_began=breaker.probing.began if breaker.probing else None,
            cause=breaker.cause,
            next_probe=breaker.next_probe if breaker.state in ("open", "half_open") else None,
            lock=breaker.lock,
            shadow=breaker.policy.shadow,
            totals=self.totals,
            outage=self.totals.plus(self.calm_totals, -1) if breaker.probing else None,
            parked=len(self.waves.waiters),
            usual_latency=breaker.usual_latency,
            streak=breaker.evidence.streak,
            required_streak=breaker.evidence.required_streak(breaker.policy),
            is_suspected=breaker.suspicion.evidence.streak > 0,
            ailing=breaker.roster.ailing,
            generation=breaker.generation,
            changes=breaker.changes,
            second_hand=breaker.second_hand,
            counted_keys=len(self.keys),
            incidents=self.outages[::-1],
        )

    @property
    def alarms(self) -> dict[str, float | None]:
        ending = "End the probe's lease" if self.breaker.lease else "End the lock-out"
        return super().alarms | {
            ending: self.breaker.alarm,
            "Send the keys' alerts as one": self.grouping.alarm,
            "Wake parked calls": self.waves.alarm(self.breaker),
        }

    @property
    def holds_nothing_of_note(self) -> bool:
        return super().holds_nothing_of_note and not (self.waves.waiters or self.grouping.waiting)

    @property
    def retires_at(self) -> float | None:
        idle = super().retires_at
        if idle is not None and self.keeps_outages and self.outages:
            idle = max(idle, (self.outages[-1].ended or 0.0) + OUTAGES_KEPT_FOR)
        # A streak counts however slowly it comes, but an abandoned key must not stay for ever.
        return idle + _STREAK_KEPT if idle is not None and self.breaker.evidence.streak else idle

    def take(self, batch: BreakerBatch, now: float) -> Self:
        state = self._accepting(batch, now)
        if state is None:
            return self
        state = state._calmed()
        if batch.keeps_outages:  # in a roll-out, a batch of format 1 must undo neither
            state = state.but(keeps_outages=True, upstream=batch.upstream)
        if state.first_failure is None:
            current = (s for s in batch.samples if s.generation == self.breaker.generation)
            times = (s.at for s in current if s.fault and s.fault.counts_against_breaker)
            state = state.but(first_failure=min(times, default=None))
        state = state.but(keys=with_successes(state.keys, batch.keys, now))
        evidence = state.breaker.evidence.after(batch.earlier)
        breaker = state.breaker.but(policy=batch.policy, evidence=evidence)
        breaker = machine.hasten(breaker, batch.waiting)
        for sample in batch.samples:
            breaker = machine.record(breaker, sample, now)
        waves = state.waves.without(batch.unparked) if batch.unparked else state.waves
        state = state.but(breaker=breaker, totals=state.totals.plus(batch.totals), waves=waves)
        last = self.outages[-1] if self.outages else None
        if last and last.ended and now < last.ended + _LATE_COUNTS and not breaker.probing:
            late = last.costing(Totals(refused=batch.totals.refused))
            return state.but(outages=(*self.outages[:-1], late))
        return state

    def follow(self, directive: Directive, now: float) -> Self:
        state = self.but(upstream=self.upstream or directive.upstream, keeps_outages=True)
        order, other, breaker = directive.order, directive.witness, self.breaker
        if directive.alert is not None:
            return state.posting([directive.alert])
        state = state.but(reported=None)
        if order is not None and not (order.is_echo and breaker.lock):
            return state.obey(order, now)
        if other is None or other.cause is None or breaker.state is not State.CLOSED:
            return state
        if max(breaker.since, breaker.evidence.last_success) > other.began:
            return state
        breaker = machine.heed(breaker, other.cause, other.next_probe, now)
        return state._calmed().but(breaker=breaker, last_used=now)

    def group(self, alert: Alert, now: float) -> Self:
        route_name = self.identity.name if self.keeps_outages else None
        return self.but(grouping=self.grouping.add(alert, now, route_name))

    def obey(self, order: Order, now: float) -> Self:
        calm = self.calm_totals if self.breaker.probing else self.totals
        breaker = machine.obey(self.breaker, order, now)
        first = self.first_failure if self.breaker.probing else None
        return self.but(breaker=breaker, calm_totals=calm, first_failure=first, last_used=now)

    def resuming(self, status: Status) -> Self:
        policy, began = self.breaker.policy.but(shadow=status.shadow), status.outage_began
        breaker = Breaker.resumed(status).but(
            policy=policy,
            next_probe=status.next_probe or 0.0,
            probing=None if began is None else Ledger(budget=policy.recovery, began=began),
        )
        calm = status.totals.plus(status.outage or Totals(), -1)
        state = super().resuming(status)
        return state.but(breaker=breaker, totals=status.totals, calm_totals=calm)

    def tick(self, now: float) -> Self:
        grouping, alerts = self.grouping.flush(self.identity.name, now)
        breaker = machine.tick(self.breaker, now)
        notices, alerts = self.notices.update(self.identity, breaker, alerts, now)
        state = self.but(breaker=breaker, grouping=grouping, notices=notices)
        state = state.posting(alerts)._recording()
        incident, alert = self.incident.update(state.status, now)
        return state.but(incident=incident)._reporting(
            alert, is_first=self.incident.told == "closed"
        )

    def _calmed(self) -> Self:
        is_calm = self.breaker.state is State.CLOSED and not self.breaker.evidence.streak
        return self.but(calm_totals=self.totals, first_failure=None) if is_calm else self

    def _recording(self) -> Self:
        breaker, past = self.breaker, [each for each in self.outages if each.ended is not None]
        if len(past) < len(self.outages):
            outage = self.outages[-1].but(calls=0, wasted_usd=0.0)
        elif breaker.probing is not None:
            outage = Outage(
                cause=breaker.cause or Fault.of("locked_out"),
                began=min(breaker.probing.began, self.first_failure or breaker.probing.began),
                guards=(self.identity.guard,),
                routes=(self.identity.route,),
                is_covered=self.identity.is_covered,
            )
        else:
            return self
        outage = outage.costing(self.totals.plus(self.calm_totals, -1))
        outage = outage.but(ended=None if breaker.probing else breaker.since)
        return self.but(outages=(*past, outage)[-KEPT_OUTAGES:])

    def _reporting(self, alert: Alert | None, *, is_first: bool) -> Self:
        """Tell the provider what has changed, with the alert if its other routes may share that."""
        if self.upstream is None:
            return self.posting([alert] if alert else [])
        breaker, outage = self.breaker, self.outages[-1] if self.outages else None
        member = Member.of(self.identity, self.upstream, breaker)
        # Probes come and go, and a closed breaker has news only in its last outage's late counts.
        state = State.OPEN if breaker.state is State.HALF_OPEN else breaker.state
        standing = f"{state} {self.status.reason} {breaker.second_hand}"
        standing += f" {outage.calls.bit_length() if outage else 0}"  # each time that they double
        if state is State.CLOSED:
            standing = f"{outage.calls}" if outage else ""
        is_shared = member.shared_cause is not None and not member.is_shadow
        is_shared |= bool(breaker.lock and breaker.lock.by_provider)
        # Whoever tells of an incident's beginning tells of its end, so that the names pair.
        is_relayed = self.is_relayed or (alert is not None and is_first and is_shared)
        own, relayed = (None, alert) if is_relayed else (alert, None)
        told = self.but(reported=standing, is_relayed=is_relayed and state is not State.CLOSED)
        if standing != self.reported or relayed is not None:
            was_open = (self.reported or "").startswith(State.OPEN)
            passed = was_open and breaker.changes[-1].event == "probe_passed"
            report = Report(
                member=member.but(state=state),
                outage=outage,
                alert=relayed,
                has_passed_probe=passed,
            )
            told = told.sending([report.letter])
        return told.posting([own] if own else [])

    def release(self, now: float) -> tuple[Self, list[Waiter]]:
        waves, woken = self.waves.release(self.breaker, now)
        return self.but(waves=waves), woken
