"""Alerts: one when an incident begins, one if it locks out, one when it ends."""

import hashlib
from operator import not_
from typing import Literal, TypeAlias

from pydantic import Field

from recloser.breakers.base.faults import FailureClass
from recloser.breakers.base.names import GATE_ROUTE
from recloser.breakers.base.remedies import remedy
from recloser.breakers.base.values import Frozen
from recloser.breakers.circuit.machine import RELAPSE
from recloser.breakers.circuit.outages import moment
from recloser.breakers.circuit.status import State, Status

Kind: TypeAlias = Literal[
    "opened",
    "locked_out",
    "closed",
    "falling_back",
    "recovered",
    "worker_aside",
    "worker_back",
    "task",
    "limit",
    "report",
]

_THROTTLING_GRACE = 60.0
_GATHER = 5.0
_GROUP_INTERVAL = 60.0
_NAMED_KEYS = 20
_MOST_ALONE = 300
_BY_OPERATOR = ("reset", "lock_lifted")


class Alert(Frozen):
    """Something an operator should know. It may be delivered twice; `id` is the same then."""

    version: int = 1
    id: str
    kind: Kind
    name: str
    guard: str
    at: float
    reason: str = ""
    text: str
    # Where alerts for many keys of one route are grouped: how many, and the first of them.
    count: int = 1
    keys: tuple[str, ...] = ()
    # Where it is a provider's: every guard that it concerns.
    guards: tuple[str, ...] = ()
    # Where it is a task's: the marks of the app that ran it, by which its sinks are found.
    app: tuple[str, ...] = Field(default=(), exclude_if=not_)


def alert_id(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


class Incident(Frozen):
    """What operators have been told."""

    told: Literal["closed", "opened", "locked_out"] = "closed"
    # A relapse is the same incident, and is announced only if it lasts until then.
    quiet_until: float = 0.0
    reason: str = ""
    # When the latest incident that was announced ended.
    ended: float = 0.0

    @classmethod
    def resumed(cls, status: Status) -> "Incident":
        """An earlier run has announced this state."""
        if status.state is State.CLOSED:
            return cls()
        reason = status.cause.reason if status.cause else ""
        return cls(told="locked_out" if status.lock else "opened", reason=reason)

    def covers(self, since: float) -> bool:
        """Whether operators have been told of trouble at that time or after."""
        return self.told != "closed" or self.ended >= since

    def alarm(self, status: Status) -> float | None:
        """When an outage that is not yet announced will have to be."""
        if self.told != "closed" or status.state is State.CLOSED:
            return None
        cause = status.cause
        if cause and cause.failure_class is FailureClass.PERSISTENT and cause.reason != self.reason:
            return 0.0  # no relapse, but new trouble that only a person can mend
        if cause is None or cause.reason != "throttled":
            return self.quiet_until
        lasting = (status.outage_began or status.since) + _THROTTLING_GRACE
        # With no traffic, a breaker stays open after the throttling has ended.
        known_to_last = status.state is State.OPEN and (status.next_probe or 0.0) >= lasting
        return max(self.quiet_until, lasting) if known_to_last else None

    def update(self, status: Status, now: float) -> tuple["Incident", Alert | None]:
        if status.state is State.CLOSED:
            # After an operator has ended it, a new failure is news.
            was_reset = bool(status.changes) and status.changes[-1].event in _BY_OPERATOR
            if self.told == "closed":
                return Incident(ended=self.ended) if was_reset else self, None
            ended = Incident(quiet_until=0.0 if was_reset else now + RELAPSE, reason=self.reason)
            return ended.but(ended=now), _alert("closed", status, now)
        if status.state is State.LOCKED_OUT and self.told != "locked_out":
            return self.but(told="locked_out"), _alert("locked_out", status, now)
        alarm = self.alarm(status)
        if alarm is not None and now >= alarm:
            alert = _alert("opened", status, now)
            return self.but(told="opened", reason=alert.reason), alert
        return self, None


def _alert(kind: Kind, status: Status, now: float) -> Alert:
    sentences = [f"{status.name} {kind.replace('_', ' ')} at {moment(status.since)}"]
    change = next((each for each in reversed(status.changes) if each.took_effect), None)
    if change is not None:
        by = f" by {change.operator}" if change.operator else ""
        sentences[0] += f" ({change.event.replace('_', ' ')}{by}"
        sentences[0] += f": {change.why})" if change.why else ")"
    if status.cause is not None:
        sentences.append(f"Cause: {status.cause.reason}, {status.cause.message.rstrip('.')}")
    if kind == "closed" and status.incidents:
        sentences.append(f"It was {status.incidents[0].summary}")
    if status.shadow:
        sentences.append("It is in shadow mode")
    elif kind != "closed" and status.instead:
        sentences.append(f"Callers get {status.callers_get}")
    if kind != "closed" and status.cause is not None and status.route != GATE_ROUTE:
        sentences.append(f"What to do: {remedy(status.cause)}")
    return Alert(
        id=alert_id(status.name, kind, status.since),
        kind=kind,
        name=status.name,
        guard=status.guard,
        at=now,
        reason=status.cause.reason if status.cause else "",
        text=". ".join(sentences) + ".",
        keys=() if status.key is None else (status.key[:100],),
    )


class Grouping(Frozen):
    """The alerts of one route's keys, gathered so that an outage of all of them is one alert."""

    # For each kind, in order of arrival: the alert so far, and when to send it.
    waiting: tuple[tuple[Alert, float], ...] = ()
    last_sent: tuple[tuple[Kind, float], ...] = ()
    seen: tuple[str, ...] = ()
    # Marks of the incidents that were told alone, and have not ended.
    alone: tuple[str, ...] = ()

    @property
    def alarm(self) -> float | None:
        return min((due for _, due in self.waiting), default=None)

    def add(self, alert: Alert, now: float, route_name: str | None = None) -> "Grouping":
        """With `route_name`, which format 1 lacks, a key closes under the name that told of it."""
        if alert.id in self.seen:
            return self
        is_alone = _mark(alert) in _alone_after(self.alone, [each for each, _ in self.waiting])
        if route_name and alert.kind == "closed" and not is_alone:
            alert = alert.but(name=route_name)

        def slot(each: Alert) -> str:
            is_apart = route_name and each.kind == "closed" and each.name != route_name
            return each.id if is_apart else each.kind

        waiting = {slot(each): (each, due) for each, due in self.waiting}
        if slot(alert) in waiting:
            first, due = waiting[slot(alert)]
            keys = (*first.keys, *alert.keys)[:_NAMED_KEYS]
            waiting[slot(alert)] = first.but(count=first.count + 1, keys=keys), due
        else:
            rested = dict(self.last_sent).get(alert.kind, 0.0) + _GROUP_INTERVAL
            # Never before the alerts that came earlier, or an end would precede its beginning.
            due = max(now + _GATHER, rested, *(due for _, due in self.waiting))
            waiting[slot(alert)] = alert, due
        return self.but(waiting=tuple(waiting.values()), seen=(*self.seen, alert.id)[-100:])

    def flush(self, route_name: str, now: float) -> tuple["Grouping", list[Alert]]:
        ready = [alert for alert, due in self.waiting if due <= now]
        if not ready:
            return self, []
        last_sent = dict(self.last_sent) | {alert.kind: now for alert in ready}
        rest = tuple(entry for entry in self.waiting if entry[1] > now)
        grouping = self.but(waiting=rest, last_sent=tuple(last_sent.items()))
        grouping = grouping.but(alone=_alone_after(self.alone, ready))
        return grouping, [_grouped(alert, route_name) for alert in ready]


def _mark(alert: Alert) -> str:
    return alert_id(alert.name, alert.keys)


def _alone_after(alone: tuple[str, ...], alerts: list[Alert]) -> tuple[str, ...]:
    for alert in alerts:
        if alert.count == 1 and alert.kind in ("opened", "locked_out", "closed"):
            alone = tuple(mark for mark in alone if mark != _mark(alert))
            alone += () if alert.kind == "closed" else (_mark(alert),)
    return alone[-_MOST_ALONE:]


def _grouped(alert: Alert, route_name: str) -> Alert:
    if alert.count == 1:
        return alert
    what = alert.kind.replace("_", " ")
    keys = ", ".join(map(repr, alert.keys)) + " and more" * (alert.count > len(alert.keys))
    text = f"{alert.count} keys of {route_name} {what}: {keys}. For the first alone: {alert.text}"
    return alert.but(name=route_name, text=text)
