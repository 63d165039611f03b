"""A pace's timetable. All times are the server's.

While it is calm, each worker gets a standing share, and needs no round trip. When a share would
not do, attempts get turns, evenly spaced. Whatever is given out counts until a whole span after
it could last be used, and what counts never adds up to more than the pace.

A tenant may have only a few seconds of turns ahead. Its other attempts are told when to ask
again, so that a newcomer never stands behind a whole burst.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from recloser.breakers.base.values import LONGEST, Frozen
from recloser.breakers.limits.limit import ROUNDING, Terms

# A turn that is missed by more than this is lost.
LATE = 0.1
SHARE_SECONDS = 30.0

# Requests take unequal times to arrive, so turns fill only this much of the pace.
_FILL = 0.9
_FIRST_SHARE, _ALL_SHARES = 0.1, 0.5
# A trickle gets a small share that lasts long. Together these fit in what turns leave unfilled.
_SMALL_SHARE, _ALL_SMALL_SHARES, _SMALL_SHARE_SECONDS = 0.02, 0.1, 300.0
_SECONDS_AHEAD = 2.0
_MOST_TURNS = 2000
_STEPS_IN_A_SPAN = 50


class Want(Frozen):
    id: str
    tenant: str = ""
    weight: float
    not_before: float = 0.0
    patience: float = LONGEST
    has_waited: bool = False


class Refund(Frozen):
    """What a turn did not use; less than nothing if it used more."""

    id: str
    at: float
    weight: float


class TurnRequest(Frozen):
    holder: str
    wants: tuple[Want, ...] = ()
    refunds: tuple[Refund, ...] = ()
    # The holder has stopped using its share, of which this much still counts.
    recent: float = 0.0
    # In so many seconds, the last attempt that it has already let into the share begins.
    last_in: float = 0.0
    # The holder is stopping, and wants no other share.
    is_last: bool = False


class Turn(Frozen):
    kind: Literal["go", "ask_again", "too_late"]
    at: float


class Timetable(Frozen):
    """Either a share that covers all that was wanted, or a turn for each."""

    now: float
    share: float = 0.0
    lasts: float = SHARE_SECONDS
    turns: tuple[Turn, ...] = ()
    holders: int = 1


class Booking(NamedTuple):
    at: float
    weight: float
    tenant: str


class StandingShare(NamedTuple):
    weight: float
    until: float


def counts_until(at: float, span: float) -> float:
    return at + span + LATE


class Pace(Frozen):
    next_free: float = 0.0
    # What counts, by when it stops counting.
    counted: Mapping[float, float] = {}
    shares: Mapping[str, StandingShare] = {}
    booked: Mapping[str, Booking] = {}
    # For each tenant, the end of its line of attempts that will ask again.
    lines: Mapping[str, float] = {}

    def used(self, now: float) -> float:
        return math.fsum(weight for until, weight in self.counted.items() if until > now)

    def shared(self, now: float) -> float:
        return math.fsum(weight for weight, until in self.shares.values() if until > now)

    def scaled(self, ratio: float) -> "Pace":
        """For a lowered amount, which the shares of stopped workers could otherwise fill."""
        ratio = min(1.0, ratio)
        shares = {
            name: StandingShare(weight * ratio, end) for name, (weight, end) in self.shares.items()
        }
        return self.but(shares=shares)

    def lease(self, request: TurnRequest, terms: Terms, now: float) -> tuple["Pace", Timetable]:
        draft = _Draft(self, terms, now)
        for refund in request.refunds:
            draft.refund(refund)
        share, lasts = draft.share(request)
        turns = () if share else tuple(map(draft.turn, request.wants))
        pace = Pace(**{name: getattr(draft, name) for name in Pace.model_fields})
        holders = max(1, len(pace.shares))
        return pace, Timetable(now=now, share=share, lasts=lasts, turns=turns, holders=holders)


class _Draft:
    """A pace while one request changes it."""

    def __init__(self, pace: Pace, terms: Terms, now: float) -> None:
        self._amount, self._span, self._now = terms.amount, terms.span, now
        self._seconds_each = terms.span / (_FILL * terms.amount)
        self._least = 1.0 if terms.unit == "requests" else 0.0
        self.next_free = max(pace.next_free, now)
        self.counted = {until: weight for until, weight in pace.counted.items() if until > now}
        self.shares = {name: each for name, each in pace.shares.items() if each.until > now}
        self.booked = {id: each for id, each in pace.booked.items() if each.at > now}
        self.lines = {tenant: end for tenant, end in pace.lines.items() if end > now}

    def refund(self, refund: Refund) -> None:
        self.booked.pop(refund.id, None)
        self._count(refund.at, -refund.weight)
        self.next_free = max(self._now, self.next_free - refund.weight * self._seconds_each)

    def share(self, request: TurnRequest) -> tuple[float, float]:
        """Its weight and seconds. A holder that gets none is still listed, so all are counted."""
        last = self.shares.pop(request.holder, StandingShare(0.0, 0.0))
        if request.is_last:
            self._count(self._now + request.last_in, request.recent if last.weight else 0.0)
            return 0.0, 0.0
        others = math.fsum(each.weight for each in self.shares.values())
        room = (
            min(_ALL_SHARES * self._amount, self._amount - math.fsum(self.counted.values()))
            - others
        )
        needed = request.recent + math.fsum(want.weight for want in request.wants)
        is_calm = not (self.booked or self.lines) and needed <= room
        weight = min(room, max(_FIRST_SHARE * self._amount, 4 * needed)) if is_calm else 0.0
        small, lasts = _SMALL_SHARE * self._amount, SHARE_SECONDS
        is_trickle = 4 * max(needed, self._least) <= small <= weight
        if is_trickle and others + small <= _ALL_SMALL_SHARES * self._amount + ROUNDING:
            weight, lasts = small, _SMALL_SHARE_SECONDS
        if not weight and last.weight:
            self._count(self._now + request.last_in, request.recent)
        until = counts_until(self._now + lasts, self._span)
        self.shares[request.holder] = StandingShare(weight, until)
        return weight, lasts

    def turn(self, want: Want) -> Turn:
        if (held := self.booked.get(want.id)) is not None:
            if held.at + LATE / 2 >= want.not_before:
                return Turn(kind="go", at=held.at)
            self.refund(Refund(id=want.id, at=held.at, weight=held.weight))
        seconds = want.weight * self._seconds_each
        own = [each for each in self.booked.values() if each.tenant == want.tenant]
        ahead = math.fsum(each.weight for each in own) * self._seconds_each
        line = self.lines.get(want.tenant, 0.0)
        is_behind = ahead >= _SECONDS_AHEAD or line > self.next_free
        if want.has_waited:
            is_behind, line = ahead >= 2 * _SECONDS_AHEAD, 0.0
        if is_behind or len(self.booked) >= _MOST_TURNS:
            turn = Turn(kind="ask_again", at=max(line, self.next_free))
        else:
            turn = Turn(kind="go", at=self._room_for(want))
        if turn.at - self._now > want.patience:
            return turn.but(kind="too_late")
        if turn.kind == "go":
            self.booked[want.id] = Booking(turn.at, want.weight, want.tenant)
            self._count(turn.at, want.weight)
            # Time that another pace makes it wait stays free for other attempts.
            self.next_free = (turn.at if turn.at > want.not_before else self.next_free) + seconds
        elif not want.has_waited:
            self.lines[want.tenant] = turn.at + seconds
        return turn

    def _room_for(self, want: Want) -> float:
        at = max(self.next_free, want.not_before)
        ends: Sequence[tuple[float, float]] = sorted(
            [*self.counted.items(), *((until, weight) for weight, until in self.shares.values())]
        )
        excess = want.weight + math.fsum(weight for _, weight in ends) - self._amount
        for until, weight in ends:
            if excess <= ROUNDING:
                break
            at, excess = max(at, until), excess - weight
        return at

    def _count(self, at: float, weight: float) -> None:
        step = self._span / _STEPS_IN_A_SPAN
        until = math.ceil(counts_until(at, self._span) / step) * step
        if until > self._now:
            self.counted[until] = max(0.0, self.counted.get(until, 0.0) + weight)
