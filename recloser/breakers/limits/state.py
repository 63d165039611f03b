"""What a limit's workflow stores, what workers ask of it, and what it shows operators."""

from collections import Counter
from collections.abc import Mapping

from recloser.breakers.base import names
from recloser.breakers.base.text import brief
from recloser.breakers.base.values import Frozen, LimitError, amount
from recloser.breakers.circuit.alerts.incidents import Alert, alert_id
from recloser.breakers.circuit.alerts.outbox import Outbox
from recloser.breakers.circuit.outages import moment
from recloser.breakers.circuit.wake_queue import Waiter
from recloser.breakers.limits.cap import Cap, Slice, SliceRequest
from recloser.breakers.limits.limit import ROUNDING, Terms, Unit
from recloser.breakers.limits.pace import Pace, Timetable, TurnRequest
from recloser.breakers.scorecard.spenders import most_of
from recloser.breakers.task.records import Acknowledgement

# The type of the error with which a run that Temporal's Reset began turns a request down.
REWOUND = "Rewound"

_NAMED_SPENDERS = 20
_MOST_WAITERS = 4000
_WAVE, _BETWEEN_WAVES = 200, 1.0
# A call that was refused just before there was room again may park just after.
_ON_ITS_WAY = 10.0
_IDLE = 86400.0


class Request(Frozen):
    version: int = 1
    terms: Terms
    # How long its worker has run. The terms of the latest deploy hold, whatever the clocks say.
    uptime: float = 0.0
    spenders: Mapping[str, float] = {}
    slice: SliceRequest | None = None
    turns: TurnRequest | None = None
    # The account in the last answer that this worker had.
    heard: Cap | None = None


class Answer(Frozen):
    """Neither part is given to a worker whose limit is of another kind by now."""

    version: int = 1
    terms: Terms
    slice: Slice | None = None
    turns: Timetable | None = None
    account: Cap | None = None


class LimitStatus(Frozen):
    """A limit as operators see it. `held` is what workers may spend without asking again."""

    version: int = 1
    name: str
    key: str | None
    unit: Unit
    amount: float
    per: float | str | None
    used: float
    held: float
    left: float
    turns_at: float | None
    is_raised: bool
    spenders: dict[str, float]
    parked: int

    @property
    def terms(self) -> Terms:
        return Terms.model_validate(self.model_dump())


class LimitState(Frozen):
    version: int = 1
    declared: Terms
    deployed: float = 0.0
    raised_to: float | None = None
    cap: Cap = Cap()
    pace: Pace = Pace()
    spenders: Mapping[str, float] = {}
    # The highest percentage that operators have been alerted to.
    told: int = 0
    outbox: Outbox = Outbox()
    orders: tuple[Acknowledgement, ...] = ()
    waiters: tuple[Waiter, ...] = ()
    # When there was last new room, and when the next parked calls are woken to use it.
    opened: float = 0.0
    wakes_at: float | None = None
    last_used: float = 0.0

    @property
    def terms(self) -> Terms:
        return self.declared.but(amount=self.raised_to) if self.raised_to else self.declared

    @property
    def retires_at(self) -> float | None:
        """A run that ends leaves its count in its memo, but Temporal keeps that only so long."""
        is_needed = self.outbox.alerts or (self.raised_to and self.declared.span)
        counts_until = (self.cap.ends or 0.0) if self.cap.granted or self.raised_to else 0.0
        return None if is_needed else max(self.last_used + _IDLE, counts_until)

    @property
    def alarms(self) -> dict[str, float | None]:
        return {
            "Begin the next period": self.cap.ends,
            "Wake parked calls": self.wakes_at,
            "Retire if still idle": self.retires_at,
        }

    def for_memo(self) -> "LimitState":
        """All that a run needs to go on from one that was terminated."""
        return self.but(waiters=(), pace=self.pace.but(booked={}, lines={}))

    def status(self, now: float) -> LimitStatus:
        state = self.tick(now)
        terms, cap = state.terms, state.cap
        used = state.pace.used(now) if terms.span else cap.used
        held = state.pace.shared(now) if terms.span else cap.granted - used
        return LimitStatus(
            **terms.model_dump(exclude={"name", "owner"}),
            name=names.keyed_name(terms.name, terms.key),
            used=used,
            held=held,
            left=max(0.0, terms.amount - used),
            turns_at=cap.ends,
            is_raised=state.raised_to is not None,
            spenders=dict(Counter(state.spenders).most_common()),
            parked=len(state.waiters),
        )

    def tick(self, now: float) -> "LimitState":
        if self.cap.ends is None:
            return self.but(cap=self.cap.but(ends=self.declared.turns_at(now)))
        return self._afresh(now) if now >= self.cap.ends else self

    def answer(self, request: Request, now: float) -> tuple["LimitState", Answer]:
        state = self.tick(now)._deploying(request, now).but(last_used=now)
        terms = state.terms
        answer = Answer(terms=terms)
        if _kind(request.terms) != _kind(terms):
            return state, answer
        if request.turns is not None:
            pace, timetable = state.pace.lease(request.turns, terms, now)
            return state.but(pace=pace)._crediting(request), answer.but(turns=timetable)
        assert request.slice is not None
        cap, slice = state.cap.restored(request.heard).lease(request.slice, terms.amount, now)
        if request.slice.period in (None, cap.period):
            state = state._crediting(request)
        state = state.but(cap=cap)._alerting(now, is_refusing=slice.outlook == "full")
        return state, answer.but(slice=slice, account=cap)

    def obey(self, payload: object, now: float) -> "LimitState":
        """Raise the amount to whatever was typed into "Send a Signal"."""
        state = self.tick(now)
        terms, fields = state.terms, payload if isinstance(payload, dict) else {"amount": payload}
        try:
            wanted = amount(fields.get(terms.unit, fields.get("amount")), terms.unit)
            took_effect = wanted > terms.amount
            message = f"no effect, as it is {terms.allowance} already"
        except (LimitError, OverflowError):
            took_effect, message = False, f'send the new amount, such as {{"{terms.unit}": 100}}'
        if took_effect:
            state = state.but(raised_to=wanted, last_used=now)._widened(now)
            message = f"raised to {state.terms.allowance}"
            for name, joint in (("operator", " by "), ("reason", ": ")):
                message += f"{joint}{brief(fields[name], 100)}" if fields.get(name) else ""
        id = brief(fields.get("id", ""), 40)
        order = Acknowledgement(order=id, took_effect=took_effect, message=message)
        return state.but(orders=(*state.orders, order)[-5:])

    def parking(self, waiter: Waiter, now: float) -> "LimitState":
        waiters = {each.id: each for each in (*self.waiters, waiter) if each.until > now}
        state = self.but(waiters=tuple(waiters.values())[-_MOST_WAITERS:])
        is_late = now < self.opened + _ON_ITS_WAY and self.wakes_at is None
        return state.but(wakes_at=now + _BETWEEN_WAVES) if is_late else state

    def release(self, now: float) -> tuple["LimitState", tuple[Waiter, ...]]:
        if self.wakes_at is None or now < self.wakes_at:
            return self, ()
        rest = self.waiters[_WAVE:]
        state = self.but(waiters=rest, wakes_at=now + _BETWEEN_WAVES if rest else None)
        return state, self.waiters[:_WAVE]

    def _deploying(self, request: Request, now: float) -> "LimitState":
        old, new, deployed = self.declared, request.terms, now - request.uptime
        if new.owner is not None:  # a task's budget can only be raised
            return self.but(declared=new) if new.amount > old.amount else self
        if deployed < self.deployed:
            return self
        state = self.but(declared=new, deployed=deployed)
        if new == old:
            return state
        if _kind(new) != _kind(old):
            return state.but(pace=Pace())._afresh(now)
        cap, pace = self.cap.but(ends=new.turns_at(now)), self.pace.scaled(new.amount / old.amount)
        return state.but(raised_to=None, cap=cap, pace=pace)._widened(now)

    def _afresh(self, now: float) -> "LimitState":
        cap = Cap(period=self.cap.period + 1, ends=self.declared.turns_at(now))
        return self.but(cap=cap, raised_to=None, spenders={})._widened(now)

    def _widened(self, now: float) -> "LimitState":
        told = min(self.told, self._percentage(is_refusing=False))
        return self.but(told=told, opened=now, wakes_at=now + _BETWEEN_WAVES)

    def _crediting(self, request: Request) -> "LimitState":
        spenders = Counter(self.spenders) + Counter(request.spenders)
        return self.but(spenders=most_of(spenders, _NAMED_SPENDERS))

    def _percentage(self, *, is_refusing: bool) -> int:
        """A cap is spent once it refuses, unless that speaks only of one huge attempt."""
        amount, used = self.terms.amount, self.cap.used + ROUNDING
        if used >= amount or (is_refusing and self.cap.granted >= amount / 2):
            return 100
        return 80 if used >= 0.8 * amount else 0

    def _alerting(self, now: float, *, is_refusing: bool) -> "LimitState":
        reached = self._percentage(is_refusing=is_refusing)
        if reached <= self.told or self.declared.owner is not None:
            return self
        passed = {self._percentage(is_refusing=False), reached} - {0, self.told}
        alerts = [self._alert(percentage, now) for percentage in sorted(passed)]
        return self.but(told=reached, outbox=self.outbox.adding(alerts))

    def _alert(self, percentage: int, now: float) -> Alert:
        terms, status = self.terms, self.status(now)
        news = "is spent, and refuses calls" if percentage == 100 else f"has reached {percentage}%"
        return Alert(
            id=alert_id(status.name, self.cap.ends, terms.amount, percentage),
            kind="limit",
            name=status.name,
            guard=names.TASKS,
            at=now,
            reason=f"limit_{percentage}",
            text=f"{brief(terms.title)} {news}: {terms.figure(status.used)} is used. "
            f"It turns at {moment(self.cap.ends or now)}. "
            f"To allow more: recloser raise-limit {status.name} AMOUNT",
            keys=() if terms.key is None else (terms.key[:100],),
        )


def _kind(terms: Terms) -> tuple[Unit, bool]:
    return terms.unit, bool(terms.span)
