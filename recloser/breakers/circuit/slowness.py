"""Whether a route is far slower than its own normal, as one worker sees it.

An attempt's time is weighed against how much it wrote, so a long answer is not a slow one.
"""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from recloser.breakers.base.values import Frozen

_FAR = 5.0
# A delay below this is not worth a worse answer. Before its first token a model may be thinking.
_LEAST_DELAY, _LEAST_DELAY_IN_FLIGHT = 2.0, 8.0
_STREAK = 3
_FEWEST, _KEPT = 3, 32
_REST = 5.0
# What lasts this long is the new normal.
_LONGEST_SPELL = 1800.0


class Timed(NamedTuple):
    """An attempt, finished or in flight. An activity writes no tokens."""

    began: float
    seconds: float
    tokens: int = 0


class Latencies(Frozen):
    normal: tuple[Timed, ...] = ()
    # The slow attempts that began after the last one that was not.
    slow: tuple[Timed, ...] = ()
    last_normal: float = 0.0
    next_trial: float = 0.0

    def finished(self, attempt: Timed) -> "Latencies":
        if self.slow and attempt.began - self.slow[0].began > _LONGEST_SPELL:
            return Latencies(normal=(*self.slow[1:], attempt), last_normal=attempt.began)
        if not self._is_slow(attempt, _LEAST_DELAY):
            return Latencies(
                normal=(*self.normal, attempt)[-_KEPT:],
                slow=tuple(each for each in self.slow if each.began > attempt.began),
                last_normal=max(self.last_normal, attempt.began),
            )
        if attempt.began < self.last_normal:
            return self.but(normal=(*self.normal, attempt)[-_KEPT:])  # the route's usual tail
        slow = (*self.slow[:1], *(*self.slow[1:], attempt)[-_KEPT:])
        return self.but(slow=slow, next_trial=attempt.began + attempt.seconds + _REST)

    def delay(self, in_flight: Sequence[Timed]) -> float | None:
        """The seconds that attempts now take at least, if that is far too long."""
        overdue = [
            each
            for each in in_flight
            if each.began >= self.last_normal and self._is_slow(each, _LEAST_DELAY_IN_FLIGHT)
        ]
        slow = [*self.slow, *overdue]
        return median(each.seconds for each in slow) if len(slow) >= _STREAK else None

    def is_trial_due(self, in_flight: Sequence[Timed], now: float) -> bool:
        return not in_flight and now >= self.next_trial

    def _is_slow(self, attempt: Timed, least_delay: float) -> bool:
        if attempt.seconds <= least_delay or len(self.normal) < _FEWEST:
            return False
        usual = sorted(each.seconds for each in self.normal)[len(self.normal) * 9 // 10]
        length = attempt.tokens / max(1, median(each.tokens for each in self.normal))
        expected = usual * max(1.0, length)
        return attempt.seconds > max(_FAR * expected, expected + least_delay)
