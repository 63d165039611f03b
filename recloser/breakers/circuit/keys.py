"""The successes of a route's keys, which its breaker counts so that a key needs no workflow.

A key's own workflow begins with its first failure, refusal or lock-out.
"""

from collections.abc import Mapping
from typing import TypeAlias
from urllib.parse import quote

# For each key: its successes, and when the last were counted.
KeyCounts: TypeAlias = dict[str, tuple[int, int]]

# Any other key has a workflow from its first call, so that a route's state fits a payload.
MOST_KEYS = 5000
_LONGEST_KEY = 100
# As long as an idle key's workflow lasts.
_KEPT = 86400


def has_room(key: str, counted: int) -> bool:
    # As the name of a JSON member, a lone surrogate would be replaced, and so name another key.
    return counted < MOST_KEYS and key.isprintable() and len(quote(key, safe="")) <= _LONGEST_KEY


def with_successes(counts: KeyCounts, successes: Mapping[str, int], now: float) -> KeyCounts:
    """Without the keys that have been idle for a day."""
    kept = {key: count for key, count in counts.items() if now < count[1] + _KEPT}
    return kept | {key: (kept.get(key, (0,))[0] + ok, int(now)) for key, ok in successes.items()}
