"""A cap's account for one period. Workers spend only from slices that it has granted them.

The slices never add up to more than the cap, so nothing that happens to a worker can overspend
it. Workers report running totals, so a request that is lost or repeated is harmless.
"""

import math
from collections.abc import Mapping
from typing import Literal

from recloser.breakers.base.values import Frozen
from recloser.breakers.limits.limit import ROUNDING

# A slice covers up to this many more attempts, or twice the last one. It is also a small share
# of what is left, since a killed worker's slice counts as spent.
_ATTEMPTS_AHEAD = 64
_SLICES_IN_WHAT_IS_LEFT = 200
# A worker with more than a small slice reports every second, so a silent one will not soon.
_SILENCE = 5.0
_MOST_HOLDERS = 200


class SliceRequest(Frozen):
    holder: str
    number: int
    # The period that these totals belong to; None before the holder's first slice.
    period: int | None = None
    spent: float = 0.0
    # The holder has already given up whatever it had above this total.
    keeps: float = 0.0
    # What its waiting attempts need together, and what the smallest of them does.
    need: float = 0.0
    least: float = 0.0
    is_last: bool = False


class Slice(Frozen):
    period: int
    granted: float = 0.0
    # With no grant: whether running attempts may yet leave room.
    outlook: Literal["open", "crowded", "full"] = "open"
    # A worker may sit on this much without reporting.
    small: float = 0.0
    ends_in: float | None = None
    # No use shows yet, and no other worker has a slice.
    is_first: bool = False


class Holder(Frozen):
    number: int = 0
    spent: float = 0.0
    ceiling: float = 0.0
    spare: float = 0.0
    seen: float = 0.0


class Cap(Frozen):
    period: int = 0
    ends: float | None = None
    # What holders that have gone took with them.
    settled: float = 0.0
    holders: Mapping[str, Holder] = {}

    @property
    def used(self) -> float:
        return self.settled + math.fsum(each.spent for each in self.holders.values())

    @property
    def granted(self) -> float:
        return self.settled + math.fsum(each.ceiling for each in self.holders.values())

    def is_full(self, amount: float, need: float, now: float) -> bool:
        """Whether `need` would not fit even if the running attempts cost nothing."""
        return self._gone(now) + need > amount + ROUNDING

    def room(self, amount: float) -> float:
        """What would be left, as of the latest report, if the running attempts cost nothing."""
        return amount - self._gone(max((h.seen for h in self.holders.values()), default=0.0))

    def _gone(self, now: float) -> float:
        gone = (h.spent if now - h.seen < _SILENCE else h.ceiling for h in self.holders.values())
        return self.settled + math.fsum(gone)

    def lease(self, request: SliceRequest, amount: float, now: float) -> tuple["Cap", Slice]:
        answer = Slice(period=self.period, ends_in=None if self.ends is None else self.ends - now)
        known = self.holders.get(request.holder)
        is_stale = request.number <= known.number if known else request.is_last
        if is_stale or request.period not in (None, self.period):
            return self, answer
        others = {name: each for name, each in self.holders.items() if name != request.holder}
        if request.is_last:
            return self.but(holders=others, settled=self.settled + request.spent), answer

        holder = (known or Holder()).but(
            number=request.number,
            spent=request.spent,
            ceiling=max(request.keeps, request.spent),
            seen=now,
        )
        cap = self.but(holders={**others, request.holder: holder})
        left = max(0.0, amount - cap.granted)
        share = left / max(_SLICES_IN_WHAT_IS_LEFT, 10 * len(cap.holders))
        answer = answer.but(small=2 * share, is_first=self._is_untouched_but_by(request.holder))
        if request.least > left + ROUNDING:
            is_full = cap.is_full(amount, request.least, now)
            answer = answer.but(outlook="full" if is_full else "crowded")
        elif request.need:
            ahead = max(_ATTEMPTS_AHEAD * request.least, 2 * holder.spare)
            spare = max(request.least / 2, min(share, ahead))
            answer = answer.but(granted=min(left, request.need + spare))
            holder = holder.but(ceiling=holder.ceiling + answer.granted, spare=spare)
        return self.but(holders={**others, request.holder: holder})._bounded(), answer

    def _is_untouched_but_by(self, holder: str) -> bool:
        held = (each.ceiling for name, each in self.holders.items() if name != holder)
        return not (self.used or any(held))

    def restored(self, heard: "Cap | None") -> "Cap":
        """`used` never falls in a period, unless the workflow was deleted or reset.

        Then the account that a worker last `heard` fills the gap. In doubt, a sum counts twice.
        """
        if heard is None or heard.ends != self.ends or heard.used <= self.used + ROUNDING:
            return self
        entries = sorted([*heard.holders.items(), *self.holders.items()], key=lambda e: e[1].number)
        return self.but(
            period=max(self.period, heard.period),
            settled=max(self.settled, heard.settled),
            holders=dict(entries),
        )

    def _bounded(self) -> "Cap":
        """The longest silent is written off. If it comes back, it is counted twice."""
        if len(self.holders) <= _MOST_HOLDERS:
            return self
        (_, oldest), *rest = sorted(self.holders.items(), key=lambda entry: entry[1].seen)
        return self.but(holders=dict(rest), settled=self.settled + oldest.ceiling)
