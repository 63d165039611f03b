"""How a worker holds its batches back from a workflow that has fallen behind.

Batches that pile up arrive as one workflow task. If that times out, the next try is larger still.
So a worker waits for as long as it has seen the task wait, which doubles the gap at each batch.
"""

import math
from dataclasses import dataclass

_BATCHES_TO_A_LOOK = 10
# No longer than counts may wait anyway.
_LONGEST_HOLD = 10.0


@dataclass
class Lag:
    holds_until: float = -math.inf
    _task: int = 0
    _since: float = 0.0
    _is_behind: bool = False

    def is_worth_a_look(self, batches_sent: int) -> bool:
        return self._is_behind or batches_sent % _BATCHES_TO_A_LOOK == 0

    def saw(self, task: int, now: float) -> None:
        """`task` tells the workflow's pending task from any other, and is 0 if it has none."""
        self._is_behind = task == self._task != 0
        self._task, self._since = task, self._since if self._is_behind else now
        self.holds_until = now + min(now - self._since, _LONGEST_HOLD)
