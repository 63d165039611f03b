"""What a provider's workflow stores: its routes, and how their breakers stand.

No call reads it. It passes failures and orders on to the routes' breakers, which workers read
anyway, and its own machine only sums them up.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from pydantic import Field

from recloser.breakers.base import names
from recloser.breakers.base.faults import Fault
from recloser.breakers.circuit import blame, machine
from recloser.breakers.circuit.alerts.incidents import Alert
from recloser.breakers.circuit.machine import CLOSED, LOCKED_OUT, OPEN, Machine
from recloser.breakers.circuit.outages import KEPT_OUTAGES, Outage
from recloser.breakers.circuit.providers.letters import Directive, Letter, Report
from recloser.breakers.circuit.providers.sharing import Member, witness
from recloser.breakers.circuit.providers.telling import Telling
from recloser.breakers.circuit.state import OUTAGES_KEPT_FOR, Batch, ControlState
from recloser.breakers.circuit.status import Order, Status

# Workers name their routes this often, and one that none has named for two days is forgotten.
ROLL_CALL = 3600.0
_FORGOTTEN = 2 * 86400.0
# More tenants' breakers than this are left to themselves, so that the state fits a payload.
_MOST_KEYED = 300


class ProviderBatch(Batch):
    members: tuple[Member, ...]
    # A mark of where this worker sends alerts, if anywhere. Each audience is told once.
    audience: str = ""


class ProviderState(ControlState):
    retire_after: float = OUTAGES_KEPT_FOR
    summary: Machine = Machine()
    # By their breakers' names. A key's breaker is here only while it is not closed.
    members: dict[str, Member] = Field(default_factory=dict)
    named: dict[str, float] = Field(default_factory=dict)
    audiences: dict[str, str] = Field(default_factory=dict)
    tellings: tuple[Telling, ...] = ()
    outages: tuple[Outage, ...] = ()

    @property
    def status(self) -> Status:
        ongoing = [each.outage for each in self.tellings if each.first.identity.key is None]
        # A route that opens and then locks out is told of twice.
        incidents = sorted(dict.fromkeys([*self.outages, *ongoing]), key=lambda each: each.began)
        routes = sorted(self.members.items(), key=lambda each: (each[1].state is CLOSED, each[0]))
        return Status.of(self.identity).but(
            **dict(self.summary),
            incidents=tuple(incidents[::-1]),
            routes={name: _condition(member) for name, member in routes},
        )

    @property
    def alarms(self) -> dict[str, float | None]:
        due = min((each.due for each in self.tellings if each.due is not None), default=None)
        return {
            "Send the routes' alerts as one": due,
            "End the lock-out": self.summary.alarm,
            "Retire if still idle": self.retires_at,
        }

    @property
    def holds_nothing_of_note(self) -> bool:
        return super().holds_nothing_of_note and not self.tellings

    def take(self, batch: ProviderBatch, now: float) -> Self:
        state = self._accepting(batch, now)
        if state is None:
            return self
        given = {each.identity.name: each for each in batch.members}
        named = {n: at for n, at in state.named.items() if now < at + _FORGOTTEN}
        named |= dict.fromkeys(given, now)
        members = {n: e for n, e in state.members.items() if n in named or e.state is not CLOSED}
        new = [each for name, each in given.items() if name not in members]
        members |= {n: members.get(n, e).but(upstream=e.upstream) for n, e in given.items()}
        told = {each.identity.guard: batch.audience for each in batch.members if batch.audience}
        state = state.but(members=members, named=named, audiences=state.audiences | told)
        if (lock := self.summary.lock) is not None and self.summary.state is LOCKED_OUT:
            left = None if lock.until is None else max(lock.until - now, 0.001)
            order = Order(action="lock_out", duration=left, reason="its provider is locked out")
            return state._ordering(order, new)
        # Each answers with how it stands: one that was terminated has closed without a word.
        asked = (Directive.to(members[name]) for name in given if members[name].state is not CLOSED)
        return state.sending(asked)._spreading(now)

    def hear(self, report: Report, now: float) -> Self:
        member, name = report.member, report.member.identity.name
        members = self.members | {name: member}
        keyed = sum(each.identity.key is not None for each in members.values())
        if member.identity.key is not None and (member.state is CLOSED or keyed > _MOST_KEYED):
            del members[name]
        tellings = tuple(each.hearing(report, now) for each in self.tellings)
        state = self.but(members=members, tellings=tellings, last_used=now)
        if report.alert is not None:
            state = state._gathering(report, report.alert, now)
        was = self.members.get(name)
        if report.has_passed_probe and was is not None and was.shared_cause:
            return state._releasing(member)
        return state._spreading(now) if member.shared_cause else state

    def obey(self, order: Order, now: float) -> Self:
        summary = machine.obey(self.summary, order, now)
        routes = [
            each
            for each in self.members.values()
            # A route's lock-out holds for its keys. A reset also ends the workers' own trips.
            if (each.identity.key is None and order.action != "probe")
            or (each.state is not CLOSED and order.action != "lock_out")
        ]
        state = self.but(summary=summary, last_used=now)._ordering(order, routes)
        if order.action == "probe" and routes:
            changes = (*summary.changes[:-1], summary.changes[-1].but(took_effect=True))
            return state.but(summary=summary.but(changes=changes))
        if order.action == "reset":  # each breaker answers with how it really stands
            closed = {
                n: e.but(state=CLOSED, cause=None, since=now) for n, e in self.members.items()
            }
            return state.but(members=closed)
        return state

    def resuming(self, status: Status) -> Self:
        return self.but(summary=Machine.resumed(status), letters=())

    def tick(self, now: float) -> Self:
        state = self.but(summary=self._summed_up(now), tellings=())
        # By the alerts' ids, as two tellings may end with the same route's.
        letters: dict[str, Letter] = {}
        for telling in self.tellings:
            left, alerts = telling.told(self.identity.name, self._company(telling.first), now)
            letters |= {alert.id: _for_delivery(telling.first, alert) for alert in alerts}
            if left is not None:
                state = state.but(tellings=(*state.tellings, left))
            elif telling.first.identity.key is None:
                state = state.but(outages=(*state.outages, telling.outage)[-KEPT_OUTAGES:])
        return state.sending(letters.values())

    def _summed_up(self, now: float) -> Machine:
        summary, cause = machine.tick(self.summary, now), self._shared_cause
        if summary.state is CLOSED and cause is not None:
            return machine.move(summary, "trip", now, cause.reason, cause=cause)
        if summary.state is OPEN and cause is None:
            return machine.move(summary, "recovered", now)
        return summary.but(cause=cause)

    @property
    def _shared_cause(self) -> Fault | None:
        """What stops an account, or several routes alike, or the last route of such an incident."""
        causes = {
            name: each.shared_cause
            for name, each in self.members.items()
            if each.shared_cause and each.identity.key is None and each.state is not CLOSED
        }
        alike = Counter(cause.reason for cause in causes.values())
        left = {name for each in self.tellings for name in each.still_stopped_together}
        shared = (
            cause
            for name, cause in causes.items()
            if blame.is_the_accounts(cause) or alike[cause.reason] > 1 or name in left
        )
        return next(shared, None)

    def _company(self, member: Member) -> list[str]:
        """The other guards on its account."""
        account, own = member.upstream.account, member.identity.guard
        guards = {e.identity.guard for e in self.members.values() if e.upstream.account == account}
        return sorted(guards - {own})

    def _gathering(self, report: Report, alert: Alert, now: float) -> Self:
        member, name = report.member, report.member.identity.name
        is_awaited = any(name in each.parts for each in self.tellings)
        if alert.kind == "closed" and is_awaited:
            return self
        if alert.kind == "closed" or report.outage is None or len(self.tellings) > _MOST_KEYED:
            return self.sending([_for_delivery(member, alert)])
        what = (alert.reason, member.upstream.account) if alert.kind == "opened" else alert.kind
        topic = repr((what, member.identity.key, self.audiences.get(member.identity.guard)))
        known = next((each for each in self.tellings if each.admits(topic, member, now)), None)
        telling = known or Telling(topic=topic, first=member, opening=alert)
        has_company = bool(self._company(member)) or member.upstream.routes > 1
        others = [each for each in self.tellings if each is not known]
        return self.but(tellings=(*others, telling.joined(name, report.outage, has_company, now)))

    def _spreading(self, now: float) -> Self:
        """Open the routes that others' failures speak for."""
        members = [each for each in self.members.values() if each.identity.key is None]
        if not any(each.shared_cause for each in members):
            return self
        found = [(e, witness(e, members, now)) for e in members if e.state is CLOSED]
        stopped = [(each, other) for each, other in found if other is not None]
        # So that none is told twice. One that stays closed says so.
        told = {e.identity.name: e.but(state=OPEN, is_second_hand=True) for e, _ in stopped}
        letters = (Directive.to(each, witness=other) for each, other in stopped)
        return self.but(members=self.members | told).sending(letters)

    def _releasing(self, healed: Member) -> Self:
        """The same model is back for everyone. Other models may be, so their next call tries."""
        down = [
            each
            for each in self.members.values()
            if each.scope == healed.scope and each.state is OPEN and each.shared_cause
        ]
        other_models = [each for each in down if each.upstream.model != healed.upstream.model]
        doubtful = other_models if any(not e.is_second_hand for e in other_models) else []
        order = Order(action="reset", reason=f"{healed.identity.name} answers again", is_echo=True)
        state = self._ordering(order, [each for each in down if each not in doubtful])
        return state._ordering(order.but(action="probe"), doubtful)

    def _ordering(self, order: Order, members: Iterable[Member]) -> Self:
        order = order.but(by_provider=True, operator=order.operator or self.identity.name)
        return self.sending(Directive.to(each, order=order) for each in members)


def _for_delivery(member: Member, alert: Alert) -> Letter:
    """A route's breaker delivers it, since sinks go by guard. It also groups its keys' alerts."""
    if member.identity.key is None:
        return Directive.to(member, alert=alert)
    route = member.identity.but(key=None)
    return Letter(to=route, signal=names.GROUP_SIGNAL, payload=alert.to_wire())


def _condition(member: Member) -> str:
    return f"{member.state}: {member.cause.reason}" if member.cause else str(member.state)
