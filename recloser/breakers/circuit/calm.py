"""When a worker sends counts that hold no news. A batch costs the same however little it holds."""

import math
from dataclasses import dataclass

# Under the watch's window, so that each window has every worker's successes.
LONGEST_WAIT = 15.0
# They go sooner when calls pause, so that a run's counts show just after it.
PAUSE = 2.0
# Slow traffic pauses after every call, so only this many pauses count, and one more a minute.
_PAUSES, _NEXT_PAUSE = 5, 60.0
# After trouble, successes are news for this long.
_UNEASY = 60.0


def counts_wait(*, is_keyed: bool) -> float:
    """Of a breaker that is not calm. Keys can be many, each with little traffic."""
    return 10.0 if is_keyed else 2.0


def refusals_wait(refused: int, *, is_keyed: bool) -> float:
    """Many refused calls bring a probe forward, so their count goes sooner."""
    return min(max(8 / refused, 0.25), counts_wait(is_keyed=is_keyed))


@dataclass
class Calm:
    due: float = math.inf
    _latest: float = math.inf
    _pauses_spent_until: float = -math.inf
    _troubled_at: float = -math.inf

    def troubled(self, now: float) -> None:
        self._troubled_at = now

    def holds(self, now: float) -> bool:
        return now >= self._troubled_at + _UNEASY

    def counted(self, now: float) -> None:
        self._latest = min(self._latest, now + LONGEST_WAIT)
        may_pause = self._pauses_spent_until <= now + (_PAUSES - 1) * _NEXT_PAUSE
        self.due = min(self._latest, now + PAUSE if may_pause else math.inf)

    def sent(self, now: float) -> None:
        if self.due <= now < self._latest:
            self._pauses_spent_until = max(self._pauses_spent_until, now) + _NEXT_PAUSE
        self.due = self._latest = math.inf
