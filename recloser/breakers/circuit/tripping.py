"""When a closed breaker should open: on a streak, on a rate, or on one persistent failure."""

import math
from typing import Any

from recloser.breakers.base.budget import Budget
from recloser.breakers.base.values import Checked, Duration, Frozen, amount, count, seconds

_CHANCE = 1e-5
_HISTORY = 500
_WINDOW_MINUTES = 15
_FEWEST_CALLS = 10
_Z_99 = 2.326
_RECOVERY = Budget(time=48 * 3600)


class BreakerPolicy(Checked):
    """When a route's breaker opens, and how it recovers.

    `failures` is the shortest streak of failed calls that opens it. `recovery` is the budget for
    probing, after which it locks out. In `shadow` mode it refuses nothing by itself.
    With `follows_traffic`, a cooldown ends sooner the more calls it refuses.
    """

    failures: int = 3
    failure_rate: float = 0.5
    cooldown: float = 5.0
    max_cooldown: float = 300.0
    recovery: Budget = _RECOVERY
    shadow: bool = False
    follows_traffic: bool = False

    def __init__(
        self,
        failures: int = 3,
        failure_rate: float = 0.5,
        cooldown: Duration = 5.0,
        max_cooldown: Duration | None = None,
        recovery: Budget | None = None,
        shadow: bool = False,
        *,
        follows_traffic: bool = False,
    ) -> None:
        if amount(failure_rate, "BreakerPolicy(failure_rate=)", positive=True) > 1:
            raise ValueError(f"BreakerPolicy(failure_rate=) is at most 1, not {failure_rate}")
        cooldown = seconds(cooldown, "BreakerPolicy(cooldown=)")
        if max_cooldown is None:
            max_cooldown = max(cooldown, 300.0)
        checked: dict[str, Any] = {
            "failures": count(failures, "BreakerPolicy(failures=)", positive=True),
            "failure_rate": failure_rate,
            "cooldown": cooldown,
            "max_cooldown": seconds(max_cooldown, "BreakerPolicy(max_cooldown=)"),
            "recovery": _RECOVERY if recovery is None else recovery,
            "shadow": shadow,
            "follows_traffic": follows_traffic,
        }
        super().__init__(**checked)


# For a guard or cover that is given none.
DEFAULT_POLICY = BreakerPolicy(follows_traffic=True)


def wilson(hits: float, total: float, z: float) -> tuple[float, float]:
    """The lower and upper one-sided Wilson bounds of a share."""
    share = min(1.0, hits / total)
    centre = share + z * z / (2 * total)
    spread = z * math.sqrt(share * (1 - share) / total + z * z / (4 * total * total))
    scale = 1 + z * z / total
    return (centre - spread) / scale, (centre + spread) / scale


class Evidence(Frozen):
    """How a route's calls have gone. Each call counts once, by its first attempt there.

    Workers' batches overlap in time, so a streak is the failures since the latest success by when
    they happened, not by when they arrived.
    """

    streak: int = 0
    streak_times: tuple[float, ...] = ()
    # Marks of the keys that have failed in the streak. Each counts once.
    keys: tuple[str, ...] = ()
    last_success: float = 0.0
    # The outcomes before the streak, oldest first: "x" for a failure, "." for a success.
    history: str = ""
    # (minute, calls, failures)
    window: tuple[tuple[int, int, int], ...] = ()

    def succeeded(self, calls: int, at: float, now: float) -> "Evidence":
        """`calls` is 0 for a retry's success, which ends a streak but is no new call."""
        later = tuple(each for each in self.streak_times if each > at)
        ended = "x" * min(self.streak - len(later), _HISTORY)
        return self.but(
            streak=len(later),
            streak_times=later,
            keys=self.keys if later else (),
            # A worker whose clock is ahead must not hide the others' failures.
            last_success=max(self.last_success, min(at, now)),
            history=(self.history + ended + "." * min(calls, _HISTORY))[-_HISTORY:],
            window=self._tallied(calls, 0, now),
        )

    def after(self, successes: int) -> "Evidence":
        """With successes from before the window, and before any streak."""
        return self.but(history=(self.history + "." * min(successes, _HISTORY))[-_HISTORY:])

    def failed(self, at: float, now: float, key: str | None = None) -> "Evidence":
        if key in self.keys:
            return self
        keys = self.keys if key is None else (*self.keys, key)[-_HISTORY:]
        evidence = self.but(window=self._tallied(1, 1, now), keys=keys)
        if at < self.last_success:
            return evidence.but(history=(self.history + "x")[-_HISTORY:])
        times = (*self.streak_times, min(at, now))[-_HISTORY:]
        return evidence.but(streak=self.streak + 1, streak_times=times)

    def required_streak(self, policy: BreakerPolicy) -> int:
        """The shortest streak that this route's usual failures are unlikely to make by chance."""
        share = min(0.9, self.history.count("x") / max(1, len(self.history)))
        if share == 0:
            return policy.failures
        return max(policy.failures, math.floor(math.log(_CHANCE) / math.log(share)) + 1)

    def reason_to_trip(self, policy: BreakerPolicy, required: int) -> str | None:
        if self.streak >= required:
            return f"{self.streak} calls failed in a row"
        calls = sum(calls for _, calls, _ in self.window)
        failures = sum(failures for _, _, failures in self.window)
        if calls >= _FEWEST_CALLS and wilson(failures, calls, _Z_99)[0] >= policy.failure_rate:
            return f"{failures} of {calls} calls failed in {_WINDOW_MINUTES} minutes"
        return None

    def afresh(self) -> "Evidence":
        """An outage's streak says nothing about what is normal, and must not trip it again."""
        return Evidence(history=self.history)

    def _tallied(self, calls: int, failures: int, now: float) -> tuple[tuple[int, int, int], ...]:
        minute = int(now // 60)
        kept = [entry for entry in self.window if entry[0] > minute - _WINDOW_MINUTES]
        if kept and kept[-1][0] == minute:
            _, earlier_calls, earlier_failures = kept.pop()
            calls, failures = calls + earlier_calls, failures + earlier_failures
        return (*kept, (minute, calls, failures))
