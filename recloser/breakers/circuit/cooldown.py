"""How long an open breaker waits before a probe.

Probing too soon wastes requests, and probing too late refuses calls that the healed route could
have answered. With r calls a second and an outage t seconds old, their sum is least at a gap near
`sqrt(t / r)`. In such a gap the seconds times the calls refused come to about t, so the breaker
only counts calls, and needs no estimate of a rate.
"""

from recloser.breakers.base.faults import FailureClass, Fault
from recloser.breakers.circuit.tripping import BreakerPolicy

_AFTER_PERSISTENT = 60.0
_SHORTEST = 0.5
# Seconds times calls, for each second of the outage. See `benchmarks.outages`.
_FREE_PROBE, _BILLED_PROBE = 2.0, 3.0
# An outage counts as at least this old. A persistent one waits for a person.
_YOUNGEST, _YOUNGEST_PERSISTENT = 20.0, 60.0


def longest(policy: BreakerPolicy, fault: Fault, outage: float) -> float:
    """With no call waiting, or under a policy that does not follow the traffic."""
    seconds = min(max(policy.cooldown, outage / 4), policy.max_cooldown)
    if fault.failure_class is FailureClass.PERSISTENT:
        seconds = max(seconds, _AFTER_PERSISTENT)
    return max(seconds, fault.retry_after or 0.0)


def with_traffic(fault: Fault, outage: float, refused: int, *, is_billed: bool) -> float:
    """Once so many calls have been refused in this cooldown."""
    is_persistent = fault.failure_class is FailureClass.PERSISTENT
    age = max(outage, _YOUNGEST_PERSISTENT if is_persistent else _YOUNGEST)
    weight = _BILLED_PROBE if is_billed else _FREE_PROBE
    return max(weight * age / refused, _SHORTEST, fault.retry_after or 0.0)
