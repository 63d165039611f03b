"""One worker's slice of a cap, for one period. Times are the worker's monotonic clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from recloser.breakers.limits.cap import Slice, SliceRequest
from recloser.breakers.limits.limit import ROUNDING

# Reports are for operators. They go by attempts too, so that a trickle of calls makes few.
# Only a period's first spender reports early, so that a new cap is soon seen to count.
_FIRST_REPORT, _BUSY_REPORTS, _QUIET_REPORTS = 2.0, 20.0, 300.0
_BUSY = 50
# Giving a slice back sooner would cost a quiet tenant two round trips a call.
_IDLE = 60.0


@dataclass
class Holding:
    holder: str
    used_at: float
    period: int | None = None
    # Counted from when the slice was asked for, so that no two clocks need agree.
    ends: float = math.inf
    ceiling: float = 0.0
    spent: float = 0.0
    held: float = 0.0
    running: int = 0
    _number: int = 0
    _unreported: int = 0
    _is_first: bool = False
    _small: float = 0.0
    _peak: float = 0.0
    _reported: float = 0.0
    _asked_at: float = 0.0

    def take(self, need: float, now: float) -> bool:
        total = self.spent + self.held + need
        if now >= self.ends or (need and total > self.ceiling + ROUNDING):
            return False
        self.held, self.running = self.held + need, self.running + 1
        self._peak, self.used_at = max(self._peak, total), now
        return True

    def settle(self, need: float, cost: float, now: float) -> None:
        self.running, self._unreported = self.running - 1, self._unreported + 1
        self.held = self.held - need if self.running else 0.0
        self.spent, self.used_at = self.spent + cost, now

    def is_idle(self, now: float) -> bool:
        return not self.running and now - self.used_at > _IDLE

    def owes_report(self, now: float) -> bool:
        if abs(self.ceiling - self.spent) > self._small + ROUNDING:
            return True  # others may be waiting for it
        is_first_lull = self._is_first and not self._reported and now - self.used_at > _FIRST_REPORT
        interval = _BUSY_REPORTS if self._unreported >= _BUSY else _QUIET_REPORTS
        is_due = is_first_lull or now - self._asked_at > interval
        return is_due and self.spent != self._reported

    def request(self, needs: Sequence[float], now: float, *, is_last: bool = False) -> SliceRequest:
        """What it gives back is gone at once, since the answer may never come."""
        in_use = self.spent + self.held
        wanted = in_use if needs else max(in_use, self._peak) + self._small / 2
        self.ceiling = max(in_use, min(self.ceiling, wanted))
        self._number, self._peak, self._asked_at = self._number + 1, in_use, now
        self._unreported = 0
        if is_last:
            self.ends = -math.inf
        return SliceRequest(
            holder=self.holder,
            number=self._number,
            period=self.period,
            spent=in_use if is_last else self.spent,
            keeps=self.ceiling,
            need=sum(needs),
            least=min(needs, default=0.0),
            is_last=is_last,
        )

    def receive(self, request: SliceRequest, answer: Slice) -> None:
        if request.is_last or self.period not in (None, answer.period):
            self.ends = -math.inf
            return
        self.period, self._small, self._reported = answer.period, answer.small, request.spent
        self.ceiling, self._is_first = self.ceiling + answer.granted, answer.is_first
        self.ends = math.inf if answer.ends_in is None else self._asked_at + answer.ends_in
